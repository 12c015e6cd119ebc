#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/contract/passes.h"

namespace einloom {
namespace {

using Kind = Operation::Kind;

// Memory bounds every other count of a step, but not that of a sum along strides of 0.
void CheckLengthOfSum(const View& a, const View& c, const Shape& extents) {
  double terms = 1;
  for (const View::Entry& entry : a.entries)
    terms *= c.Has(entry.label) ? 1 : static_cast<double>(extents[entry.label]);
  if (terms <= 0x1p60) return;
  throw Error(ErrorCode::kResourceExhausted,
              fmt::format("einsum: a sum has {:.3g} terms, which would never end; "
                          "shorten the axes that are broadcast",
                          terms));
}

class Lister {
 public:
  Lister(const Expression& expr, const CallLayout& call, const Target& target)
      : expr_(expr), call_(call), simd_(HasSimdKernels(call.compute_dtype, target.isa)) {}

  Operations Run(const EinsumTree& tree) {
    View result = Strided(expr_.output, call_.result_strides, call_.result_dtype);
    result.place = {Place::Kind::kResult};
    result.scaled = call_.scales;
    node_ = static_cast<int>(tree.nodes.size()) - 1;
    if (ElementCount(ShapeOf(expr_, expr_.output)) == 0) return {};
    if (std::ranges::find(expr_.extents, 0) != expr_.extents.end()) {
      Convert({.place = {Place::Kind::kZero}, .dtype = call_.compute_dtype}, result);
    } else if (call_.is_copy && !CanWriteResult()) {
      Convert(Load(0), result);
    } else {
      ContractTree(tree, result);
    }
    return std::move(operations_);
  }

 private:
  // Labels that repeat walk a diagonal, so their strides add up.
  View Strided(const Labels& labels, const Strides& strides, DType dtype) const {
    View view{.dtype = dtype};
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const Label label = labels[axis];
      if (label == kBroadcastAxis || expr_.extents[label] == 1) continue;
      const auto known = std::ranges::find(view.entries, label, &View::Entry::label);
      if (known == view.entries.end()) {
        view.entries.push_back({label, strides[axis]});
      } else {
        known->stride += strides[axis];
      }
    }
    return view;
  }

  View Intermediate(const Labels& labels) const {
    const Shape shape = ShapeOf(expr_, labels);
    const int64_t bytes = IntermediateBytes(call_, shape);
    View view = Strided(labels, RowMajorStrides(shape), call_.compute_dtype);
    view.place = {Place::Kind::kWorkspace};
    view.bytes = bytes;
    return view;
  }

  // An intermediate with the labels of `view` that pass `keep`, in the same order in memory.
  template <typename Keep>
  View IntermediateLike(View view, const Keep& keep) const {
    std::ranges::stable_sort(view.entries, {}, [](const auto& at) { return -std::abs(at.stride); });
    Labels labels;
    for (const View::Entry& entry : view.entries) {
      if (keep(entry)) labels.push_back(entry.label);
    }
    return Intermediate(labels);
  }

  void ContractTree(const EinsumTree& tree, View& result) {
    std::vector<View> views(tree.nodes.size());
    const auto take = [&](int child) {
      const TreeNode& node = tree.nodes[child];
      return node.is_leaf() ? Load(node.operand) : std::move(views[child]);
    };
    for (node_ = 0; node_ < std::ssize(tree.nodes); ++node_) {
      Poll();
      const TreeNode& node = tree.nodes[node_];
      if (node.is_leaf()) continue;
      const bool is_root = node_ + 1 == std::ssize(tree.nodes);
      View left = take(node.left);
      const bool unary = node.right < 0;
      const bool conjugate = unary && left.conjugate;
      const bool in_place = is_root && !conjugate && CanWriteResult();
      View& made = views[node_];
      made = in_place  ? result
             : is_root ? IntermediateLike(result, [](const auto&) { return true; })
                       : Intermediate(node.labels);
      if (unary) {
        Reduce(left, made);
      } else {
        View right = take(node.right);
        left = SumOutOwnLabels(std::move(left), right, made);
        right = SumOutOwnLabels(std::move(right), left, made);
        Multiply(left, right, made);
      }
      made.conjugate = conjugate;
      if (is_root && !in_place) Convert(made, result);
      if (is_root) return;
    }
  }

  bool CanWriteResult() const {
    const bool kernels_can_scale = simd_ && !call_.complex_factors;
    return call_.result_dtype == call_.compute_dtype && !call_.result_overlaps &&
           (!call_.scales || kernels_can_scale);
  }

  // An operand in the type that is computed in.
  View Load(int index) {
    const CallLayout::Operand& operand = call_.operands[index];
    View view = Strided(expr_.inputs[index], operand.strides, operand.dtype);
    view.place = {Place::Kind::kOperand, index};
    if (operand.dtype != call_.compute_dtype ||
        (call_.keeps_exponent() && !operand.is_normalized)) {
      View converted = IntermediateLike(view, [](const auto& entry) { return entry.stride != 0; });
      std::vector<View::Entry> repeated = view.entries;
      std::erase_if(repeated, [](const auto& entry) { return entry.stride != 0; });
      std::erase_if(view.entries, [](const auto& entry) { return entry.stride == 0; });
      Convert(view, converted);
      converted.entries.insert(converted.entries.end(), repeated.begin(), repeated.end());
      view = std::move(converted);
    }
    view.conjugate = operand.conjugate && IsComplex(operand.dtype);
    return view;
  }

  // Summing a label that only one child has before the product saves repeating that sum.
  View SumOutOwnLabels(View view, const View& other, const View& result) {
    const auto needed = [&](const View::Entry& entry) {
      return other.Has(entry.label) || result.Has(entry.label);
    };
    if (std::ranges::all_of(view.entries, needed)) return view;
    View sum = IntermediateLike(view, needed);
    Reduce(view, sum);
    sum.conjugate = view.conjugate;
    return sum;
  }

  void Append(Kind kind, const View& a, const View& b, View& c) {
    CheckLengthOfSum(a, c, expr_.extents);
    c.place.index = static_cast<int>(operations_.size());
    operations_.push_back({kind, {a, b, c}, node_});
  }

  void Convert(const View& from, View& to) { Append(Kind::kCopy, from, {}, to); }

  // Permutes, and sums the labels that `to` lacks. Conjugation is left to the caller.
  void Reduce(View from, View& to) {
    from.conjugate = false;
    const auto is_kept = [&](const View::Entry& entry) { return to.Has(entry.label); };
    if (to.scaled || !std::ranges::all_of(from.entries, is_kept)) {
      Append(Kind::kSum, from, OnesFor(from.dtype), to);
    } else {
      Convert(from, to);
    }
  }

  void Multiply(const View& a, const View& b, View& c) {
    if (simd_) return Append(Kind::kMultiply, a, b, c);
    const View left = Conjugated(a);
    Append(Kind::kMultiply, left, Conjugated(b), c);
  }

  View Conjugated(const View& view) {
    if (!view.conjugate) return view;
    View copy = IntermediateLike(view, [](const auto&) { return true; });
    Convert(view, copy);
    return copy;
  }

  const Expression& expr_;
  const CallLayout& call_;
  bool simd_;
  Operations operations_;
  int node_ = -1;
};

}  // namespace

Operations ListOperations(const Expression& expr, const EinsumTree& tree, const CallLayout& call,
                          const Target& target) {
  return Lister(expr, call, target).Run(tree);
}

}  // namespace einloom
