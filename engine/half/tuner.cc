#include "engine/half/tuner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

namespace einloom::half {
namespace {

// Other inputs have other errors than the ones that are run, so it aims at this share of the
// tolerance.
constexpr double kMargin = 0.6;
// In multiply-adds: about half a minute on two cores.
constexpr double kEffort = 1.5e12;
constexpr int kLeastRuns = 48;
constexpr int kMostRuns = 400;
constexpr int kMostRounds = 6;
constexpr size_t kMostCasesInFocus = 16;
// All errors beyond this are as bad as each other.
constexpr double kRuin = 100;

struct Group {
  std::vector<int> nodes;  // In the order of running.
  double cost = 0;
  double harm = 0;  // The square of the error that converting them adds.
};

using Groups = std::vector<Group>;

double Square(double error) { return std::pow(std::min(error, kRuin), 2); }

// The positions of cheap groups without which at most `room` of harm is left, and never none.
std::vector<size_t> Select(const Groups& groups, double room) {
  std::vector<size_t> order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return groups[i].harm / groups[i].cost; });
  double left = 0;
  size_t needed = order.size();
  while (needed > 1 && left + groups[order[needed - 1]].harm <= room)
    left += groups[order[--needed]].harm;
  order.resize(needed);
  // The last one may have made up for some of the others.
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return groups[i].cost; });
  std::vector<size_t> selected;
  for (const size_t i : order) {
    if (left + groups[i].harm > room || (selected.empty() && i == order.back())) {
      selected.push_back(i);
    } else {
      left += groups[i].harm;
    }
  }
  return selected;
}

class Tuner {
 public:
  explicit Tuner(const TuningTask& task)
      : task_(task), cost_(CostOfRuns(task.outline, task.work)), aim_(kMargin * task.tolerance) {
    for (const int id : task.outline.top.nodes) {
      if (task.outline.nodes[id].CanBeKept() && !IsLiteral(id) && !task.kept.contains(id) &&
          !task.forced.contains(id))
        free_.push_back(id);
    }
    runs_left_ = static_cast<int>(
        std::clamp(kEffort / (cost_.start + cost_.each), double{kLeastRuns}, double{kMostRuns}));
  }

  Reasons Run() {
    const Cases all = task_.gauge.All();
    Reading reading = task_.reading;
    if (reading.Worst() <= aim_) return {};
    // What was forced, or what is random, may leave an error that nothing mends.
    const double least = Measure(AllBut({}), all).Worst();
    if (std::isinf(least)) return {};
    aim_ = std::max(aim_, least + kMargin * std::abs(task_.tolerance - least));
    for (int round = 0; reading.Worst() > aim_; ++round) {
      const std::vector<int> open = Open();
      if (open.empty()) break;
      Focus(reading);
      if (round < kMostRounds) {
        Choose(open, reading.Worst());
      } else {
        GiveUp(open);
      }
      reading = Measure(Chosen(), all);
    }
    Release();
    return Explain();
  }

 private:
  bool IsLiteral(int id) const {
    const std::vector<int>& outputs = task_.outline.nodes[id].outputs;
    return !outputs.empty() && outputs[0] != kNone && task_.outline.values[outputs[0]].literal;
  }

  Reading Measure(const Kept& kept, const Cases& cases) {
    --runs_left_;
    return task_.gauge.Measure(kept, cases);
  }

  Kept Chosen() const {
    Kept kept = task_.kept;
    for (const Group& group : chosen_) kept.insert(group.nodes.begin(), group.nodes.end());
    return kept;
  }

  Kept AllBut(const std::vector<int>& converted) const {
    Kept kept = task_.kept;
    kept.insert(free_.begin(), free_.end());
    for (const int id : converted) kept.erase(id);
    return kept;
  }

  std::vector<int> Open() const {
    std::vector<int> open = free_;
    std::erase_if(open, [kept = Chosen()](int id) { return kept.contains(id); });
    return open;
  }

  // On the worst cases, as many as cost no more than starting a run does.
  void Focus(const Reading& reading) {
    focus_ = task_.gauge.All();
    std::erase_if(focus_, [&](size_t i) { return reading.errors[i] <= aim_; });
    std::ranges::stable_sort(focus_, std::greater(), [&](size_t i) { return reading.errors[i]; });
    const double cheap = std::clamp(cost_.start / cost_.each, 1.0, double{kMostCasesInFocus});
    focus_.resize(std::min(focus_.size(), static_cast<size_t>(cheap)));
    floor_ = task_.forced.empty() ? 0 : Square(Measure(AllBut({}), focus_).Worst());
  }

  Group GroupOf(std::vector<int> nodes) const {
    Group group{std::move(nodes)};
    for (const int id : group.nodes) group.cost += task_.work[id].Total();
    return group;
  }

