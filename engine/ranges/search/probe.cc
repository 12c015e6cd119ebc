#include "engine/ranges/search/probe.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/ranges/search/elements.h"
#include "engine/ranges/suspect_kinds.h"
#include "engine/ranges/walk/masks.h"

namespace einloom::ranges {
namespace {

// Below this many elements in all, a search in compute mode ends sooner than compiling would.
constexpr double kMostComputed = 4096;
// What the suspects' tensors may hold in all, while no output is spoilt without a known cause.
constexpr double kMostWatched = 1 << 24;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Spoilt {
  int64_t nans = 0;
  int64_t infinities = 0;
  int64_t above = 0;  // Those that are +Inf.

  int64_t count() const { return nans + infinities; }
};

// Looks at each tensor of a run once.
class Census {
 public:
  explicit Census(const Observation& seen) : seen_(seen) {}

  const Spoilt& Of(const std::string& name) {
    const auto [entry, is_new] = counted_.try_emplace(name);
    const Tensor& tensor = seen_.tensors.at(name);
    if (!is_new || KindOf(tensor.dtype) < DTypeKind::kFloat) return entry->second;
    Spoilt spoilt;
    ForEachElement(tensor, [&](int64_t, double value) {
      if (!std::isfinite(value)) ++(std::isnan(value) ? spoilt.nans : spoilt.infinities);
      if (value == kInfinity) ++spoilt.above;
    });
    return entry->second = spoilt;
  }

