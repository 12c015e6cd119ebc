// Constants, and the primitives that compute.
#include "engine/ops/term.h"

#include <algorithm>
#include <numeric>

#include "base/refuse.h"
#include "engine/ops/positions.h"
#include "engine/ops/primitive.h"
#include "engine/value/context.h"

namespace einloom::ops {
namespace {

using Kind = Primitive::Kind;

template <typename T>
std::vector<T> ListOf(const Term& term) {
  if (const Sizes& sizes = term.primitive().elements; !sizes.empty())
    return {sizes.begin(), sizes.end()};
  // Through the evaluator, so that a huge broadcast meets the budget before it is spelled out.
  const Tensor dense = Dense(Cast(term, value::DTypeOf<T>()));
  const auto* first = static_cast<const T*>(dense.data);
  return {first, first + ElementCount(dense.shape)};
}

template <typename T>
Term ConstantOf(const Shape& shape, const std::vector<T>& numbers) {
  if (ElementCount(shape) != std::ssize(numbers))
    Refuse("{} numbers don't fill the shape {}", numbers.size(), FormatShape(shape));
  Tensor tensor = Evaluator::Current().Allocate(value::DTypeOf<T>(), shape);
  std::ranges::copy(numbers, static_cast<T*>(tensor.data));
  return Constant(std::move(tensor));
}

struct CountUp {
  Size count;

  void operator()(void* elements, const SizeValues& values) const {
    auto* first = static_cast<int64_t*>(elements);
    std::iota(first, first + values(count), int64_t{0});
  }
};

DType TypeOfMap(const MapFunction& function, const Terms& inputs) {
  value::ComputeContext context({.checked = false});
  const value::ContextGuard guard(context);
  std::vector<Scalar> ones;
  ones.reserve(inputs.size());
  for (const Term& input : inputs) ones.push_back(value::Cast(1, input.dtype()));
  return function(ones).Type();
}

// Whether it is a constant, or only repeats a single one to fill open sizes.
bool IsRepeatedConstant(const Term& x) {
  const Primitive& view = x.primitive();
  return x.IsConstant() || (view.kind == Kind::kView && view.inputs[0].IsConstant() &&
                            view.inputs[0].count() == 1 && x.count() != 0);
}

// Drops the axes along which such a constant only repeats itself.
Term Compact(const Term& x) {
  if (!x.IsConstant()) return Reshape(x.primitive().inputs[0], Sizes(x.rank(), 1));
  if (x.count() == 0) return x;
  Tensor tensor = x.tensor();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (tensor.strides[axis] == 0) tensor.shape[axis] = 1;
  }
  return Constant(std::move(tensor));
}

// The parser has gone by the examples. Comparing the sizes makes conditions of what it found.
Sizes ExtentsOf(const Expression& expression, const Terms& operands) {
  std::vector<std::optional<Size>> found(expression.extents.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    for (size_t axis = 0; axis < expression.inputs[i].size(); ++axis) {
      const Label label = expression.inputs[i][axis];
      const Size size = operands[i].shape()[axis];
      if (size != (label == kBroadcastAxis ? Size(1) : found[label].value_or(size)))
        throw Error(ErrorCode::kInternal, "an einsum's label has two sizes");
      if (label != kBroadcastAxis) found[label] = size;
    }
  }
  Sizes extents;
  for (size_t label = 0; label < found.size(); ++label)
    extents.push_back(found[label].value_or(expression.extents[label]));
  return extents;
}

Terms ResultsOf(Primitive several, bool folds) {
  const Term kernel = Record(std::move(several));
  Terms terms;
  for (const TermType& type : kernel.primitive().results) {
    terms.push_back(Make({.kind = Kind::kResult,
                          .dtype = type.dtype,
                          .shape = type.shape,
                          .inputs = {kernel},
                          .result = terms.size()}));
  }
  if (folds && std::ranges::all_of(kernel.primitive().inputs, &Term::IsConstant) &&
      std::ranges::all_of(terms, [](const Term& term) { return term.shape().IsFixed(); })) {
    std::ranges::transform(Evaluator::Current().Evaluate(terms), terms.begin(),
                           [](const Tensor& tensor) { return Constant(tensor); });
  }
  return terms;
}

}  // namespace

