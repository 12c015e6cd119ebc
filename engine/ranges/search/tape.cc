#include "engine/ranges/search/tape.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/error.h"
#include "engine/ranges/search/elements.h"
#include "engine/ranges/search/map_slopes.h"
#include "engine/ranges/search/strided.h"

namespace einloom::ranges {
namespace {

using ops::Primitive;
using ops::Term;
using ops::Terms;
using Kind = Primitive::Kind;

// Views of views are merged, so one step leads to what has elements of its own.
const Primitive& BaseOf(const Term& term) {
  const Primitive& primitive = term.primitive();
  return primitive.kind == Kind::kView ? primitive.inputs[0].primitive() : primitive;
}

const Terms& OperandsOf(const Primitive& primitive) {
  return primitive.kind == Kind::kResult ? primitive.inputs[0].primitive().inputs
                                         : primitive.inputs;
}

Tensor BlockOf(Tensor whole, const Sizes& origin, Shape shape) {
  whole.data = static_cast<std::byte*>(whole.data) +
               int64_t{ops::OffsetOf(origin, whole.strides)} * ElementSize(whole.dtype);
  whole.shape = std::move(shape);
  return whole;
}

// What `term` shows of a tensor that stands for its base.
Tensor Viewed(Tensor base, const Term& term) {
  const Primitive& view = term.primitive();
  if (view.kind != Kind::kView) return base;
  Tensor shown = BlockOf(std::move(base), view.origins[0], view.shape);
  shown.strides = ops::StridesAlong(view.axes, shown.strides);
  return shown;
}

Tensor Reshaped(Tensor dense, const Shape& shape) {
  dense.shape = shape;
  dense.strides = RowMajorStrides(shape);
  return dense;
}

// The result of a reduction, repeated along the axes that it has reduced.
Tensor Repeated(Tensor reduced, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (reduced.shape[axis] == 1) reduced.strides[axis] = 0;
  }
  reduced.shape = shape;
  return reduced;
}

// With an axis for each of `wanted`. It takes diagonals, and repeats along labels that it lacks.
Tensor Relabelled(Tensor tensor, const Labels& own, const Labels& wanted, const Sizes& extents) {
  const Strides strides = std::exchange(tensor.strides, Strides(wanted.size()));
  tensor.shape.clear();
  for (size_t i = 0; i < wanted.size(); ++i) {
    tensor.shape.push_back(extents[wanted[i]]);
    for (size_t axis = 0; axis < own.size(); ++axis)
      tensor.strides[i] += own[axis] == wanted[i] ? strides[axis] : 0;
  }
  return tensor;
}

DType TypeOfProduct(const Primitive& product) {
  return product.dtype == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64;
}

// `dense` over `unit`, in float32 or float64. What would be subnormal, and so slow, is 0.
Tensor Narrowed(const Tensor& dense, DType dtype, double unit, MemoryBudget* budget) {
  constexpr double kNegligible = 0x1p-100;
  Tensor narrow = AllocateTensor(dtype, dense.shape, budget);
  if (dtype == DType::kFloat64) {
    std::ranges::transform(Doubles(dense), Doubles(narrow).begin(),
                           [=](double it) { return it / unit; });
  } else {
    std::ranges::transform(Doubles(dense), static_cast<float*>(narrow.data), [=](double it) {
      return std::abs(it / unit) < kNegligible ? 0.0F : static_cast<float>(it / unit);
    });
  }
  return narrow;
}

Columns ColumnsOf(const std::vector<Tensor>& tensors) {
  Columns columns;
  for (const Tensor& it : tensors)
    columns.push_back(it.data != nullptr ? Doubles(it) : std::span<double>());
  return columns;
}

}  // namespace

