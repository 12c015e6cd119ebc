// Runs one of einloom's own Python packages in a child process. They are in ../share/einloom/python
// beside the executable. This is for programs that work for their user, and never for the daemon.
#ifndef OD_RUN_PYTHON_H_
#define OD_RUN_PYTHON_H_

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace einloom::od {

// A private folder for the files that a child reads and writes. It goes with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// $EINLOOM_PYTHON, or else python3.
std::string PythonProgram();

// Returns the wait status. All that the child prints goes to `log`. It is killed once `should_stop`
// returns true. Throws std::runtime_error if it can't be started.
int RunPython(const std::string& package, const std::vector<std::string>& arguments,
              const std::filesystem::path& log, const std::function<bool()>& should_stop = {});

}  // namespace einloom::od

#endif  // OD_RUN_PYTHON_H_
