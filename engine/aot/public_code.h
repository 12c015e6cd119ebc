// Writes the functions that the C header declares. They test the CPU, check their arguments, and
// find the variant that serves the sizes.
#ifndef ENGINE_AOT_PUBLIC_CODE_H_
#define ENGINE_AOT_PUBLIC_CODE_H_

#include <span>

#include "engine/aot/variant_code.h"
#include "engine/value/target_cpu.h"

namespace einloom::aot {

// What the caller's weights need, which malloc gives.
inline constexpr int64_t kWeightsAlignment = 16;

struct PublicParts {
  const Interface& interface;
  const value::TargetCpu& cpu;
  std::span<const DType> output_types;
  std::span<const VariantCode> variants;
  const Weights::Block& weights;  // They go into the module, unless the interface takes them.
};

void WritePublicFunctions(const PublicParts& parts, const SharedCode& shared);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_PUBLIC_CODE_H_
