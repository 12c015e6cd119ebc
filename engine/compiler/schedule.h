// From Terms to an Executable: fuses them, lays out each tensor, and makes a kernel of each group.
#ifndef ENGINE_COMPILER_SCHEDULE_H_
#define ENGINE_COMPILER_SCHEDULE_H_

#include "engine/compiler/kernels.h"

namespace einloom::compiler {

// `inputs` are made by ops::Input, and are all that `outputs` depend on but constants.
Executable ScheduleTerms(const ops::Terms& inputs, const ops::Terms& outputs,
                         const KernelOptions& options);

}  // namespace einloom::compiler

#endif  // ENGINE_COMPILER_SCHEDULE_H_
