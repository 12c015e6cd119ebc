#include "server/daemon.h"

#include <fmt/format.h>

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <optional>
#include <utility>

#include "base/error.h"
#include "server/admin_endpoint.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/server.h"

namespace einloom {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr std::chrono::milliseconds kSweepPeriod{200};

// For this thread and those that it starts.
void BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

// Its state belongs to the thread of Run. Starting and draining may take long, so each has a thread
// of its own, and signals and probes are answered meanwhile.
class Daemon {
 public:
  explicit Daemon(const Settings& settings) : options_(settings.server) {
    options_.engine.on_warning = [](const std::string& message) {
      Log(LogLevel::kWarning, "event=engine", message);
    };
    options_.on_call = [this](const CallRecord& call) {
      metrics_.Count(call);
      LogCall(call);
    };
    options_.is_start_cancelled = [this] { return stopping_.load(); };
    if (settings.admin_listen.empty()) return;
    admin_.emplace(io_, settings.admin_listen,
                   [this](std::string_view path) { return Page(path); });
    Log(LogLevel::kInfo, fmt::format("event=admin_listening address={:?}", admin_->address()));
  }

  void Run() {
    AwaitSignal();
    starting_ =
        InBackground([this] { return std::make_unique<Server>(options_); }, [this] { Serve(); });
    io_.run();
    // Asio's handler goes with this object, and a late signal must not spoil the exit status.
    BlockStopSignals();
  }

 private:
  // Calls `then` on this thread once `work` has returned or thrown.
  template <typename Work, typename Then>
  std::future<std::invoke_result_t<Work>> InBackground(Work work, Then then) {
    return std::async(std::launch::async, [this, work, then] {
      // Otherwise Asio's handler might interrupt a system call of gRPC or SQLite.
      BlockStopSignals();
      std::packaged_task<std::invoke_result_t<Work>()> task(work);
      task();
      asio::post(io_, then);
      return task.get_future().get();
    });
  }

  void Serve() {
    try {
      server_ = starting_.get();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kCancelled) throw;
      Finish();
      return;
    }
    Sweep();
    if (stopping_) {
      Drain();
      return;
    }
    std::printf("einloomd listening on %s\n", server_->address().c_str());
    std::fflush(stdout);
  }

  void Sweep() {
    server_->Sweep();
    timer_.expires_after(kSweepPeriod);
    timer_.async_wait([this](error_code) { Sweep(); });
  }

  void Drain() {
    draining_ = InBackground([this] { server_->Drain(); },
                             [this] {
                               draining_.get();
                               Finish();
                             });
  }

  void Finish() {
    Log(LogLevel::kInfo, "event=stopped");
    io_.stop();
  }

  void AwaitSignal() {
    signals_.async_wait([this](error_code, int signal) {
      Stop(signal == SIGINT ? "SIGINT" : "SIGTERM");
      AwaitSignal();
    });
  }

  void Stop(std::string_view signal) {
    if (!stopping_.exchange(true)) {
      Log(LogLevel::kInfo, fmt::format("event=stopping signal={}", signal));
      if (server_) Drain();
      return;
    }
    Log(LogLevel::kWarning, fmt::format("event=cancelling signal={}", signal));
    if (server_) {
      server_->CancelCalls();
      return;
    }
    // Not all of a start can be cancelled, but it has no calls, and the store survives any exit.
    FlushLog();
    std::_Exit(0);
  }

  AdminPage Page(std::string_view path) const {
    const bool ready = server_ && !stopping_;
    if (path == "/healthz") return {200, "ok\n"};
    if (path == "/readyz") {
      if (ready) return {200, "ready\n"};
      return {503, stopping_ ? "draining\n" : "starting\n"};
    }
    if (path == "/metrics") {
      return {200, metrics_.Text(ready, server_ ? std::optional(server_->Status()) : std::nullopt)};
    }
    return {404, "the pages are /healthz, /readyz and /metrics\n"};
  }

  ServerOptions options_;
  Metrics metrics_;
  asio::io_context io_;
  asio::signal_set signals_{io_, SIGINT, SIGTERM};
  asio::steady_timer timer_{io_};
  std::optional<AdminEndpoint> admin_;
  std::unique_ptr<Server> server_;      // Null while it starts.
  std::atomic<bool> stopping_ = false;  // The start reads it too.
  // Last, since destroying them waits for threads that use the rest.
  std::future<std::unique_ptr<Server>> starting_;
  std::future<void> draining_;
};

}  // namespace

void RunDaemon(const Settings& settings) {
  // Losing the reader of the log is no reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  Daemon(settings).Run();
}

}  // namespace einloom
