// Lets one thread at a time work on each key, so that of equal requests that arrive together, one
// does the work and the others find it cached. Thread-safe.
#ifndef ENGINE_CORE_TURNS_H_
#define ENGINE_CORE_TURNS_H_

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>

#include "engine/core/cancellation.h"

namespace einloom {

class Turns {
 private:
  friend class Turn;

  std::mutex mutex_;  // Guards `taken_`.
  std::condition_variable freed_;
  std::set<std::string> taken_;
};

class Turn {
 public:
  // Waits until no other has the key, or throws when `context` stops. If the one before fails or is
  // cancelled, this one finds nothing cached and does the work itself.
  Turn(Turns& turns, const std::string& key, const CallContext& context);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  Turns& turns_;
  std::set<std::string>::iterator place_;
};

}  // namespace einloom

#endif  // ENGINE_CORE_TURNS_H_
