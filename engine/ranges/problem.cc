#include "engine/ranges/problem.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/pattern.h"
#include "base/refuse.h"
#include "engine/ranges/sizes/cover.h"
#include "engine/ranges/sizes/open_sizes.h"
#include "engine/registry/domain.h"

namespace einloom::ranges {
namespace {

using graph::Initializer;
using graph::TensorInfo;

// The initializers that training changes. Single numbers, such as an epsilon or an exponent, and
// the scales of a Resize belong to the model's formula.
std::set<std::string_view> Trainable(const graph::Graph& graph) {
  std::set<std::string_view> names;
  for (const Initializer& it : graph.initializers) {
    if (it.unsupported.empty() && KindOf(it.tensor.dtype) == DTypeKind::kFloat &&
        ElementCount(it.tensor.shape) > 1)
      names.insert(it.name);
  }
  for (const graph::Node& node : graph.nodes) {
    if (node.op_type != "Resize" && node.op_type != "Upsample") continue;
    for (size_t i = 1; i < node.inputs.size(); ++i) names.erase(node.inputs[i]);
  }
  return names;
}

class Poser {
 public:
  Poser(const graph::Graph& graph, const RangesRequest& request)
      : graph_(graph), request_(request) {
    for (const Initializer& it : graph.initializers) initializers_[it.name] = &it;
    for (const TensorInfo& input : graph.inputs) inputs_.insert(input.name);
  }

  std::vector<Assumption> Pose() {
    CheckLimits();
    ReadRanges();
    CheckSizes();
    for (const TensorInfo& input : graph_.inputs) PoseInput(input);
    PoseWeights();
    CheckRangesAreUsed();
    if (!faults_.empty()) Refuse("{}", fmt::join(faults_, "; "));
    return std::move(assumptions_);
  }

