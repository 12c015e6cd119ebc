#include "engine/value/numbers.h"

#include <array>
#include <vector>

#include "base/refuse.h"
#include "engine/value/fold.h"
#include "engine/value/semantics.h"

namespace einloom::value::internal {
namespace {

Datum FoldOrRecord(Op op, Type type, std::span<const Datum> operands) {
  std::optional<Datum> folded = Fold(op, type, operands);
  return folded ? *std::move(folded) : Current().Record(op, type, operands);
}

Datum Spread(const Datum& datum, int lanes) {
  if (datum.type.lanes == lanes) return datum;
  if (datum.type.lanes != 1) {
    Refuse("a value of {} lanes is used where {} are expected", datum.type.lanes, lanes);
  }
  return Shuffle(datum, datum, std::vector<uint64_t>(lanes));
}

}  // namespace

Datum Do(Op op, std::initializer_list<Datum> operands) {
  Type type = std::data(operands)[operands.size() - 1].type;
  if (op >= Op::kEqual && op <= Op::kLessEqual) type.dtype = DType::kBool;
  return FoldOrRecord(op, type, operands);
}

Datum Retype(Op op, const Datum& datum, DType dtype) {
  if (datum.type.dtype == dtype) return datum;
  return FoldOrRecord(op, {dtype, datum.type.lanes}, {&datum, 1});
}

Datum Shuffle(const Datum& first, const Datum& second, std::span<const uint64_t> picks) {
  if (first.known() && second.known()) return FoldShuffle(first, second, picks);
  return Current().RecordShuffle(first, second, picks);
}

Datum Constant(Type type, double value) {
  return {type, -1, Retype(Op::kCast, Known(value), type.dtype).bits};
}

Number Convert(const Number& number, Type type) {
  if (number.type() == type) return number;
  const DType real = RealPartOf(type.dtype);
  const auto convert = [&](const Datum& part) {
    return Spread(Retype(Op::kCast, part, real), type.lanes);
  };
  Number result{type.dtype, convert(number.real)};
  if (IsComplex(type.dtype)) {
    result.imag = IsComplex(number.dtype) ? convert(number.imag) : Datum{{real, type.lanes}};
  } else if (IsComplex(number.dtype) && real == DType::kBool) {
    result.real = Do(Op::kOr, {result.real, convert(number.imag)});
  }
  return result;
}

Number ForAssignment(const Number& number, Type type, std::string_view target) {
  if (KindOf(number.dtype) > KindOf(type.dtype)) {
    Refuse("a {} is assigned to {}, of type {}; use Cast if that is meant", DTypeName(number.dtype),
           target, DTypeName(type.dtype));
  }
  return Convert(number, type);
}

Datum ReadInteger(const Operand& operand, std::string_view what) {
  const Number number = operand.Read({DType::kInt64});
  if (KindOf(number.dtype) != DTypeKind::kInteger) {
    Refuse("{} must be an integer, not a {}", what, DTypeName(number.dtype));
  }
  return Convert(number, {DType::kInt64}).real;
}

Datum ReadCondition(const Operand& operand) {
  return Convert(operand.Read({DType::kBool}), {DType::kBool}).real;
}

std::string_view OpName(Op op) {
  constexpr auto kNames = std::to_array<std::string_view>({"add",        "subtract",
                                                           "multiply",   "divide",
                                                           "remainder",  "min",
                                                           "max",        "and",
                                                           "or",         "xor",
                                                           "shift_left", "shift_right",
                                                           "pow",        "atan2",
                                                           "equal",      "not_equal",
                                                           "less",       "less_equal",
                                                           "negate",     "not",
                                                           "abs",        "sqrt",
                                                           "exp",        "log",
                                                           "tanh",       "erf",
                                                           "sin",        "cos",
                                                           "floor",      "ceil",
                                                           "round",      "dot_shorts",
                                                           "dot_bytes",  "dot_small_bytes",
                                                           "fma",        "select",
                                                           "cast",       "bit_cast"});
  static_assert(kNames.size() == static_cast<size_t>(Op::kBitCast) + 1);
  return kNames[static_cast<size_t>(op)];
}

}  // namespace einloom::value::internal