DType Term::dtype() const { return primitive_->dtype; }

const Sizes& Term::shape() const { return primitive_->shape; }

Size Term::size(int axis) const {
  if (axis < -rank() || axis >= rank())
    Refuse("the shape {} has no axis {}", FormatShape(shape()), axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

bool Term::IsConstant() const { return primitive_->kind == Kind::kConstant; }

bool Term::IsSequence() const { return primitive_->kind == Kind::kSequence; }

bool Term::IsKnown() const { return IsConstant() || !primitive_->elements.empty(); }

const Tensor& Term::tensor() const {
  if (!IsConstant())
    throw Error(ErrorCode::kInternal, "a definition reads an input that isn't known");
  return primitive_->tensor;
}

Sizes Term::Elements() const {
  return primitive_->elements.empty() ? Sizes(Integers()) : primitive_->elements;
}

std::vector<int64_t> Term::Integers() const { return ListOf<int64_t>(*this); }

std::vector<double> Term::Reals() const { return ListOf<double>(*this); }

Sizes BroadcastShapes(const std::vector<Sizes>& shapes) {
  Sizes result;
  for (const Sizes& shape : shapes) {
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    auto size = result.end() - std::ssize(shape);
    for (const Size& own : shape) {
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

Term Full(DType dtype, const Sizes& shape, double number) {
  return Broadcast(Constant(value::Value(value::Cast(number, dtype)).ToTensor()), shape);
}

Term Positions(int rank, int axis, Size count) {
  Sizes shape(rank, 1);
  shape.at(axis) = count;
  return Table(DType::kInt64, shape, {}, CountUp{count});
}

bool IsPositions(const Primitive& primitive) {
  return primitive.table.target<CountUp>() != nullptr;
}

Term ListOfSizes(const Shape& shape, const Sizes& elements, DType dtype) {
  constexpr int64_t kWholeFloats = 1 << 24;
  const int64_t most = dtype == DType::kInt32 ? INT32_MAX : kWholeFloats;
  const auto fits = [&](const Size& size) {
    return dtype == DType::kInt64 || (size >= -most && size <= most);
  };
  if (elements.IsFixed() || !std::ranges::all_of(elements, fits))
    return Cast(IntegerConstant(shape, elements), dtype);
  const auto write = [elements, dtype](void* to, const SizeValues& values) {
    const Shape numbers = values(elements);
    if (dtype == DType::kInt64) std::ranges::copy(numbers, static_cast<int64_t*>(to));
    if (dtype == DType::kInt32) std::ranges::copy(numbers, static_cast<int32_t*>(to));
    if (dtype == DType::kFloat32) std::ranges::copy(numbers, static_cast<float*>(to));
  };
  Tensor examples = AllocateTensor(dtype, shape);
  write(examples.data, {});
  return Record({.kind = Kind::kTable,
                 .dtype = dtype,
                 .shape = shape,
                 .tensor = std::move(examples),
                 .table = write,
                 .elements = elements});
}

Term Table(DType dtype, const Sizes& shape, const Sizes& used, TableFunction function) {
  if (ElementCount(shape) == 0) return Input(dtype, shape);
  if (!shape.IsFixed() || !used.IsFixed())
    return Record(
        {.kind = Kind::kTable, .dtype = dtype, .shape = shape, .table = std::move(function)});
  Tensor tensor = Evaluator::Current().Allocate(dtype, shape);
  function(tensor.data, {});
  return Constant(std::move(tensor));
}

Term Sequence(DType dtype, Terms items) {
  for (const Term& item : items) {
    if (item.IsSequence() || item.dtype() != dtype)
      Refuse("a sequence of {} can hold only tensors of that type", DTypeName(dtype));
  }
  return Record({.kind = Kind::kSequence, .dtype = dtype, .inputs = std::move(items)});
}

Term MapAll(MapFunction function, Terms inputs) {
  const auto common = [&] {
    std::vector<Sizes> shapes(inputs.size());
    std::ranges::transform(inputs, shapes.begin(), &Term::shape);
    return BroadcastShapes(shapes);
  };
  const Sizes shape = common();
  if (std::ranges::all_of(inputs, IsRepeatedConstant))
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
  Sizes shape = x.shape();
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
  Sizes left;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!reduced[axis]) left.push_back(shape[axis]);
  }
  return Reshape(result, left);
}

Term Contract(const Terms& operands, const std::vector<std::vector<int>>& labels,
              const std::vector<int>& result, std::optional<DType> result_type) {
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
  return Contract(operands, subscripts, result_type);
}

Term Contract(const Terms& operands, const Subscripts& subscripts,
              std::optional<DType> result_type) {
  std::vector<Shape> shapes;
  for (const Term& operand : operands) shapes.push_back(operand.shape().Examples());
  Expression expression = ParseEinsum(subscripts, shapes);
  Primitive product{Kind::kContract, result_type.value_or(operands[0].dtype())};
  product.extents = ExtentsOf(expression, operands);
  const auto shape_of = [&](const Labels& labels) {
    Sizes shape;
    for (const Label label : labels) shape.push_back(product.extents[label]);
    return shape;
  };
  product.shape = shape_of(expression.output);
  if (std::ranges::count(product.extents, 0) > 0) return Full(product.dtype, product.shape, 0);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].dtype() != product.dtype && product.dtype != DType::kInt32)
      Refuse("the operands differ in their element type");
    std::erase(expression.inputs[i], kBroadcastAxis);
    product.inputs.push_back(Reshape(operands[i], shape_of(expression.inputs[i])));
  }
  product.expression = std::move(expression);
  return Make(std::move(product));
}

