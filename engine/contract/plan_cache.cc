#include "engine/contract/plan_cache.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "engine/core/affinity.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/drawing.h"
#include "engine/einsum/planner.h"
#include "engine/einsum/slices.h"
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

// Marks what a search had found when it was stopped. The next one starts from that.
constexpr float kUnfinished = -1;
// A search of so many seconds does as much as the default one.
constexpr double kSecondsOfFullSearch = 1;

// The best order of so many is found in some microseconds.
constexpr size_t kMostOperandsOfQuickPlan = 6;
constexpr size_t kMostOperandsOfExactPlan = 12;

// To three binary digits, which changes none by more than a ninth.
int64_t Rounded(int64_t extent) {
  const int dropped = static_cast<int>(std::bit_width(static_cast<uint64_t>(extent))) - 3;
  if (extent <= 16 || dropped > 58) return extent;
  return (((extent >> (dropped - 1)) + 1) >> 1) << dropped;
}

// Whether elimination orders may change the plan: a summed label has three or more axes, and the
// operands are too many for the exact search.
bool MayEliminate(const Expression& expr) {
  if (expr.inputs.size() <= kMostOperandsOfExactPlan) return false;
  thread_local std::vector<int> axes;
  axes.assign(expr.extents.size(), 0);
  for (const Labels& input : expr.inputs) {
    for (const Label label : input) {
      if (label != kBroadcastAxis) ++axes[label];
    }
  }
  for (const Label label : expr.output) axes[label] = 0;
  return std::ranges::any_of(axes, [](int count) { return count > 2; });
}

// A search without elimination orders may have stored a plan that is worse by many orders of
// magnitude. Such plans keep their keys, and those that replace them have others.
enum class Searched : uint8_t { kWithElimination, kWithoutElimination };

// Stored plans are found by these words, so a new option may add to them only where it is set.
Digest KeyOf(const Expression& expr, DType dtype, const PlanOptions& options,
             Searched searched = Searched::kWithElimination) {
  // The binding stops a new option from compiling until it is named. A caller's `path` and `sliced`
  // are never looked up, and layouts are no part of a plan.
  const auto& [path, minimize, search_seconds, memory_limit_bytes, optimize_layout, sliced, seed,
               search_trials, constants, may_slice, extra_bytes] = options;
  // Reused, since a hit should not allocate for its key.
  thread_local std::vector<int64_t> words;
  // A search by the clock can't be repeated, so whatever its seed it improves the usual plan.
  words = {kPlannerVersion,
           static_cast<int64_t>(dtype),
           static_cast<int64_t>(minimize),
           may_slice ? memory_limit_bytes : -memory_limit_bytes,
           search_trials,
           search_seconds > 0 ? 0 : static_cast<int64_t>(seed)};
  if (memory_limit_bytes > 0) words.push_back(std::bit_cast<int64_t>(extra_bytes));
  const auto append = [](const auto& list) {
    words.push_back(std::ssize(list));
    words.insert(words.end(), list.begin(), list.end());
  };
  append(constants);
  append(expr.extents);
  append(expr.output);
  for (const Labels& input : expr.inputs) append(input);
  if (searched == Searched::kWithElimination && MayEliminate(expr)) words.push_back(-1);
  return DigestOf(std::as_bytes(std::span(words)));
}

// The stored form, in 32-bit words: the seconds of search as a float, the path's positions, and for
// each sliced label its number and the low and high words of its block.
static_assert(std::endian::native == std::endian::little);

std::string Encode(const Plan& plan, float search_seconds) {
  std::vector<int32_t> words = {std::bit_cast<int32_t>(search_seconds)};
  for (const std::vector<int>& step : plan.path)
    words.insert(words.end(), step.begin(), step.end());
  for (const auto [label, block] : plan.sliced)
    words.insert(words.end(),
                 {label, static_cast<int32_t>(block), static_cast<int32_t>(block >> 32)});
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int32_t)};
}

// Checks only the length.
bool Decode(std::string_view value, size_t operands, Plan& plan, float& search_seconds) {
  const size_t width = std::min<size_t>(operands, 2);
  const size_t path_end = 1 + (width * std::max<size_t>(operands - 1, 1));
  std::vector<int32_t> words(value.size() / sizeof(int32_t));
  if (value.size() % sizeof(int32_t) != 0 || words.size() < path_end ||
      (words.size() - path_end) % 3 != 0)
    return false;
  std::memcpy(words.data(), value.data(), value.size());
  search_seconds = std::bit_cast<float>(words.front());
  for (size_t i = 1; i < path_end; i += width) plan.path.emplace_back(&words[i], &words[i] + width);
  for (size_t i = path_end; i < words.size(); i += 3)
    plan.sliced.push_back(
        {words[i], (int64_t{words[i + 2]} << 32) | static_cast<uint32_t>(words[i + 1])});
  return true;
}

// With the allocator's overhead and the longest description.
int64_t Footprint(const Plan& plan) { return 512 + (64 * std::ssize(plan.path)); }

}  // namespace

