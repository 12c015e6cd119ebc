#include "engine/ops/body/run_loop.h"

#include "engine/ops/body/control.h"
#include "engine/value/control_flow.h"
#include "engine/value/described_loops.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using value::Value;

// Round i adds to partial sum i % kPartialSums. The number doesn't follow the CPU, so that the
// order is the same on all. As float32s they fill the widest register.
constexpr int64_t kPartialSums = 16;

void RunRound(Machine& machine, const SettledLoop& loop, const Scalar& index) {
  machine.scalars[loop.round].emplace(index);
  machine.Run(loop.block);
}

void RunUntilJump(Machine& machine, const SettledLoop& loop) {
  Scalar index = int64_t{0};
  const auto goes_on = [&] {
    const Scalar onward =
        loop.flow ? machine.Get(*loop.flow) < static_cast<int>(Flow::kBreak) : true;
    return loop.count ? onward && index < machine.Get(*loop.count) : onward;
  };
  value::While(goes_on, [&] {
    RunRound(machine, loop, index);
    index += 1;
  });
}

Scalar TotalOf(const Value& parts) {
  for (int64_t half = kPartialSums / 2; half > 0; half /= 2)
    value::ForIndependent(half, false, [&](const Scalar& i) { parts(i) += parts(i + half); });
  return parts(0);
}

void RunWithPartialSums(Machine& machine, const SettledLoop& loop, const Scalar& count) {
  value::Index initial;
  std::vector<Value> parts;
  initial.reserve(loop.sums.size());
  for (const Num& sum : loop.sums) {
    initial.push_back(machine.Get(sum));
    parts.push_back(value::Allocate(sum.type.dtype, kPartialSums, value::Fill::kNone));
    // Adding -0 changes no number, not even 0.
    value::ForIndependent(kPartialSums, false, [&](const Scalar& i) {
      parts.back()(i) = Cast(Scalar(-0.0), sum.type.dtype);
    });
  }
  const auto run = [&](const Scalar& first, const value::Operand& rounds) {
    const auto round = [&](const Scalar& lane) {
      for (size_t i = 0; i < parts.size(); ++i)
        machine.scalars[loop.sums[i].slot].emplace(parts[i](lane));
      RunRound(machine, loop, first + lane);
      for (size_t i = 0; i < parts.size(); ++i) parts[i](lane) = machine.Get(loop.sums[i]);
    };
    if (loop.independent) return ForIndependent(rounds, false, round);
    value::For(0, rounds, round);
  };
  const Scalar whole = count / kPartialSums;
  const Scalar rest = count % kPartialSums;
  For(whole, [&](const Scalar& block) { run(block * kPartialSums, kPartialSums); });
  if (!rest.IsConstant() || rest.Get<int64_t>() > 0) run(whole * kPartialSums, rest);
  for (size_t i = 0; i < parts.size(); ++i)
    machine.scalars[loop.sums[i].slot].emplace(initial[i] + TotalOf(parts[i]));
}

}  // namespace

void RunLoop(Machine& machine, const SettledLoop& loop) {
  if (!loop.count || loop.flow) return RunUntilJump(machine, loop);
  const Scalar count = machine.Get(*loop.count);
  if (!loop.sums.empty()) return RunWithPartialSums(machine, loop, count);
  const auto round = [&](const Scalar& index) { RunRound(machine, loop, index); };
  if (!loop.independent) return For(count, round);
  const bool threads = loop.may_be_long && !machine.in_parallel;
  if (threads) machine.in_parallel = true;
  ForIndependent(count, threads, round);
  if (threads) machine.in_parallel = false;
}

}  // namespace einloom::ops::body
