// The weights only have to tell a gain of several times from a loss. `./dev bench --only loops`
// shows whether they do.
#include "engine/value/ir/cost.h"

#include <algorithm>
#include <cmath>

#include "engine/value/ir/builder.h"

namespace einloom::value::ir {
namespace {

constexpr double kAddress = 0.25;  // Most arithmetic on int64s folds into addresses.
// Rows that lie a power of two apart also evict each other from the cache.
constexpr double kScatteredLane = 12;
constexpr double kDivision = 8;
constexpr double kElementary = 20;
constexpr double kLibraryCall = 50;
constexpr double kRound = 1;
// A round that waits for the sum of the one before takes as long as so many instructions.
constexpr double kDependentRound = 10;
constexpr double kLlvmOverhead = 1.2;  // Of the tests and the remainder around its vector loops.

bool CallsLibrary(const Instruction& instruction) {
  if (instruction.kind == Kind::kSpecial) return instruction.operands.size() == 1;
  const Op op = instruction.op;
  return instruction.kind == Kind::kApply && KindOf(instruction.type.dtype) == DTypeKind::kFloat &&
         (op == Op::kSin || op == Op::kCos || op == Op::kPow || op == Op::kAtan2 || op == Op::kRem);
}

// As if it had `scale` times its lanes.
double WeightOf(const Function& function, const Instruction& instruction, int scale,
                int vector_bytes) {
  const Kind kind = instruction.kind;
  const Type type =
      kind == Kind::kStore ? function[instruction.operands[3]].type : instruction.type;
  const double lanes = type.lanes * scale;
  const double registers =
      std::ceil(lanes * static_cast<double>(ElementSize(type.dtype)) / vector_bytes);
  if (CallsLibrary(instruction)) return kLibraryCall * lanes;
  if (kind == Kind::kLoad || kind == Kind::kStore)
    return type.lanes > 1 && instruction.number != 1 ? kScatteredLane * lanes : registers;
  if (kind == Kind::kFill) {
    const int64_t bytes = ElementSize(function[instruction.operands[0]].type.dtype);
    return static_cast<double>(instruction.number) * static_cast<double>(bytes) / vector_bytes;
  }
  if (kind == Kind::kShuffle || kind == Kind::kCheck || kind == Kind::kIf) return 1;
  if (kind != Kind::kApply) return 0;
  const Op op = instruction.op;
  if (op == Op::kDiv || op == Op::kRem)
    return kDivision * (KindOf(type.dtype) == DTypeKind::kFloat ? registers : lanes);
  if (op == Op::kSqrt) return kDivision * registers;
  if (op >= Op::kExp && op <= Op::kErf) return kElementary * registers;
  return type == Type{DType::kInt64} ? kAddress : registers;
}

}  // namespace

bool IsInnermost(const Function& function, const Instruction& loop) {
  bool innermost = true;
  Walk(function, loop.blocks[0], [&](Id id) {
    innermost = innermost && !IsFor(function[id]) && function[id].kind != Kind::kWhile;
  });
  return innermost;
}

// NOLINTBEGIN(misc-no-recursion): recording limits how deep blocks nest.
double CostOf(const Function& function, const Block& block, int vector_bytes) {
  double cost = 0;
  for (const Id id : block) {
    const Instruction& instruction = function[id];
    cost += WeightOf(function, instruction, 1, vector_bytes);
    if (IsFor(instruction)) {
      const std::optional<int64_t> rounds = KnownRounds(function, instruction);
      cost += (rounds ? static_cast<double>(*rounds) : kAssumedRounds) *
              CostOfRound(function, id, vector_bytes);
      continue;
    }
    double most = 0;
    for (const Block& inner : instruction.blocks)
      most = std::max(most, CostOf(function, inner, vector_bytes));
    cost += instruction.kind == Kind::kWhile ? kAssumedRounds * most : most;
  }
  return cost;
}

double CostOfRound(const Function& function, Id loop, int vector_bytes) {
  const Block& body = function[loop].blocks[0];
  if (!IsInnermost(function, function[loop])) return kRound + CostOf(function, body, vector_bytes);
  const int lanes = vector_bytes / static_cast<int>(sizeof(float));
  bool is_plain = true;
  bool carries = false;
  Ids made;
  Ids loaded;
  Ids stored;
  double as_vectors = kRound;
  Walk(function, body, [&](Id id) {
    const Instruction& instruction = function[id];
    const Kind kind = instruction.kind;
    is_plain = is_plain && kind != Kind::kCheck && instruction.type.lanes == 1;
    if (kind == Kind::kVariable) made.insert(id);
    if (kind == Kind::kSet && !made.contains(instruction.operands[0])) carries = true;
    if (kind == Kind::kLoad) loaded.insert(instruction.operands[0]);
    if (kind == Kind::kStore) stored.insert(instruction.operands[0]);
    as_vectors += WeightOf(function, instruction, lanes, vector_bytes);
  });
  const bool may_depend =
      !function[loop].independent &&
      (carries || std::ranges::any_of(stored, [&](Id array) { return loaded.contains(array); }));
  if (is_plain && !may_depend) return kLlvmOverhead * as_vectors / lanes;
  return std::max(kRound + CostOf(function, body, vector_bytes), carries ? kDependentRound : 0);
}
// NOLINTEND(misc-no-recursion)

}  // namespace einloom::value::ir
