// einloomd: reads its flags, serves until SIGINT or SIGTERM, and exits as the CLI does: 0 when
// done, 2 for a wrong flag and 3 if it can't serve.
#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <exception>
#include <string>

#include "engine/core/byte_size.h"
#include "engine/core/error.h"
#include "server/log.h"
#include "server/server.h"

namespace einloom {
namespace {

constexpr int kExitBadInput = 2;
constexpr int kExitFailed = 3;

void AddFlags(CLI::App& app, ServerOptions& options) {
  app.set_version_flag("--version", "einloomd " + Version());
  app.add_option("--listen", options.listen,
                 "HOST:PORT on loopback (port 0 picks a free one), or unix:PATH")
      ->type_name("ADDRESS")
      ->capture_default_str();
  app.add_option("--store", options.engine.store_path,
                 "Where plans and domains are kept; \"\" keeps them in memory only")
      ->type_name("FILE")
      ->capture_default_str();
  app.add_option("--threads", options.engine.threads,
                 "Threads for each request (default: every core)")
      ->type_name("N")
      ->check(CLI::Range(0, 4096).description(""));
  app.add_option_function<std::string>(
         "--memory-budget",
         [&](const std::string& size) { options.engine.memory_budget_bytes = ParseByteSize(size); },
         "For all requests and handles together, such as 8GiB (default: 4/5 of the memory)")
      ->type_name("SIZE");
  app.add_option("--default-timeout", options.engine.default_timeout_seconds,
                 "How long an operator or a model may run if its call has no deadline")
      ->type_name("SECONDS")
      ->capture_default_str();
  app.add_option("--handle-ttl", options.handle_ttl_seconds,
                 "How long a tensor or a model that no call uses is kept")
      ->type_name("SECONDS")
      ->capture_default_str();
}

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
  ServerOptions options;
  options.engine.store_path = DefaultStorePath();
  options.engine.on_warning = [](const std::string& message) {
    Log(LogLevel::kWarning, "event=engine", message);
  };
  CLI::App app("Serves einloom over gRPC.", "einloomd");
  AddFlags(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitBadInput;
  }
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
