#include "od/load_description.h"

#include <fmt/core.h>
#include <strings.h>
#include <sys/wait.h>

#include <cstring>
#include <stdexcept>
#include <string>

#include "base/refuse.h"
#include "base/text.h"
#include "einloom/v1/domain_spec.pb.h"
#include "od/files.h"
#include "od/run_python.h"
#include "od/spec_io.h"

namespace einloom::od {
namespace {

namespace fs = std::filesystem;

constexpr int kAirFoundFaults = 2;

// If air finds faults, the spec is the best that it could make.
v1::DomainSpec Translate(const fs::path& file, Faults& faults, std::vector<fs::path>& sources,
                         const std::function<bool()>& should_stop) {
  const ScratchFolder scratch;
  const fs::path spec = scratch / "spec.json";
  const fs::path deps = scratch / "deps";
  const fs::path log = scratch / "log";
  const std::string python = PythonProgram();
  const int status =
      RunPython("air", {fs::absolute(file), "-o", spec, "--deps", deps}, log, should_stop);
  const std::string printed = ReadFile(log);
  if (!WIFEXITED(status)) {
    throw std::runtime_error(fmt::format("{} ended while it ran {}: {}\n{}", python, file.string(),
                                         strsignal(WTERMSIG(status)), printed));
  }
  if (WEXITSTATUS(status) == kAirFoundFaults && !printed.empty()) {
    faults = SplitLines(printed);
    if (!fs::exists(spec)) RefuseIfAny(faults);
  } else if (WEXITSTATUS(status) != 0 || !fs::exists(spec)) {
    throw std::runtime_error(fmt::format(
        "{} ended with status {} and made nothing of {}; air needs Python 3.11 or later\n{}",
        python, WEXITSTATUS(status), file.string(), printed));
  } else {
    fmt::print(stderr, "{}", printed);
  }
  for (const std::string& line : SplitLines(ReadFile(deps))) sources.emplace_back(line);
  try {
    return SpecFromJson(ReadFile(spec), file.filename().string());
  } catch (const Error& error) {
    Refuse((faults.empty() ? "" : printed) + error.what());
  }
}

bool HasExtension(const fs::path& file, const char* extension) {
  return strcasecmp(file.extension().c_str(), extension) == 0;
}

}  // namespace

bool IsDescriptionName(const fs::path& file) {
  return HasExtension(file, ".py") || HasExtension(file, ".json");
}

v1::DomainSpec ReadDescription(const fs::path& file, Faults& faults, std::vector<fs::path>* sources,
                               const std::function<bool()>& should_stop) {
  const std::string text = ReadFile(file);  // So that both kinds of file fail alike if it's absent.
  v1::DomainSpec spec;
  std::vector<fs::path> read;
  if (HasExtension(file, ".json")) {
    spec = SpecFromJson(text, file.string());
    read.push_back(fs::absolute(file));
  } else if (HasExtension(file, ".py")) {
    spec = Translate(file, faults, read, should_stop);
  } else {
    Refuse("{}: a description's name ends in .py or .json", file.string());
  }
  if (sources != nullptr) *sources = std::move(read);
  return spec;
}

v1::DomainSpec LoadDescription(const fs::path& file, const ValidateOptions& options,
                               std::vector<fs::path>* sources) {
  Faults faults;
  v1::DomainSpec spec = ReadDescription(file, faults, sources);
  for (std::string& fault : Validate(spec, options)) faults.push_back(std::move(fault));
  RefuseIfAny(faults);
  return spec;
}

}  // namespace einloom::od
