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

}  // namespace

Evaluator::Evaluator() : previous_(std::exchange(current, this)) {}

Evaluator::~Evaluator() { current = previous_; }

Evaluator& Evaluator::Current() {
  if (current == nullptr) throw Error(ErrorCode::kInternal, "a Term is made with no Evaluator");
  return *current;
}

Term Record(Primitive primitive) {
  static std::atomic<uint64_t> last = 0;
  ByteSize(primitive.dtype, primitive.shape);
  primitive.serial = ++last;
  if (current != nullptr) {
    primitive.site = current->site;
    if (!primitive.inputs.empty()) primitive.reservation = current->AdmitPrimitive();
  }
  return Term(std::shared_ptr<Primitive>(new Primitive(std::move(primitive)), Destroy));
}

Term Make(Primitive primitive) {
  if (ElementCount(primitive.shape) == 0)
    return Constant(AllocateTensor(primitive.dtype, primitive.shape));
  const bool known = std::ranges::all_of(primitive.inputs, &Term::IsConstant);
  Term term = Record(std::move(primitive));
  return known ? Constant(Evaluator::Current().Evaluate({term})[0]) : term;
}

Term Input(DType dtype, const Shape& shape) {
  if (ElementCount(shape) == 0) return Constant(AllocateTensor(dtype, shape));
  return Record({Primitive::Kind::kInput, dtype, shape});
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

std::optional<Strides> ReshapeStrides(const Shape& from, const Strides& strides, const Shape& to) {
  Strides result(to.size());
  size_t source = from.size();
  int64_t left = 1;  // Of the run of evenly spaced elements that is being cut into axes.
  int64_t stride = 0;
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    while (left % to[axis] != 0) {
      --source;
      if (from[source] == 1) continue;
      if (left == 1) stride = strides[source];
      if (strides[source] != stride * left) return std::nullopt;
      left *= from[source];
    }
    result[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

Strides StridesAlong(const AxisMap& axes, const Strides& strides) {
  Strides result;
  result.reserve(axes.size());
  for (const AxisStep& axis : axes)
    result.push_back(axis.axis < 0 ? 0 : strides[axis.axis] * axis.step);
  return result;
}

int64_t OffsetOf(const Shape& index, const Strides& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

}  // namespace einloom::ops
