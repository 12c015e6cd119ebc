#include "engine/core/background.h"

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "engine/core/float_mode.h"

namespace einloom {

struct Background::State {
  void Drain() {
    const FloatModeScope standard_mode;
    std::unique_lock lock(mutex);
    while (!jobs.empty()) {
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
    }
    is_running = false;
    idle.notify_all();
  }

  // A forked child has not the thread, which may have held the mutex.
  const pid_t process = getpid();
  std::mutex mutex;  // Guards the members below.
  std::condition_variable idle;
  std::deque<std::function<void()>> jobs;
  bool is_running = false;
  bool is_closed = false;
};

Background::Background() : state_(std::make_shared<State>()) {}

void Background::Post(std::function<void()> job) {
  if (state_->process != getpid()) return;
  const std::lock_guard lock(state_->mutex);
  if (state_->is_closed) return;
  state_->jobs.push_back(std::move(job));
  if (state_->is_running) return;
  try {
    std::thread([state = state_] { state->Drain(); }).detach();
    state_->is_running = true;
  } catch (const std::system_error&) {
    state_->jobs.clear();
  }
}

void Background::Close() {
  if (state_->process != getpid()) return;
  std::unique_lock lock(state_->mutex);
  state_->is_closed = true;
  state_->jobs.clear();
  state_->idle.wait(lock, [this] { return !state_->is_running; });
}

}  // namespace einloom
