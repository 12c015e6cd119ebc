// Arithmetic on numbers whose types are settled. It folds what is known and records the rest, and
// is where complex numbers become pairs and the 16-bit floats are widened.
#ifndef ENGINE_VALUE_NUMBERS_H_
#define ENGINE_VALUE_NUMBERS_H_

#include <initializer_list>
#include <span>
#include <string_view>

#include "engine/value/datum.h"
#include "engine/value/scalar.h"

namespace einloom::value::internal {

// One primitive operation. The result's type follows from the operands'.
Datum Do(Op op, std::initializer_list<Datum> operands);

// kCast or kBitCast.
Datum Retype(Op op, const Datum& datum, DType dtype);

Datum Shuffle(const Datum& first, const Datum& second, std::span<const uint64_t> picks);

// `value` in the given type, in each lane.
Datum Constant(Type type, double value);

// As Cast does. One lane is spread over many.
Number Convert(const Number& number, Type type);

// Converts, unless that would go to an earlier kind or lose lanes.
Number ForAssignment(const Number& number, Type type, std::string_view target);

// An integer of one lane, as int64. `what` names it if it is something else.
Datum ReadInteger(const Operand& operand, std::string_view what);

// Whether one lane is not zero.
Datum ReadCondition(const Operand& operand);

// The operands have the same type.
Number OnComplex(Op op, std::span<const Number> operands);

std::string_view OpName(Op op);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_NUMBERS_H_
