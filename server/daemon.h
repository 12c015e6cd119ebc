// The life of einloomd: it starts a Server, sweeps it, shows it on the admin endpoint, and drains
// it on SIGTERM or SIGINT.
#ifndef SERVER_DAEMON_H_
#define SERVER_DAEMON_H_

#include "server/settings.h"

namespace einloom {

// Returns when the server has drained. Throws Error as the constructors of Server and of
// AdminEndpoint do.
void RunDaemon(const Settings& settings);

}  // namespace einloom

#endif  // SERVER_DAEMON_H_
