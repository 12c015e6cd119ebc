#include "engine/ops/primitive.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace einloom::ops {
namespace {

thread_local Evaluator* current = nullptr;

// A chain may be as long as a model, so it is taken apart in a loop.
void Destroy(Primitive* primitive) {
  thread_local std::vector<Primitive*>* pending = nullptr;
  if (pending != nullptr) return pending->push_back(primitive);
  std::vector<Primitive*> list = {primitive};
  pending = &list;
  while (!list.empty()) {
    const std::unique_ptr<Primitive> last(list.back());
    list.pop_back();
  }
  pending = nullptr;
}

// Of its inputs, so many of the first are moved, and the others say where to.
size_t MovedInputs(const Primitive& primitive) {
  using Kind = Primitive::Kind;
  if (primitive.IsView() || primitive.kind == Kind::kGather) return 1;
  return primitive.kind == Kind::kAssemble ? primitive.inputs.size() : 0;
}

bool MovesSizes(const Primitive& primitive) {
  const auto is_short = [](const Sizes& shape) {
    return shape.IsFixed() && ElementCount(shape) <= kMostListedSizes;
  };
  const size_t moved = MovedInputs(primitive);
  for (size_t i = 0; i < primitive.inputs.size(); ++i) {
    const Term& input = primitive.inputs[i];
    if (input.IsConstant() && input.dtype() == DType::kFloat32)
      return false;  // It may have a fraction.
    if (i < moved ? !input.IsKnown() || !is_short(input.shape()) : !input.IsConstant())
      return false;
  }
  return moved > 0 && is_short(primitive.shape) &&
         std::ranges::all_of(primitive.origins, &Sizes::IsFixed);
}

// Their places in one list are moved instead.
Term MoveSizes(Primitive primitive) {
  Sizes all;
  for (Term& input : std::span(primitive.inputs).first(MovedInputs(primitive))) {
    const Sizes own = input.Elements();
    Shape places(own.size());
    std::iota(places.begin(), places.end(), std::ssize(all));
    all.insert(all.end(), own.begin(), own.end());
    input = IntegerConstant(input.shape(), places);
  }
  const DType dtype = std::exchange(primitive.dtype, DType::kInt64);
  const Term places = Make(std::move(primitive));
  Sizes moved;
  for (const int64_t place : places.Integers()) moved.push_back(all[place]);
  return ListOfSizes(places.shape(), moved, dtype);
}

}  // namespace

Evaluator::Evaluator() : previous_(std::exchange(current, this)) {}

Evaluator::~Evaluator() { current = previous_; }

Evaluator& Evaluator::Current() {
  if (current == nullptr) throw Error(ErrorCode::kInternal, "a Term is made with no Evaluator");
  return *current;
}

Term Record(Primitive primitive) {
  static std::atomic<uint64_t> last = 0;
  ByteSize(primitive.dtype, primitive.shape.Examples());
  primitive.serial = ++last;
  if (current != nullptr) {
    primitive.site = current->site;
    if (!primitive.inputs.empty()) primitive.reservation = current->AdmitPrimitive();
  }
  return Term(std::shared_ptr<Primitive>(new Primitive(std::move(primitive)), Destroy));
}

Term Make(Primitive primitive) {
  if (ElementCount(primitive.shape) == 0) return Input(primitive.dtype, primitive.shape);
  if (std::ranges::all_of(primitive.inputs, &Term::IsConstant)) {
    primitive.shape = Shape(primitive.shape);
    return Constant(Evaluator::Current().Evaluate({Record(std::move(primitive))})[0]);
  }
  return MovesSizes(primitive) ? MoveSizes(std::move(primitive)) : Record(std::move(primitive));
}

Term Input(DType dtype, const Sizes& shape) {
  if (ElementCount(shape) != 0) return Record({Primitive::Kind::kInput, dtype, shape});
  if (shape.IsFixed()) return Constant(AllocateTensor(dtype, shape));
  return Record({.kind = Primitive::Kind::kView,
                 .dtype = dtype,
                 .shape = shape,
                 .inputs = {Constant(AllocateTensor(dtype, {}))},
                 .axes = AxisMap(shape.size()),
                 .origins = {Sizes()}});
}

const Primitive& RootOf(const Term& term) {
  const Primitive* primitive = &term.primitive();
  while (primitive->IsView()) primitive = &primitive->inputs[0].primitive();
  return *primitive;
}

Tensor Dense(const Term& constant) {
  return IsRowMajor(constant.tensor()) ? constant.tensor()
                                       : Evaluator::Current().Evaluate({constant})[0];
}

std::optional<Sizes> ReshapeStrides(const Sizes& from, const Sizes& strides, const Sizes& to) {
  Sizes result(to.size());
  size_t source = from.size();
  Size left = 1;  // Of the run of evenly spaced elements that is being cut into axes.
  Size stride;
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    std::optional<Size> rest;
    while (!(rest = Exactly(left, to[axis]))) {
      if (source-- == 0) return std::nullopt;
      if (from[source] == 1) continue;
      if (Same(left, 1)) stride = strides[source];
      if (!Same(strides[source], stride * left)) return std::nullopt;
      left *= from[source];
    }
    result[axis] = stride;
    stride *= to[axis];
    left = *rest;
  }
  return result;
}

Sizes StridesAlong(const AxisMap& axes, const Sizes& strides) {
  Sizes result;
  result.reserve(axes.size());
  for (const AxisStep& axis : axes)
    result.push_back(axis.axis < 0 ? Size(0) : strides[axis.axis] * axis.step);
  return result;
}

Size OffsetOf(const Sizes& index, const Sizes& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), Size(0));
}

}  // namespace einloom::ops
