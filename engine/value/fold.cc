#include "engine/value/fold.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "engine/value/elementary.h"

namespace einloom::value::internal {
namespace {

[[noreturn]] void NoSuchOperation() {
  throw Error(ErrorCode::kInternal, "value: an operation met a type that it is not defined for");
}

// Extends the low bits of an integer of this type to 64.
uint64_t Wrap(DType dtype, uint64_t bits) {
  if (dtype == DType::kBool) return bits & 1;
  const int64_t unused = 64 - 8 * ElementSize(dtype);
  if (!IsSignedInteger(dtype)) return bits << unused >> unused;
  return static_cast<uint64_t>(static_cast<int64_t>(bits << unused) >> unused);
}

uint64_t Dot(DType left, uint64_t a, DType right, uint64_t b) {
  uint64_t sum = 0;
  for (int64_t shift = 0; shift < 32; shift += 8 * ElementSize(left))
    sum += Wrap(left, a >> shift) * Wrap(right, b >> shift);
  return sum;
}

// T is int64_t or uint64_t. The caller wraps the result.
template <typename T>
uint64_t OnIntegers(Op op, uint64_t width, uint64_t a, uint64_t b, uint64_t c) {
  const auto x = static_cast<T>(a);
  const auto y = static_cast<T>(b);
  const bool by_minus_one = std::is_signed_v<T> && b == ~uint64_t{0};
  // clang-format off
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kFma: return a * b + c;
    case Op::kDotShorts: return Dot(DType::kInt16, a, DType::kInt16, b) + c;
    case Op::kDotBytes: case Op::kDotSmallBytes: return Dot(DType::kUint8, a, DType::kInt8, b) + c;
    case Op::kDiv: return b == 0 ? 0 : by_minus_one ? 0 - a : x / y;
    case Op::kRem: return b == 0 || by_minus_one ? 0 : x % y;
    case Op::kMin: return std::min(x, y);
    case Op::kMax: return std::max(x, y);
    case Op::kAnd: return a & b;
    case Op::kOr: return a | b;
    case Op::kXor: return a ^ b;
    case Op::kShiftLeft: return b < width ? a << b : 0;
    case Op::kShiftRight: return b < width ? x >> b : x >> 63 >> 1;
    case Op::kEqual: return a == b;
    case Op::kNotEqual: return a != b;
    case Op::kLess: return x < y;
    case Op::kLessEqual: return x <= y;
    case Op::kNeg: return 0 - a;
    case Op::kNot: return ~a;
    case Op::kAbs: return std::cmp_less(x, 0) ? 0 - a : a;
    default: NoSuchOperation();
  }
  // clang-format on
}

template <typename T>
uint64_t OnFloats(Op op, uint64_t a, uint64_t b, uint64_t c) {
  using Elementary = elementary::Functions<T, T>;
  const T x = FromBits<T>(a);
  const T y = FromBits<T>(b);
  // clang-format off
  switch (op) {
    case Op::kAdd: return ToBits(x + y);
    case Op::kSub: return ToBits(x - y);
    case Op::kMul: return ToBits(x * y);
    case Op::kDiv: return ToBits(x / y);
    case Op::kRem: return ToBits(std::fmod(x, y));
    case Op::kMin: return x < y || std::isnan(x) ? a : b;
    case Op::kMax: return x > y || std::isnan(x) ? a : b;
    case Op::kPow: return ToBits(std::pow(x, y));
    case Op::kAtan2: return ToBits(std::atan2(x, y));
    case Op::kEqual: return x == y;
    case Op::kNotEqual: return x != y;
    case Op::kLess: return x < y;
    case Op::kLessEqual: return x <= y;
    case Op::kNeg: return ToBits(-x);
    case Op::kAbs: return ToBits(std::abs(x));
    case Op::kSqrt: return ToBits(std::sqrt(x));
    case Op::kExp: return ToBits(Elementary::Exp(x));
    case Op::kLog: return ToBits(Elementary::Log(x));
    case Op::kTanh: return ToBits(Elementary::Tanh(x));
    case Op::kErf: return ToBits(Elementary::Erf(x));
    case Op::kSin: return ToBits(std::sin(x));
    case Op::kCos: return ToBits(std::cos(x));
    case Op::kFloor: return ToBits(std::floor(x));
    case Op::kCeil: return ToBits(std::ceil(x));
    case Op::kRound: return ToBits(std::nearbyint(x));
    case Op::kFma: return ToBits(std::fma(x, y, FromBits<T>(c)));
    default: NoSuchOperation();
  }
  // clang-format on
}

// T is int64_t, uint64_t or double. A float saturates, and NaN gives 0.
template <typename T>
uint64_t ConvertTo(DType to, T x) {
  if (to == DType::kBool) return x != 0;
  if (to == DType::kFloat16) return ToBits(Float16(static_cast<double>(x)));
  if (to == DType::kBFloat16) return ToBits(BFloat16(static_cast<double>(x)));
  if (to == DType::kFloat32) return ToBits(static_cast<float>(x));
  if (to == DType::kFloat64) return ToBits(static_cast<double>(x));
  if constexpr (std::is_integral_v<T>) {
    return Wrap(to, static_cast<uint64_t>(x));
  } else {
    const bool is_signed = IsSignedInteger(to);
    const int digits = static_cast<int>(8 * ElementSize(to)) - (is_signed ? 1 : 0);
    const uint64_t most = ~uint64_t{0} >> (64 - digits);
    const double limit = std::ldexp(1.0, digits);
    if (x >= limit) return most;
    if (x > 0) return static_cast<uint64_t>(x);
    if (!is_signed || std::isnan(x)) return 0;
    return x <= -limit ? ~most : static_cast<uint64_t>(static_cast<int64_t>(x));
  }
}

uint64_t Convert(DType from, DType to, uint64_t bits) {
  // clang-format off
  switch (from) {
    case DType::kFloat16: return ConvertTo<double>(to, static_cast<float>(FromBits<Float16>(bits)));
    case DType::kBFloat16:
      return ConvertTo<double>(to, static_cast<float>(FromBits<BFloat16>(bits)));
    case DType::kFloat32: return ConvertTo<double>(to, FromBits<float>(bits));
    case DType::kFloat64: return ConvertTo(to, FromBits<double>(bits));
    case DType::kUint64: return ConvertTo(to, bits);
    default: return ConvertTo(to, static_cast<int64_t>(bits));
  }
  // clang-format on
}

uint64_t Evaluate(Op op, DType result, std::span<const Datum> operands, int lane) {
  std::array<uint64_t, 3> in = {};
  for (size_t i = 0; i < operands.size(); ++i) in[i] = operands[i].Lane(lane);
  const DType dtype = operands[0].type.dtype;
  if (op == Op::kSelect) return in[0] != 0 ? in[1] : in[2];
  if (op == Op::kCast) return Convert(dtype, result, in[0]);
  if (op == Op::kBitCast) return Wrap(result, in[0]);
  if (dtype == DType::kFloat32) return OnFloats<float>(op, in[0], in[1], in[2]);
  if (dtype == DType::kFloat64) return OnFloats<double>(op, in[0], in[1], in[2]);
  const auto evaluate = IsSignedInteger(dtype) ? OnIntegers<int64_t> : OnIntegers<uint64_t>;
  return Wrap(result, evaluate(op, 8 * ElementSize(dtype), in[0], in[1], in[2]));
}

bool Is(const Datum& datum, uint64_t bits) {
  return datum.known() && !datum.lane_bits && datum.bits == bits;
}

// Floats have few such identities: x + 0 loses the sign of -0, and x * 0 that of a NaN.
std::optional<Datum> FoldIdentity(Op op, std::span<const Datum> in) {
  if (op == Op::kSelect && in[0].known() && !in[0].lane_bits) return in[in[0].bits != 0 ? 1 : 2];
  const DType dtype = in[0].type.dtype;
  if (in.size() != 2 || KindOf(dtype) == DTypeKind::kFloat) return std::nullopt;
  const bool product = op == Op::kMul || (op == Op::kAnd && dtype == DType::kBool);
  for (const int side : {0, 1}) {
    if ((op == Op::kAdd || op == Op::kOr) && Is(in[side], 0)) return in[1 - side];
    if (product && Is(in[side], 1)) return in[1 - side];
    if (product && Is(in[side], 0)) return in[side];
  }
  if ((op == Op::kSub && Is(in[1], 0)) || (op == Op::kDiv && Is(in[1], 1))) return in[0];
  return std::nullopt;
}

}  // namespace

