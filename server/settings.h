// Reads einloomd's settings: from its flags, or else the environment, or else the file of --config.
// One table describes them, so each has the same name and the same checks in all three.
#ifndef SERVER_SETTINGS_H_
#define SERVER_SETTINGS_H_

#include <optional>
#include <string>

#include "server/options.h"

namespace einloom {

struct Settings {
  ServerOptions server;
  std::string admin_listen;  // Empty for no admin endpoint.
  // The admin endpoint to ask, in place of serving. Nothing else is read then.
  std::optional<std::string> check_health;
};

// Returns nothing once it has answered --help or --version. Throws Error (kInvalidArgument), which
// names the flag, the variable or the line that is wrong.
std::optional<Settings> ReadSettings(int argc, char** argv);

}  // namespace einloom

#endif  // SERVER_SETTINGS_H_
