// Constants, and the primitives that compute.
#include "engine/ops/term.h"

#include <algorithm>
#include <numeric>

#include "base/refuse.h"
#include "engine/ops/primitive.h"
#include "engine/value/context.h"

namespace einloom::ops {
namespace {

using Kind = Primitive::Kind;

template <typename T>
std::vector<T> ListOf(const Term& term) {
  // Through the evaluator, so that a huge broadcast meets the budget before it is spelled out.
  const Tensor dense = Dense(Cast(term, value::DTypeOf<T>()));
  const auto* first = static_cast<const T*>(dense.data);
  return {first, first + term.count()};
}

template <typename T>
Term ConstantOf(const Shape& shape, const std::vector<T>& numbers) {
  if (ElementCount(shape) != std::ssize(numbers))
    Refuse("{} numbers don't fill the shape {}", numbers.size(), FormatShape(shape));
  Tensor tensor = Evaluator::Current().Allocate(value::DTypeOf<T>(), shape);
  std::ranges::copy(numbers, static_cast<T*>(tensor.data));
  return Constant(std::move(tensor));
}

DType TypeOfMap(const MapFunction& function, const Terms& inputs) {
  value::ComputeContext context({.checked = false});
  const value::ContextGuard guard(context);
  std::vector<Scalar> ones;
  ones.reserve(inputs.size());
  for (const Term& input : inputs) ones.push_back(value::Cast(1, input.dtype()));
  return function(ones).Type();
}

// Drops the axes along which a constant only repeats itself.
Term Compact(const Term& x) {
  if (!x.IsConstant() || x.count() == 0) return x;
  Tensor tensor = x.tensor();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (tensor.strides[axis] == 0) tensor.shape[axis] = 1;
  }
  return Constant(std::move(tensor));
}

}  // namespace

DType Term::dtype() const { return primitive_->dtype; }

const Shape& Term::shape() const { return primitive_->shape; }

int64_t Term::size(int axis) const {
  if (axis < -rank() || axis >= rank())
    Refuse("the shape {} has no axis {}", FormatShape(shape()), axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

bool Term::IsConstant() const { return primitive_->kind == Kind::kConstant; }

const Tensor& Term::tensor() const {
  if (!IsConstant())
    throw Error(ErrorCode::kInternal, "a definition reads an input that isn't known");
  return primitive_->tensor;
}

std::vector<int64_t> Term::Integers() const { return ListOf<int64_t>(*this); }

std::vector<double> Term::Reals() const { return ListOf<double>(*this); }

Shape BroadcastShapes(const std::vector<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) {
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    auto size = result.end() - std::ssize(shape);
    for (const int64_t own : shape) {
      if (own != 1 && *size != 1 && own != *size)
        Refuse("the shapes {} and {} don't broadcast", FormatShape(result), FormatShape(shape));
      if (own != 1) *size = own;
      ++size;
    }
  }
  return result;
}

Term Constant(Tensor tensor) {
  Primitive constant{Kind::kConstant, tensor.dtype, tensor.shape};
  constant.tensor = std::move(tensor);
  return Record(std::move(constant));
}

Term Constant(DType dtype, const Shape& shape, const std::vector<double>& numbers) {
  return Cast(ConstantOf(shape, numbers), dtype);
}

Term IntegerConstant(const Shape& shape, const std::vector<int64_t>& numbers) {
  return ConstantOf(shape, numbers);
}

Term Full(DType dtype, const Shape& shape, double number) {
  return Broadcast(Constant(value::Value(value::Cast(number, dtype)).ToTensor()), shape);
}

Term Positions(int rank, int axis, int64_t count) {
  Shape shape(rank, 1);
  shape.at(axis) = count;
  Tensor tensor = Evaluator::Current().Allocate(DType::kInt64, shape);
  auto* first = static_cast<int64_t*>(tensor.data);
  std::iota(first, first + count, int64_t{0});
  return Constant(std::move(tensor));
}

Term MapAll(MapFunction function, Terms inputs) {
  const auto common = [&] {
    std::vector<Shape> shapes(inputs.size());
    std::ranges::transform(inputs, shapes.begin(), &Term::shape);
    return BroadcastShapes(shapes);
  };
  const Shape shape = common();
  if (std::ranges::all_of(inputs, &Term::IsConstant))
    std::ranges::transform(inputs, inputs.begin(), Compact);
  Primitive map{Kind::kMap, TypeOfMap(function, inputs), common()};
  for (const Term& input : inputs) map.inputs.push_back(Broadcast(input, map.shape));
  map.map = std::move(function);
  return Broadcast(Make(std::move(map)), shape);
}

Term Cast(const Term& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return Map([dtype](const Scalar& a) { return value::Cast(a, dtype); }, x);
}

Term Where(const Term& condition, const Term& yes, const Term& no) {
  return Map([](const Scalar& c, const Scalar& a, const Scalar& b) { return Select(c, a, b); },
             condition, yes, no);
}

Term operator+(const Term& a, const Term& b) { return Map(std::plus<>(), a, b); }
Term operator-(const Term& a, const Term& b) { return Map(std::minus<>(), a, b); }
Term operator*(const Term& a, const Term& b) { return Map(std::multiplies<>(), a, b); }
Term operator/(const Term& a, const Term& b) { return Map(std::divides<>(), a, b); }

Term Reduce(Reduction reduction, const Term& x, const Axes& axes, bool keep_axes) {
  Shape shape = x.shape();
  std::vector<bool> reduced(shape.size());
  for (const int axis : axes) {
    if (axis < 0 || axis >= x.rank())
      Refuse("the shape {} has no axis {}", FormatShape(x.shape()), axis);
    shape[axis] = 1;
    reduced[axis] = true;
  }
  Term result = x;
  if (x.count() == 0) {
    result = Broadcast(Constant(value::Value(IdentityOf(reduction, x.dtype())).ToTensor()), shape);
  } else if (shape != x.shape()) {
    result = Make({.kind = Kind::kReduce,
                   .dtype = x.dtype(),
                   .shape = shape,
                   .inputs = {x},
                   .reduction = reduction});
  }
  if (keep_axes) return result;
  Shape left;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!reduced[axis]) left.push_back(shape[axis]);
  }
  return Reshape(result, left);
}