Terms Opaque(OpaqueFunction function, const Terms& inputs, const std::vector<TermType>& results,
             bool folds) {
  for (const Term& input : inputs) static_cast<void>(Shape(input.shape()));  // Fixes it.
  return ResultsOf(
      {.kind = Kind::kOpaque, .inputs = inputs, .opaque = std::move(function), .results = results},
      folds);
}

Terms OpaqueInto(FillFunction function, const Terms& inputs, const std::vector<TermType>& results,
                 value::Fill fill, bool folds) {
  const auto allocating = [=](const std::vector<value::Value>& arrays) {
    std::vector<value::Value> made;
    made.reserve(results.size());
    for (const TermType& type : results)
      made.push_back(value::Allocate(type.dtype, Shape(type.shape), fill));
    function(arrays, made);
    return made;
  };
  return ResultsOf({.kind = Kind::kOpaque,
                    .inputs = inputs,
                    .opaque = allocating,
                    .fill = std::move(function),
                    .zeroes_results = fill == value::Fill::kZeros,
                    .results = results},
                   folds);
}

Terms Recur(const RoundFunction& round, const Terms& states, const Terms& sliced,
            const Terms& shared) {
  // Each of a few rounds is quicker by itself, since it writes its part of the stack in place.
  constexpr int64_t kMostUnrolledRounds = 64;
  const Size rounds = sliced[0].size(0);
  Sizes stack = states[0].shape();
  stack.insert(stack.begin(), 1);
  if (!Evaluator::Current().compiles || (rounds.IsFixed() && rounds <= kMostUnrolledRounds)) {
    Terms last = states;
    Terms firsts;
    for (int64_t index = 0; index < rounds; ++index) {
      Terms slices;
      for (const Term& whole : sliced) slices.push_back(Pick(whole, 0, index));
      last = round(last, slices, shared);
      firsts.push_back(Reshape(last[0], stack));
    }
    last.insert(last.begin(), Concat(firsts, 0));
    return last;
  }

  stack[0] = rounds;
  Primitive loop{
      .kind = Kind::kRecurrence, .sliced = sliced.size(), .results = {{states[0].dtype(), stack}}};
  const auto stand_in = [&](Terms terms, int dropped, bool keeps_constants) {
    for (Term& term : terms) {
      if (!term || (keeps_constants && term.IsConstant())) continue;
      loop.inputs.push_back(term);
      term = Input(term.dtype(), {term.shape().begin() + dropped, term.shape().end()});
      loop.round_inputs.push_back(term);
    }
    return terms;
  };
  const Terms own_states = stand_in(states, 0, false);
  const Terms slices = stand_in(sliced, 1, false);
  loop.round_outputs = round(own_states, slices, stand_in(shared, 0, true));
  for (const Term& state : states) loop.results.push_back({state.dtype(), state.shape()});
  return ResultsOf(std::move(loop), false);
}

}  // namespace einloom::ops