Tape::Tape(Terms inputs, Term output, MemoryBudget* budget)
    : inputs_(std::move(inputs)), output_(std::move(output)), budget_(budget) {
  std::unordered_set<const Primitive*> met;
  const auto meet = [&](const Term& term) {
    const Primitive& base = BaseOf(term);
    if (base.kind != Kind::kConstant && met.insert(&base).second) steps_.push_back({&base});
  };
  meet(output_);
  for (size_t next = 0; next < steps_.size(); ++next)
    std::ranges::for_each(OperandsOf(*steps_[next].primitive), meet);
  std::ranges::sort(steps_, {}, [](const Step& it) { return it.primitive->serial; });

  for (Step& step : steps_) {
    CurrentContext().ThrowIfStopped();
    const Primitive& primitive = *step.primitive;
    positions_[&primitive] = &step - steps_.data();
    if (primitive.kind == Kind::kMap) step.code = CodeOf(primitive);
    const auto is_sloped = [&](const Term& input) { return IsSloped(input); };
    if (primitive.kind == Kind::kGather) {
      step.sloped = is_sloped(primitive.inputs[0]);
    } else if (primitive.kind != Kind::kResult) {
      step.sloped =
          primitive.kind == Kind::kInput || std::ranges::any_of(primitive.inputs, is_sloped);
    }
  }
}

bool Tape::IsSloped(const Term& term) const {
  const auto found = positions_.find(&BaseOf(term));
  return found != positions_.end() && steps_[found->second].sloped;
}

double Tape::CountElements() const {
  double elements = 0;
  for (const Step& step : steps_)
    elements += static_cast<double>(ElementCount(Shape(step.primitive->shape)));
  return elements;
}

std::vector<const Primitive*> Tape::Products() const {
  std::vector<const Primitive*> products;
  for (const Step& step : steps_) {
    if (step.sloped && step.primitive->kind == Kind::kContract) products.push_back(step.primitive);
  }
  return products;
}

Tensor Tape::ValueOf(const Term& term) const {
  const Primitive& base = BaseOf(term);
  return Viewed(base.kind == Kind::kConstant ? base.tensor : steps_[positions_.at(&base)].value,
                term);
}

Tensor Tape::AdjointOf(const Term& term) {
  Step& step = steps_[positions_.at(&BaseOf(term))];
  if (step.adjoint.data == nullptr) step.adjoint = Zeros(step.primitive->shape, budget_);
  return Viewed(step.adjoint, term);
}

Term Tape::ConstantOf(const Term& term) const {
  return Cast(ops::Constant(ValueOf(term)), term.dtype());
}

// The base is narrowed, and not the view, which for a convolution is many times larger.
Term Tape::FactorOf(const Term& term, DType dtype) const {
  const auto found = positions_.find(&BaseOf(term));
  if (found == positions_.end()) return Cast(term, dtype);
  return ops::Constant(Viewed(Narrowed(steps_[found->second].value, dtype, 1, budget_), term));
}

std::vector<Tensor> Tape::DenseInputs(const Primitive& primitive, size_t first) const {
  std::vector<Tensor> dense;
  for (const Term& input : std::span(primitive.inputs).subspan(first))
    dense.push_back(Widened(ValueOf(input), budget_));
  return dense;
}

template <typename Visitor>
void Tape::ForEachGathered(const Primitive& gather, const Tensor& source,
                           const Visitor& visit) const {
  const std::vector<Tensor> indices = DenseInputs(gather, 1);
  const Columns columns = ColumnsOf(indices);
  const Shape shape = gather.shape;
  const Strides strides(source.strides.begin() + std::ssize(indices), source.strides.end());
  ForEachOffset(shape, RowMajorStrides(shape), strides, [&](int64_t position, int64_t offset) {
    for (size_t axis = 0; axis < columns.size(); ++axis) {
      const auto size = static_cast<double>(source.shape[axis]);
      const double index = columns[axis][position] + (columns[axis][position] < 0 ? size : 0);
      // An index that was worked out without rounding may be out of range.
      if (index >= 0 && index < size) offset += static_cast<int64_t>(index) * source.strides[axis];
    }
    visit(position, offset);
  });
}

