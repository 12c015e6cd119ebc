// Walks a prepared rule. All of its meaning is in the run-time library, which this calls just where
// generated C++ does.
#ifndef ENGINE_REGISTRY_INTERPRETER_H_
#define ENGINE_REGISTRY_INTERPRETER_H_

#include "engine/registry/size_tracer.h"
#include "od/cpp/function.h"

namespace einloom::registry {

// Only inside od::rules::RunRule.
od::rules::Value Interpret(const od::Function& function, od::rules::Args arguments,
                           SizeTracer* tracer);

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_INTERPRETER_H_
