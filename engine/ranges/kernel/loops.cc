// The interpreter's loops: how many rounds each has, and whether it is unrolled or summarised.
#include <algorithm>
#include <cmath>
#include <set>

#include "engine/ranges/kernel/interpreter.h"

namespace einloom::ranges::kernel {
namespace {

using value::internal::Override;
using value::ir::Kind;

constexpr double kEndless = 0x1p64;     // No loop lives to run more rounds.
constexpr double kTrialCount = 0x1p40;  // A While is first taken to have fewer.
constexpr double kAssumedCount = 8;     // For the cost of a loop whose count isn't a constant.

double RoundsFor(double distance, int64_t step) {
  return std::max(0.0, std::ceil(distance / static_cast<double>(step)));
}

}  // namespace

// In instructions. The body of a summarised loop is itself run several times.
double Interpreter::UnrollingAllowance() const {
  if (!unrolls_) return 0;
  return in_summary_ ? 400 : 40'000;
}

double Interpreter::CostOf(const Block& block) {
  if (const auto known = costs_.find(&block); known != costs_.end()) return known->second;
  double cost = 1;
  for (const Id id : block) {
    const Instruction& instruction = At(id);
    double rounds = instruction.kind == Kind::kIf ? 1 : kAssumedCount;
    if (instruction.kind == Kind::kFor || instruction.kind == Kind::kParallelFor) {
      const auto begin = frame_->function.DatumOf(instruction.operands[0]);
      const auto end = frame_->function.DatumOf(instruction.operands[1]);
      if (begin.known() && end.known()) {
        rounds = static_cast<double>(
            value::internal::TripCount(begin.integer(), end.integer(), instruction.number));
      }
    }
    cost += instruction.kind == Kind::kCall
                ? static_cast<double>(module_.functions[instruction.number].instructions.size())
                : 1;
    for (const Block& inner : instruction.blocks) cost += rounds * CostOf(inner);
  }
  return costs_[&block] = std::min(cost, kEndless);
}

double Interpreter::Summarise(const Instruction& instruction, Loop loop) {
  std::set<Id> assigned;
  for (const Block& block : instruction.blocks) {
    // A variable is declared before it is set, so backwards the loop's own ones drop out again.
    std::vector<Id> all;
    value::ir::Walk(frame_->function, block, [&](Id id) { all.push_back(id); });
    state_.work.Spend(std::ssize(all));
    for (auto id = all.rbegin(); id != all.rend(); ++id) {
      if (At(*id).kind == Kind::kSet) assigned.insert(At(*id).operands[0]);
      if (At(*id).kind == Kind::kVariable) assigned.erase(*id);
    }
  }
  for (const Id variable : assigned) loop.variables.push_back(frame_->registers[variable].slot);
  const Override inside(in_summary_, true);
  return kernel::Summarise(loop, state_);
}

bool Interpreter::For(Id id) {
  const Instruction& instruction = At(id);
  const Block& body = instruction.blocks[0];
  const int64_t step = instruction.number;
  const Use begin = values_.UseOf(ValueOf(instruction.operands[0]));
  const Use end = values_.UseOf(ValueOf(instruction.operands[1]));
  if (begin.bounds.IsEmpty() || end.bounds.IsEmpty()) return false;
  const auto apply = [&](Op op, ValueId a, ValueId b) {
    return values_.Apply(op, DType::kInt64, {{a, b}});
  };
  const auto run = [&](ValueId round) {
    ValueId index = step == 1 ? round : apply(Op::kMul, round, Integer(step));
    if (begin.bounds != Point(0)) index = apply(Op::kAdd, begin.id, index);
    frame_->registers[id].value = index;
    const Interval within = step > 0 ? Interval{begin.bounds.lo, end.bounds.hi}
                                     : Interval{end.bounds.lo, begin.bounds.hi};
    Interval before = within;
    Interval limit = end.bounds;
    return Narrow(step > 0 ? Order::kLess : Order::kGreater, DType::kInt64, before, limit) &&
           values_.Restrict(index, before) && Run(body);
  };

  Loop loop{.most = kEndless};
  if (std::max(begin.bounds.Magnitude(), end.bounds.Magnitude()) < 0x1p51) {
    const Interval distance = values_[apply(Op::kSub, end.id, begin.id)].bounds;
    loop.least = RoundsFor(step > 0 ? distance.lo : distance.hi, step);
    loop.most = RoundsFor(step > 0 ? distance.hi : distance.lo, step);
  }
  if (loop.HasFixedCount() &&
      (loop.most <= 1 || loop.most * CostOf(body) <= UnrollingAllowance())) {
    for (int64_t round = 0; round < static_cast<int64_t>(loop.most); ++round) {
      if (!run(Integer(round))) return false;
    }
    return true;
  }
  const DType counter = DType::kInt64;
  loop.round = values_.Add(
      {counter, loop.most == kEndless ? AnyNumber(counter) : Interval{0, loop.most - 1}});
  loop.run = [&run, round = loop.round] { return run(round); };
  return Summarise(instruction, loop) > 0 || loop.least == 0;
}

bool Interpreter::While(const Instruction& loop) {
  const auto test = [&](bool outcome) {
    return Run(loop.blocks[0]) && values_.Assume(ValueOf(loop.operands[0]), outcome);
  };
  const auto round = [&] { return test(true) && Run(loop.blocks[1]); };
  const auto may_leave = [&] {
    const Values::Mark mark = values_.Here();
    const std::vector<Slot> before = state_.slots;
    const bool leaves = test(false);
    values_.GoBack(mark);
    state_.slots = before;
    return leaves;
  };
  const double cost = 2 * CostOf(loop.blocks[0]) + CostOf(loop.blocks[1]);
  for (auto left = static_cast<int64_t>(UnrollingAllowance() / cost); left > 0 && !may_leave();
       --left) {
    if (!round()) return false;
  }

  const auto summarise = [&](double most) {
    const ValueId counter = values_.Add({DType::kInt64, AnyNumber(DType::kInt64)});
    return Summarise(loop, {.most = most, .round = counter, .run = round});
  };
  // If a counter stops it short of the trial's count, then it has no more rounds than that.
  const std::vector<Slot> before = state_.slots;
  const double most = summarise(kTrialCount);
  state_.slots = before;
  if (most > 0) summarise(most < kTrialCount ? most : kEndless);
  return test(false);
}

}  // namespace einloom::ranges::kernel
