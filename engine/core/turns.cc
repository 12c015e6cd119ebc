#include "engine/core/turns.h"

#include <chrono>

namespace einloom {

Turn::Turn(Turns& turns, const std::string& key, const CallContext& context) : turns_(turns) {
  constexpr std::chrono::milliseconds kPollPeriod{5};
  while (true) {
    std::unique_lock lock(turns.mutex_);
    if (turns.freed_.wait_for(lock, kPollPeriod, [&] { return !turns.taken_.contains(key); })) {
      place_ = turns.taken_.insert(key).first;
      return;
    }
    lock.unlock();
    context.ThrowIfStopped();
  }
}

Turn::~Turn() {
  const std::lock_guard lock(turns_.mutex_);
  turns_.taken_.erase(place_);
  turns_.freed_.notify_all();
}

}  // namespace einloom
