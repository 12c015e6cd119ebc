#include "engine/value/described_loops.h"

#include <algorithm>

#include "engine/value/numbers.h"
#include "engine/value/operators.h"
#include "engine/value/semantics.h"

namespace einloom::value {

using internal::Current;
using internal::ReadInteger;

Value AllocateOpen(DType dtype, const Index& sizes) {
  if (std::ranges::all_of(sizes, &Scalar::IsConstant)) {
    Shape shape;
    for (const Scalar& size : sizes) shape.push_back(size.Get<int64_t>());
    return Allocate(dtype, shape, Fill::kNone);
  }
  Index strides(sizes.size(), int64_t{1});
  for (size_t axis = sizes.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * sizes[axis];
  const Scalar reals = strides[0] * sizes[0] * (IsComplex(dtype) ? 2 : 1);
  const auto storage = internal::DescribeStorage("array", dtype, {});
  Current().RecordAllocation(*storage, ReadInteger(reals, "a size"));
  return internal::ValueAccess::Make(storage, dtype, {}).Open(sizes, strides);
}

void ForIndependent(const Operand& count, bool threads, const std::function<void(Scalar)>& body) {
  Current().Loop(
      {.end = ReadInteger(count, "the end of a loop"), .parallel = threads, .independent = true},
      [&](const internal::Datum& index) { body(Scalar(internal::NumberOf(index))); });
}

}  // namespace einloom::value
