#include "engine/ops/body/machine.h"

#include "engine/value/error_place.h"

namespace einloom::ops::body {

void Machine::Run(const Block& block) {
  for (const Instruction& instruction : block) {
    const value::ErrorPlace place(*instruction.place);
    instruction.run(*this);
  }
}

void Machine::Set(const Num& variable, const value::Scalar& value) {
  if (variable.kept()) return arrays[variable.slot](variable.position) = value;
  scalars[variable.slot] = value;
}

value::Scalar Machine::Get(const Num& number) const {
  if (number.kept()) return arrays[number.slot](number.position);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a slot is filled before it is read.
  return number.known() ? value::Scalar(number.number) : *scalars[number.slot];
}

}  // namespace einloom::ops::body
