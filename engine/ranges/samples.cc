#include "engine/ranges/samples.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/graph/find_sequences.h"
#include "engine/graph/visit.h"
#include "engine/ranges/search/elements.h"
#include "engine/registry/domain.h"

namespace einloom::ranges {
namespace {

// A feed takes some hundred bytes that are not charged to the budget, however small its elements.
constexpr int64_t kMostSamples = 100'000;

bool Draws(const graph::Node& node) {
  return (node.domain.empty() && node.op_type.starts_with("Random")) || Is(node, "Bernoulli") ||
         Is(node, "Multinomial");
}

bool Draws(const graph::Graph& graph) {
  bool draws = false;
  VisitNodes(graph, [&](const graph::Node& node) { draws = draws || Draws(node); });
  return draws;
}

// Gives a seed of its own to each node that draws numbers and has none.
// NOLINTNEXTLINE(misc-no-recursion): graphs nest no deeper than graph::kMaxNesting.
void Seed(graph::Graph& graph, int& count) {
  for (graph::Node& node : graph.nodes) {
    if (Draws(node)) node.attributes.try_emplace("seed", ++count + 0.25);
    // NOLINTNEXTLINE(misc-no-recursion): as above.
    graph::ChangeSubgraphs(node.attributes, [&](graph::Graph& body) { Seed(body, count); });
  }
}

Extent ExtentOf(const Tensor& tensor) {
  double lo = kInfinity;
  double hi = -kInfinity;
  double least = kInfinity;
  bool below = false;
  bool above = false;
  bool nan = false;
  ForEachElement(tensor, [&](int64_t /*position*/, double number) {
    if (std::isfinite(number)) {
      lo = std::min(lo, number);
      hi = std::max(hi, number);
      least = std::min(least, std::abs(number));
    } else {
      below |= number < 0;
      above |= number > 0;
      nan |= std::isnan(number);
    }
  });
  return {{lo, hi, below, above, nan}, least};
}

// Takes the sizes that have a range from the last axes of the array, where they lie in it.
void ReadSizes(const Tensor& array, const Assumption& input, const SizeRanges& ranges,
               std::map<std::string, int64_t>& sizes) {
  if (array.shape.size() < input.dims.size()) return;
  const auto own = std::span(array.shape).last(input.dims.size());
  for (size_t axis = 0; axis < own.size(); ++axis) {
    const std::string& name = input.dims[axis];
    if (name.empty()) continue;
    const SizeRange& range = ranges.at(name);
    if (own[axis] < range.lo || own[axis] > range.hi) {
      Refuse("the samples of '{}' have {}={}, which is outside --dim {}={}:{}", input.range.name,
             name, own[axis], name, range.lo, range.hi);
    }
    sizes.try_emplace(name, own[axis]);
  }
}

// Returns the number of samples in a stack, or 0 for a single one.
int64_t CheckArray(const Tensor& array, const Assumption& input) {
  const std::string& name = input.range.name;
  if (array.dtype != input.dtype) {
    Refuse("the samples of '{}' are {}, but the input is {}", name, DTypeName(array.dtype),
           DTypeName(input.dtype));
  }
  if (!ExtentOf(array).range.IsFinite()) Refuse("the samples of '{}' hold NaN or Inf", name);
  if (array.shape == input.shape) return 0;
  if (array.shape.empty() || !std::ranges::equal(std::span(array.shape).subspan(1), input.shape)) {
    Refuse(
        "the samples of '{}' have the shape {}, but the input has {}; give one of that shape, or "
        "several along an extra first axis",
        name, FormatShape(array.shape), FormatShape(input.shape));
  }
  if (array.shape[0] == 0) Refuse("the stack of samples of '{}' is empty", name);
  return array.shape[0];
}

Tensor SampleOf(Tensor array, const Shape& shape, int64_t position) {
  if (array.shape == shape) return array;
  array.data = static_cast<char*>(array.data) + position * ByteSize(array.dtype, shape);
  array.shape = shape;
  array.strides = RowMajorStrides(shape);
  return array;
}

}  // namespace

std::vector<Feed> SplitSamples(const std::vector<NamedTensor>& arrays, const Problem& problem,
                               const graph::Graph& stored, MemoryBudget* budget) {
  if (arrays.empty()) return {};
  std::map<std::string, Tensor> given;
  std::vector<std::string_view> names;
  for (const Assumption& input : problem.inputs) {
    if (!input.weight) names.push_back(input.range.name);
  }
  for (const auto& [name, tensor] : arrays) {
    if (std::ranges::count(names, name) == 0) {
      Refuse("the samples have an array '{}', but the model's inputs are {}", name,
             registry::ListNames(names));
    }
    if (!given.emplace(name, ToRowMajor(tensor, budget)).second)
      Refuse("the samples have two arrays '{}'", name);
  }
  for (const graph::Initializer& weight : stored.initializers)
    given.try_emplace(weight.name, weight.tensor);

  std::map<std::string, int64_t> sizes;
  for (const Assumption& input : problem.inputs) {
    const std::string& name = input.range.name;
    if (!given.contains(name)) Refuse("the samples have no array for the input '{}'", name);
    ReadSizes(given[name], input, problem.dim_ranges, sizes);
  }
  const std::vector<Assumption> inputs = AtSizes(problem.inputs, sizes);

  int64_t count = 0;
  std::string_view counted;
  for (const Assumption& input : inputs) {
    if (input.weight) continue;
    const std::string& name = input.range.name;
    const int64_t own = CheckArray(given[name], input);
    if (own == 0) continue;
    if (count != 0 && own != count)
      Refuse("there are {} samples of '{}', but {} of '{}'", count, counted, own, name);
    count = own;
    counted = name;
  }
  if (count > kMostSamples)
    Refuse("there are {} samples of '{}'; give at most {}", count, counted, kMostSamples);
  std::vector<Feed> feeds(std::max<int64_t>(count, 1));
  for (size_t i = 0; i < feeds.size(); ++i) {
    for (const Assumption& input : inputs) {
      const std::string& name = input.range.name;
      feeds[i].push_back({name, SampleOf(given.at(name), input.shape, static_cast<int64_t>(i))});
    }
  }
  return feeds;
}

Extent Join(const Extent& a, const Extent& b) {
  return {Join(a.range, b.range), std::min(a.least, b.least)};
}

Observer::Observer(const graph::Graph& graph, const model::Services& services)
    : graph_(graph), services_(services) {
  for (const graph::Node& node : graph.nodes) {
    std::ranges::remove_copy(node.outputs, std::back_inserter(names_), std::string());
  }
  std::erase_if(names_, [sequences = FindSequences(graph)](const std::string& name) {
    return sequences.contains(name);
  });
  at_once_ = names_.size();
}

std::vector<NamedTensor> Observer::Run(const Feed& feed, std::vector<std::string> names) {
  if (!model_ && Draws(graph_)) {
    // A loaded model draws anew in each run, and then no two runs could be compared.
    graph::Graph seeded = graph_;
    int count = 0;
    Seed(seeded, count);
    return model::Model(seeded, services_).Run(feed, {.outputs = std::move(names)}).outputs;
  }
  if (!model_) model_.emplace(graph_, services_);
  return model_->Run(feed, {.outputs = std::move(names)}).outputs;
}

Extents Observer::Observe(const Feed& feed) {
  Extents extents;
  const auto note = [&](const std::vector<NamedTensor>& tensors) {
    for (const auto& [name, tensor] : tensors) {
      CurrentContext().ThrowIfStopped();
      if (KindOf(tensor.dtype) == DTypeKind::kFloat)
        extents[name] = ExtentOf(ToRowMajor(tensor, services_.budget));
    }
  };
  note(feed);
  for (std::span<const std::string> left = names_; !left.empty();) {
    const std::span<const std::string> names = left.first(std::min(at_once_, left.size()));
    try {
      note(Run(feed, {names.begin(), names.end()}));
      left = left.subspan(names.size());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kResourceExhausted || names.size() == 1) throw;
      at_once_ = names.size() / 2;
    }
  }
  return extents;
}

Extents Observer::ObserveAll(const std::vector<Feed>& samples) {
  Extents all;
  for (size_t i = 0; i < samples.size(); ++i) {
    try {
      for (const auto& [name, extent] : Observe(samples[i])) all[name] = Join(all[name], extent);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      Refuse("sample {} can't be run: {}", i, error.what());
    }
  }
  return all;
}

}  // namespace einloom::ranges
