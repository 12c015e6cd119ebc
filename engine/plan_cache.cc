#include "engine/plan_cache.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "engine/core/error.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/drawing.h"
#include "engine/einsum/planner.h"
#include "engine/einsum/text.h"

namespace einloom {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kKind = "plan";
// A store that fails is left alone for many times as long as the failure took. So a lock costs one
// busy timeout a minute, and room on a full disk is found within a second.
constexpr int kPausePerFailure = 30;
constexpr std::chrono::seconds kShortestPause{1};
constexpr std::chrono::minutes kLongestPause{1};
constexpr std::chrono::hours kWarningPeriod{1};

Digest KeyOf(const Expression& expr, DType dtype, Objective objective, int64_t memory_limit) {
  // Reused, since a hit should not allocate for its key.
  thread_local std::vector<int64_t> words;
  words = {kPlannerVersion, static_cast<int64_t>(dtype), static_cast<int64_t>(objective),
           memory_limit};
  const auto append = [](const auto& list) {
    words.push_back(std::ssize(list));
    words.insert(words.end(), list.begin(), list.end());
  };
  append(expr.extents);
  append(expr.output);
  for (const Labels& input : expr.inputs) append(input);
  return DigestOf(std::as_bytes(std::span(words)));
}

// The stored form, in 32-bit words: the seconds of search as a float, then the path's positions.
static_assert(std::endian::native == std::endian::little);

std::string Encode(const Plan& plan, float search_seconds) {
  std::vector<int32_t> words = {std::bit_cast<int32_t>(search_seconds)};
  for (const std::vector<int>& step : plan.path)
    words.insert(words.end(), step.begin(), step.end());
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int32_t)};
}

// Checks only the length.
bool Decode(std::string_view value, size_t operands, Plan& plan, float& search_seconds) {
  const size_t width = std::min<size_t>(operands, 2);
  std::vector<int32_t> words(1 + (width * std::max<size_t>(operands - 1, 1)));
  if (value.size() != words.size() * sizeof(int32_t)) return false;
  std::memcpy(words.data(), value.data(), value.size());
  search_seconds = std::bit_cast<float>(words.front());
  for (size_t i = 1; i < words.size(); i += width)
    plan.path.emplace_back(&words[i], &words[i] + width);
  return true;
}

// With the allocator's overhead and the longest description.
int64_t Footprint(const Plan& plan) { return 512 + (64 * std::ssize(plan.path)); }

}  // namespace

PlanCache::PlanCache(std::string store_path, std::function<void(const std::string&)> on_warning,
                     int64_t memory_bytes, const StoreOptions& store_options)
    : on_warning_(std::move(on_warning)), memory_bytes_(memory_bytes) {
  if (!store_path.empty()) store_.emplace(std::move(store_path), store_options);
}

bool PlanCache::OpenStore() {
  if (!store_) return false;
  const std::optional<std::string> failure = store_->Open();
  if (failure) WarnOfStore(*failure);
  return !failure;
}

PlanCache::Found PlanCache::Get(const Expression& expr, DType dtype, const PlanOptions& options,
                                const CallContext& context) {
  CheckPlanOptions(options);
  // In the second case the planner refuses at once, with no search.
  if (options.path || !FitsMemoryLimit(FixedBytes(expr, dtype), options)) {
    return {PlanContraction(expr, dtype, options, context)};
  }
  bool cached = true;
  const auto obtain = [&](int64_t limit, double seconds, const Plan* known) {
    const auto wanted = static_cast<float>(std::min(seconds, 1e30));
    const Digest key = KeyOf(expr, dtype, options.minimize, limit);
    std::optional<Record> record = Recall(key);
    if (record && record->search_seconds >= wanted) return *std::move(record);
    // A quick search doesn't wait for a long one.
    const Turn turn(turns_, ToHex(key) + std::to_string(wanted), context);
    record = Recall(key);
    if (record && record->search_seconds >= wanted) return *std::move(record);
    // Another process may have searched for longer.
    std::optional<Record> stored = Load(key, expr, dtype);
    if (stored && FitsMemoryLimit(stored->peak_bytes, {.memory_limit_bytes = limit})) {
      record = std::move(stored);
    }
    const std::string description =
        DescribeEinsum(expr, dtype) +
        (limit > 0 ? " within " + FormatBytes(static_cast<double>(limit)) : "");
    if (!record || record->search_seconds < wanted) {
      cached = false;
      ++searches_;
      const PlanOptions search{
          .minimize = options.minimize, .search_seconds = seconds, .memory_limit_bytes = limit};
      const Plan plan =
          PlanContraction(expr, dtype, search, context, record ? &record->plan : known);
      record = {plan, PeakBytes(expr, plan, dtype), wanted};
      TryStore(
          [&](Store& store) { store.Put(kKind, ToHex(key), description, Encode(plan, wanted)); });
    }
    Remember({key, *record, description});
    return *std::move(record);
  };
  const auto fits = [&](const Record& record) {
    return FitsMemoryLimit(record.peak_bytes, options);
  };

  // The plan for no limit serves every limit that it fits. One that a limit forces has its own
  // key, since it may be far slower than a looser limit allows.
  Record record = obtain(0, 0, nullptr);
  if (options.search_seconds > 0 && fits(record)) {
    Record improved = obtain(0, options.search_seconds, nullptr);
    if (fits(improved)) return {std::move(improved.plan), cached};
  } else if (fits(record)) {
    return {std::move(record.plan), cached};
  }
  record = obtain(options.memory_limit_bytes, options.search_seconds, &record.plan);
  return {std::move(record.plan), cached};
}

