// einloomd: reads its flags, serves until SIGINT or SIGTERM, and exits as the CLI does: 0 when
// done, 2 for a wrong flag and 3 if it can't serve.
#include <fmt/format.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <exception>
#include <string>

#include "engine/core/error.h"
#include "server/log.h"
#include "server/server.h"
#include "server/settings.h"

namespace einloom {
namespace {

constexpr int kExitBadInput = 2;
constexpr int kExitFailed = 3;

void Serve(const ServerOptions& options) {
  // Blocked before any thread starts, so that all inherit the mask and only the wait below sees
  // them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  // Losing the reader of the log is no reason to die.
  std::signal(SIGPIPE, SIG_IGN);

  Server server(options);
  std::printf("einloomd listening on %s\n", server.address().c_str());
  std::fflush(stdout);

  constexpr timespec kSweepPeriod = {.tv_sec = 1};
  while (sigtimedwait(&stop_signals, nullptr, &kSweepPeriod) < 0) server.Sweep();
  Log(LogLevel::kInfo, "event=stopping");
}

int Main(int argc, char** argv) {
  std::optional<Settings> settings = ReadSettings(argc, argv);
  if (!settings) return 0;
  ServerOptions& options = settings->server;
  options.engine.on_warning = [](const std::string& message) {
    Log(LogLevel::kWarning, "event=engine", message);
  };
  options.on_call = [](const CallRecord& call) {
    Log(call.code == "INTERNAL" ? LogLevel::kError : LogLevel::kInfo,
        fmt::format("method={} code={} seconds={:.6f} peer={:?}", call.method, call.code,
                    call.seconds, call.peer),
        call.message);
  };
  Serve(options);
  return 0;
}

}  // namespace
}  // namespace einloom

int main(int argc, char** argv) {
  try {
    return einloom::Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "einloomd: %s\n", error.what());
    const auto* const ours = dynamic_cast<const einloom::Error*>(&error);
    const bool bad_input = ours != nullptr && ours->code() == einloom::ErrorCode::kInvalidArgument;
    return bad_input ? einloom::kExitBadInput : einloom::kExitFailed;
  }
}
