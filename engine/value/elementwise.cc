// Loops over whole arrays.
#include <algorithm>
#include <functional>

#include "engine/value/control_flow.h"
#include "engine/value/operators.h"
#include "engine/value/semantics.h"

namespace einloom::value {
namespace {

using internal::Storage;
using internal::ValueAccess;

bool MayShare(const Storage& a, const Storage& b) {
  if (&a == &b) return true;
  if (!a.in_memory || !b.in_memory) {
    return (a.may_alias && (b.may_alias || b.global)) || (b.may_alias && a.global);
  }
  const auto ends_before = [](const Storage& x, const Storage& y) {
    return std::less_equal()(x.data + x.count * ElementSize(x.dtype), y.data);
  };
  return !ends_before(a, b) && !ends_before(b, a);
}

// Arrays of one shape that are all row-major take a single loop, which vectorises best.
void Flatten(std::vector<Value>& arrays) {
  if (!std::ranges::all_of(arrays, &MemoryLayout::IsRowMajor, &Value::GetLayout)) return;
  for (Value& array : arrays) array = array.Reshape({array.Size()});
}

// The type of `element`, from recording it in a branch that is never taken.
DType TypeOf(const std::function<Scalar()>& element) {
  std::optional<EmitContext> scratch;
  std::optional<ContextGuard> guard;
  if (!internal::Current().Here().recorded) {
    guard.emplace(scratch.emplace(internal::Current().options()));
  }
  DType dtype = DType::kBool;
  internal::Current().RecordIf(internal::Known(false), [&] { dtype = element().Type(); });
  return dtype;
}

}  // namespace

Value internal::MapElements(std::initializer_list<Input> inputs,
                            const std::function<Scalar(std::span<const Operand>)>& function) {
  std::vector<Value> arrays;
  Shape shape;
  for (const Input& input : inputs) {
    if (input.index() == 0) continue;
    const Shape& own = arrays.emplace_back(*std::get<1>(input)).GetLayout().shape();
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    std::transform(own.rbegin(), own.rend(), shape.rbegin(), shape.rbegin(),
                   [](int64_t size, int64_t so_far) { return so_far == 1 ? size : so_far; });
  }
  for (Value& array : arrays) array = array.Broadcast(shape);
  Flatten(arrays);
  const MemoryLayout loops(arrays[0].GetLayout().shape());
  const auto element = [&](const Index& index) {
    std::vector<Scalar> elements;
    elements.reserve(arrays.size());
    std::vector<Operand> operands;
    for (const Input& input : inputs) {
      operands.push_back(input.index() == 0
                             ? std::get<0>(input)
                             : Operand(elements.emplace_back(arrays[elements.size()](index))));
    }
    return function(operands);
  };
  // The compute context learns the result's type from the first element, if there is one.
  Value result;
  if (Current().Here().recorded || loops.Size() == 0) {
    const DType dtype = TypeOf([&] { return element(Index(loops.Rank(), 0)); });
    result = Allocate(dtype, loops, Fill::kNone);
  }
  For(loops, [&](const Index& index) {
    const Scalar value = element(index);
    if (!result.IsDefined()) result = Allocate(value.Type(), loops, Fill::kNone);
    result(index) = value;
  });
  return result.Reshape(shape);
}

void Value::Assign(const Value& source) const {
  Value from = source;
  if (MayShare(*ValueAccess::StorageOf(*this), *ValueAccess::StorageOf(source))) {
    from = Allocate(source.Type(), source.GetLayout().shape(), Fill::kNone);
    from.Assign(source);
  }
  std::vector<Value> arrays = {*this, from.Broadcast(layout_.shape())};
  Flatten(arrays);
  For(arrays[0], [&](const Index& index) { arrays[0](index) = arrays[1](index); });
}

}  // namespace einloom::value
