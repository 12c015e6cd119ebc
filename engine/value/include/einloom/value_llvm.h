// The Value library, and EmitInto, which needs LLVM's headers.
#ifndef ENGINE_VALUE_INCLUDE_EINLOOM_VALUE_LLVM_H_
#define ENGINE_VALUE_INCLUDE_EINLOOM_VALUE_LLVM_H_

#include "einloom/value.h"
#include "engine/value/llvm/emit_into.h"

#endif  // ENGINE_VALUE_INCLUDE_EINLOOM_VALUE_LLVM_H_