 private:
  const Observation& seen_;
  std::map<std::string, Spoilt> counted_;
};

double ElementsOf(const GraphBounds& bounds, const std::string& name) {
  constexpr double kGuess = 64;
  const auto found = bounds.tensors.find(name);
  if (found == bounds.tensors.end() || found->second.constant) return 0;
  const std::optional<AbstractTensor>& blocks = found->second.blocks;
  return blocks ? static_cast<double>(ElementCount(blocks->shape)) : kGuess;
}

size_t CountNodes(const graph::Graph& graph) {
  size_t count = graph.nodes.size();
  for (const graph::Node& node : graph.nodes) {
    for (const graph::Graph* body : SubgraphsOf(node)) count += 2 * CountNodes(*body);
  }
  return count;
}

bool IsElementwise(const graph::Node& node) {
  static const std::set<std::string_view> kMaps = {"Add",        "Cast", "Cosh", "Div",
                                                   "Exp",        "Log",  "Mul",  "Pow",
                                                   "Reciprocal", "Sinh", "Sqrt", "Sub"};
  return node.domain.empty() && kMaps.contains(node.op_type);
}

// The spoilt elements whose own operands are finite, although others are masked or spoilt.
Spoilt SpoiltFromFinite(const graph::Node& node, const Tensor& result, const Observation& seen) {
  std::vector<const Tensor*> operands;
  for (const std::string& name : node.inputs) operands.push_back(&seen.tensors.at(name));
  Spoilt spoilt;
  ForEachElement(result, [&](int64_t position, double value) {
    const auto is_finite = [&](const Tensor* operand) {
      if (operand->shape == result.shape) return std::isfinite(ElementAt(*operand, position));
      if (operand->shape.size() > result.shape.size()) return false;
      int64_t rest = position;
      int64_t offset = 0;
      int64_t stride = 1;
      auto size = result.shape.rbegin();
      for (auto own = operand->shape.rbegin(); own != operand->shape.rend(); ++own, ++size) {
        offset += rest % *size % *own * stride;
        stride *= *own;
        rest /= *size;
      }
      return std::isfinite(ElementAt(*operand, offset));
    };
    if (!std::isfinite(value) && std::ranges::all_of(operands, is_finite))
      ++(std::isnan(value) ? spoilt.nans : spoilt.infinities);
  });
  return spoilt;
}

// The part of what a node `made` that the spoilt elements that it was `given` can't account for.
Spoilt OwnPart(const graph::Node& node, const Tensor& result, const Spoilt& made,
               const Spoilt& given, const Observation& seen) {
  if (given.count() == 0) return made;
  if (IsElementwise(node)) return SpoiltFromFinite(node, result, seen);
  // A sum of products makes no infinity of NaN.
  if (IsFactor(node.op_type, 0) && given.infinities == 0) return {.infinities = made.infinities};
  return {};
}

// How a suspect's gap is measured.
enum class Gauge : uint8_t { kPole, kEdge, kOperand, kResult, kInfinities };

Gauge GaugeOf(const Suspect& suspect) {
  if ((suspect.causes & kDivisionByZero) != 0) return Gauge::kPole;
  if ((suspect.causes & (kLogOfZero | kOutsideDomain)) != 0) return Gauge::kEdge;
  if ((suspect.causes & kOverflow) == 0) return Gauge::kInfinities;
  // The result of Exp is flat where it underflows.
  return suspect.op_type == "Exp" ? Gauge::kOperand : Gauge::kResult;
}

const std::string& OperandAtFault(const graph::Node& node, const Suspect& suspect) {
  if (node.op_type == "Div" && node.inputs.size() == 2) return node.inputs[1];
  if (!suspect.chain.empty()) {
    const auto found = std::ranges::find(node.inputs, suspect.chain.back().tensor);
    if (found != node.inputs.end() && !found->empty()) return *found;
  }
  return node.inputs.empty() || node.inputs[0].empty() ? suspect.tensor : node.inputs[0];
}

// Of an element that is `x`. `two_sided` and `edge` describe the operator's domain.
Gap GapAt(Gauge gauge, bool two_sided, double edge, int64_t position, double x) {
  const double sign = std::copysign(1.0, x);
  if (gauge == Gauge::kPole) return {std::abs(x), position, x, sign};
  if (gauge == Gauge::kOperand) return {-x, position, kNan, -1};
  if (gauge == Gauge::kResult) return {-std::abs(x), position, kNan, -sign};
  const double depth = two_sided ? 1 - std::abs(x) : x - edge;
  return {depth, position, depth, two_sided ? -sign : 1};
}

bool HasZero(const Tensor& tensor) {
  bool found = false;
  ForEachElement(tensor, [&](int64_t, double value) { found = found || value == 0; });
  return found;
}

}  // namespace

const Failure* Observation::Find(size_t suspect) const {
  const auto found = std::ranges::find(failures, suspect, &Failure::suspect);
  return found == failures.end() ? nullptr : &*found;
}

Probe::Probe(const Subject& subject, const ProbeOptions& options)
    : subject_(subject),
      part_(Instrument(subject.problem.graph, subject.flow, subject.bounds,
                       subject.services.find_domain, options)) {
  double elements = 0;
  for (const graph::TensorInfo& input : part_.graph.inputs)
    elements += ElementsOf(subject.bounds, input.name);
  for (const size_t node : subject.flow.order()) {
    for (const std::string& name : subject.problem.graph.nodes[node].outputs)
      elements += part_.runs[node] ? ElementsOf(subject.bounds, name) : 0;
  }
  for (const graph::Initializer& it : part_.graph.initializers)
    elements += static_cast<double>(ElementCount(it.tensor.shape)) / 8;
  const auto nodes = static_cast<double>(CountNodes(part_.graph));
  compiles_ = !options.up_to && elements + 32 * nodes > kMostComputed;
  // An element that is interpreted, and a node that is lowered again for each run, cost more.
  cost_ = compiles_ ? elements + 256 * nodes : 32 * elements + 4096 * nodes;
  for (const graph::TensorInfo& output : part_.graph.outputs) outputs_.push_back(output.name);
  model_ = std::make_unique<model::Model>(std::move(part_.graph), subject.services);
  watches_all_ = Watch(kMostWatched);
}

std::vector<std::string> Probe::TensorsOf(size_t index) const {
  const Suspect& suspect = subject_.bounds.suspects[index];
  if (suspect.outer >= part_.runs.size() || !part_.runs[suspect.outer]) return {};
  if (suspect.nested) {
    const Counters& counters = part_.counters[index];
    if (counters.new_nan.empty()) return {};
    return {counters.from_finite, counters.new_nan};
  }
  const graph::Node& node = subject_.problem.graph.nodes[suspect.outer];
  if (suspect.tensor.empty() || std::ranges::count(node.outputs, suspect.tensor) == 0) return {};
  const std::vector<std::string_view>& reads = subject_.flow.Reads(suspect.outer);
  std::vector<std::string> names(reads.begin(), reads.end());
  names.push_back(suspect.tensor);
  return names;
}

bool Probe::Watch(double most_elements) {
  const std::vector<Suspect>& suspects = subject_.bounds.suspects;
  std::vector<size_t> order(suspects.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return IsEcho(suspects[i]) ? 2 : static_cast<int>(IsGrowth(suspects[i]));
  });
  watched_.assign(suspects.size(), {});
  std::set<std::string> wanted(outputs_.begin(), outputs_.end());
  double elements = 0;
  bool all = true;
  for (const size_t i : order) {
    std::vector<std::string> names = TensorsOf(i);
    if (elements > most_elements) {
      all = all && names.empty();
      continue;
    }
    for (const std::string& name : names) {
      if (wanted.insert(name).second) elements += ElementsOf(subject_.bounds, name);
    }
    watched_[i] = std::move(names);
  }
  wanted_.assign(wanted.begin(), wanted.end());
  return all;
}

