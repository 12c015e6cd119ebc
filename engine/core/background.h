// One thread for work that no call should wait for. It runs only while it has some. Thread-safe.
#ifndef ENGINE_CORE_BACKGROUND_H_
#define ENGINE_CORE_BACKGROUND_H_

#include <functional>
#include <memory>

namespace einloom {

class Background {
 public:
  Background();
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { Close(); }

  // Jobs run in turn, in the standard floating-point mode, and must not throw. One may never run:
  // after Close, in a forked child, or if the system has no thread to give.
  void Post(std::function<void()> job);

  // Drops the jobs that have not begun, and waits for the one that has.
  void Close();

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace einloom

#endif  // ENGINE_CORE_BACKGROUND_H_
