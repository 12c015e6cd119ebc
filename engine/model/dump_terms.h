// Primitives and their groups as text for people. Its form may change.
#ifndef ENGINE_MODEL_DUMP_TERMS_H_
#define ENGINE_MODEL_DUMP_TERMS_H_

#include <string>

#include "engine/exec/dump_stage.h"
#include "engine/model/fusion.h"

namespace einloom::model {

// Nothing for the later stages.
std::string DumpTerms(const ops::Terms& inputs, const ops::Terms& outputs, const Fusion& fusion,
                      DumpStage stage);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_DUMP_TERMS_H_
