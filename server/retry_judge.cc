#include "server/retry_judge.h"

#include <string_view>
#include <utility>

namespace einloom {
namespace {

// Work may go on after a refusal, and meet any number of them. The one that ends it is among the
// last, though each of its threads may add another.
constexpr size_t kKeptVerdicts = 256;

}  // namespace

RetryJudge::RetryJudge(const MemoryBudget& budget, std::function<Surroundings()> look)
    : budget_(budget),
      look_(std::move(look)),
      watch_{.on_shortage = [this](const Shortage& shortage) { Note(shortage); }} {}

void RetryJudge::Note(const Shortage& shortage) {
  Verdict verdict{std::string(shortage.message), Judge(shortage)};
  const std::lock_guard lock(mutex_);
  if (verdicts_.size() == kKeptVerdicts) verdicts_.pop_back();
  verdicts_.push_front(std::move(verdict));
}

Obstacle RetryJudge::Judge(const Shortage& shortage) const {
  if (shortage.lack == Lack::kQueue) return Obstacle::kQueueFull;
  if (shortage.lack == Lack::kStore) return Obstacle::kStoreBusy;
  const Surroundings around = look_();
  if (shortage.lack == Lack::kSystemMemory)
    return around.has_company ? Obstacle::kMemoryInUse : Obstacle::kNone;
  // Whoever held the memory may have left between the refusal and the look.
  const int64_t missing = shortage.bytes - (budget_.limit() - budget_.used());
  if (missing <= 0) return Obstacle::kMemoryInUse;
  if (around.company_bytes && *around.company_bytes < missing) return Obstacle::kNone;
  const int64_t room_alone = budget_.limit() - around.lasting_bytes - *watch_.held_bytes;
  return around.has_company && shortage.bytes <= room_alone ? Obstacle::kMemoryInUse
                                                            : Obstacle::kNone;
}

Obstacle RetryJudge::ObstacleOf(const Error& error) const {
  if (error.code() != ErrorCode::kResourceExhausted && error.code() != ErrorCode::kUnavailable)
    return Obstacle::kNone;
  const std::string_view message = error.what();
  const std::lock_guard lock(mutex_);
  for (const Verdict& verdict : verdicts_) {
    if (message.find(verdict.message) != std::string_view::npos) return verdict.obstacle;
  }
  return Obstacle::kNone;
}

}  // namespace einloom
