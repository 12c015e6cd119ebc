#include "od/run_python.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <thread>

#include "base/text.h"

namespace einloom::od {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kStopPollPeriod{10};

std::vector<std::string> EnvironmentFor(const std::string& package) {
  const fs::path folder =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "share/einloom/python";
  if (!fs::exists(folder / package / "__main__.py")) {
    throw std::runtime_error(
        fmt::format("the Python package {} is not in {}; build or install einloom again", package,
                    folder.string()));
  }
  const std::string inherited = Environment("PYTHONPATH");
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

int Wait(pid_t child, const std::function<bool()>& should_stop) {
  for (int status = 0;;) {
    const pid_t ended = waitpid(child, &status, should_stop ? WNOHANG : 0);
    if (ended == child) return status;
    if (ended < 0 && errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), PythonProgram());
    }
    if (should_stop && should_stop()) kill(child, SIGKILL);
    std::this_thread::sleep_for(kStopPollPeriod);
  }
}

}  // namespace

ScratchFolder::ScratchFolder() {
  std::string name = fs::absolute(fs::temp_directory_path()) / "einloom-python-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw std::runtime_error(fmt::format("can't make {}: {}", name, std::strerror(errno)));
  }
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string PythonProgram() {
  const std::string named = Environment("EINLOOM_PYTHON");
  return named.empty() ? "python3" : named;
}

int RunPython(const std::string& package, const std::vector<std::string>& arguments,
              const fs::path& log, const std::function<bool()>& should_stop) {
  std::vector<std::string> command = {PythonProgram(), "-m", package};
  command.insert(command.end(), arguments.begin(), arguments.end());
  std::vector<std::string> environment = EnvironmentFor(package);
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
  return Wait(child, should_stop);
}

}  // namespace einloom::od