Tensor Tape::ComputeReduction(const Primitive& reduction) const {
  const Tensor terms = Widened(ValueOf(reduction.inputs[0]), budget_);
  Tensor result = Zeros(reduction.shape, budget_);
  const std::span<double> x = Doubles(terms);
  const std::span<double> y = Doubles(result);
  const auto fold = [&](double identity, const auto& combine) {
    std::ranges::fill(y, identity);
    ForEachOffset(terms.shape, terms.strides, Repeated(result, terms.shape).strides,
                  [&](int64_t from, int64_t to) { y[to] = combine(y[to], x[from]); });
  };
  if (reduction.reduction == Reduction::kSum) fold(0, std::plus<>());
  if (reduction.reduction == Reduction::kProduct) fold(1, std::multiplies<>());
  if (reduction.reduction == Reduction::kMax) fold(-kInfinity, std::ranges::max);
  if (reduction.reduction == Reduction::kMin) fold(kInfinity, std::ranges::min);
  return result;
}

Tensor Tape::Compute(const Step& step) const {
  const Primitive& primitive = *step.primitive;
  if (primitive.kind == Kind::kReshape) return Reshaped(DenseInputs(primitive)[0], primitive.shape);
  if (primitive.kind == Kind::kReduce) return ComputeReduction(primitive);
  Terms operands;
  if (primitive.kind == Kind::kContract) {
    for (const Term& input : primitive.inputs)
      operands.push_back(FactorOf(input, TypeOfProduct(primitive)));
    const Expression& expression = primitive.expression;
    return Widened(Contract(operands, expression.inputs, expression.output).tensor(), budget_);
  }
  if (primitive.kind == Kind::kResult) {
    const Primitive& kernel = primitive.inputs[0].primitive();
    for (const Term& input : kernel.inputs) operands.push_back(ConstantOf(input));
    const Terms results = Opaque(kernel.opaque, operands, kernel.results);
    return Widened(results[primitive.result].tensor(), budget_);
  }
  Tensor result = Zeros(primitive.shape, budget_);
  if (primitive.kind == Kind::kMap) {
    EvaluateMap(step.code, ColumnsOf(DenseInputs(primitive)), Doubles(result));
  } else if (primitive.kind == Kind::kAssemble) {
    for (size_t i = 0; i < primitive.inputs.size(); ++i) {
      const Term& part = primitive.inputs[i];
      Accumulate(ValueOf(part), BlockOf(result, primitive.origins[i], part.shape()));
    }
  } else if (primitive.kind == Kind::kGather) {
    const Tensor source = ValueOf(primitive.inputs[0]);
    ForEachGathered(primitive, source, [&, to = Doubles(result)](int64_t position, int64_t offset) {
      to[position] = ElementAt(source, offset);
    });
  } else {
    throw Error(ErrorCode::kInternal, "a tape has a primitive that only compiled models have");
  }
  return result;
}

void Tape::Forward(const std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto found = positions_.find(&inputs_[i].primitive()); found != positions_.end())
      steps_[found->second].value = Widened(inputs[i], budget_);
  }
  for (Step& step : steps_) {
    CurrentContext().ThrowIfStopped();
    if (step.primitive->kind != Kind::kInput) step.value = Compute(step);
  }
}

void Tape::PassBackMap(const Step& step) {
  const Terms& inputs = step.primitive->inputs;
  std::vector<Tensor> sums(inputs.size());
  std::vector<size_t> scattered;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!IsSloped(inputs[i])) continue;
    sums[i] = AdjointOf(inputs[i]);
    if (IsRowMajor(sums[i])) continue;
    sums[i] = Zeros(step.value.shape, budget_);
    scattered.push_back(i);
  }
  DifferentiateMap(step.code, ColumnsOf(DenseInputs(*step.primitive)), Doubles(step.adjoint),
                   ColumnsOf(sums));
  for (const size_t i : scattered) Accumulate(sums[i], AdjointOf(inputs[i]));
}

void Tape::PassBackReduction(const Step& step) {
  const Term& input = step.primitive->inputs[0];
  const Reduction reduction = step.primitive->reduction;
  const Tensor repeated = Repeated(step.adjoint, input.shape());
  if (reduction == Reduction::kSum) return Accumulate(repeated, AdjointOf(input));
  const Tensor terms = Widened(ValueOf(input), budget_);
  const Tensor shares = Zeros(terms.shape, budget_);
  const Columns columns = ColumnsOf({terms, step.value, step.adjoint, shares});
  ForEachOffset(terms.shape, terms.strides, repeated.strides, [&](int64_t term, int64_t result) {
    const double x = columns[0][term];
    const double y = columns[1][result];
    const double slope = reduction == Reduction::kProduct ? y / x : static_cast<double>(x == y);
    if (std::isfinite(slope)) columns[3][term] = slope * columns[2][result];
  });
  Accumulate(shares, AdjointOf(input));
}

