// The grammar of einloom's arguments.
#ifndef CLIENT_CLI_COMMAND_LINE_H_
#define CLIENT_CLI_COMMAND_LINE_H_

#include <functional>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/session.h"

namespace einloom {

struct Invocation {
  GlobalOptions options;
  std::function<ExitStatus(Session&)> run;  // For --help and --version, it prints them.
};

// `arguments` leaves out the program's name. Throws Error (kInvalidArgument).
Invocation ParseCommandLine(std::vector<std::string> arguments);

}  // namespace einloom

#endif  // CLIENT_CLI_COMMAND_LINE_H_
