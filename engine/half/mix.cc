#include "engine/half/mix.h"

#include <algorithm>

#include "engine/half/chooser.h"
#include "engine/half/hazards.h"
#include "engine/half/node_errors.h"
#include "engine/half/restate.h"
#include "engine/half/tuner.h"
#include "engine/half/wishes.h"

namespace einloom::half {
namespace {

// Each round mends all the faults that it sees, so few are needed. Whatever is left when they run
// out is in the report on the mix.
constexpr int kMostBoundRounds = 10;
constexpr int kMostRunRounds = 24;
constexpr int kMostSearches = 4;
// Of the time that is left, since nobody knows whether another search will follow.
constexpr double kShareOfSearch = 0.6;
// A small model gets more trials, up to this many multiply-adds in all.
constexpr double kEffortOfTrials = 1e9;
constexpr double kLeastTrials = 6;
constexpr double kMostTrials = 128;

class Mixer {
 public:
  Mixer(const Task& task, ranges::Observer& original, const model::Services& services)
      : task_(task),
        original_(original),
        services_(services),
        outline_(MakeOutline(task.problem.graph, task.stored, *task.request.as, services)),
        wishes_(ReadWishes(task.request, outline_)),
        wide_(ranges::BoundProblem(task.problem, services)),
        hazards_(FindHazards(outline_, wide_, wishes_.tolerance)),
        work_(CountWork(outline_, task.problem, services)),
        gauge_(outline_, original, task.samples, MakeTrials(), services),
        chooser_(outline_, wide_),
        feeds_(task.samples),
        seconds_left_(task.request.search_seconds) {}

  Mix Run() {
    Mix mix;
    chooser_.See(task_.seen);
    Adopt({});
    // Without a model to write, this report is the answer, and may have all the time.
    mix.result.report = Search(task_.request.convert ? kShareOfSearch : 1);
    RangesReport last = mix.result.report;
    for (int searches = 1; Settle(); ++searches) {
      if (!task_.request.convert && (!has_doubts_ || seconds_left_ <= 0)) break;
      last = Search(kShareOfSearch);
      if (searches == kMostSearches) break;
    }
    mix.result.keep_float32 = ListKept();
    Measure(mix.result);
    if (task_.request.convert) {
      mix.result.mixed = std::move(last);
      mix.graph = Convert(outline_, kept_, Weights::kStored).graph;
    }
    return mix;
  }

 private:
  std::vector<Trial> MakeTrials() const {
    const double count =
        std::clamp(kEffortOfTrials / CostOfRuns(outline_, work_).each, kLeastTrials, kMostTrials);
    return SuggestTrials(task_.problem, task_.stored, static_cast<int>(count), services_.budget);
  }

  // A node that has several reasons is listed with the first here.
  std::map<int, KeptNode> Choice() const {
    std::map<int, KeptNode> choice;
    const auto add = [&](const Reasons& reasons, bool proved) {
      for (const auto& [id, reason] : reasons) {
        const NodeInfo& node = outline_.nodes[id];
        choice.try_emplace(id, node.name(), node.node->op_type, reason, proved);
      }
    };
    add(wishes_.keep, true);
    choice.insert(chooser_.choice().begin(), chooser_.choice().end());
    add(hazards_, true);
    add(tuned_, false);
    std::erase_if(choice, [&](const auto& entry) { return wishes_.convert.contains(entry.first); });
    return choice;
  }

  Kept Chosen() const {
    Kept kept;
    for (const auto& [id, entry] : Choice()) kept.insert(id);
    return kept;
  }

  // With the nodes that can't be converted, in the order of running.
  std::vector<KeptNode> ListKept() const {
    const std::map<int, KeptNode> choice = Choice();
    std::vector<KeptNode> list;
    for (int id = 0; id < std::ssize(outline_.nodes); ++id) {
      const NodeInfo& node = outline_.nodes[id];
      if (choice.contains(id)) {
        list.push_back(choice.at(id));
      } else if (!node.obstacle.empty() && !choice.contains(node.outermost)) {
        list.push_back({node.name(), node.node->op_type, node.obstacle});
      }
    }
    return list;
  }

  void Measure(RangesResult& result) {
    Reading reading = gauge_.Measure(kept_, gauge_.All());
    Accuracy& accuracy = result.accuracy.emplace(wishes_.tolerance);
    accuracy.met = !reading.errors.empty() && reading.Worst() <= wishes_.tolerance;
    accuracy.samples = static_cast<int64_t>(gauge_.samples());
    accuracy.trials = std::ssize(reading.errors) - accuracy.samples;
    result.errors = std::move(reading.on_samples);
    accuracy.trial_errors = std::move(reading.on_trials);

    double all = 0;
    double wide = 0;
    for (int id = 0; id < std::ssize(outline_.nodes); ++id) {
      if (!outline_.nodes[id].bodies.empty()) continue;
      all += work_[id].multiply_adds;
      if (!conversion_.narrow[id]) wide += work_[id].multiply_adds;
    }
    accuracy.converted_share = 1 - Share(wide, all);
    const auto worst = std::ranges::max_element(reading.errors);
    accuracy.nodes = ListNodeErrors(
        {outline_, conversion_, work_, original_, *mixed_},
        reading.errors.empty() ? nullptr : &gauge_.FeedOf(worst - reading.errors.begin()));
  }

  void Adopt(Kept kept) {
    mixed_.reset();
    kept_ = std::move(kept);
    conversion_ = Convert(outline_, kept_, Weights::kPosed);
    problem_ = task_.problem;
    problem_.graph = conversion_.graph;
    mixed_.emplace(problem_.graph, services_);
    is_bounded_ = false;
  }

  RangesReport Search(double share) {
    RangesReport report =
        ranges::Judge(problem_, seconds_left_ * share, feeds_, services_, &witnesses_);
    seconds_left_ = std::max(seconds_left_ - report.search_seconds, 0.0);
    return Restate(std::move(report), outline_, conversion_, wide_);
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

  bool MendAccuracy() {
    if (accurate_ == kept_) return false;
    tuned_.merge(Tune({outline_, gauge_, work_, kept_, wishes_.convert, wishes_.tolerance}));
    accurate_ = Chosen();
    return accurate_ != kept_;
  }

  // Returns whether the choice has changed.
  bool Settle() {
    const Kept before = kept_;
    for (ranges::Feed& witness : std::exchange(witnesses_, {})) {
      // The search runs only what leads to a suspect, so the whole model may not run on a witness.
      TryToRun([&] { chooser_.See(original_.Observe(witness)); });
      feeds_.push_back(std::move(witness));
    }
    do {
      if (Chosen() != kept_) Adopt(Chosen());
    } while (MendByBounds() || MendByRuns() || MendAccuracy());
    return kept_ != before;
  }

  const Task& task_;
  ranges::Observer& original_;
  const model::Services& services_;
  const Outline outline_;
  const Wishes wishes_;
  const ranges::GraphBounds wide_;
  const Reasons hazards_;
  const std::vector<Work> work_;
  const Gauge gauge_;
  Chooser chooser_;
  Reasons tuned_;
  std::optional<Kept> accurate_;         // The choice that was last tuned.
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
