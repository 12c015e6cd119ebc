// Measures a kernel by how much it gives LLVM to do.
#ifndef ENGINE_VALUE_IR_SIZE_H_
#define ENGINE_VALUE_IR_SIZE_H_

#include <cstdint>

#include "engine/value/ir/ir.h"

namespace einloom::value::ir {

// Its instructions, each as often as the loops around it are unrolled. Arithmetic counts 1, and
// what becomes many of LLVM's instructions counts more.
int64_t UnrolledSize(const Module& module);

}  // namespace einloom::value::ir

#endif  // ENGINE_VALUE_IR_SIZE_H_
