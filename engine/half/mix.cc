#include "engine/half/mix.h"

#include <algorithm>

#include "base/error.h"
#include "engine/half/chooser.h"
#include "engine/half/hidden_overflows.h"
#include "engine/half/restate.h"

namespace einloom::half {
namespace {

// Each round mends all the faults that it sees, so few are needed. Whatever is left when they run
// out is in the report on the mix.
constexpr int kMostBoundRounds = 10;
constexpr int kMostRunRounds = 24;
constexpr int kMostSearches = 4;
// Of the time that is left, since nobody knows whether another search will follow.
constexpr double kShareOfSearch = 0.6;

class Mixer {
 public:
  Mixer(const Task& task, ranges::Observer& original, const model::Services& services)
      : task_(task),
        original_(original),
        services_(services),
        outline_(MakeOutline(task.problem.graph, task.stored, *task.request.as, services)),
        wide_(ranges::BoundProblem(task.problem, services)),
        chooser_(outline_, wide_),
        feeds_(task.samples),
        seconds_left_(task.request.search_seconds) {}

  Mix Run() {
    Mix mix;
    chooser_.See(task_.seen);
    Adopt({});
    // Without a model to write, this report is the answer, and may have all the time.
    mix.result.report = Search(task_.request.convert ? kShareOfSearch : 1);
    AddHiddenOverflows(mix.result.report, outline_, task_.samples, original_);
    RangesReport last = mix.result.report;
    for (int searches = 1; Settle(); ++searches) {
      if (!task_.request.convert && (!has_doubts_ || seconds_left_ <= 0)) break;
      last = Search(kShareOfSearch);
      if (searches == kMostSearches) break;
    }
    mix.result.keep_float32 = chooser_.List();
    if (!task_.samples.empty()) mix.result.errors = original_.MeasureErrors(*mixed_, task_.samples);
    if (task_.request.convert) {
      mix.result.mixed = std::move(last);
      mix.graph = Convert(outline_, kept_, Weights::kStored).graph;
    }
    return mix;
  }

 private:
  void Adopt(Kept kept) {
    mixed_.reset();
    kept_ = std::move(kept);
    conversion_ = Convert(outline_, kept_, Weights::kPosed);
    problem_ = {conversion_.graph, task_.problem.inputs, task_.problem.max_blocks};
    mixed_.emplace(problem_.graph, services_);
    is_bounded_ = false;
  }

  RangesReport Search(double share) {
    RangesReport report =
        ranges::Judge(problem_, seconds_left_ * share, feeds_, services_, &witnesses_);
    seconds_left_ = std::max(seconds_left_ - report.search_seconds, 0.0);
    return Restate(std::move(report), outline_, conversion_, wide_);
  }

  // The search runs only what leads to a suspect, so the whole model may not run on a witness.
  template <typename Work>
  void TryToRun(const Work& work) const {
    try {
      work();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument &&
          error.code() != ErrorCode::kResourceExhausted)
        throw;
    }
  }

  bool MendByBounds() {
    if (is_bounded_ || bound_rounds_++ >= kMostBoundRounds) return false;
    is_bounded_ = true;
    const ranges::GraphBounds bounds = ranges::BoundProblem(problem_, services_);
    has_doubts_ = chooser_.HasDoubts(bounds);
    return chooser_.Mend(conversion_, bounds);
  }

  // Goes on from the feed that last changed the choice.
  bool MendByRuns() {
    for (; next_feed_ < feeds_.size() && run_rounds_ < kMostRunRounds; ++next_feed_) {
      if (next_feed_ >= task_.samples.size() && !has_doubts_) break;
      bool changed = false;
      TryToRun([&] {
        const ranges::Extents narrow = mixed_->Observe(feeds_[next_feed_]);
        const auto is_finite = [](const auto& entry) { return entry.second.range.IsFinite(); };
        changed = !std::ranges::all_of(narrow, is_finite) &&
                  chooser_.Mend(original_.Observe(feeds_[next_feed_]), narrow);
      });
      if (!changed) continue;
      ++run_rounds_;
      return true;
    }
    return false;
  }

  // Returns whether the choice has changed.
  bool Settle() {
    const Kept before = kept_;
    for (ranges::Feed& witness : std::exchange(witnesses_, {})) {
      TryToRun([&] { chooser_.See(original_.Observe(witness)); });
      feeds_.push_back(std::move(witness));
    }
    do {
      if (chooser_.kept() != kept_) Adopt(chooser_.kept());
    } while (MendByBounds() || MendByRuns());
    return kept_ != before;
  }

  const Task& task_;
  ranges::Observer& original_;
  const model::Services& services_;
  const Outline outline_;
  const ranges::GraphBounds wide_;
  Chooser chooser_;
  std::vector<ranges::Feed> feeds_;      // The samples, and then the witnesses.
  std::vector<ranges::Feed> witnesses_;  // Those that are not yet among them.
  size_t next_feed_ = 0;
  double seconds_left_;
  int bound_rounds_ = 0;
  int run_rounds_ = 0;

  // The conversion at hand.
  Kept kept_;
  Conversion conversion_;
  ranges::Problem problem_;
  std::optional<ranges::Observer> mixed_;
  bool is_bounded_ = false;
  bool has_doubts_ = true;
};

}  // namespace

Mix MixPrecisions(const Task& task, ranges::Observer& original, const model::Services& services) {
  return Mixer(task, original, services).Run();
}

}  // namespace einloom::half
