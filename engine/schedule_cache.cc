#include "engine/schedule_cache.h"

#include <utility>

namespace einloom {
namespace {

// In steps, whose tables take from one to some tens of kilobytes each.
constexpr int64_t kCapacity = 8192;

int64_t WeightOf(std::string_view key, const PreparedCall& call) {
  return 1 + (call.sliced ? call.sliced->steps : std::ssize(call.schedule.steps)) +
         std::ssize(key) / 4096;
}

}  // namespace

std::shared_ptr<const PreparedCall> ScheduleCache::Find(std::string_view key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found->second);
  return found->second->call;
}

void ScheduleCache::Insert(std::string key, std::shared_ptr<const PreparedCall> call) {
  const std::lock_guard lock(mutex_);
  if (by_key_.contains(key)) return;
  weight_ += WeightOf(key, *call);
  recent_.push_front({std::move(key), std::move(call)});
  by_key_.emplace(recent_.front().key, recent_.begin());
  while (weight_ > kCapacity && recent_.size() > 1) {
    weight_ -= WeightOf(recent_.back().key, *recent_.back().call);
    by_key_.erase(recent_.back().key);
    recent_.pop_back();
  }
}

void ScheduleCache::Clear() {
  const std::lock_guard lock(mutex_);
  by_key_.clear();
  recent_.clear();
  weight_ = 0;
}

}  // namespace einloom
