#include "engine/aot/cpu.h"

namespace einloom::aot {
namespace {

Isa IsaOf(const value::TargetCpu& cpu) {
  if (cpu.IsAArch64()) return Isa::kNeon;
  if (cpu.Has("avx512vl") && cpu.Has("avx512bw") && cpu.Has("avx512dq")) return Isa::kAvx512;
  return cpu.Has("avx2") && cpu.Has("fma") ? Isa::kAvx2 : Isa::kBaseline;
}

// A name doesn't tell a chip's caches. These are at the small end of what is common, since a block
// that is too small for its cache costs much less than one that is too large.
Machine WithTypicalCaches(Machine machine, Isa isa) {
  const Machine typical;
  machine.l1_bytes = typical.l1_bytes;
  machine.l2_bytes = isa == Isa::kAvx512 ? 2 * typical.l2_bytes : typical.l2_bytes;
  machine.l3_bytes = typical.l3_bytes;
  return machine;
}

}  // namespace

Target TargetFor(const value::TargetCpu& cpu, Target host) {
  Target target = host;
  target.isa = IsaOf(cpu);
  target.dots = {.bytes = cpu.Has("avx512vnni") || cpu.Has("dotprod")};
  if (!cpu.is_this_machine) target.machine = WithTypicalCaches(host.machine, target.isa);
  target.ahead = &cpu;
  return target;
}

}  // namespace einloom::aot