PlanCache::PlanCache(std::string store_path, std::function<void(const std::string&)> on_warning,
                     int64_t memory_bytes, const StoreOptions& store_options, int threads)
    : on_warning_(std::move(on_warning)), threads_(threads), recent_(memory_bytes) {
  if (!store_path.empty()) store_.emplace(std::move(store_path), store_options);
}

bool PlanCache::OpenStore() {
  if (!store_) return false;
  const std::optional<std::string> failure = store_->Open();
  if (failure) WarnOfStore(*failure);
  return !failure;
}

// One call of Get. The plan for no limit serves every limit that it fits. One that a limit forces
// has its own key, since it may be far slower than a looser limit allows.
class PlanCache::Lookup {
 public:
  Lookup(PlanCache& cache, const Expression& expr, DType dtype, const PlanOptions& options,
         const CallContext& context)
      : cache_(cache), expr_(expr), dtype_(dtype), options_(options), context_(context) {}

  Found Run() {
    const double seconds = options_.search_seconds;
    int64_t limit = 0;
    Record record;
    // Only the default plan can say whether slices are needed. It also makes sure that a short
    // search is no worse than the default, and that a limit is met or refused whatever the clock.
    if (seconds < kSecondsOfFullSearch || !FitsMemoryLimit(kHugeCount, options_)) {
      record = ObtainUsual();
      if (!Fits(record)) record = Obtain(limit = options_.memory_limit_bytes, 0, &record.plan);
    }
    if (seconds > 0) {
      Record better = Obtain(limit, seconds, record.plan.path.empty() ? nullptr : &record.plan);
      record =
          Fits(better) ? std::move(better) : Obtain(options_.memory_limit_bytes, 0, &better.plan);
    }
    return {std::move(record.plan), cached_};
  }

 private:
  bool Fits(const Record& record) const { return FitsMemoryLimit(record.peak_bytes, options_); }

  PlanOptions OptionsFor(int64_t limit, double seconds) const {
    PlanOptions options = options_;
    options.memory_limit_bytes = limit;
    options.search_seconds = seconds;
    if (options_.search_seconds > 0 && seconds == 0) options.seed = 0;
    return options;
  }

  // What a search by the clock found without elimination orders, which is worth starting from.
  std::optional<Record> EarlierLongSearch(const PlanOptions& options) const {
    if (!MayEliminate(expr_)) return {};
    std::optional<Record> stored =
        cache_.Load(KeyOf(expr_, dtype_, options, Searched::kWithoutElimination), expr_, dtype_);
    return stored && stored->search_seconds != 0 && Suits(*stored, options) ? stored : std::nullopt;
  }

  double CostFor(const Plan& plan) const {
    const TreeCost cost = CostOf(expr_, BuildTree(expr_, plan), dtype_, plan.sliced);
    return options_.minimize == Objective::kFlops ? cost.multiply_adds : cost.seconds;
  }

  static bool Suits(const Record& stored, const PlanOptions& options) {
    return FitsMemoryLimit(stored.peak_bytes, options) &&
           (stored.plan.sliced.empty() || (options.memory_limit_bytes > 0 && options.may_slice));
  }

  // With no limit. By default near sizes share one search, since a time is only estimated anyway.
  Record ObtainUsual() {
    if (expr_.inputs.size() <= kMostOperandsOfQuickPlan || options_.minimize != Objective::kTime ||
        options_.search_trials > 0)
      return Obtain(0, 0);
    Expression near = expr_;
    for (int64_t& extent : near.extents) extent = Rounded(extent);
    if (near.extents == expr_.extents) return Obtain(0, 0);
    // A longer search leaves its plan under the sizes themselves.
    const Digest key = KeyOf(expr_, dtype_, OptionsFor(0, 0));
    if (std::optional<Record> record = cache_.Recall(key)) return *std::move(record);
    if (std::optional<Record> stored = cache_.Load(key, expr_, dtype_);
        stored && stored->plan.sliced.empty()) {
      cache_.Remember(key, {*stored, DescribeEinsum(expr_, dtype_)});
      return *std::move(stored);
    }
    if (EarlierLongSearch(OptionsFor(0, 0))) return Obtain(0, 0);
    Lookup lookup(cache_, near, dtype_, options_, context_);
    Record record = lookup.Obtain(0, 0);
    cached_ = lookup.cached_;
    record.peak_bytes = PeakBytes(expr_, record.plan, dtype_);
    return record;
  }