 private:
  template <typename... Args>
  void Fault(fmt::format_string<Args...> format, Args&&... args) {
    faults_.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  std::vector<std::string_view> InputsWithoutDefaults() const {
    std::vector<std::string_view> names;
    for (const TensorInfo& input : graph_.inputs) {
      if (!initializers_.contains(input.name)) names.push_back(input.name);
    }
    return names;
  }

  void NoSuchInput(std::string_view flag, const std::string& name) {
    if (initializers_.contains(name)) {
      Fault("{}: '{}' is a weight and not an input; give it a range with --weight", flag, name);
    } else {
      Fault("{}: the model has no input '{}'; it has {}", flag, name,
            registry::ListNames(InputsWithoutDefaults()));
    }
  }

  void CheckLimits() {
    if (request_.max_blocks < 1 || request_.max_blocks > kMostBlocks)
      Fault("--max-blocks must be from 1 to {}, not {}", kMostBlocks, request_.max_blocks);
    if (!(request_.search_seconds >= 0))
      Fault("--search-seconds must be 0 or more, not {}", request_.search_seconds);
  }

  void CheckEnds(std::string_view flag, const GivenRange& range) {
    const std::string text = fmt::format("{} {}={}:{}", flag, range.name, range.lo, range.hi);
    if (std::isnan(range.lo) || std::isnan(range.hi)) {
      Fault("{}: an end of a range can't be NaN", text);
    } else if (range.lo > range.hi) {
      Fault("{}: the low end is above the high end; write LO:HI", text);
    }
  }

  void ReadRanges() {
    std::map<std::string_view, const GivenRange*> by_pattern;
    for (const GivenRange& range : request_.inputs) {
      CheckEnds("--input", range);
      if (!inputs_.contains(range.name)) {
        ReadPattern(range, by_pattern);
      } else if (!ranges_.emplace(range.name, &range).second) {
        Fault("--input: '{}' is given two ranges", range.name);
      }
    }
    ranges_.merge(by_pattern);  // It keeps those that were named exactly.
  }

  // An input with a default keeps it, unless it is named exactly.
  void ReadPattern(const GivenRange& range, std::map<std::string_view, const GivenRange*>& chosen) {
    if (range.name.find('*') == std::string::npos) return NoSuchInput("--input", range.name);
    const std::vector<std::string_view> names = InputsWithoutDefaults();
    bool matched = false;
    for (const std::string_view name : names) {
      if (!MatchesPattern(range.name, name)) continue;
      chosen[name] = &range;
      matched = true;
    }
    if (matched) return;
    Fault("--input: '{}' matches no input; a pattern can match {}", range.name,
          registry::ListNames(names));
  }

  void CheckSizes() {
    std::set<std::string_view> named;
    for (const TensorInfo& input : graph_.inputs) {
      if (!input.dims) continue;
      for (const graph::Dim& dim : *input.dims) {
        if (const auto* name = std::get_if<std::string>(&dim)) named.insert(*name);
      }
    }
    const auto check_name = [&](const std::string& name) {
      if (named.contains(name)) return;
      Fault("--dim: no input has a size named '{}'; the named sizes are: {}", name,
            registry::ListNames({named.begin(), named.end()}));
    };
    for (const auto& [name, size] : request_.dims) {
      check_name(name);
      if (size < 0) Fault("--dim {}={}: a size can't be negative", name, size);
    }
    for (const auto& [name, range] : request_.dim_ranges) {
      check_name(name);
      const std::string flag = fmt::format("--dim {}={}:{}", name, range.lo, range.hi);
      if (range.lo < 0) Fault("{}: a size can't be negative", flag);
      if (range.lo > range.hi) Fault("{}: the low end is above the high end; write LO:HI", flag);
      if (request_.dims.contains(name)) Fault("--dim: '{}' is given both a size and a range", name);
    }
    for (const auto& [name, shape] : request_.shapes) {
      if (!inputs_.contains(name)) {
        NoSuchInput("--shape", name);
      } else if (initializers_.contains(name) && !ranges_.contains(name)) {
        Fault("--shape: the input '{0}' keeps its default unless you add --input {0}=LO:HI", name);
      }
      if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
        Fault("--shape {}={}: a size can't be negative", name, FormatShape(shape));
    }
  }

  void CheckShape(const TensorInfo& input, const Shape& shape) {
    if (!input.dims) return;
    const std::string flag = fmt::format("--shape {}={}", input.name, FormatShape(shape));
    if (input.dims->size() != shape.size())
      return Fault("{}: the input has {} axes, not {}", flag, input.dims->size(), shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto* size = std::get_if<int64_t>(&(*input.dims)[axis]);
      if (size != nullptr && *size >= 0 && *size != shape[axis])
        Fault("{}: the model fixes axis {} at {}", flag, axis, *size);
    }
  }

  // A report would otherwise name a range of which nothing was proved.
  void CheckRangesAreUsed() {
    if (!faults_.empty()) return;
    for (const auto& entry : request_.dim_ranges) {
      const auto uses = [&](const Assumption& it) {
        return std::ranges::count(it.dims, entry.first) > 0;
      };
      if (std::ranges::any_of(assumptions_, uses)) continue;
      Fault(
          "--dim {}={}:{}: each input with this size has its shape from --shape or from its "
          "default",
          entry.first, entry.second.lo, entry.second.hi);
    }
  }

  // As Assumption::dims.
  std::vector<std::string> RangedDimsOf(const TensorInfo& input) const {
    if (!input.dims || request_.shapes.contains(input.name) || initializers_.contains(input.name))
      return {};
    std::vector<std::string> names;
    for (const graph::Dim& dim : *input.dims) {
      const auto* name = std::get_if<std::string>(&dim);
      names.push_back(name != nullptr && request_.dim_ranges.contains(*name) ? *name : "");
    }
    if (std::ranges::all_of(names, &std::string::empty)) names.clear();
    return names;
  }

  // --shape wins over --dim, since exporters give one name to sizes that differ.
  Shape ShapeOf(const TensorInfo& input, const Initializer* preset) {
    if (const auto given = request_.shapes.find(input.name); given != request_.shapes.end()) {
      CheckShape(input, given->second);
      return given->second;
    }
    if (preset != nullptr) return preset->tensor.shape;
    if (!input.dims) {
      Fault("the input '{0}' has no shape; add --shape {0}=SIZES, such as 1x3", input.name);
      return {};
    }
    Shape shape;
    std::vector<std::string> sizes;
    std::set<std::string> missing;
    bool nameless = false;
    for (const graph::Dim& dim : *input.dims) {
      const auto* name = std::get_if<std::string>(&dim);
      const auto* fixed = std::get_if<int64_t>(&dim);
      int64_t size = fixed != nullptr ? *fixed : -1;
      if (name == nullptr || name->empty()) {
        nameless = nameless || size < 0;
      } else if (request_.dims.contains(*name)) {
        size = request_.dims.at(*name);
      } else if (request_.dim_ranges.contains(*name)) {
        size = request_.dim_ranges.at(*name).hi;
      } else if (missing.insert(*name).second) {
        Fault("the input '{0}' has the open size '{1}'; add --dim {1}=SIZE", input.name, *name);
      }
      shape.push_back(size);
      sizes.push_back(size < 0 ? "SIZE" : std::to_string(size));
    }
    if (nameless) {
      Fault("the input '{0}' has an open size with no name; add --shape {0}={1}", input.name,
            fmt::join(sizes, "x"));
    }
    return shape;
  }

  void Assume(const std::string& name, const GivenRange& given, DType dtype, Shape shape,
              bool weight, std::vector<std::string> dims = {}) {
    const std::string_view kind = weight ? "weight" : "input";
    if (IsComplex(dtype))
      return Fault("the {} '{}' is {}, which has no ranges", kind, name, DTypeName(dtype));
    if (!(given.lo <= given.hi)) return;  // CheckEnds has spoken.
    const Format& format = FormatOf(dtype);
    GivenRange range{name, std::max(std::ceil(given.lo), format.least),
                     std::min(std::floor(given.hi), format.most)};
    if (KindOf(dtype) == DTypeKind::kFloat) {
      range.lo = RoundNearest(std::clamp(given.lo, format.least, format.most), dtype);
      range.hi = RoundNearest(std::clamp(given.hi, format.least, format.most), dtype);
    } else if (range.lo > range.hi) {
      return Fault("--{} {}={}:{}: the {} '{}' is {}, and no such integer lies in this range", kind,
                   given.name, given.lo, given.hi, kind, name, DTypeName(dtype));
    }
    assumptions_.push_back({std::move(range), dtype, std::move(shape), weight, std::move(dims)});
  }

  void PoseInput(const TensorInfo& input) {
    const auto found = initializers_.find(input.name);
    const Initializer* preset = found == initializers_.end() ? nullptr : found->second;
    const auto range = ranges_.find(input.name);
    if (preset != nullptr && range == ranges_.end()) return;
    const std::string& unsupported = preset != nullptr ? preset->unsupported : input.unsupported;
    if (!unsupported.empty())
      return Fault("the input '{}' has the type {}, which has no ranges", input.name, unsupported);
    const std::optional<DType> dtype = preset != nullptr ? preset->tensor.dtype : input.dtype;
    if (!dtype) return Fault("the model doesn't give the type of its input '{}'", input.name);
    Shape shape = ShapeOf(input, preset);
    if (range != ranges_.end()) {
      Assume(input.name, *range->second, *dtype, std::move(shape), false, RangedDimsOf(input));
    } else if (*dtype == DType::kBool || IsComplex(*dtype)) {
      Assume(input.name, {input.name, 0, 1}, *dtype, std::move(shape), false, RangedDimsOf(input));
    } else {
      Fault("the input '{0}' has no range; add --input {0}=LO:HI", input.name);
    }
  }

  void PoseWeights() {
    const std::set<std::string_view> trainable = Trainable(graph_);
    std::map<std::string_view, const GivenRange*> chosen;
    for (const GivenRange& range : request_.weights) {
      CheckEnds("--weight", range);
      if (initializers_.contains(range.name)) {
        chosen[range.name] = &range;
        continue;
      }
      bool matched = false;
      for (const std::string_view name : trainable) {
        if (!MatchesPattern(range.name, name)) continue;
        chosen[name] = &range;
        matched = true;
      }
      if (matched) continue;
      if (inputs_.contains(range.name)) {
        Fault("--weight: '{}' is an input; give it a range with --input", range.name);
      } else {
        Fault("--weight: '{}' matches no weight; a pattern can match {}", range.name,
              registry::ListNames({trainable.begin(), trainable.end()}));
      }
    }
    for (const Initializer& it : graph_.initializers) {
      const auto range = chosen.find(it.name);
      if (range == chosen.end() || ranges_.contains(it.name)) continue;
      if (it.unsupported.empty()) {
        Assume(it.name, *range->second, it.tensor.dtype, it.tensor.shape, true);
      } else {
        Fault("the weight '{}' has the type {}, which has no ranges", it.name, it.unsupported);
      }
    }
  }

  const graph::Graph& graph_;
  const RangesRequest& request_;
  std::set<std::string_view> inputs_;
  std::map<std::string_view, const Initializer*> initializers_;
  std::map<std::string_view, const GivenRange*> ranges_;  // Of inputs.
  std::vector<Assumption> assumptions_;
  std::vector<std::string> faults_;
};

}  // namespace

Problem PoseProblem(graph::Graph graph, const RangesRequest& request) {
  std::vector<Assumption> assumptions = Poser(graph, request).Pose();
  std::set<std::string> listed;
  for (const TensorInfo& input : graph.inputs) listed.insert(input.name);
  std::set<std::string_view> ranged;
  for (const Assumption& it : assumptions) {
    ByteSize(it.dtype, it.shape);  // Refuses a shape whose size overflows.
    ranged.insert(it.range.name);
    if (listed.contains(it.range.name)) continue;
    graph.inputs.push_back(
        {it.range.name, it.dtype, std::vector<graph::Dim>(it.shape.begin(), it.shape.end())});
  }
  std::erase_if(graph.initializers,
                [&](const Initializer& it) { return ranged.contains(it.name); });
  return {std::move(graph), std::move(assumptions), request.max_blocks, request.dim_ranges};
}

std::vector<Assumption> AtSizes(const std::vector<Assumption>& inputs,
                                const std::map<std::string, int64_t>& sizes) {
  std::vector<Assumption> fixed = inputs;
  for (Assumption& it : fixed) {
    for (size_t axis = 0; axis < it.dims.size(); ++axis) {
      const auto size = sizes.find(it.dims[axis]);
      if (size != sizes.end()) it.shape[axis] = size->second;
    }
    it.dims.clear();
  }
  return fixed;
}

GraphBounds BoundInputs(const Problem& problem, const std::vector<Assumption>& inputs,
                        OpenSizes& sizes, const model::Services& services) {
  std::map<std::string, AbstractTensor> tensors;
  std::set<std::string> weights;
  for (const Assumption& it : inputs) {
    tensors[it.range.name] = Uniform(it.dtype, it.shape, {it.range.lo, it.range.hi});
    if (it.weight) weights.insert(it.range.name);
  }
  return BoundGraph(problem.graph, tensors, weights, problem.max_blocks, services, &sizes);
}

GraphBounds BoundProblem(const Problem& problem, const model::Services& services) {
  if (!problem.dim_ranges.empty()) return BoundSizes(problem, Effort::kQuick, services).bounds;
  OpenSizes none;
  return BoundInputs(problem, problem.inputs, none, services);
}

}  // namespace einloom::ranges
