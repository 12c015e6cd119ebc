// Makes steps of the products and copies that the engine would give to its prebuilt kernels, for
// code that is compiled ahead of time. SplitContractions has left no more than two operands in
// each.
#include <algorithm>
#include <utility>

#include "engine/model/lowerer.h"
#include "engine/steps/blocked_writer.h"
#include "engine/steps/choose_kernel.h"

namespace einloom::model {
namespace {

using ops::Primitive;
using ops::Term;
using Formula = Nest::Formula;

// A product of no more terms for each point of its batch is over before a block has been found.
constexpr double kMostTinyTerms = 4096;
// A tile reads its operands in place, which for a sum of no more terms costs little.
constexpr int64_t kMostShallowTerms = 256;
constexpr int64_t kLeastTermsInLanes = 16;
// Under this many elements, a tensor stays in the first-level cache in whatever order it is read.
constexpr double kLeastBlockedElements = 4096;
// Loops transpose a narrower matrix of float32 well enough, and have nothing to set up.
constexpr int64_t kMostNarrowExtent = 64;

bool Has(const Labels& labels, Label label) { return std::ranges::count(labels, label) > 0; }

// Whether its open sizes only count how many tiny products there are.
bool IsOpenBatchOfTiny(const Primitive& product) {
  const std::vector<Labels>& inputs = product.expression.inputs;
  double terms = 1;
  for (Label label = 0; label < std::ssize(product.extents); ++label) {
    if (Has(inputs[0], label) && Has(inputs[1], label) && Has(product.expression.output, label))
      continue;
    if (!product.extents[label].IsFixed()) return false;
    terms *= static_cast<double>(product.extents[label].example());
  }
  return !product.extents.IsFixed() && terms <= kMostTinyTerms;
}

bool IsShallow(const Primitive& product) {
  const std::optional<Size> terms =
      Exactly(ElementCount(product.extents), ElementCount(product.shape));
  return terms && terms->IsFixed() && terms->example() <= kMostShallowTerms;
}

bool IsReadOnce(const Nest& nest, int array) {
  return std::ranges::none_of(nest.axes,
                              [&](const Nest::Axis& axis) { return Same(axis.strides[array], 0); });
}

// The axis along which an array's elements are side by side, or null.
const Nest::Axis* DenseAxis(const Nest& nest, int array) {
  const auto found = std::ranges::find_if(
      nest.axes, [&](const Nest::Axis& axis) { return Same(axis.strides[array], 1); });
  return found == nest.axes.end() ? nullptr : &*found;
}

bool IsSmall(const Nest& nest) {
  return nest.IsFixed() && nest.LikelyCountOf(Role::kBatch) * nest.LikelyCountOf(Role::kDepth) <
                               kLeastBlockedElements;
}

// Loops suit a product in which a tile would use nothing twice, unless they would go down columns.
bool SuitsLoops(const Nest& nest) {
  if (nest.arrays.size() == 1) {
    const Nest::Axis* dense = DenseAxis(nest, 0);
    return dense == nullptr || dense->role == Role::kDepth || IsSmall(nest) ||
           IsComplex(nest.arrays[0].dtype) || nest.AxesOf(Role::kDepth).empty();
  }
  if (IsReadOnce(nest, 0) && IsReadOnce(nest, 1)) return true;
  const int whole = IsReadOnce(nest, 0) ? 0 : 1;
  const Nest::Axis* dense = DenseAxis(nest, whole);
  return IsReadOnce(nest, whole) && dense != nullptr && dense->role == Role::kDepth &&
         dense->extent.Likely() >= kLeastTermsInLanes && Same(dense->strides[1 - whole], 1);
}

// The nest's first axes are those of the result that are longer than 1.
Nest WithResult(Nest nest, const Primitive& product, const Sizes& strides) {
  Sizes along;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (product.shape[axis] != 1) along.push_back(strides[axis]);
  }
  along.resize(nest.axes.size());
  nest.AddArray({product.dtype}, along);
  return nest;
}

// The result's axes with those that only this operand has innermost, each kind in its operand's
// order. The product can then store whole vectors.
AxisOrder OrderFor(const Primitive& product, const Nest& nest, int operand) {
  std::vector<std::pair<int, double>> keys;
  for (size_t own = 0; const Size& extent : product.shape) {
    if (extent == 1) {
      keys.emplace_back(-1, 0);
      continue;
    }
    const Sizes& strides = nest.axes[own++].strides;
    const int kind = Same(strides[1 - operand], 0) ? 2 : Same(strides[operand], 0) ? 1 : 0;
    keys.emplace_back(kind, -strides[kind == 1 ? 1 - operand : operand].Magnitude());
  }
  AxisOrder order = RowMajorOrder(keys.size());
  std::ranges::stable_sort(order, {}, [&](int axis) { return keys[axis]; });
  return order;
}

void AddSumOfProducts(Draft& draft, DType dtype) {
  std::vector<int> factors;
  for (int array = 0; array + 1 < std::ssize(draft.arrays); ++array)
    factors.push_back(draft.Add({.dtype = draft.nest.arrays[array].dtype, .array = array}));
  const auto multiply = [dtype](std::span<const value::Scalar> x) -> value::Scalar {
    if (x.size() == 1) return x[0];
    return dtype == DType::kBool ? x[0] & x[1] : Cast(x[0], dtype) * Cast(x[1], dtype);
  };
  const int term = draft.Add(
      {.kind = Formula::Kind::kMap, .dtype = dtype, .operands = factors, .map = multiply});
  if (!draft.nest.AxesOf(Role::kDepth).empty()) {
    draft.Add({.kind = Formula::Kind::kReduce,
               .dtype = dtype,
               .operands = {term},
               .per_row = true,
               .reduction = dtype == DType::kBool ? Reduction::kMax : Reduction::kSum});
  }
  draft.nest.formulas.back().stored_in = static_cast<int>(factors.size());
}

}  // namespace