// It is the product of the adjoint and the other operands.
void Tape::PassBackProduct(const Step& step, size_t operand) {
  const Primitive& product = *step.primitive;
  const Expression& expression = product.expression;
  const DType dtype = TypeOfProduct(product);
  // Behind a saturated softmax the adjoint is far too small for float32.
  const double unit = GreatestFinite(Doubles(step.adjoint));
  if (unit == 0) return;
  Terms factors = {ops::Constant(Narrowed(step.adjoint, dtype, unit, budget_))};
  std::vector<Labels> labels = {expression.output};
  for (size_t i = 0; i < product.inputs.size(); ++i) {
    if (i == operand) continue;
    factors.push_back(FactorOf(product.inputs[i], dtype));
    labels.push_back(expression.inputs[i]);
  }
  const Labels& own = expression.inputs[operand];
  Labels distinct;
  Labels shared;
  for (const Label label : own) {
    if (std::ranges::count(distinct, label) > 0) continue;
    distinct.push_back(label);
    const auto has_it = [&](const Labels& it) { return std::ranges::count(it, label) > 0; };
    if (std::ranges::any_of(labels, has_it)) shared.push_back(label);
  }
  const Term shares = Contract(factors, labels, shared);
  Accumulate(Relabelled(shares.tensor(), shared, distinct, product.extents),
             Relabelled(AdjointOf(product.inputs[operand]), own, distinct, product.extents), unit);
}

void Tape::PassBack(const Step& step) {
  const Primitive& primitive = *step.primitive;
  if (primitive.kind == Kind::kMap) return PassBackMap(step);
  if (primitive.kind == Kind::kReduce) return PassBackReduction(step);
  for (size_t i = 0; i < primitive.inputs.size(); ++i) {
    const Term& input = primitive.inputs[i];
    if (!IsSloped(input)) continue;
    if (primitive.kind == Kind::kContract) {
      PassBackProduct(step, i);
    } else if (primitive.kind == Kind::kReshape) {
      Accumulate(Reshaped(step.adjoint, input.shape()), AdjointOf(input));
    } else if (primitive.kind == Kind::kAssemble) {
      Accumulate(BlockOf(step.adjoint, primitive.origins[i], input.shape()), AdjointOf(input));
    } else if (primitive.kind == Kind::kGather && i == 0) {
      const Tensor sums = AdjointOf(input);
      ForEachGathered(primitive, sums, [&, from = Doubles(step.adjoint)](int64_t at, int64_t to) {
        static_cast<double*>(sums.data)[to] += from[at];
      });
    }
  }
}

Term Tape::Evaluate(const std::vector<Tensor>& inputs) {
  Forward(inputs);
  return ConstantOf(output_);
}

std::vector<Tensor> Tape::Gradient(const std::vector<Tensor>& inputs, int64_t element) {
  for (Step& step : steps_) step.adjoint = {};
  if (HasSlopes() && element < output_.count()) {
    Forward(inputs);
    const Tensor seed = Zeros(output_.shape(), budget_);
    Doubles(seed)[element] = 1;
    Accumulate(seed, AdjointOf(output_));
  }
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    CurrentContext().ThrowIfStopped();
    if (step->primitive->kind == Kind::kInput) continue;
    if (step->adjoint.data != nullptr) PassBack(*step);
    step->value = step->adjoint = {};
  }
  std::vector<Tensor> gradient;
  for (const Term& input : inputs_) {
    gradient.push_back(IsSloped(input) ? AdjointOf(input) : Zeros(input.shape(), budget_));
    std::ranges::replace_if(
        Doubles(gradient.back()), [](double it) { return !std::isfinite(it); }, 0);
  }
  return gradient;
}

}  // namespace einloom::ranges
