// Each loop of a nest is cut into parts, and the threads share the combinations of parts. Those are
// numbered in the order of the rounds, so the first check to fail is still the one that is
// reported.
#include <algorithm>

#include "engine/value/ir/cost.h"
#include "engine/value/ir/schedule.h"
#include "engine/value/ir/spans.h"

namespace einloom::value::ir {
namespace {

constexpr double kLeastWork = 5e4;  // Waking a thread costs about as much.
constexpr int64_t kMostOuterParts = 1024;
// With fewer tasks than the first, the next loop is cut too, to give about as many as the second.
constexpr int64_t kEnoughTasks = 64;
constexpr int64_t kWantedTasks = 256;

class Sharer {
 public:
  Sharer(Builder& out, Id nest, int vector_bytes)
      : out_(out),
        function_(out.function()),
        spans_(out, nest),
        nest_(nest),
        vector_bytes_(vector_bytes) {
    Walk(function_, {nest}, [&](Id id) {
      if (function_[id].kind == Kind::kStore) written_.insert(function_[id].operands[0]);
    });
  }

  void Run() {
    const Id worthwhile = out_.Apply(Op::kLess, {out_.Constant(kLeastWork), WorkOf(nest_)});
    const std::optional<int64_t> known = KnownInteger(function_, worthwhile);
    if (known == 0) function_[nest_].kind = Kind::kFor;
    const Id tasks = known == 0 ? 0 : Plan(worthwhile);
    if (known && levels_.size() <= 1) return out_.Keep(nest_);
    function_[nest_].kind = Kind::kFor;
    out_.For({Kind::kParallelFor, {}, {out_.Int(0), tasks}, 1}, [&](Id task) {
      for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
        const Id part = out_.Apply(Op::kRem, {task, level->parts});
        task = out_.Apply(Op::kDiv, {task, level->parts});
        const Id begin = StartOf(*level, part);
        const Id end = StartOf(*level, out_.Apply(Op::kAdd, {part, out_.Int(1)}));
        function_[level->loop].operands = {begin, end};
      }
      out_.Keep(nest_);
    });
  }

 private:
  struct Level {
    Id loop = 0;
    Id rounds = 0;
    Id parts = 0;
  };

  // A float64. It is an estimate, so a span serves although it may have wrapped.
  // NOLINTNEXTLINE(misc-no-recursion): recording limits how deep blocks nest.
  Id WorkOf(Id id) {
    const Instruction instruction = function_[id];
    if (instruction.blocks.empty() || instruction.kind == Kind::kWhile)
      return out_.Constant(CostOf(function_, {id}, vector_bytes_));
    Id work = out_.Constant(0.0);
    if (IsFor(instruction) && IsInnermost(function_, instruction)) {
      work = out_.Constant(CostOfRound(function_, id, vector_bytes_));
    } else {
      for (const Block& block : instruction.blocks) {
        Id sum = out_.Constant(0.0);
        for (const Id inner : block) sum = out_.Apply(Op::kAdd, {sum, WorkOf(inner)});
        work = out_.Apply(Op::kMax, {work, sum});
      }
    }
    if (!IsFor(instruction)) return work;
    const std::optional<Span> index = spans_.Of(id);
    if (!index) return out_.Apply(Op::kMul, {work, out_.Constant(kAssumedRounds)});
    const Id last = out_.Apply(Op::kSub, {index->high, index->low});
    const Id rounds = out_.Cast(out_.Apply(Op::kAdd, {last, out_.Int(1)}), DType::kFloat64);
    return out_.Apply(Op::kMul, {work, rounds});
  }

  // Returns the number of tasks.
  Id Plan(Id worthwhile) {
    const Id one = out_.Int(1);
    Id tasks = one;
    Id most = out_.Apply(Op::kSelect, {worthwhile, out_.Int(kMostOuterParts), one});
    for (std::optional<Id> loop = nest_; loop; loop = NextOf(*loop)) {
      const Id rounds = out_.Apply(Op::kMax, {function_[*loop].operands[1], out_.Int(0)});
      const Id parts = out_.Apply(Op::kMax, {out_.Apply(Op::kMin, {rounds, most}), one});
      levels_.push_back({*loop, rounds, parts});
      tasks = out_.Apply(Op::kMul, {tasks, parts});
      if (KnownInteger(function_, tasks) >= kEnoughTasks) break;
      const Id few = out_.Apply(Op::kLess, {tasks, out_.Int(kEnoughTasks)});
      const Id share = out_.Apply(Op::kDiv, {out_.Int(kWantedTasks), tasks});
      most = out_.Apply(Op::kSelect, {out_.Apply(Op::kAnd, {few, worthwhile}), share, one});
    }
    return tasks;
  }

  // The independent loop that ends the body of this one, if each task can repeat what comes first.
  std::optional<Id> NextOf(Id loop) const {
    const Block& body = function_[loop].blocks[0];
    if (body.empty()) return std::nullopt;
    const Instruction& last = function_[body.back()];
    const auto repeats = [&](Id id) {
      const Kind kind = function_[id].kind;
      return kind == Kind::kApply || kind == Kind::kCheck ||
             (kind == Kind::kLoad && !written_.contains(function_[id].operands[0]));
    };
    if (!last.independent || KnownInteger(function_, last.operands[0]) != 0 ||
        !spans_.IsInvariant(last.operands[1]) ||
        !std::all_of(body.begin(), body.end() - 1, repeats))
      return std::nullopt;
    return body.back();
  }

  Id StartOf(const Level& level, Id part) {
    const Id each = out_.Apply(Op::kDiv, {level.rounds, level.parts});
    const Id longer =
        out_.Apply(Op::kMin, {part, out_.Apply(Op::kRem, {level.rounds, level.parts})});
    return out_.Apply(Op::kAdd, {out_.Apply(Op::kMul, {each, part}), longer});
  }

  Builder& out_;
  Function& function_;
  Spans spans_;
  Id nest_;
  int vector_bytes_;
  Ids written_;
  std::vector<Level> levels_;
};

// NOLINTNEXTLINE(misc-no-recursion): recording limits how deep blocks nest.
Block Share(Function& function, const Block& block, int vector_bytes) {
  Builder out(function);
  for (const Id id : block) {
    if (function[id].kind == Kind::kParallelFor && function[id].independent) {
      Sharer(out, id, vector_bytes).Run();
      continue;
    }
    std::vector<Block> blocks = function[id].blocks;
    for (Block& inner : blocks) inner = Share(function, inner, vector_bytes);
    function[id].blocks = std::move(blocks);
    out.Keep(id);
  }
  return out.Take();
}

}  // namespace

void ShareThreads(Function& function, int vector_bytes) {
  function.body = Share(function, Block(function.body), vector_bytes);
}

}  // namespace einloom::value::ir
