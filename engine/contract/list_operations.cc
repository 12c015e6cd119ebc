#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/contract/lister.h"
#include "engine/kernels/convert.h"

namespace einloom {
namespace {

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

}  // namespace

Lister::Lister(const Expression& expr, const CallLayout& call, const Target& target)
    : expr_(expr),
      call_(call),
      simd_(HasSimdKernels(call.compute_dtype, target.isa)),
      target_(target),
      semiring_(call.semiring) {}

Operations Lister::Run(const EinsumTree& tree) {
  View result = Strided(expr_.output, call_.result_strides, call_.result_dtype);
  result.place = {Place::Kind::kResult};
  result.scaled = call_.scales;
  node_ = static_cast<int>(tree.nodes.size()) - 1;
  if (ElementCount(ShapeOf(expr_, expr_.output)) == 0) return {};
  if (std::ranges::find(expr_.extents, 0) != expr_.extents.end()) {
    if (call_.gradients && !call_.gradients->needs_value) return {};
    const View zero{.place = {Place::Kind::kZero}, .dtype = call_.compute_dtype};
    const View empty{{Place::Kind::kEmptySum, static_cast<int>(semiring_)}, DType::kFloat64};
    Convert(semiring_ == Semiring::kPlusTimes ? zero : empty, result);
  } else if (call_.is_copy && !CanWriteResult()) {
    Convert(Load(0), result);
  } else {
    ContractTree(tree, result);
    if (call_.gradients) ListGradients(*call_.gradients);
  }
  return std::move(operations_);
}

// Labels that repeat walk a diagonal, so their strides add up.
View Lister::Strided(const Labels& labels, const Strides& strides, DType dtype) const {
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

View Lister::Intermediate(const Labels& labels, DType dtype) const {
  const Shape shape = ShapeOf(expr_, labels);
  const int64_t bytes =
      dtype == call_.compute_dtype ? IntermediateBytes(call_, shape) : ByteSize(dtype, shape);
  View view = Strided(labels, RowMajorStrides(shape), dtype);
  view.place = {Place::Kind::kWorkspace};
  view.bytes = bytes;
  return view;
}

View Lister::IntermediateLike(View view, DType dtype, const Keep& keep) const {
  std::ranges::stable_sort(view.entries, {}, [](const auto& at) { return -std::abs(at.stride); });
  Labels labels;
  for (const View::Entry& entry : view.entries) {
    if (keep(entry)) labels.push_back(entry.label);
  }
  return Intermediate(labels, dtype);
}

void Lister::ContractTree(const EinsumTree& tree, View& result) {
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
    View right = unary ? Ones() : take(node.right);
    const DType dtype = TypeOfProduct(left, right);
    const bool conjugate = unary && left.conjugate;
    const bool in_place = is_root && !conjugate && CanWriteResult();
    View& made = views[node_];
    made = in_place  ? result
           : is_root ? IntermediateLike(result, dtype)
                     : Intermediate(node.labels, dtype);
    if (unary) {
      Reduce(left, made);
    } else {
      left = SumOutOwnLabels(std::move(left), right, made);
      right = SumOutOwnLabels(std::move(right), left, made);
      Multiply(left, right, made);
    }
    made.conjugate = conjugate;
    if (is_root && !in_place) Convert(made, result);
    if (is_root) return;
  }
}

bool Lister::CanWriteResult() const {
  // Its gradients read it again.
  if (call_.gradients && semiring_ != Semiring::kPlusTimes) return false;
  const bool narrows = simd_ && semiring_ == Semiring::kPlusTimes &&
                       call_.compute_dtype == DType::kFloat32 &&
                       Narrows(call_.compute_dtype, call_.result_dtype);
  return (call_.result_dtype == call_.compute_dtype || narrows) && !call_.result_overlaps &&
         (!call_.scales || KernelsScale(call_, target_));
}

// Real factors give a real product, even in a complex contraction.
DType Lister::TypeOfProduct(const View& a, const View& b) const {
  return IsComplex(a.dtype) || IsComplex(b.dtype) ? call_.compute_dtype
                                                  : RealPartOf(call_.compute_dtype);
}

View Lister::Converted(View view) {
  View converted = IntermediateLike(view, call_.compute_dtype,
                                    [](const auto& entry) { return entry.stride != 0; });
  std::vector<View::Entry> repeated = view.entries;
  std::erase_if(repeated, [](const auto& entry) { return entry.stride != 0; });
  std::erase_if(view.entries, [](const auto& entry) { return entry.stride == 0; });
  Convert(view, converted);
  converted.entries.insert(converted.entries.end(), repeated.begin(), repeated.end());
  return converted;
}

// An operand in a type that the kernels read.
View Lister::Load(int index, const Labels& labels, const CallLayout::Operand& operand) {
  View view = Strided(labels, operand.strides, operand.dtype);
  view.place = {Place::Kind::kOperand, index};
  if (!IsReadInPlace(operand, call_, target_)) view = Converted(std::move(view));
  view.conjugate = operand.conjugate && IsComplex(operand.dtype);
  return view;
}

// Summing a label that only one child has before the product saves repeating that sum.
View Lister::SumOutOwnLabels(View view, const View& other, const View& result) {
  const auto needed = [&](const View::Entry& entry) {
    return other.Has(entry.label) || result.Has(entry.label);
  };
  if (std::ranges::all_of(view.entries, needed)) return view;
  View sum = IntermediateLike(view, TypeOfProduct(view, Ones()), needed);
  Reduce(view, sum);
  sum.conjugate = view.conjugate;
  return sum;
}

void Lister::Append(Kind kind, const View& a, const View& b, View& c) {
  CheckLengthOfSum(a, c, expr_.extents);
  c.place.index = static_cast<int>(operations_.size());
  // A real factor takes half the work on the parts. And multiplying by 1 + 0i would turn an
  // infinity's other part into NaN.
  const DType dtype = IsComplex(a.dtype) && IsComplex(b.dtype) ? call_.compute_dtype
                                                               : RealPartOf(call_.compute_dtype);
  Operation& operation =
      operations_.emplace_back(Operation{kind, {a, b, c}, node_, simd_ ? SumTypeOf(dtype) : dtype});
  if (!operation.IsProduct()) return;
  operation.semiring = semiring_;
  // With one term, the semirings whose product is + are all alike.
  if (semiring_ == Semiring::kLog && !operation.Sums()) operation.semiring = Semiring::kMaxPlus;
  if (operation.semiring == Semiring::kLog) operation.kind = Kind::kLogSum;
}

// A sum whose innermost labels make short runs would fill few of a vector's lanes. So a first
// step may keep the summed ones among them, for a much smaller second step to add up.
void Lister::AppendSum(Kind kind, const View& a, const View& b, View& c) {
  const Labels kept = LabelsOfLongRun(a, b, c);
  if (kept.empty()) return Append(kind, a, b, c);
  View partial = IntermediateLike(a, TypeOfProduct(a, b), [&](const View::Entry& entry) {
    return c.Has(entry.label) || std::ranges::count(kept, entry.label) > 0;
  });
  Append(kind, a, b, partial);
  Append(Kind::kSum, partial, Ones(), c);
}

// Those for that first step to keep. None if it isn't worth a step.
Labels Lister::LabelsOfLongRun(const View& a, const View& b, const View& c) const {
  constexpr double kLeastBytes = 256 << 10;
  constexpr double kLeastShrinking = 12;
  constexpr int64_t kShortRunBytes = 128;
  constexpr int64_t kLongRunBytes = 1024;
  const auto is_alike = [&](const View::Entry& entry) {
    return a.StrideOf(entry.label) == entry.stride;
  };
  if (!simd_ || call_.keeps_exponent() || semiring_ == Semiring::kLog ||
      a.Bytes(expr_.extents) < kLeastBytes || !std::ranges::all_of(b.entries, is_alike) ||
      (!b.entries.empty() && b.entries.size() != a.entries.size()))
    return {};
  double terms = 1;
  for (const View::Entry& entry : a.entries)
    terms *= c.Has(entry.label) ? 1 : static_cast<double>(expr_.extents[entry.label]);
  Labels labels;
  int64_t run = 1;
  bool is_mixed = false;
  while (run * ElementSize(a.dtype) < (is_mixed ? kLongRunBytes : kShortRunBytes)) {
    const auto next = std::ranges::find(a.entries, run, &View::Entry::stride);
    if (next == a.entries.end()) break;
    const int64_t extent = expr_.extents[next->label];
    if (!c.Has(next->label) && (terms /= static_cast<double>(extent)) < kLeastShrinking) break;
    labels.push_back(next->label);
    is_mixed |= c.Has(next->label) != c.Has(labels[0]);
    run *= extent;
  }
  return is_mixed ? labels : Labels();
}

View Lister::Ones() const {
  return OnesFor(simd_ ? SumTypeOf(call_.compute_dtype) : call_.compute_dtype, semiring_);
}

// Permutes, and sums the labels that `to` lacks. Conjugation is left to the caller.
void Lister::Reduce(View from, View& to) {
  from.conjugate = false;
  const auto is_kept = [&](const View::Entry& entry) { return to.Has(entry.label); };
  if (to.scaled || !std::ranges::all_of(from.entries, is_kept)) {
    AppendSum(Kind::kSum, from, Ones(), to);
  } else {
    Convert(from, to);
  }
}

void Lister::Multiply(View a, View b, View& c) {
  // Only the kernels for complex numbers conjugate.
  if (a.conjugate && !IsComplex(b.dtype)) b = Converted(b);
  if (b.conjugate && !IsComplex(a.dtype)) a = Converted(a);
  if (simd_) return AppendSum(Kind::kMultiply, a, b, c);
  const View left = Conjugated(a);
  Append(Kind::kMultiply, left, Conjugated(b), c);
}

View Lister::Conjugated(const View& view) {
  if (!view.conjugate) return view;
  View copy = IntermediateLike(view, view.dtype);
  Convert(view, copy);
  return copy;
}

bool KernelsScale(const CallLayout& call, const Target& target) {
  return HasSimdKernels(call.compute_dtype, target.isa) && !call.complex_factors &&
         KindOf(call.compute_dtype) >= DTypeKind::kFloat;
}

bool IsReadInPlace(const CallLayout::Operand& operand, const CallLayout& call,
                   const Target& target) {
  if (call.keeps_exponent()) return operand.is_normalized;
  if (operand.dtype == call.compute_dtype) return true;
  if (!HasSimdKernels(call.compute_dtype, target.isa) || IsComplex(operand.dtype) ||
      call.semiring != Semiring::kPlusTimes)
    return false;
  // Some step must make the result complex.
  const auto is_complex = [](const CallLayout::Operand& it) { return IsComplex(it.dtype); };
  if (IsComplex(call.compute_dtype) && std::ranges::none_of(call.operands, is_complex))
    return false;
  const DType lanes = SumTypeOf(RealPartOf(call.compute_dtype));
  return Widens(operand.dtype, lanes) ||
         (SumTypeOf(operand.dtype) == lanes && ElementSize(operand.dtype) == ElementSize(lanes));
}

Operations ListOperations(const Expression& expr, const EinsumTree& tree, const CallLayout& call,
                          const Target& target) {
  return Lister(expr, call, target).Run(tree);
}

}  // namespace einloom
