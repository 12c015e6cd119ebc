// What the choice of kernels needs to know about a CPU that code is compiled for ahead of time.
#ifndef ENGINE_AOT_CPU_H_
#define ENGINE_AOT_CPU_H_

#include "engine/exec/step_kernel.h"
#include "engine/value/target_cpu.h"

namespace einloom::aot {

// `host` with the instruction set, dot products and caches of `cpu`, to which the result points.
Target TargetFor(const value::TargetCpu& cpu, Target host);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_CPU_H_