std::vector<CacheEntry> PlanCache::List() {
  std::vector<CacheEntry> entries;
  std::set<std::string> stored;
  TryStore([&](Store& store) {
    for (const StoreEntry& entry : store.List()) {
      if (entry.kind == kKind) stored.insert(entry.key);
      entries.push_back(
          {Printable(entry.kind), Printable(entry.key), Printable(entry.description), entry.bytes});
    }
  });
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : recent_) {
    std::string key = ToHex(entry.key);
    if (stored.contains(key)) continue;
    entries.push_back({std::string(kKind), std::move(key), entry.description,
                       std::ssize(Encode(entry.record.plan, 0))});
  }
  return entries;
}

int64_t PlanCache::Clear() {
  const int64_t listed = std::ssize(List());
  {
    const std::lock_guard lock(mutex_);
    index_.clear();
    recent_.clear();
    held_bytes_ = 0;
  }
  return std::max(listed, store_ ? store_->Clear() : 0);
}

int64_t PlanCache::size() {
  const std::lock_guard lock(mutex_);
  return std::ssize(recent_);
}

std::optional<PlanCache::Record> PlanCache::Recall(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return std::nullopt;
  recent_.splice(recent_.begin(), recent_, found->second);
  return found->second->record;
}

void PlanCache::Remember(Entry entry) {
  const std::lock_guard lock(mutex_);
  const auto forget = [this](std::list<Entry>::iterator old) {
    held_bytes_ -= Footprint(old->record.plan);
    index_.erase(old->key);
    recent_.erase(old);
  };
  if (const auto found = index_.find(entry.key); found != index_.end()) {
    if (found->second->record.search_seconds > entry.record.search_seconds) return;
    forget(found->second);
  }
  held_bytes_ += Footprint(entry.record.plan);
  recent_.push_front(std::move(entry));
  index_[recent_.front().key] = recent_.begin();
  while (held_bytes_ > memory_bytes_ && recent_.size() > 1) forget(std::prev(recent_.end()));
}

std::optional<PlanCache::Record> PlanCache::Load(const Digest& key, const Expression& expr,
                                                 DType dtype) {
  std::optional<std::string> value;
  TryStore([&](Store& store) { value = store.Get(kKind, ToHex(key)); });
  Record record;
  if (!value || !Decode(*value, expr.inputs.size(), record.plan, record.search_seconds)) return {};
  try {
    record.peak_bytes = PeakBytes(expr, record.plan, dtype);
  } catch (const Error&) {
    return {};  // Not a path for this expression. The search will replace it.
  }
  return record;
}

void PlanCache::TryStore(const std::function<void(Store&)>& action) {
  if (!store_) return;
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(mutex_);
  if (start < next_store_try_) return;
  lock.unlock();
  try {
    action(*store_);
  } catch (const Error& error) {
    const Clock::time_point end = Clock::now();
    lock.lock();
    next_store_try_ = end + std::clamp<Clock::duration>(kPausePerFailure * (end - start),
                                                        kShortestPause, kLongestPause);
    lock.unlock();
    WarnOfStore(error.what());
  }
}

void PlanCache::WarnOfStore(const std::string& failure) {
  {
    const std::lock_guard lock(mutex_);
    if (Clock::now() < next_warning_) return;
    next_warning_ = Clock::now() + kWarningPeriod;
  }
  if (on_warning_) on_warning_(Printable(failure) + "; plans are kept in memory only");
}

}  // namespace einloom