Term Contract(const Terms& operands, const std::vector<std::vector<int>>& labels,
              const std::vector<int>& result) {
  std::vector<int> seen;
  const auto renumber = [&](const std::vector<int>& given) {
    std::vector<int64_t> numbers;
    for (const int label : given) {
      numbers.push_back(std::ranges::find(seen, label) - seen.begin());
      if (numbers.back() == std::ssize(seen)) seen.push_back(label);
    }
    return numbers;
  };
  IntegerSubscripts subscripts;
  std::ranges::transform(labels, std::back_inserter(subscripts.inputs), renumber);
  subscripts.output = renumber(result);
  return Contract(operands, subscripts);
}

Term Contract(const Terms& operands, const Subscripts& subscripts) {
  std::vector<Shape> shapes(operands.size());
  std::ranges::transform(operands, shapes.begin(), &Term::shape);
  Expression expression = ParseEinsum(subscripts, shapes);
  Primitive product{Kind::kContract, operands[0].dtype(), ShapeOf(expression, expression.output)};
  if (std::ranges::count(expression.extents, 0) > 0) return Full(product.dtype, product.shape, 0);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].dtype() != product.dtype) Refuse("the operands differ in their element type");
    std::erase(expression.inputs[i], kBroadcastAxis);
    product.inputs.push_back(Reshape(operands[i], ShapeOf(expression, expression.inputs[i])));
  }
  product.expression = std::move(expression);
  return Make(std::move(product));
}

Terms Opaque(OpaqueFunction function, const Terms& inputs, const std::vector<TermType>& results,
             bool folds) {
  const Term kernel = Record(
      {.kind = Kind::kOpaque, .inputs = inputs, .opaque = std::move(function), .results = results});
  Terms terms;
  for (const TermType& type : results) {
    terms.push_back(Make({.kind = Kind::kResult,
                          .dtype = type.dtype,
                          .shape = type.shape,
                          .inputs = {kernel},
                          .result = terms.size()}));
  }
  if (folds && std::ranges::all_of(inputs, &Term::IsConstant)) {
    std::ranges::transform(Evaluator::Current().Evaluate(terms), terms.begin(),
                           [](const Tensor& tensor) { return Constant(tensor); });
  }
  return terms;
}

}  // namespace einloom::ops
