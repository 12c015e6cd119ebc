// A specialised body, and what carries it out with Values in the current context. Every type has
// been settled by then, so computing it and compiling it can't differ.
#ifndef ENGINE_OPS_BODY_MACHINE_H_
#define ENGINE_OPS_BODY_MACHINE_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/ops/body/objects.h"
#include "engine/value/value.h"

namespace einloom::ops::body {

struct Machine;

struct Instruction {
  const std::string* place = nullptr;  // Such as "nn.py:12: ".
  std::function<void(Machine&)> run;
};

using Block = std::vector<Instruction>;

struct Machine {
  void Run(const Block& block);
  value::Scalar Get(const Num& number) const;
  void Set(const Num& variable, const value::Scalar& value);

  std::vector<std::optional<value::Scalar>> scalars;
  std::vector<value::Value> arrays;
  bool in_parallel = false;
};

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_MACHINE_H_