  Record Obtain(int64_t limit, double seconds, const Plan* known = nullptr) {
    const auto wanted = static_cast<float>(std::min(seconds, 1e30));
    PlanOptions options = OptionsFor(limit, seconds);
    const Digest key = KeyOf(expr_, dtype_, options);
    std::optional<Record> record = cache_.Recall(key);
    if (record && record->search_seconds >= wanted) return *std::move(record);
    // A quick search doesn't wait for a long one.
    const Flight flight(cache_.flights_, ToHex(key) + std::to_string(wanted), context_);
    record = cache_.Recall(key);
    if (record && record->search_seconds >= wanted) return *std::move(record);
    // Another process may have searched for longer.
    std::optional<Record> stored = cache_.Load(key, expr_, dtype_);
    if (stored && Suits(*stored, options)) record = std::move(stored);
    const std::string description =
        DescribeEinsum(expr_, dtype_) +
        (limit > 0 ? " within " + FormatBytes(static_cast<double>(limit)) : "");
    if (record && record->search_seconds >= wanted) {
      cache_.Remember(key, {*record, description});
      return *std::move(record);
    }
    cached_ = false;
    ++cache_.searches_;
    const auto keep = [&](const Plan& plan, float searched) {
      Record found{plan, PeakBytes(expr_, plan, dtype_), searched};
      cache_.TryStore(
          [&](Store& store) { store.Put(kKind, ToHex(key), description, Encode(plan, searched)); });
      cache_.Remember(key, {found, description});
      return found;
    };
    // Under a limit, `known` is the new search's tree, which the earlier plan must not hide.
    const std::optional<Record> earlier = record ? std::nullopt : EarlierLongSearch(options);
    if (earlier && known == nullptr) known = &earlier->plan;
    PlanningAids aids{ThreadsOr(cache_.threads_), record ? &record->plan : known};
    if (seconds > 0)
      aids.on_better = [&](const Plan& plan) {
        keep(plan, record ? record->search_seconds : kUnfinished);
      };
    // The searches before this one count against its time.
    if (seconds > 0)
      options.search_seconds -= std::chrono::duration<double>(Clock::now() - start_).count();
    if (seconds > 0 && options.search_seconds <= 0 && record) return keep(record->plan, wanted);
    options.search_seconds = std::max(options.search_seconds, 0.0);
    const Plan plan = PlanContraction(expr_, dtype_, options, context_, aids);
    const bool keeps_earlier = earlier && limit > 0 && CostFor(earlier->plan) < CostFor(plan);
    return keep(keeps_earlier ? earlier->plan : plan, wanted);
  }

  PlanCache& cache_;
  const Expression& expr_;
  DType dtype_;
  const PlanOptions& options_;
  const CallContext& context_;
  const Clock::time_point start_ = Clock::now();
  bool cached_ = true;
};

PlanCache::Found PlanCache::Get(const Expression& expr, DType dtype, const PlanOptions& options,
                                const CallContext& context) {
  CheckPlanOptions(expr, options);
  if (options.path || RefusesAtOnce(expr, dtype, options)) {
    return {PlanContraction(expr, dtype, options, context, {ThreadsOr(threads_)})};
  }
  if (skips_quick_plans_ && expr.inputs.size() <= kMostOperandsOfQuickPlan &&
      options.search_seconds == 0) {
    PlanOptions unlimited = options;
    unlimited.memory_limit_bytes = 0;
    Plan plan = PlanContraction(expr, dtype, unlimited, context);
    if (FitsMemoryLimit(PeakBytes(expr, plan, dtype), options)) return {std::move(plan)};
  }
  return Lookup(*this, expr, dtype, options, context).Run();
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
  for (const auto& [key, entry, weight] : recent_.entries()) {
    if (stored.contains(key)) continue;
    entries.push_back(
        {std::string(kKind), key, entry.description, std::ssize(Encode(entry.record.plan, 0))});
  }
  return entries;
}

int64_t PlanCache::Clear() {
  const int64_t listed = std::ssize(List());
  {
    const std::lock_guard lock(mutex_);
    recent_.Clear();
  }
  return std::max(listed, store_ ? store_->Clear() : 0);
}

int64_t PlanCache::size() {
  const std::lock_guard lock(mutex_);
  return std::ssize(recent_.entries());
}

std::optional<PlanCache::Record> PlanCache::Recall(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const Entry* entry = recent_.Find(ToHex(key));
  return entry != nullptr ? std::optional(entry->record) : std::nullopt;
}

void PlanCache::Remember(const Digest& key, Entry entry) {
  const std::lock_guard lock(mutex_);
  const Entry* old = recent_.Find(ToHex(key));
  if (old != nullptr && old->record.search_seconds > entry.record.search_seconds) return;
  const int64_t bytes = Footprint(entry.record.plan);
  recent_.Put(ToHex(key), std::move(entry), bytes);
}

std::optional<PlanCache::Record> PlanCache::Load(const Digest& key, const Expression& expr,
                                                 DType dtype) {
  std::optional<std::string> value;
  TryStore([&](Store& store) { value = store.Get(kKind, ToHex(key)); });
  Record record;
  if (!value || !Decode(*value, expr.inputs.size(), record.plan, record.search_seconds)) return {};
  try {
    CheckSlicing(expr, record.plan.sliced);
    record.peak_bytes = PeakBytes(expr, record.plan, dtype);
  } catch (const Error&) {
    return {};  // Not a plan for this expression. The search will replace it.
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
