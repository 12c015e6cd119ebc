#include "wire/status.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/text.h"

namespace einloom::wire {
namespace {

struct Code {
  ErrorCode ours;
  grpc::StatusCode theirs;
  std::string_view name;
};

// A code of ours is sent as its first row says. The last row stands in for any code of ours that
// has none.
constexpr std::array<Code, 10> kCodes = {{
    {ErrorCode::kInvalidArgument, grpc::INVALID_ARGUMENT, "INVALID_ARGUMENT"},
    {ErrorCode::kNotFound, grpc::NOT_FOUND, "NOT_FOUND"},
    {ErrorCode::kResourceExhausted, grpc::RESOURCE_EXHAUSTED, "RESOURCE_EXHAUSTED"},
    {ErrorCode::kCancelled, grpc::CANCELLED, "CANCELLED"},
    {ErrorCode::kDeadlineExceeded, grpc::DEADLINE_EXCEEDED, "DEADLINE_EXCEEDED"},
    {ErrorCode::kUnavailable, grpc::UNAVAILABLE, "UNAVAILABLE"},
    {ErrorCode::kUnauthenticated, grpc::UNAUTHENTICATED, "UNAUTHENTICATED"},
    {ErrorCode::kUnauthenticated, grpc::PERMISSION_DENIED, "PERMISSION_DENIED"},
    {ErrorCode::kResourceExhausted, grpc::ABORTED, "ABORTED"},
    {ErrorCode::kInternal, grpc::INTERNAL, "INTERNAL"},
}};

const Code& RowOf(ErrorCode code) {
  return *std::ranges::find(kCodes.begin(), kCodes.end() - 1, code, &Code::ours);
}

constexpr size_t kKeptAtEachEnd = 1000;
// Clients take 8 KiB of headers by default. The rest is for the other details, for gRPC's own
// headers and for a proxy's.
constexpr size_t kHeaderBytesOfMessage = 7000;

// The message travels twice: percent-encoded in grpc-message, and in base64 with the details
// that the daemon adds.
size_t HeaderBytes(std::string_view message) {
  const auto escaped = static_cast<size_t>(std::ranges::count_if(
      message, [](unsigned char byte) { return byte < ' ' || byte > '~' || byte == '%'; }));
  return (message.size() + 2 * escaped) + (message.size() + 2) / 3 * 4;
}

// One wrong byte would make a decoder refuse all the details.
std::string AsUtf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const std::string_view before = text;
    valid += TakeCharacter(text) ? before.substr(0, before.size() - text.size()) : "\uFFFD";
  }
  return valid;
}

size_t StartOfCharacter(std::string_view text, size_t at) {
  while (at > 0 && (static_cast<unsigned char>(text[at]) & 0xc0) == 0x80) --at;
  return at;
}

std::string KeepEnds(std::string_view text, size_t each) {
  if (text.size() <= 2 * each) return std::string(text);
  return std::string(text.substr(0, StartOfCharacter(text, each)))
      .append(" ... ")
      .append(text.substr(StartOfCharacter(text, text.size() - each)));
}

// Only a text that is mostly not ASCII loses more than kKeptAtEachEnd demands.
std::string Shorten(std::string_view text) {
  constexpr size_t kStep = 50;
  for (size_t each = kKeptAtEachEnd;; each -= kStep) {
    std::string kept = KeepEnds(text, each);
    if (HeaderBytes(kept) <= kHeaderBytesOfMessage) return kept;
  }
}

}  // namespace

grpc::Status ToStatus(const Error& error) {
  return {RowOf(error.code()).theirs, Shorten(AsUtf8(error.what()))};
}

Error ToError(const grpc::Status& status) {
  const auto* const row = std::ranges::find(kCodes, status.error_code(), &Code::theirs);
  return {row == kCodes.end() ? ErrorCode::kUnavailable : row->ours, status.error_message()};
}

std::string_view StatusName(ErrorCode code) { return RowOf(code).name; }

}  // namespace einloom::wire