// Tiles pack constant weights once, take bytes several at a time, and fuse the maps that follow.
bool Lowerer::SuitsTiles(const Group& group) {
  const Primitive& product = *group.members[0].primitive;
  return product.inputs.size() == 2 &&
         (std::ranges::any_of(product.inputs, &Term::IsConstant) ||
          product.inputs[0].dtype() != product.dtype || IsOpenBatchOfTiny(product) ||
          (group.members.size() > 1 && IsShallow(product)));
}

// It has the operands as its arrays, and the result's axes first.
Draft Lowerer::DraftOperands(const Primitive& product) {
  const Expression& expression = product.expression;
  Labels labels = expression.output;
  for (Label label = 0; label < std::ssize(product.extents); ++label) {
    if (!Has(expression.output, label)) labels.push_back(label);
  }
  std::erase_if(labels, [&](Label label) { return product.extents[label] == 1; });
  Group group;
  for (const Label label : labels) {
    group.extents.push_back(product.extents[label]);
    group.reduced.push_back(!Has(expression.output, label));
  }
  Draft draft(group);
  for (size_t operand = 0; operand < product.inputs.size(); ++operand) {
    const Placed placed = Locate(product.inputs[operand]);
    Sizes strides(labels.size());
    for (size_t axis = 0; axis < placed.strides.size(); ++axis) {
      const auto own = std::ranges::find(labels, expression.inputs[operand][axis]);
      if (own != labels.end()) strides[own - labels.begin()] += placed.strides[axis];
    }
    draft.arrays.push_back(placed.location);
    draft.nest.AddArray({product.inputs[operand].dtype()}, strides);
  }
  return draft;
}

