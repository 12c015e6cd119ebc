#include "engine/runtime/scheduler.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "engine/runtime/blocking.h"
#include "engine/runtime/permute_step.h"
#include "engine/runtime/plain_steps.h"
#include "engine/runtime/product_step.h"
#include "engine/runtime/workspace.h"

namespace einloom {
namespace {

// A tensor in the making. It doesn't vary along a label that it doesn't list.
struct View {
  struct Entry {
    Label label;
    int64_t stride;
  };

  Place place;
  DType dtype = DType::kFloat32;
  std::vector<Entry> entries;  // None has extent 1.
  bool conjugate = false;      // Still to be applied.
  int64_t bytes = 0;           // If it is in the workspace.
  bool scaled = false;         // Whether writing it applies alpha and beta.

  bool Has(Label label) const {
    return std::ranges::find(entries, label, &Entry::label) != entries.end();
  }
};

// Gives C dense strides in the same order, and returns its number of elements.
int64_t MakeDense(Axes& axes) {
  std::vector<Axis*> kept;
  for (Axis& axis : axes) {
    if (!axis.summed()) kept.push_back(&axis);
  }
  std::ranges::sort(kept, {}, [](const Axis* axis) { return std::abs(axis->stride[kSideC]); });
  int64_t stride = 1;
  for (Axis* axis : kept) {
    axis->stride[kSideC] = stride;
    stride *= axis->extent;
  }
  return stride;
}

class Scheduler {
 public:
  Scheduler(const Expression& expr, const CallLayout& call, const Target& target)
      : expr_(expr),
        call_(call),
        target_(target),
        simd_(target.isa != Isa::kScalar && KindOf(call.compute_dtype) >= DTypeKind::kFloat) {}

  Schedule Run(const EinsumTree& tree, const CallContext& context) {
    View result = Strided(expr_.output, call_.result_strides, call_.result_dtype);
    result.place = {Place::Kind::kResult};
    result.scaled = call_.scales;
    node_ = static_cast<int>(tree.nodes.size()) - 1;
    if (ElementCount(ShapeOf(expr_, expr_.output)) == 0) return {};
    if (std::ranges::find(expr_.extents, 0) != expr_.extents.end()) {
      Convert({.place = {Place::Kind::kZero}, .dtype = call_.compute_dtype}, result);
    } else {
      ContractTree(tree, result, context);
    }
    PlaceIntermediates(schedule_, target_.threads);
    return std::move(schedule_);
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
    const int64_t bytes = ByteSize(call_.compute_dtype, shape);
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

  void ContractTree(const EinsumTree& tree, View& result, const CallContext& context) {
    std::vector<View> views(tree.nodes.size());
    const auto take = [&](int child) {
      const TreeNode& node = tree.nodes[child];
      return node.is_leaf() ? Load(node.operand) : std::move(views[child]);
    };
    for (node_ = 0; node_ < std::ssize(tree.nodes); ++node_) {
      const TreeNode& node = tree.nodes[node_];
      if (node.is_leaf()) continue;
      context.ThrowIfStopped();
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
    if (operand.dtype != call_.compute_dtype) {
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

  Axes AxesOf(const View& a, const View& b, const View& c) const {
    const PerSide<const View*> views = {&a, &b, &c};
    Labels labels;
    Axes axes;
    for (const Side side : kSides) {
      for (const auto& [label, stride] : views[side]->entries) {
        const auto index = std::ranges::find(labels, label) - labels.begin();
        if (index == std::ssize(labels)) {
          labels.push_back(label);
          axes.push_back({expr_.extents[label]});
        }
        axes[index].stride[side] = stride;
      }
    }
    return Simplify(std::move(axes));
  }

  void Append(std::unique_ptr<Step> step, Place a, Place b, View& c) {
    c.place.index = static_cast<int>(schedule_.steps.size());
    schedule_.steps.push_back({std::move(step), {a, b, c.place}, c.bytes, c.scaled, node_});
  }

  void Convert(const View& from, View& to) {
    const Conversion conversion{from.dtype, to.dtype, from.conjugate};
    Append(MakeConvertStep(AxesOf(from, {}, to), conversion, target_), from.place, {}, to);
  }

  // Permutes, and sums the labels that `to` lacks. Conjugation is left to the caller.
  void Reduce(const View& from, View& to) {
    Axes axes = AxesOf(from, {}, to);
    const DType dtype = call_.compute_dtype;
    if (to.scaled || std::ranges::any_of(axes, &Axis::summed)) {
      Sum(std::move(axes), dtype, from.place, to, target_);
    } else if (target_.isa != Isa::kScalar && ElementSize(dtype) >= 4) {
      Append(MakePermuteStep(std::move(axes), dtype, target_), from.place, {}, to);
    } else {
      Append(MakeConvertStep(std::move(axes), {dtype, dtype}, target_), from.place, {}, to);
    }
  }

  // A sum is a product with ones. A complex one is done on the parts, since multiplying by 1 + 0i
  // would turn an infinity's other part into NaN.
  void Sum(Axes axes, DType dtype, Place from, View& to, const Target& target) {
    if (IsComplex(dtype)) {
      for (Axis& axis : axes) {
        for (int64_t& stride : axis.stride) stride *= 2;
      }
      axes.push_back({2, {1, 0, 1}});
    }
    const DType real = RealPartOf(dtype);
    const Place one{Place::Kind::kOne, static_cast<int>(real)};
    Product(Simplify(std::move(axes)), real, from, one, {}, to, target);
  }

  void Multiply(const View& a, const View& b, View& c) {
    if (!simd_ && (a.conjugate || b.conjugate)) {
      Multiply(Conjugated(a), Conjugated(b), c);
      return;
    }
    Product(AxesOf(a, b, c), call_.compute_dtype, a.place, b.place, {a.conjugate, b.conjugate}, c,
            target_);
  }

  View Conjugated(const View& view) {
    if (!view.conjugate) return view;
    View copy = IntermediateLike(view, [](const auto&) { return true; });
    Convert(view, copy);
    return copy;
  }

  void Product(Axes axes, DType dtype, Place a, Place b, ProductOptions options, View& c,
               const Target& target) {
    if (!simd_) {
      Append(MakePlainProductStep(std::move(axes), dtype, target), a, b, c);
      return;
    }
    Blocking blocking = ChooseBlocking(axes, dtype, target);
    if (blocking.sum_splits == 1) {
      options.may_add = c.scaled && call_.adds;
      Append(MakeProductStep(blocking, options, target), a, b, c);
      return;
    }
    const Axes own = blocking.axes;
    options.split_stride = MakeDense(blocking.axes);
    View parts{.place = {Place::Kind::kWorkspace},
               .bytes = ByteSize(dtype, Shape{blocking.sum_splits, options.split_stride})};
    Append(MakeProductStep(blocking, options, target), a, b, parts);

    Axes total = {{blocking.sum_splits, {options.split_stride, 0, 0}}};
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i].summed()) continue;
      total.push_back({own[i].extent, {blocking.axes[i].stride[kSideC], 0, own[i].stride[kSideC]}});
    }
    // On one thread, so that this sum is not split again.
    Sum(std::move(total), dtype, parts.place, c, {target.isa, 1, target.machine});
  }

  const Expression& expr_;
  const CallLayout& call_;
  const Target& target_;
  bool simd_;
  Schedule schedule_;
  int node_ = -1;
};

}  // namespace

Schedule MakeSchedule(const Expression& expr, const EinsumTree& tree, const CallLayout& call,
                      const Target& target, const CallContext& context) {
  return Scheduler(expr, call, target).Run(tree, context);
}

}  // namespace einloom
