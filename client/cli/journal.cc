#include "client/cli/journal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/output_file.h"
#include "base/refuse.h"
#include "client/cli/job_file.h"
#include "client/cpp/arrays/read_array.h"

namespace einloom {
namespace {

constexpr std::string_view kHeading = "einloom journal 1";

std::string Describe(const Tensor& tensor) {
  const auto bytes = static_cast<size_t>(ByteSize(tensor.dtype, tensor.shape));
  return fmt::format("{} {} {} {}\n", DTypeName(tensor.dtype), tensor.shape, tensor.strides,
                     HexDigest({static_cast<const char*>(tensor.data), bytes}));
}

// The request is in it too, so that parts of two lines never make a good one.
std::string DigestOfResult(const std::string& request, const ContractResult& result) {
  std::string text = fmt::format("{} {} {}", request, result.exponent, Describe(result.tensor));
  for (const Tensor& gradient : result.gradients) text += Describe(gradient);
  return HexDigest(text);
}

std::string TextOf(const JobRecord& record) {
  const nlohmann::json parts = {record.report.json, record.report.text, record.written,
                                record.domain};
  return parts.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

std::optional<JobRecord> RecordOf(const std::string& text) {
  try {
    const nlohmann::json parts = nlohmann::json::parse(text);
    JobRecord record;
    parts.at(0).get_to(record.report.json);
    parts.at(1).get_to(record.report.text);
    parts.at(2).get_to(record.written);
    parts.at(3).get_to(record.domain);
    return record;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::string HexDigest(std::string_view bytes) {
  const auto [low, high] = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", high, low);
}

std::string DescribeSearch(const PlanOptions& options) {
  // The binding stops a new option from compiling until it is named. No job sets the last three.
  const auto& [path, minimize, search_seconds, memory_limit_bytes, optimize_layout, sliced, seed,
               search_trials, constants, may_slice, extra_bytes] = options;
  return fmt::format("{} {} {} {} {} {}\n", static_cast<int>(minimize), search_seconds,
                     search_trials, seed, memory_limit_bytes, optimize_layout);
}

std::string DigestOfJob(const ContractRequest& request, const FileExponents& exponents) {
  const PlanOptions& options = request.options;
  std::string text = fmt::format("{:?} {} {}", std::get<std::string>(request.subscripts),
                                 request.separate_exponent, DescribeSearch(options));
  // What the first line lacks counts only where it is set, so that a new option spoils no journal.
  ForEachOption(request, [&](std::string_view name, auto value) {
    const auto number = static_cast<int64_t>(value);
    if (number != 0 && name != "separate_exponent") text += fmt::format("{} {}\n", name, number);
  });
  if (options.path) text += fmt::format("path {}\n", *options.path);
  for (const auto& [label, block] : options.sliced) text += fmt::format("{:?}:{}\n", label, block);
  if (request.slices) text += fmt::format("{}:{}\n", request.slices->begin, request.slices->end);
  for (const Operand& operand : request.operands)
    text += (operand.conjugate ? "conjugate " : "") + Describe(operand.tensor);
  if (request.result_dtype) text += fmt::format("as {}\n", DTypeName(*request.result_dtype));
  if (request.alpha != 1.0)
    text += fmt::format("alpha {} {}\n", request.alpha.real(), request.alpha.imag());
  if (request.out) {
    text += fmt::format("beta {} {} {}", request.beta.real(), request.beta.imag(),
                        Describe(*request.out));
  }
  if (request.gradients) {
    const std::optional<Tensor>& cotangent = request.gradients->cotangent;
    text += fmt::format("gradients {} {}\n", request.gradients->wrt,
                        cotangent ? Describe(*cotangent) : "");
  }
  if (exponents != FileExponents())
    text += fmt::format("exponents {} {}\n", exponents.operands, exponents.out);
  return HexDigest(text);
}

Journal::Journal(std::string file, const std::set<std::string>& keys)
    : file_(std::move(file)), folder_(ResolveOutputPath(file_).parent_path()) {
  std::error_code ignored;
  if (!std::filesystem::exists(file_, ignored)) return;
  const bool is_file = std::filesystem::is_regular_file(file_, ignored);
  const std::string text = is_file ? ReadJsonText(file_) : "";
  std::istringstream lines(text);
  std::string line;
  if (!is_file || (std::getline(lines, line) && line.find(kHeading) == std::string::npos)) {
    Refuse("{} is not a journal of einloom's; move it away", file_);
  }
  size_t count = 0;
  for (; std::getline(lines, line); ++count) {
    std::string key;
    Entry entry;
    std::istringstream words(line);
    if (!(words >> key >> entry.request >> entry.exponent >> entry.result)) continue;
    std::getline(words >> std::ws, entry.record);
    if (entry.record.empty() || keys.contains(key)) entries_[key] = std::move(entry);
  }
  is_tidy_ = count == entries_.size() && text.ends_with('\n');
}

std::optional<ContractResult> Journal::Find(const std::string& digest, const std::string& output,
                                            const std::optional<std::string>& gradients,
                                            std::span<const int> wrt, MemoryBudget& budget,
                                            const CallContext& context) const {
  const auto found = entries_.find(KeyOf(output));
  std::error_code ignored;
  if (found == entries_.end() || !std::filesystem::is_regular_file(output, ignored)) return {};
  if (gradients && !std::filesystem::is_regular_file(*gradients, ignored)) return {};
  const Entry& entry = found->second;
  if (entry.request != digest) return {};
  try {
    ContractResult result;
    ArrayReader reader;
    result.tensor = reader.Read(output, &budget, context, &result.exponent);
    for (size_t i = 0; gradients && i < wrt.size(); ++i) {
      result.gradients.push_back(
          reader.ReadNamed(*gradients, NameOfGradient(wrt[i]), &budget, context));
    }
    if (result.exponent == entry.exponent && entry.result == DigestOfResult(entry.request, result))
      return result;
  } catch (const Error&) {
    context.ThrowIfStopped();  // Any other fault means that the output is no longer the job's.
  }
  return {};
}

std::optional<JobRecord> Journal::Find(
    const std::string& key, const std::string& inputs,
    const std::function<std::optional<std::string>(const JobRecord&)>& products) const {
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.request != inputs) return {};
  const Entry& entry = found->second;
  std::optional<JobRecord> record = RecordOf(entry.record);
  const std::optional<std::string> made = record ? products(*record) : std::nullopt;
  if (!made || entry.result != HexDigest(key + inputs + *made + entry.record)) return {};
  return record;
}

std::string Journal::DomainOf(const std::string& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? "" : RecordOf(found->second.record).value_or(JobRecord()).domain;
}

void Journal::Add(const std::string& key, const std::string& inputs, const std::string& products,
                  const JobRecord& record) {
  const std::string text = TextOf(record);
  Append(key, {inputs, 0, HexDigest(key + inputs + products + text), text});
}

void Journal::Add(const std::string& digest, const std::string& output,
                  const ContractResult& result) {
  Append(KeyOf(output), {digest, result.exponent, DigestOfResult(digest, result)});
}

void Journal::Append(const std::string& key, const Entry& entry) {
  if (!appender_.is_open()) OpenToAppend();
  const std::string line = LineOf(key, entry);
  const ssize_t written = write(appender_.get(), line.data(), line.size());
  if (written != std::ssize(line)) {
    throw FileError(fmt::format("can't write {}: ", file_), written < 0 ? errno : ENOSPC);
  }
}

std::string Journal::LineOf(const std::string& key, const Entry& entry) {
  return fmt::format("{} {} {} {}{}{}\n", key, entry.request, entry.exponent, entry.result,
                     entry.record.empty() ? "" : " ", entry.record);
}

// Relative, so that the folder can be moved.
std::string Journal::KeyOf(const std::string& output) const {
  return HexDigest(ResolveOutputPath(output).lexically_relative(folder_).native());
}

// First drops the lines that are torn or outdated, so that the file doesn't grow from run to run.
void Journal::OpenToAppend() {
  if (!is_tidy_) {
    std::string text = fmt::format("{}\n", kHeading);
    for (const auto& [key, entry] : entries_) text += LineOf(key, entry);
    OutputFile tidy(file_);
    tidy.Write(text);
    tidy.Commit();
  }
  appender_ = FileDescriptor(open(file_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!appender_.is_open()) throw FileError(fmt::format("can't write {}: ", file_));
}

}  // namespace einloom
