// Finds variants that together serve the sizes which the engine accepts. The engine lowers again
// when a request fails the conditions of what it has. Compiled code can't, so this goes looking for
// such sizes: it probes around each region that it has met, until all probes lie in known ones.
#ifndef ENGINE_AOT_FIND_VARIANTS_H_
#define ENGINE_AOT_FIND_VARIANTS_H_

#include <memory>
#include <vector>

#include "engine/aot/variant.h"

namespace einloom::aot {

using Variants = std::vector<std::unique_ptr<Variant>>;

// The first is for the most usual sizes. Throws Error (kInvalidArgument) if the graph is wrong at
// all sizes, and if it needs too many variants, naming the node that asks for them.
Variants FindVariants(VariantMaker& maker, const Interface& interface);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_FIND_VARIANTS_H_
