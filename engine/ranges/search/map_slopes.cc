#include "engine/ranges/search/map_slopes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/call_scope.h"
#include "engine/value/fold.h"

namespace einloom::ranges {
namespace {

using Kind = Operation::Kind;
using Slopes = std::array<double, 3>;

// So many elements go through each operation at once, which pays for choosing it.
constexpr size_t kBatch = 256;
constexpr size_t kBetweenPolls = 256 * kBatch;
// The slope of a Relu or a Clip where it is flat. It counts only where all other slopes are 0.
constexpr double kLeak = 0x1p-24;

using Batch = std::array<double, kBatch>;

double NumberOf(const Interval& literal) { return literal.nan ? std::nan("") : literal.Least(); }

// For the rare operations that depend on the bits of their types.
double Folded(const MapCode& code, const Operation& operation, double a, double b) {
  using value::internal::Datum;
  const auto cast = [](const Datum& datum, DType dtype) {
    return value::internal::Fold(Op::kCast, {dtype}, {&datum, 1}).value_or(Datum{{dtype}});
  };
  std::vector<Datum> operands;
  for (int i = 0; i < operation.arity; ++i) {
    const Datum wide{.type = {DType::kFloat64}, .bits = value::internal::ToBits(i == 0 ? a : b)};
    const bool is_last = i + 1 == operation.arity;
    operands.push_back(
        cast(wide, is_last ? operation.from : code.operations[operation.operands[i]].dtype));
  }
  const std::optional<Datum> result =
      value::internal::Fold(operation.op, {operation.dtype}, operands);
  return result ? value::internal::FromBits<double>(cast(*result, DType::kFloat64).bits) : 0;
}

// Calls `use` with the function of three numbers that the operation is.
template <typename Use>
void WithFunction(const MapCode& code, const Operation& operation, const Use& use) {
  const bool whole = KindOf(operation.dtype) < DTypeKind::kFloat;
  const bool truth = operation.dtype == DType::kBool;
#define EINLOOM_GIVES(formula)                                         \
  return use([&]([[maybe_unused]] double a, [[maybe_unused]] double b, \
                 [[maybe_unused]] double c) { return static_cast<double>(formula); })
  if (operation.kind != Kind::kApply) EINLOOM_GIVES(a);
  // clang-format off
  switch (operation.op) {
    case Op::kAdd: EINLOOM_GIVES(a + b);
    case Op::kSub: EINLOOM_GIVES(a - b);
    case Op::kMul: EINLOOM_GIVES(a * b);
    case Op::kDiv: EINLOOM_GIVES(!whole ? a / b : b == 0 ? 0 : std::trunc(a / b));
    case Op::kRem: EINLOOM_GIVES(whole && b == 0 ? 0 : std::fmod(a, b));
    case Op::kMin: EINLOOM_GIVES(std::min(a, b));
    case Op::kMax: EINLOOM_GIVES(std::max(a, b));
    case Op::kPow: EINLOOM_GIVES(std::pow(a, b));
    case Op::kAtan2: EINLOOM_GIVES(std::atan2(a, b));
    case Op::kEqual: EINLOOM_GIVES(a == b);
    case Op::kNotEqual: EINLOOM_GIVES(a != b);
    case Op::kLess: EINLOOM_GIVES(a < b);
    case Op::kLessEqual: EINLOOM_GIVES(a <= b);
    case Op::kNeg: EINLOOM_GIVES(-a);
    case Op::kAbs: EINLOOM_GIVES(std::abs(a));
    case Op::kSqrt: EINLOOM_GIVES(std::sqrt(a));
    case Op::kExp: EINLOOM_GIVES(std::exp(a));
    case Op::kLog: EINLOOM_GIVES(std::log(a));
    case Op::kTanh: EINLOOM_GIVES(std::tanh(a));
    case Op::kErf: EINLOOM_GIVES(std::erf(a));
    case Op::kSin: EINLOOM_GIVES(std::sin(a));
    case Op::kCos: EINLOOM_GIVES(std::cos(a));
    case Op::kFloor: EINLOOM_GIVES(std::floor(a));
    case Op::kCeil: EINLOOM_GIVES(std::ceil(a));
    case Op::kRound: EINLOOM_GIVES(std::nearbyint(a));
    case Op::kSelect: EINLOOM_GIVES(a != 0 ? b : c);
    case Op::kCast: EINLOOM_GIVES(truth ? static_cast<double>(a != 0) : whole ? std::trunc(a) : a);
    case Op::kAnd: if (truth) EINLOOM_GIVES(a != 0 && b != 0); break;
    case Op::kOr: if (truth) EINLOOM_GIVES(a != 0 || b != 0); break;
    case Op::kNot: if (truth) EINLOOM_GIVES(a == 0); break;
    default: break;
  }
  // clang-format on
  EINLOOM_GIVES(Folded(code, operation, a, b));
#undef EINLOOM_GIVES
}

// By each operand, where the first two are `a` and `b` and the result is `y`.
Slopes SlopesOf(const MapCode& code, const Operation& operation, double a, double b, double y) {
  if (operation.kind != Kind::kApply) return {1};
  const auto leak_beside = [&](int chosen) {
    return code.operations[operation.operands[chosen]].kind == Kind::kLiteral ? kLeak : 0;
  };
  // clang-format off
  switch (operation.op) {
    case Op::kAdd: return {1, 1};
    case Op::kSub: return {1, -1};
    case Op::kMul: return {b, a};
    case Op::kDiv: return {1 / b, -y / b};
    case Op::kRem: return {1, -std::trunc(a / b)};
    case Op::kMin:
    case Op::kMax: return y == a ? Slopes{1, kLeak} : Slopes{kLeak, 1};
    case Op::kPow: return {b * std::pow(a, b - 1), y * std::log(a)};
    case Op::kAtan2: return {b / (a * a + b * b), -a / (a * a + b * b)};
    case Op::kNeg: return {-1};
    case Op::kAbs: return {a < 0 ? -1.0 : 1.0};
    case Op::kSqrt: return {0.5 / y};
    case Op::kExp: return {y};
    case Op::kLog: return {1 / a};
    case Op::kTanh: return {std::pow(std::cosh(a), -2)};  // 1 - y² would be 0 too soon.
    case Op::kErf: return {2 * std::numbers::inv_sqrtpi * std::exp(-a * a)};
    case Op::kSin: return {std::cos(a)};
    case Op::kCos: return {-std::sin(a)};
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
    case Op::kCast: return {1};
    case Op::kSelect: return a != 0 ? Slopes{0, 1, leak_beside(1)} : Slopes{0, leak_beside(2), 1};
    default: return {};
  }
  // clang-format on
}

// Gives `values` the result of each operation, for `count` elements from `begin` on.
void RunBatch(const MapCode& code, const Columns& inputs, size_t begin, size_t count,
              std::vector<Batch>& values) {
  if (begin % kBetweenPolls == 0) CurrentContext().ThrowIfStopped();
  for (size_t at = 0; at < values.size(); ++at) {
    const Operation& operation = code.operations[at];
    Batch& result = values[at];
    if (operation.kind == Kind::kInput) {
      std::ranges::copy(inputs[operation.operands[0]].subspan(begin, count), result.begin());
    } else if (operation.kind == Kind::kLiteral) {
      std::fill_n(result.begin(), count, NumberOf(operation.literal));
    } else {
      const Batch& a = values[operation.operands[0]];
      const Batch& b = values[operation.operands[1]];
      const Batch& c = values[operation.operands[2]];
      WithFunction(code, operation, [&](const auto& function) {
        for (size_t i = 0; i < count; ++i) result[i] = function(a[i], b[i], c[i]);
      });
    }
  }
}

// Passes the adjoints of one operation on to its operands. An infinite slope tells no direction.
void PassBack(const MapCode& code, size_t at, size_t count, const std::vector<Batch>& values,
              std::vector<Batch>& adjoints) {
  const Operation& operation = code.operations[at];
  const Batch& a = values[operation.operands[0]];
  const Batch& b = values[operation.operands[1]];
  for (size_t i = 0; i < count; ++i) {
    if (adjoints[at][i] == 0) continue;
    const Slopes slopes = SlopesOf(code, operation, a[i], b[i], values[at][i]);
    for (int k = 0; k < operation.arity; ++k) {
      const double share = adjoints[at][i] * slopes[k];
      if (std::isfinite(share)) adjoints[operation.operands[k]][i] += share;
    }
  }
}

}  // namespace

void EvaluateMap(const MapCode& code, const Columns& inputs, std::span<double> result) {
  std::vector<Batch> values(code.operations.size());
  for (size_t begin = 0; begin < result.size(); begin += kBatch) {
    const size_t count = std::min(kBatch, result.size() - begin);
    RunBatch(code, inputs, begin, count, values);
    std::copy_n(values[code.result].begin(), count, &result[begin]);
  }
}

void DifferentiateMap(const MapCode& code, const Columns& inputs, std::span<const double> adjoint,
                      const Columns& sums) {
  std::vector<Batch> values(code.operations.size());
  std::vector<Batch> adjoints(values.size());
  for (size_t begin = 0; begin < adjoint.size(); begin += kBatch) {
    const auto given = adjoint.subspan(begin, std::min(kBatch, adjoint.size() - begin));
    if (std::ranges::all_of(given, [](double it) { return it == 0; })) continue;
    RunBatch(code, inputs, begin, given.size(), values);
    std::ranges::fill(adjoints, Batch{});
    std::ranges::copy(given, adjoints[code.result].begin());
    for (size_t at = values.size(); at-- > 0;) {
      const Operation& operation = code.operations[at];
      if (operation.arity > 0) PassBack(code, at, given.size(), values, adjoints);
      if (operation.kind != Kind::kInput) continue;
      const std::span<double> sum = sums[operation.operands[0]];
      for (size_t i = 0; i < given.size() && !sum.empty(); ++i) sum[begin + i] += adjoints[at][i];
    }
  }
}

}  // namespace einloom::ranges
