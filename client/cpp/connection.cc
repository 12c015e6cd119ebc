#include "client/cpp/connection.h"

#include <fmt/format.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string_view>
#include <utility>

#include "base/refuse.h"
#include "wire/address.h"
#include "wire/grpc_lifetime.h"
#include "wire/status.h"
#include "wire/tls_files.h"
#include "wire/token_file.h"

namespace einloom {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kConnectTimeoutMs = 5000;
constexpr int kReconnectPauseMs = 100;
constexpr int kKeepaliveMs = 20'000;
constexpr std::chrono::milliseconds kCancelPollPeriod{10};

std::shared_ptr<grpc::ChannelCredentials> CredentialsFor(const wire::Address& address,
                                                         const ConnectOptions& options) {
  const SettingNames& names = options.names;
  if (!options.token.empty()) wire::CheckToken(options.token, "the token");
  if (!options.ca_file.empty()) {
    return grpc::SslCredentials(
        {.pem_root_certs = wire::ReadAuthorities(options.ca_file, names.ca_file)});
  }
  if (options.tls) return grpc::SslCredentials({});
  if (!options.token.empty() && !wire::IsLocal(address) && !options.insecure) {
    Refuse("won't send a token to {:?} in the clear; give {} or {}, or {} if you trust the network",
           wire::FormatAddress(address), names.tls, names.ca_file, names.insecure);
  }
  return grpc::InsecureChannelCredentials();
}

std::shared_ptr<grpc::Channel> OpenChannel(const wire::Address& address,
                                           const ConnectOptions& options) {
  wire::KeepGrpcRunning();
  grpc::ChannelArguments arguments;
  // A proxy's loopback is not ours, and tensors should not leave the machine by accident.
  if (wire::IsLocal(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Later versions of gRPC would look for the socket's path in the certificate.
  if (!address.socket_path.empty()) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  // Calls fail at once between attempts, so a restarted daemon should be noticed soon.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kReconnectPauseMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kReconnectPauseMs);
  // Or a new client would inherit the pause of an older one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A long call is silent, so only pings tell it from a daemon whose machine has gone.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // The drawing of a large network can be past the default of 4 MiB.
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(wire::GrpcAddress(address), CredentialsFor(address, options),
                                   arguments);
}

// gRPC gives every failure to connect one code, so only its words tell them apart.
std::string AdviceOnConnecting(std::string_view failure, const ConnectOptions& options) {
  const auto says = [&](std::string_view words) {
    return failure.find(words) != std::string_view::npos;
  };
  if (!says("failed to connect") || says("refused") || says("No such file")) return "";
  const SettingNames& names = options.names;
  if (!options.tls && options.ca_file.empty()) {
    return fmt::format("; if it uses TLS, give {}, or {}", names.tls, names.ca_file_with_value);
  }
  if (says("not in peer certificate")) {
    return fmt::format("; give {} a name that its certificate has", names.address);
  }
  return fmt::format(
      "; if it uses TLS, {} must have the authority that signed its certificate, "
      "and if it doesn't, leave out {} and {}",
      names.ca_file_with_value, names.tls, names.ca_file);
}

}  // namespace

Connection::Connection(std::string address, ConnectOptions options)
    : address_(std::move(address)),
      options_(std::move(options)),
      channel_(OpenChannel(wire::ParseAddress(address_), options_)) {}

Rpc::Rpc(const Connection& connection, const CallContext& context)
    : connection_(connection), context_(context) {
  context.ThrowIfStopped();
  const ConnectOptions& options = connection.options_;
  if (!options.token.empty()) rpc_.AddMetadata("authorization", "Bearer " + options.token);
  const std::optional<Clock::time_point> deadline =
      !context.deadline && options.timeout_seconds
          ? WithTimeout({}, *options.timeout_seconds).deadline
          : context.deadline;
  // gRPC rounds a deadline up to a millisecond, in which a quick daemon can answer.
  if (deadline && *deadline <= Clock::now())
    Check({grpc::DEADLINE_EXCEEDED, "the deadline passed before the call began"});
  if (deadline && *deadline - Clock::now() < std::chrono::years(10)) {
    rpc_.set_deadline(std::chrono::system_clock::now() + (*deadline - Clock::now()));
  }
  // Cancellation can only be polled, and the caller's thread is about to block in gRPC.
  if (context.is_cancelled) {
    watcher_ = std::jthread([this](const std::stop_token& finished) { Watch(finished); });
  }
}

void Rpc::Check(const grpc::Status& status) const {
  if (status.ok()) return;
  const Error error = wire::ToError(status);
  const ErrorCode code = error.code();
  const std::string_view message = error.what();
  const ConnectOptions& options = connection_.options_;
  const std::string daemon = "einloomd at " + connection_.address_;
  if (code == ErrorCode::kCancelled) context_.ThrowIfStopped();
  // A cancel that the caller didn't ask for comes from a daemon that is shutting down.
  if (code == ErrorCode::kCancelled || code == ErrorCode::kUnavailable) {
    throw Error(ErrorCode::kUnavailable, fmt::format("{} is not available: {}{}", daemon, message,
                                                     AdviceOnConnecting(message, options)));
  }
  if (status.error_code() == grpc::PERMISSION_DENIED) {
    throw Error(code, fmt::format("{} refused: {}", daemon, message));
  }
  if (code == ErrorCode::kUnauthenticated) {
    throw Error(code, fmt::format("{} {} with {} or in EINLOOM_TOKEN", daemon,
                                  options.token.empty() ? "needs a token; give one"
                                                        : "refused the token; give a current one",
                                  options.names.token));
  }
  if (code == ErrorCode::kDeadlineExceeded && !context_.deadline && options.timeout_seconds) {
    throw Error(code, fmt::format("{} didn't answer within the --timeout of {} s", daemon,
                                  *options.timeout_seconds));
  }
  // gRPC refuses these itself, before the daemon could name its flag.
  if (code == ErrorCode::kResourceExhausted &&
      message.find("Received message larger") != std::string_view::npos) {
    throw Error(
        code, fmt::format("the request is past the --max-message-size of {}: {}", daemon, message));
  }
  throw Error(error);
}

void Rpc::Watch(const std::stop_token& finished) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any wake;
  while (!wake.wait_for(lock, finished, kCancelPollPeriod, context_.is_cancelled)) {
    if (finished.stop_requested()) return;
  }
  rpc_.TryCancel();
}

}  // namespace einloom
