// From Terms to an Executable: fuses them, lays out each tensor, and makes a kernel of each group.
#ifndef ENGINE_MODEL_LOWER_TERMS_H_
#define ENGINE_MODEL_LOWER_TERMS_H_

#include "engine/model/kernels.h"

namespace einloom::model {

// `inputs` are made by ops::Input, and are all that `outputs` depend on but constants.
Executable LowerTerms(const ops::Terms& inputs, const ops::Terms& outputs,
                         const KernelOptions& options);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_LOWER_TERMS_H_