// Only other contractions can read any order as cheaply.
AxisOrder Lowerer::OrderOfProduct(const Primitive& product, const Nest& nest) const {
  AxisOrder best = RowMajorOrder(product.shape.size());
  const auto readers = fusion_.readers.find(&product);
  if (readers == fusion_.readers.end() ||
      std::ranges::count(readers->second, Primitive::Kind::kContract, &Primitive::kind) !=
          std::ssize(readers->second))
    return best;
  const auto cycles = [&](const AxisOrder& order) {
    return PlanGenerated(WithResult(nest, product, StridesOf(product.shape, order)), code_.target)
        .cycles;
  };
  // The order that it has suits its reader, so another has to gain clearly.
  constexpr double kWorthReordering = 0.9;
  double least = kWorthReordering * cycles(best);
  for (const int operand : {0, 1}) {
    AxisOrder order = OrderFor(product, nest, operand);
    const double tried = order == best ? least : cycles(order);
    if (tried >= least) continue;
    least = tried;
    best = std::move(order);
  }
  return best;
}

void Lowerer::AddGeneratedProduct(const Primitive& product) {
  Draft draft = DraftOperands(product);
  const bool loops = SuitsLoops(draft.nest);
  if (!loops && draft.arrays.size() == 1) {
    draft.arrays.push_back(AddConstant(ops::Full(product.dtype, {}, 1).tensor()));
    draft.nest.AddArray({product.dtype}, Sizes(draft.nest.axes.size()));
  }
  const Placed result = layout_.Choose(
      product, loops ? RowMajorOrder(product.shape.size()) : OrderOfProduct(product, draft.nest));
  draft.nest = WithResult(std::move(draft.nest), product, result.strides);
  draft.arrays.push_back(result.location);
  CheckInside(draft);
  if (loops) {
    AddSumOfProducts(draft, product.dtype);
    return Append({MakeLoops({std::move(draft.nest)}, code_), draft.arrays}, {{&product}});
  }
  const GeneratedPlan plan = PlanGenerated(draft.nest, code_.target);
  if (!plan.direct) return AddBlocks(plan.blocked, draft.arrays, product);
  Append({MakeDirectTileKernel(*plan.direct, code_), draft.arrays}, {{&product}});
}

bool Lowerer::AddBlockedCopy(const Draft& copy, const Primitive& reason) {
  if (copy.arrays.size() != 2 || IsSmall(copy.nest)) return false;
  const Nest::Axis* read = DenseAxis(copy.nest, 0);
  const Nest::Axis* written = DenseAxis(copy.nest, 1);
  if (read == nullptr || written == nullptr || read == written) return false;
  const auto is_narrow = [](const Nest::Axis* axis) {
    return axis->extent.IsFixed() && axis->extent.example() <= kMostNarrowExtent;
  };
  Nest nest = copy.nest;
  const DType dtype = nest.arrays[0].dtype;
  if (!nest.IsFixed() && dtype == DType::kFloat32 && (is_narrow(read) || is_narrow(written)))
    return false;
  // Bools and 16-bit floats would be converted on their way through a register.
  for (Nest::Array& array : nest.arrays) {
    if (ElementSize(dtype) <= 2)
      array.dtype = ElementSize(dtype) == 1 ? DType::kUint8 : DType::kUint16;
  }
  AddBlocks(PlanBlocks(std::move(nest), code_.target), copy.arrays, reason);
  return true;
}

void Lowerer::AddBlocks(const BlockedPlan& plan, const std::vector<Location>& arrays,
                        const Primitive& reason) {
  BlockedKernel made = MakeBlockedKernel(plan, code_);
  Step step{std::move(made.kernel)};
  for (const int64_t bytes : made.scratch_bytes)
    step.arrays.push_back(program_.Add({.bytes = bytes}));
  for (size_t i = 0; i < arrays.size(); ++i)
    step.arrays.push_back({arrays[i].buffer, arrays[i].offset + made.shifts[i]});
  Append(std::move(step), {{&reason}});
}

}  // namespace einloom::model
