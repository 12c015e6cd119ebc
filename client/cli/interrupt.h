// Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop, so that work unwinds and cleans up. A
// second signal of the same kind ends the process at once.
#ifndef CLIENT_CLI_INTERRUPT_H_
#define CLIENT_CLI_INTERRUPT_H_

namespace einloom {

void InstallInterruptHandlers();

// Thread-safe.
bool WasInterrupted();

// Dies by the signal that came, if one did. A shell stops its loop only for such a death.
void ExitIfInterrupted();

}  // namespace einloom

#endif  // CLIENT_CLI_INTERRUPT_H_
