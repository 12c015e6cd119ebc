// LLVM vectorises only innermost loops, and none that adds floats in order. So each independent
// loop is tried as the lanes, and keeps them if that beats the best that its inner loops can do.
#include <algorithm>
#include <bit>

#include "engine/value/ir/builder.h"
#include "engine/value/ir/cost.h"
#include "engine/value/ir/passes.h"
#include "engine/value/ir/schedule.h"
#include "engine/value/ir/widen.h"

namespace einloom::value::ir {
namespace {

constexpr int64_t kLeastLanes = 4;
constexpr int64_t kLongestSingleVector = 16;
constexpr int64_t kThreads = 4;  // The code is the same for any number.
constexpr double kLeastGain = 1.25;

// NOLINTBEGIN(misc-no-recursion): recording limits how deep blocks nest.
class Vectoriser {
 public:
  Vectoriser(Function& function, int vector_bytes)
      : function_(function), vector_bytes_(vector_bytes) {}

  Block Run(const Block& block) {
    Builder out(function_);
    for (const Id id : block) Visit(id, out);
    return out.Take();
  }

 private:
  // Or 0, to leave it alone.
  int LanesFor(Id id) const {
    const Instruction& loop = function_[id];
    if (!loop.independent || !MayCopy(function_, Within(function_, id).size())) return 0;
    const int64_t rounds = KnownRounds(function_, loop).value_or(INT64_MAX);
    const auto fitting = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(rounds)));
    // LLVM unrolls a loop that is this short, and then often misses that it is one vector.
    if (IsInnermost(function_, loop))
      return rounds == fitting && rounds > 1 && rounds <= kLongestSingleVector
                 ? static_cast<int>(rounds)
                 : 0;
    // Two registers of float32s, so that a chain of additions has another to overlap with,
    // unless only one leaves no rounds over.
    const int64_t one = vector_bytes_ / int64_t{sizeof(float)};
    const int64_t lanes = std::min(fitting, rounds % (2 * one) == one ? one : 2 * one);
    return lanes < kLeastLanes ? 0 : static_cast<int>(lanes);
  }

  // A short parallel loop must also make up for the threads that it leaves idle.
  double LeastGainOf(const Instruction& loop, int lanes) const {
    const std::optional<int64_t> rounds = KnownRounds(function_, loop);
    if (!rounds || loop.kind != Kind::kParallelFor) return kLeastGain;
    const auto busy = [](int64_t tasks) { return static_cast<double>(std::min(tasks, kThreads)); };
    return kLeastGain * busy(*rounds) / busy(*rounds / lanes);
  }

  void Visit(Id id, Builder& out) {
    const int lanes = LanesFor(id);
    const Id first = lanes > 0 ? function_.Add({Kind::kApply}) : 0;
    const std::optional<Block> wide = lanes > 0 ? Widen(function_, id, first, lanes) : std::nullopt;
    std::vector<Block> blocks = function_[id].blocks;
    for (Block& inner : blocks) inner = Run(inner);
    function_[id].blocks = std::move(blocks);
    if (wide && LeastGainOf(function_[id], lanes) * LiveCostOf(*wide) <
                    lanes * CostOf(function_, function_[id].blocks[0], vector_bytes_)) {
      Replace(id, *wide, first, lanes, out);
    } else {
      out.Keep(id);
    }
  }

  // Widening also makes vectors of the addresses, in case something needs them.
  double LiveCostOf(Block block) {
    Block body = std::exchange(function_.body, std::move(block));
    RemoveDeadCode(function_);
    block = std::exchange(function_.body, std::move(body));
    return CostOf(function_, block, vector_bytes_);
  }

  // By a loop over vectors. In the last of them, the old loop does any rounds that are left over.
  void Replace(Id id, const Block& wide, Id first, int lanes, Builder& out) {
    const Instruction loop = function_[id];
    const Id zero = out.Int(0);
    const Id width = out.Int(lanes);
    const Id count = out.Apply(Op::kMax, {loop.operands[1], zero});
    const Id whole = out.Apply(Op::kDiv, {count, width});
    const Id extra = out.Apply(Op::kMin, {out.Apply(Op::kRem, {count, width}), out.Int(1)});
    const Id end = out.Apply(Op::kAdd, {whole, extra});
    out.For({.kind = loop.kind, .operands = {zero, end}, .number = 1, .independent = true},
            [&](Id vector) {
              function_[first] = {
                  .kind = Kind::kApply, .operands = {vector, width}, .op = Op::kMul};
              out.Keep(first);
              if (extra == zero) {
                for (const Id each : wide) out.Keep(each);
                return;
              }
              function_[id].kind = Kind::kFor;
              function_[id].operands[0] = first;
              function_[id].independent = false;
              out.If(out.Apply(Op::kLess, {vector, whole}), wide, {id});
            });
  }

  Function& function_;
  int vector_bytes_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void Vectorise(Function& function, int vector_bytes) {
  function.body = Vectoriser(function, vector_bytes).Run(Block(function.body));
}

}  // namespace einloom::value::ir
