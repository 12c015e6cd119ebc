// Tells whoever started some work that it was refused something which others may be holding. The
// daemon learns by this whether a retry can help. The Error itself can't say so, since callers on
// its way up catch it and throw another, with a longer message.
#ifndef ENGINE_CORE_SHORTAGE_H_
#define ENGINE_CORE_SHORTAGE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/export.h"

namespace einloom {

enum class Lack : uint8_t {
  kQueue,  // A place among the calls that run or wait.
  kBudget,
  kSystemMemory,
  kStore,  // Its lock, or room on its disk.
};

struct Shortage {
  Lack lack;
  std::string_view message;  // Any Error that comes of the shortage contains it.
  int64_t bytes = 0;         // What was asked of the budget.
};

struct ShortageWatch {
  // It runs on the thread that was refused, which may hold the locks of what it was refused.
  std::function<void(const Shortage&)> on_shortage;
  // What the work's reservations hold now. They may outlive the watch.
  std::shared_ptr<std::atomic<int64_t>> held_bytes = std::make_shared<std::atomic<int64_t>>(0);
};

// Puts this thread, and the parallel loops that it starts, under a watch, which may be null.
class EINLOOM_EXPORT ShortageScope {
 public:
  explicit ShortageScope(const ShortageWatch* watch);
  ShortageScope(const ShortageScope&) = delete;
  ShortageScope& operator=(const ShortageScope&) = delete;
  ~ShortageScope();

 private:
  const ShortageWatch* const outer_;
};

// Null outside any scope.
const ShortageWatch* CurrentShortageWatch();

// Does nothing outside any scope.
EINLOOM_EXPORT void ReportShortage(const Shortage& shortage);

// Reports it, and throws Error (kResourceExhausted).
[[noreturn]] EINLOOM_EXPORT void ThrowShortage(Lack lack, const std::string& message,
                                               int64_t bytes = 0);

}  // namespace einloom

#endif  // ENGINE_CORE_SHORTAGE_H_
