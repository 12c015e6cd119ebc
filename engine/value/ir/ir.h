// What the emit context records: functions of typed registers, with structured loops and branches.
// A register is the instruction that defines it, is set once, and is visible to the rest of its
// block. What changes lives in a variable or an array. All numbers are real.
#ifndef ENGINE_VALUE_IR_IR_H_
#define ENGINE_VALUE_IR_IR_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/value/datum.h"
#include "engine/value/program.h"
#include "engine/value/semantics.h"

namespace einloom::value::ir {

using internal::Datum;
using internal::Op;
using internal::Type;

using Id = int32_t;
using Block = std::vector<Id>;

// Each is given with its operands. An array's type is that of its elements, and offsets count
// those.
enum class Kind : uint8_t {
  // These three are in no block.
  kConstant,   // Has the bits `lanes`.
  kParameter,  // The array that is parameter `number`.
  kGlobal,     // The array that is global `number`.

  kApply,    // `op`(operands)
  kShuffle,  // (first, second), picking `lanes`.
  // (x[, value]) is the Special `number` at x. If there is no value yet, the C library gives it.
  kSpecial,
  kVariable,  // (initial value)
  kGet,       // (variable)
  kSet,       // (variable, value)
  kAllocate,  // ([count]) is an array of so many elements, or else of `number`.
  kFill,      // (array[, source]) sets `number` elements, to zero if there is no source.
  kLoad,      // (array, offset, count of lanes), which are `number` elements apart.
  kStore,     // (array, offset, count of lanes, value), likewise.
  kPrefetch,  // (array, offset), which need not lie within it.
  kCheck,     // (condition, value to show) ends the kernel with complaint `number` if false.
  kIf,        // (condition), with a block for each outcome.
  kFor,       // (begin, end) in steps of `number`. It is the index within its block.
  kParallelFor,
  kWhile,  // (condition), which the first block computes. The second is the body.
  kCall,   // (array, offset, array, offset...) to function `number`.
};

struct Instruction {
  Kind kind = Kind::kConstant;
  Type type;
  std::vector<Id> operands;
  int64_t number = 0;
  Op op = Op::kAdd;
  std::vector<uint64_t> lanes;
  std::vector<Block> blocks;
  int unroll = 0;
  int64_t poll_work = 0;  // If not 0, a loop polls for cancellation, and a round costs this much.
  // A loop from 0 in steps of 1, in which no round writes what another touches.
  bool independent = false;
};

// It takes arrays and returns nothing.
struct Function {
  std::string name;
  std::vector<Instruction> instructions;
  std::vector<Id> parameters;
  Block body;
  std::vector<bool> writes;  // Whether it may change each parameter.
  int64_t too_deep = 0;      // The complaint for a call that nests too deep.
  int64_t poll_work = 0;     // As for a loop, but on entry.
  std::map<std::pair<Type, std::vector<uint64_t>>, Id> constants;

  Instruction& operator[](Id id) { return instructions[id]; }
  const Instruction& operator[](Id id) const { return instructions[id]; }

  // It is in no block yet.
  Id Add(Instruction instruction);
  // Its register, which for a known one is that of an equal constant.
  Id Intern(const Datum& datum);
  Datum DatumOf(Id id) const;
};

struct Global {
  std::string name;
  DType dtype = DType::kFloat32;
  int64_t count = 0;
  bool constant = false;
  std::vector<std::byte> initial;  // Empty for zeros.

  // Others are passed in when a kernel runs, so one piece of code serves any weights.
  bool IsPartOfCode() const { return constant && initial.size() <= 4096; }
};

struct Module {
  std::string name;
  int vector_bytes = 16;
  // The first function is the kernel. It takes these parameters, and then the results.
  std::vector<Function> functions;
  std::vector<Parameter> parameters;
  std::vector<Parameter> results;
  std::vector<Global> globals;
  std::vector<internal::Complaint> complaints;
  bool recursive = false;
  // The first function from before the passes of schedule.h, if they had work. It computes the
  // same.
  std::optional<Function> unscheduled;

  const Function& AsWritten() const { return unscheduled ? *unscheduled : functions[0]; }
};

// Calls visit(id) for each instruction of a block, and then for those within it.
template <typename Visit>
void Walk(const Function& function, const Block& block, const Visit& visit) {
  for (const Id id : block) {
    visit(id);
    for (const Block& inner : function[id].blocks) Walk(function, inner, visit);
  }
}

// Calls visit(id) for each array that the instruction may change.
template <typename Visit>
void ForEachWritten(const Module& module, const Instruction& instruction, const Visit& visit) {
  if (instruction.kind == Kind::kStore || instruction.kind == Kind::kFill)
    visit(instruction.operands[0]);
  if (instruction.kind != Kind::kCall) return;
  const std::vector<bool>& writes = module.functions[instruction.number].writes;
  for (size_t i = 0; i < writes.size(); ++i) {
    if (writes[i]) visit(instruction.operands[2 * i]);
  }
}

// Holds all that machine code depends on, and no text of the user's, so it can be hashed. `names`
// adds those of functions and globals, and the complaints.
std::string Print(const Module& module, bool names);

}  // namespace einloom::value::ir

#endif  // ENGINE_VALUE_IR_IR_H_
