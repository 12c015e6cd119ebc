#include "engine/value/simd.h"

#include <numeric>

#include "base/refuse.h"
#include "engine/value/control_flow.h"
#include "engine/value/fold.h"
#include "engine/value/numbers.h"
#include "engine/value/semantics.h"

namespace einloom::value {

using internal::CheckedWidth;
using internal::Current;
using internal::Number;
using internal::Op;

namespace {

Simd Part(const Simd& vector, int first, int count) {
  std::vector<int> picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return Shuffle(vector, vector, picks);
}

Scalar Reduce(Op op, const Simd& vector) {
  const int lanes = vector.NumLanes();
  if (lanes == 1) return vector;
  const int half = lanes / 2;
  const Scalar most =
      Reduce(op, internal::Apply(op, {Part(vector, 0, half), Part(vector, half, half)}));
  return lanes % 2 == 0 ? most : internal::Apply(op, {most, Lane(vector, lanes - 1)});
}

}  // namespace

int internal::CheckedWidth(int64_t width) {
  if (width < 1 || width > 256) Refuse("a Simd has 1 to 256 lanes, not {}", width);
  return static_cast<int>(width);
}

int NativeLanes(DType dtype) {
  return Current().options().vector_bytes / static_cast<int>(ElementSize(RealPartOf(dtype)));
}

void ForSimd(const Operand& count, int width, const std::function<void(const Lanes&)>& body) {
  const Scalar total = Max(Scalar(internal::NumberOf(internal::ReadInteger(count, "a count"))), 0);
  const Scalar left = total % CheckedWidth(width);
  const Scalar whole = total - left;
  // The tail of a ForSimd around this one says nothing about these lanes.
  const internal::Override no_mask(Current().tail_mask, std::optional<internal::Datum>());
  For(Range(0, whole, width), [&](const Scalar& first) { body(Lanes(first, width)); });
  If(left > 0, [&] {
    const Lanes tail(whole, width, left);
    WithOnly(tail, [&] { body(tail); });
  });
}

void WithOnly(const Lanes& lanes, const std::function<void()>& body) {
  const internal::Override mask(Current().tail_mask,
                                std::optional(Operand(lanes.Mask()).Read().real));
  body();
}

Simd Splat(const Operand& value, int width) {
  const Number number = value.Read();
  return Scalar(internal::Convert(number, {number.dtype, CheckedWidth(width)}));
}

Simd LaneNumbers(int width, DType dtype) {
  std::vector<uint64_t> numbers(CheckedWidth(width));
  std::iota(numbers.begin(), numbers.end(), 0);
  return Cast(Scalar(internal::NumberOf(internal::KnownLanes(DType::kInt64, numbers))), dtype);
}

Scalar Lane(const Simd& vector, int lane) {
  if (lane < 0 || lane >= vector.NumLanes()) {
    Refuse("there is no lane {} among {}", lane, vector.NumLanes());
  }
  return Part(vector, lane, 1);
}

Simd Shuffle(const Simd& first, const Simd& second, const std::vector<int>& picks) {
  const Number a = Operand(first).Read();
  const Number b = Operand(second).Read(a.type());
  if (a.type() != b.type()) Refuse("Shuffle needs two vectors of the same type and width");
  CheckedWidth(std::ssize(picks));
  const int lanes = 2 * a.type().lanes;
  for (const int pick : picks) {
    if (pick < 0 || pick >= lanes) Refuse("there is no lane {} among {}", pick, lanes);
  }
  const std::vector<uint64_t> wide(picks.begin(), picks.end());
  Number result{a.dtype, internal::Shuffle(a.real, b.real, wide)};
  if (IsComplex(a.dtype)) result.imag = internal::Shuffle(a.imag, b.imag, wide);
  return Scalar(result);
}

Scalar SumLanes(const Simd& vector) { return Reduce(Op::kAdd, vector); }
Scalar MinLanes(const Simd& vector) { return Reduce(Op::kMin, vector); }
Scalar MaxLanes(const Simd& vector) { return Reduce(Op::kMax, vector); }

void internal::Prefetch(const Value& array, const Operand& offset) {
  Current().Prefetch(
      {ValueAccess::StorageOf(array),
       Do(Op::kAdd, {ValueAccess::OffsetOf(array), ReadInteger(offset, "an offset")})});
}

}  // namespace einloom::value
