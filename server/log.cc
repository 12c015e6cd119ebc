#include "server/log.h"

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#ifdef EINLOOM_GRPC_LOGS_BY_ABSEIL
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#else
#include <grpc/support/log.h>
#endif

#include "server/options.h"

namespace einloom {
namespace {

constexpr size_t kMaxPendingBytes = size_t{1} << 20;
// Under load, calls find the writer in this pause, and so don't pay for waking it.
constexpr std::chrono::milliseconds kBatchPeriod{5};
constexpr std::chrono::seconds kFlushTime{1};

bool IsRegularFile(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

// A file has no reader to wait for, so it gets each line at once and a crash loses none. Anything
// else is written by a thread. spdlog's own asynchronous logger wakes its thread for each line, and
// waits for it without limit at the exit.
class StandardErrorSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  StandardErrorSink() {
    if (!direct_) std::thread([this] { WriteBatches(); }).detach();
  }

  void AwaitWritten() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kFlushTime, [this] { return pending_.empty() && !writing_; });
  }

  int64_t dropped() const { return dropped_; }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (pending_.size() >= kMaxPendingBytes) {
      ++dropped_;
      ++unreported_;
      return;
    }
    Append(message);
    if (direct_) {
      Write(pending_);
      pending_.clear();
    } else {
      changed_.notify_all();
    }
  }

  void flush_() override {}

  void Append(const spdlog::details::log_msg& message) {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    pending_.append(line.data(), line.size());
  }

  void Write(std::string_view text) {
    while (!text.empty()) {
      const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
      if (written > 0) {
        text.remove_prefix(static_cast<size_t>(written));
      } else if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
        pollfd writable = {.fd = STDERR_FILENO, .events = POLLOUT};
        poll(&writable, 1, -1);
      } else {
        dropped_ += std::ranges::count(text, '\n');
        return;
      }
    }
  }

  [[noreturn]] void WriteBatches() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (std::string batch;; batch.clear()) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !pending_.empty(); });
      if (unreported_ > 0) {
        const std::string event =
            fmt::format("event=log_dropped lines={}", std::exchange(unreported_, 0));
        Append({"", spdlog::level::warn, event});
      }
      batch.swap(pending_);
      writing_ = true;
      lock.unlock();
      Write(batch);
      lock.lock();
      writing_ = false;
      changed_.notify_all();
      lock.unlock();
      std::this_thread::sleep_for(kBatchPeriod);
    }
  }

  const bool direct_ = IsRegularFile(STDERR_FILENO);
  std::atomic<int64_t> dropped_ = 0;
  // The base's mutex guards the rest.
  std::condition_variable changed_;
  std::string pending_;
  int64_t unreported_ = 0;
  bool writing_ = false;
};

struct Logger {
  Logger() { logger.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc); }

  std::shared_ptr<StandardErrorSink> sink = std::make_shared<StandardErrorSink>();
  spdlog::logger logger{"einloomd", sink};
};

// Never destroyed, since its thread may be stuck in a write when the process exits.
Logger& TheLogger() {
  static auto* const logger = new Logger;
  return *logger;
}

}  // namespace

void Log(LogLevel level, std::string_view event, std::string_view message) {
  constexpr std::array kLevels = {spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  const spdlog::level::level_enum severity = kLevels[static_cast<size_t>(level)];
  spdlog::logger& logger = TheLogger().logger;
  if (message.empty()) {
    logger.log(severity, event);
  } else {
    logger.log(severity, fmt::format("{} message={:?}", event, message));
  }
}

void LogCall(const CallRecord& call) {
  Log(call.code == "INTERNAL" ? LogLevel::kError : LogLevel::kInfo,
      fmt::format("method={} code={} seconds={:.6f} peer={:?}", call.method, call.code,
                  call.seconds, call.peer),
      call.message);
}

void CaptureGrpcLog() {
#ifdef EINLOOM_GRPC_LOGS_BY_ABSEIL
  struct Sink final : absl::LogSink {
    void Send(const absl::LogEntry& line) override {
      Log(line.log_severity() >= absl::LogSeverity::kError ? LogLevel::kWarning : LogLevel::kInfo,
          "event=grpc", line.text_message());
      if (line.log_severity() == absl::LogSeverity::kFatal) FlushLog();  // An abort follows.
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::AddLogSink(new Sink);  // gRPC's threads may log until the process ends.
#else
  gpr_set_log_function([](gpr_log_func_args* line) {
    const std::string_view message = line->message;
    Log(line->severity == GPR_LOG_SEVERITY_ERROR ? LogLevel::kWarning : LogLevel::kInfo,
        "event=grpc", message);
    if (message.starts_with("assertion failed")) FlushLog();  // An abort follows.
  });
#endif
}

void FlushLog() { TheLogger().sink->AwaitWritten(); }

int64_t DroppedLogLines() { return TheLogger().sink->dropped(); }

}  // namespace einloom
