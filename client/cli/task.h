// A job of a batch as the grammar of its command reads it. A job's keys are that command's options,
// so the commands that can be jobs have no other definition of them.
#ifndef CLIENT_CLI_TASK_H_
#define CLIENT_CLI_TASK_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "client/cli/commands.h"
#include "client/cli/job_file.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's name.
class App;
}  // namespace CLI

namespace einloom {

using JobArgs = std::variant<EinsumArgs, DomainArgs, CallArgs, AbstractArgs, RunArgs, OptimizeArgs,
                             RangesArgs, CompileArgs>;

struct JobCommand {
  std::function<void(CLI::App&, JobArgs&)> declare;
  std::function<ExitStatus(const JobArgs&, Session&)> run;
};

struct JobCommands {
  std::map<std::string, JobCommand> by_name;  // Such as "onnx optimize".
};

struct Task {
  const Job* job = nullptr;
  // Why it can't run. Its files are then those that could be made out.
  std::optional<std::string> fault;
  const JobCommand* command = nullptr;
  std::unique_ptr<JobArgs> args = std::make_unique<JobArgs>();
  // A contraction that names no command and shows nothing, so that its line has no result.
  bool is_plain = false;
  std::optional<double> timeout_seconds;
  JobFiles files;
  // Its command and the keys that bear on the result, whatever their order and the file's folder.
  std::string definition;
};

// It borrows `job` and the batch's commands. A planning option of `batch` is the job's default.
Task ReadTask(const Job& job, const BatchArgs& batch);

}  // namespace einloom

#endif  // CLIENT_CLI_TASK_H_
