// Decides whether a call that was refused could succeed later, or never can.
//
// A refusal of memory is the hard case. That the refused bytes are within the budget proves
// nothing, since the call's own operands and buffers may be what fills it. So the judge adds up
// what the call would hold if it were alone, and looks whether anyone else is there.
#ifndef SERVER_RETRY_JUDGE_H_
#define SERVER_RETRY_JUDGE_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "base/error.h"
#include "engine/core/memory_budget.h"
#include "engine/core/shortage.h"
#include "server/detailed_status.h"

namespace einloom {

// The daemon at the moment of a refusal, as the refused call sees it.
struct Surroundings {
  // What stays in the budget however long the call waits: its own handles, and the named models.
  int64_t lasting_bytes = 0;
  bool has_company = false;  // There is another call, or a handle that is not this call's.
  // The most that the company holds, if that is known. It tells against a retry where
  // `lasting_bytes` is too low, as it is for a model that has kept constants from earlier runs.
  std::optional<int64_t> company_bytes;
};

// It watches the thread that makes it, for as long as it lives.
class RetryJudge {
 public:
  // Any thread of the call's work may call `look`. The budget must outlive this.
  RetryJudge(const MemoryBudget& budget, std::function<Surroundings()> look);

  // For the error that ended the call.
  Obstacle ObstacleOf(const Error& error) const;

 private:
  struct Verdict {
    std::string message;
    Obstacle obstacle;
  };

  void Note(const Shortage& shortage);
  Obstacle Judge(const Shortage& shortage) const;

  const MemoryBudget& budget_;
  const std::function<Surroundings()> look_;
  mutable std::mutex mutex_;      // Guards `verdicts_`.
  std::deque<Verdict> verdicts_;  // The newest is first.
  const ShortageWatch watch_;
  const ShortageScope scope_{&watch_};
};

}  // namespace einloom

#endif  // SERVER_RETRY_JUDGE_H_