Feed Probe::FeedOf(const Trial& trial) const {
  Feed feed;
  for (size_t i = 0; i < trial.size(); ++i)
    feed.push_back({subject_.problem.inputs[i].range.name, trial[i]});
  return feed;
}

std::optional<Observation> Probe::Run(const Trial& trial) {
  const Feed feed = FeedOf(trial);
  Observation seen;
  try {
    ModelResult result = model_->Run(feed, {.compile = compiles_, .outputs = wanted_});
    for (NamedTensor& it : result.outputs) seen.tensors[it.name] = std::move(it.tensor);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled || error.code() == ErrorCode::kDeadlineExceeded)
      throw;
    return std::nullopt;
  }
  seen.failures = FindFailures(seen);
  const auto is_own = [](const Failure& it) { return it.causes != kIndeterminate; };
  if (watches_all_ || std::ranges::any_of(seen.failures, is_own)) return seen;
  Census census(seen);
  if (std::ranges::none_of(outputs_, [&](const auto& it) { return census.Of(it).count() > 0; }))
    return seen;
  seen = {};
  watches_all_ = Watch(kInfinity);
  return Run(trial);
}

std::optional<Observation> Probe::RunWatchingAll(const Trial& trial) {
  if (watches_all_) return Run(trial);
  watches_all_ = Watch(kInfinity);
  if (std::optional<Observation> seen = Run(trial)) return seen;
  watches_all_ = Watch(kMostWatched);
  return Run(trial);
}