  // Products go apart from the rest, which costs little to keep.
  std::vector<int>::iterator Cut(std::vector<int>& nodes) const {
    const auto products = std::stable_partition(
        nodes.begin(), nodes.end(), [&](int id) { return task_.work[id].multiply_adds == 0; });
    return products != nodes.begin() && products != nodes.end()
               ? products
               : nodes.begin() + std::ssize(nodes) / 2;
  }

  void Split(Groups& groups, size_t position) {
    Group whole = std::move(groups[position]);
    const auto cut = Cut(whole.nodes);
    groups[position] = GroupOf({whole.nodes.begin(), cut});
    groups.push_back(GroupOf({cut, whole.nodes.end()}));
    Group& first = groups[position];
    Group& second = groups.back();
    for (Group* part : {&first, &second})
      part->harm = std::max(Square(Measure(AllBut(part->nodes), focus_).Worst()) - floor_, 0.0);
    // Where the harm needs both, as an overflow between them does, keeping either mends it.
    if (4 * (first.harm + second.harm) < whole.harm)
      (first.cost <= second.cost ? first : second).harm = whole.harm;
  }

  void Choose(const std::vector<int>& open, double error) {
    Groups groups = {GroupOf(open)};
    groups[0].harm = Square(error);
    const double room = std::max(Square(aim_) - floor_, 0.0);
    // Later rounds, and the release, get a part of the runs too.
    const int stop = runs_left_ - std::max(2 * runs_left_ / 3, kLeastRuns / 3);
    while (true) {
      const std::vector<size_t> selected = Select(groups, room);
      const auto costliest =
          std::ranges::find_if(selected, [&](size_t i) { return groups[i].nodes.size() > 1; });
      if (costliest == selected.end() || runs_left_ <= stop) {
        for (const size_t i : selected) chosen_.push_back(std::move(groups[i]));
        return;
      }
      Split(groups, *costliest);
    }
  }

  // Keeps all but the products, and the next time all.
  void GiveUp(std::vector<int> open) {
    const auto is_product = [&](int id) { return task_.work[id].multiply_adds > 0; };
    if (!std::ranges::all_of(open, is_product)) std::erase_if(open, is_product);
    chosen_.push_back(GroupOf(std::move(open)));
  }

  // Converts again what turns out not to be needed, the costliest first.
  void Release() {
    std::ranges::stable_sort(chosen_, std::greater(), &Group::cost);
    const Cases all = task_.gauge.All();
    const int check =
        static_cast<int>(static_cast<double>(all.size()) * cost_.each / (cost_.start + cost_.each));
    runs_left_ = std::max(runs_left_, kLeastRuns / 6);
    for (size_t i = 0; i < chosen_.size() && runs_left_ > 0; ++i) {
      std::vector<int> nodes = std::exchange(chosen_[i].nodes, {});
      if (Measure(Chosen(), focus_).Worst() <= aim_) {
        runs_left_ -= check;
        if (Measure(Chosen(), all).Worst() <= aim_) continue;
      }
      chosen_[i].nodes = std::move(nodes);
    }
  }

  Reasons Explain() const {
    const std::string_view type = DTypeName(task_.outline.narrow);
    Reasons reasons;
    for (const Group& group : chosen_) {
      const std::string who =
          group.nodes.size() > 1 ? fmt::format("it and {} more", group.nodes.size() - 1) : "it";
      std::string reason = fmt::format("converting {} to {} gave an error of {:.2g}", who, type,
                                       std::sqrt(group.harm));
      if (group.harm >= Square(kRuin))
        reason = fmt::format("converting {} to {} spoilt an output", who, type);
      if (group.harm == 0) reason = "the tolerance was missed without it";
      for (const int id : group.nodes) reasons[id] = reason;
    }
    return reasons;
  }

  const TuningTask& task_;
  const RunCost cost_;
  double aim_;
  std::vector<int> free_;
  Groups chosen_;
  Cases focus_;
  double floor_ = 0;  // The harm of the forced nodes, on the cases in focus.
  int runs_left_ = 0;
};

}  // namespace

RunCost CostOfRuns(const Outline& outline, const std::vector<Work>& work) {
  constexpr double kPerNode = 3e7;  // To compile it.
  constexpr double kPerWeight = 60;
  constexpr double kPerElement = 15;
  constexpr double kPerCall = 1e6;
  RunCost cost{kPerNode * static_cast<double>(outline.nodes.size()), kPerCall};
  for (const Value& value : outline.values) {
    if (value.literal)
      cost.start += kPerWeight * static_cast<double>(ElementCount(value.literal->narrow.shape));
  }
  for (const int id : outline.top.nodes)
    cost.each += work[id].multiply_adds + kPerElement * work[id].written;
  return cost;
}

Reasons Tune(const TuningTask& task) { return Tuner(task).Run(); }

}  // namespace einloom::half