std::optional<Datum> Fold(Op op, Type result, std::span<const Datum> operands) {
  if (!std::ranges::all_of(operands, &Datum::known)) return FoldIdentity(op, operands);
  if (result.lanes == 1) return Datum{result, -1, Evaluate(op, result.dtype, operands, 0)};
  std::vector<uint64_t> lanes(result.lanes);
  for (int i = 0; i < result.lanes; ++i) lanes[i] = Evaluate(op, result.dtype, operands, i);
  return KnownLanes(result.dtype, std::move(lanes));
}

Datum FoldShuffle(const Datum& first, const Datum& second, std::span<const uint64_t> picks) {
  const int width = first.type.lanes;
  std::vector<uint64_t> lanes;
  for (const uint64_t pick : picks) {
    const int lane = static_cast<int>(pick);
    lanes.push_back(lane < width ? first.Lane(lane) : second.Lane(lane - width));
  }
  return KnownLanes(first.type.dtype, std::move(lanes));
}

Datum KnownLanes(DType dtype, std::vector<uint64_t> lanes) {
  Datum datum{.type = {dtype, static_cast<int>(lanes.size())}, .bits = lanes[0]};
  if (std::ranges::count(lanes, lanes[0]) != std::ssize(lanes)) {
    datum.lane_bits = std::make_shared<const std::vector<uint64_t>>(std::move(lanes));
  }
  return datum;
}

Datum ReadLanes(const std::byte* first, Type type, int64_t stride, int64_t count) {
  const int64_t bytes = ElementSize(type.dtype);
  const auto read = [&](int64_t lane) -> uint64_t {
    uint64_t bits = 0;
    if (lane < count) std::memcpy(&bits, first + lane * stride * bytes, bytes);
    return type.dtype == DType::kBool ? bits != 0 : Wrap(type.dtype, bits);
  };
  if (type.lanes == 1) return {type, -1, read(0)};
  std::vector<uint64_t> lanes(type.lanes);
  for (int lane = 0; lane < type.lanes; ++lane) lanes[lane] = read(lane);
  return KnownLanes(type.dtype, std::move(lanes));
}

void WriteLanes(std::byte* first, const Datum& datum, int64_t stride, int64_t count) {
  const int64_t bytes = ElementSize(datum.type.dtype);
  for (int lane = 0; lane < std::min<int64_t>(count, datum.type.lanes); ++lane) {
    const uint64_t bits = datum.Lane(lane);
    std::memcpy(first + lane * stride * bytes, &bits, bytes);
  }
}

}  // namespace einloom::value::internal
