#include "client/cli/interrupt.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace einloom {
namespace {

std::atomic<int> received_signal = 0;

void Remember(int number) { received_signal = number; }

}  // namespace

void InstallInterruptHandlers() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As under nohup.
    action.sa_handler = Remember;
    // Without SA_RESTART, so that a wait on a pipe ends too.
    action.sa_flags = SA_RESETHAND;
    sigaction(number, &action, nullptr);
  }
  // A write past `ulimit -f` then fails with a message, as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

bool WasInterrupted() { return received_signal != 0; }

void ExitIfInterrupted() {
  if (WasInterrupted()) std::raise(received_signal);
}

}  // namespace einloom
