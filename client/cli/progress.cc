#include "client/cli/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "client/cli/console.h"
#include "client/cli/interrupt.h"

namespace einloom {
namespace {

constexpr std::chrono::milliseconds kQuietTime{400};
constexpr std::chrono::milliseconds kFrameTime{100};
constexpr int kBarWidth = 24;

std::string Gauge(double fraction, size_t frame) {
  constexpr std::string_view kSpinner = "|/-\\";
  if (!(fraction >= 0)) return {kSpinner[frame % kSpinner.size()]};
  fraction = std::min(fraction, 1.0);
  const std::string filled(static_cast<size_t>(fraction * kBarWidth), '#');
  return fmt::format("[{:.<{}}] {:3.0f}%", filled, kBarWidth, 100 * fraction);
}

// A line that wraps can't be redrawn. No character is wider in columns than it is long in bytes.
std::string FitToTerminal(std::string line) {
  winsize window{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  size_t end = std::min<size_t>(line.size(), known ? window.ws_col - 1 : 79);
  while (end > 0 && (line[end] & 0xc0) == 0x80) --end;
  line.resize(end);
  return line;
}

}  // namespace

CallContext InterruptibleContext() { return {.is_cancelled = WasInterrupted}; }

Progress::Progress(std::string title) : title_(std::move(title)), context_(InterruptibleContext()) {
  if (!HasStatusLine()) return;
  context_.on_progress = [this](std::string_view stage, double done) { Update(stage, done); };
  drawer_ = std::thread([this] { Draw(); });
}

Progress::~Progress() {
  if (!drawer_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  on_finished_.notify_one();
  drawer_.join();
}

void Progress::Update(std::string_view stage, double fraction) {
  const std::lock_guard lock(mutex_);
  stage_ = stage;
  fraction_ = fraction;
}

void Progress::Draw() {
  const auto start = std::chrono::steady_clock::now();
  size_t frame = 0;
  std::unique_lock lock(mutex_);
  while (!on_finished_.wait_for(lock, frame == 0 ? kQuietTime : kFrameTime,
                                [this] { return finished_; })) {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    const std::string line =
        fmt::format("{} {} {:.0f} s  {}", Gauge(fraction_, frame++), stage_, spent.count(), title_);
    lock.unlock();  // A paused terminal must not hold up the workers.
    ShowStatus(FitToTerminal(EscapeControls(line)));
    lock.lock();
  }
  if (frame > 0) ShowStatus("");
}

}  // namespace einloom
