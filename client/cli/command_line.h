// The grammar of einloom's arguments.
#ifndef CLIENT_CLI_COMMAND_LINE_H_
#define CLIENT_CLI_COMMAND_LINE_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/session.h"

namespace einloom {

struct Invocation {
  GlobalOptions options;
  std::function<ExitStatus(Session&)> run;    // For --help and --version, it prints them.
  std::shared_ptr<JobCommands> job_commands;  // The commands that can be jobs of a batch.
};

// `arguments` leaves out the program's name. Throws Error (kInvalidArgument).
Invocation ParseCommandLine(std::vector<std::string> arguments);

}  // namespace einloom

#endif  // CLIENT_CLI_COMMAND_LINE_H_
