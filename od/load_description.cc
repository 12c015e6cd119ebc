#include "od/load_description.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "einloom/v1/domain_spec.pb.h"
#include "od/files.h"
#include "od/spec_io.h"

namespace einloom::od {
namespace {

namespace fs = std::filesystem;

constexpr int kAirFoundFaults = 2;

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = fs::absolute(fs::temp_directory_path()) / "einloom-air-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      throw std::runtime_error(fmt::format("can't make {}: {}", name, std::strerror(errno)));
    }
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(std::string_view name) const { return path_ / name; }

 private:
  fs::path path_;
};

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<std::string> AirEnvironment() {
  const fs::path folder =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "share/einloom/python";
  if (!fs::exists(folder / "air/__main__.py")) {
    throw std::runtime_error(fmt::format(
        "the Python package air is not in {}; build or install einloom again", folder.string()));
  }
  const std::string inherited = Variable("PYTHONPATH");
  std::vector<std::string> entries = {
      fmt::format("PYTHONPATH={}{}{}", folder.string(), inherited.empty() ? "" : ":", inherited),
      "PYTHONDONTWRITEBYTECODE=1",
      "PYTHONSAFEPATH=1",  // Or an air.py in the current folder would be run in air's place.
      "PYTHONHASHSEED=0",  // A description that loops over a set must still give the same opcodes.
      "PYTHONIOENCODING=utf-8"};
  const size_t own = entries.size();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view key(*entry, std::strcspn(*entry, "="));
    bool replaced = false;
    for (size_t i = 0; i < own; ++i) replaced |= entries[i].substr(0, entries[i].find('=')) == key;
    if (!replaced) entries.emplace_back(*entry);
  }
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns the wait status. All that the child prints goes to `log`.
int RunPython(std::vector<std::string> command, const fs::path& log) {
  std::vector<std::string> environment = AirEnvironment();
  const std::vector<char*> argv = Pointers(command);
  const std::vector<char*> envp = Pointers(environment);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // The caller may block SIGINT to wait for it, and Ctrl-C must still end the child.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::runtime_error(
        fmt::format("can't run {}: {}; install Python 3.11 or later, or name it in EINLOOM_PYTHON",
                    command[0], std::strerror(error)));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), command[0]);
  }
  return status;
}

std::vector<std::string> Lines(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// If air finds faults, the spec is the best that it could make.
v1::DomainSpec Translate(const fs::path& file, Faults& faults, std::vector<fs::path>& sources) {
  const ScratchFolder scratch;
  const fs::path spec = scratch / "spec.json";
  const fs::path deps = scratch / "deps";
  const fs::path log = scratch / "log";
  std::string python = Variable("EINLOOM_PYTHON");
  if (python.empty()) python = "python3";
  const int status =
      RunPython({python, "-m", "air", fs::absolute(file), "-o", spec, "--deps", deps}, log);
  const std::string printed = ReadFile(log);
  if (!WIFEXITED(status)) {
    throw std::runtime_error(fmt::format("{} ended while it ran {}: {}\n{}", python, file.string(),
                                         strsignal(WTERMSIG(status)), printed));
  }
  if (WEXITSTATUS(status) == kAirFoundFaults && !printed.empty()) {
    faults = Lines(printed);
    if (!fs::exists(spec)) RefuseIfAny(faults);
  } else if (WEXITSTATUS(status) != 0 || !fs::exists(spec)) {
    throw std::runtime_error(fmt::format(
        "{} ended with status {} and made nothing of {}; air needs Python 3.11 or later\n{}",
        python, WEXITSTATUS(status), file.string(), printed));
  } else {
    fmt::print(stderr, "{}", printed);
  }
  for (const std::string& line : Lines(ReadFile(deps))) sources.emplace_back(line);
  try {
    return SpecFromJson(ReadFile(spec), file.filename().string());
  } catch (const Refusal& refusal) {
    throw Refusal((faults.empty() ? "" : printed) + refusal.what());
  }
}

bool HasExtension(const fs::path& file, const char* extension) {
  return strcasecmp(file.extension().c_str(), extension) == 0;
}

}  // namespace

bool IsDescriptionName(const fs::path& file) {
  return HasExtension(file, ".py") || HasExtension(file, ".json");
}

v1::DomainSpec ReadDescription(const fs::path& file, Faults& faults,
                               std::vector<fs::path>* sources) {
  const std::string text = ReadFile(file);  // So that both kinds of file fail alike if it's absent.
  v1::DomainSpec spec;
  std::vector<fs::path> read;
  if (HasExtension(file, ".json")) {
    spec = SpecFromJson(text, file.string());
    read.push_back(fs::absolute(file));
  } else if (HasExtension(file, ".py")) {
    spec = Translate(file, faults, read);
  } else {
    throw Refusal(fmt::format("{}: a description's name ends in .py or .json", file.string()));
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