std::vector<Failure> Probe::FindFailures(const Observation& seen) const {
  const Dataflow& flow = subject_.flow;
  const std::vector<Suspect>& suspects = subject_.bounds.suspects;
  Census census(seen);
  std::vector<Failure> failures;
  std::vector<size_t> failed;
  std::vector<size_t> afresh;
  std::vector<bool> tainted(part_.runs.size());
  for (size_t index = 0; index < suspects.size(); ++index) {
    if (!Watches(index)) continue;
    const Suspect& suspect = suspects[index];
    const graph::Node& node = subject_.problem.graph.nodes[suspect.outer];
    Failure failure{.suspect = index, .causes = suspect.causes, .share = 1};
    bool is_beside = false;  // Other elements of its operands were spoilt by an earlier failure.
    if (suspect.nested) {
      const auto happened = [&](const std::string& counter) {
        bool any = false;
        ForEachElement(seen.tensors.at(counter), [&](int64_t, double n) { any = any || n > 0; });
        return any;
      };
      failure.nan = happened(part_.counters[index].new_nan);
      if (!happened(part_.counters[index].from_finite) && (!failure.nan || tainted[suspect.outer]))
        continue;
    } else {
      const Spoilt made = census.Of(suspect.tensor);
      if (made.count() == 0) continue;
      Spoilt given;
      for (const std::string_view name : flow.Reads(suspect.outer)) {
        const Spoilt& operand = census.Of(std::string(name));
        given = {given.nans + operand.nans, given.infinities + operand.infinities,
                 given.above + operand.above};
      }
      const Tensor& result = seen.tensors.at(suspect.tensor);
      const Spoilt own = OwnPart(node, result, made, given, seen);
      is_beside = given.count() > 0 && tainted[suspect.outer];
      if (is_beside && own.count() == 0) continue;
      const Spoilt& counted = is_beside ? own : made;
      failure.nan = counted.nans > 0;
      failure.share =
          static_cast<double>(counted.count()) / static_cast<double>(ElementCount(result.shape));
      Causes fitting = failure.nan ? kOutsideDomain | kOverflow : kLogOfZero | kOverflow;
      if (HasZero(seen.tensors.at(OperandAtFault(node, suspect)))) fitting |= kDivisionByZero;
      if (suspect.causes == kInfinityGiven) {
        if (made.above == 0 && !IsFactor(node.op_type, 0)) continue;
      } else if (own.count() == 0) {
        fitting = given.nans > 0 ? kNanGiven : kIndeterminate;
        if (!failure.nan || (given.nans > 0 && (suspect.causes & kNanGiven) == 0)) continue;
      }
      if ((fitting & suspect.causes) != 0) failure.causes &= fitting;
    }
    failures.push_back(failure);
    failed.push_back(suspect.outer);
    if (!is_beside) afresh.push_back(suspect.outer);
    tainted = flow.After(failed);
  }

  // If a later node failed on finite operands, the outputs after it don't tell on an earlier one.
  for (size_t i = 0; i < failures.size(); ++i) {
    const std::vector<bool> after = flow.After({failed[i]});
    std::vector<size_t> later;
    std::ranges::copy_if(afresh, std::back_inserter(later),
                         [&](size_t node) { return node != failed[i] && after[node]; });
    const std::vector<bool> explained = flow.After(later);
    failures[i].reaches = std::ranges::any_of(outputs_, [&](const std::string& name) {
      return flow.Writes(after, name) && !flow.Writes(explained, name) &&
             census.Of(name).count() > 0;
    });
  }
  return failures;
}

const std::string* Probe::GapTensor(size_t index) const {
  const Suspect& suspect = subject_.bounds.suspects[index];
  const Gauge gauge = GaugeOf(suspect);
  if (suspect.nested || !Watches(index) || gauge == Gauge::kInfinities) return nullptr;
  if (gauge == Gauge::kResult) return &suspect.tensor;
  return &OperandAtFault(subject_.problem.graph.nodes[suspect.outer], suspect);
}

Gap Probe::GapOf(size_t index, const Observation& seen, int64_t element) const {
  const Suspect& suspect = subject_.bounds.suspects[index];
  Gap gap{.residual = kNan};
  if (suspect.nested || !Watches(index)) return gap;
  const Gauge gauge = GaugeOf(suspect);
  const graph::Node& node = subject_.problem.graph.nodes[suspect.outer];
  const auto found =
      seen.tensors.find(gauge == Gauge::kResult ? suspect.tensor : OperandAtFault(node, suspect));
  if (found == seen.tensors.end()) return gap;
  const Tensor& tensor = found->second;
  if (gauge == Gauge::kInfinities) {
    // Inf - Inf and its like come nearer with each infinity, as when a row is masked bit by bit.
    gap.distance = 0;
    ForEachElement(tensor, [&](int64_t, double x) { gap.distance -= std::isinf(x) ? 1 : 0; });
    return gap;
  }
  const std::string_view op = suspect.op_type;
  const bool two_sided = op == "Asin" || op == "Acos" || op == "Atanh";
  const double edge = op == "Acosh" ? 1 : 0;
  const auto consider = [&](int64_t position, double x) {
    const Gap own = GapAt(gauge, two_sided, edge, position, x);
    if (own.distance < gap.distance && std::isfinite(x)) gap = own;
  };
  if (element < 0) {
    ForEachElement(tensor, consider);
  } else if (element < ElementCount(tensor.shape)) {
    consider(element, ElementAt(tensor, element));
  }
  return gap;
}

}  // namespace einloom::ranges
