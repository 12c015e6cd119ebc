// A mean over an open axis. Intervals would divide the longest sum by the least count.
#ifndef ENGINE_RANGES_TERMS_OPEN_MEANS_H_
#define ENGINE_RANGES_TERMS_OPEN_MEANS_H_

#include <optional>

#include "engine/ranges/terms/bound_primitive.h"

namespace einloom::ranges {

// If `id` is a sum divided by its open count: bounds, over the formula's frame, that hold unless
// the sum overflows.
std::optional<AbstractTensor> BoundOpenMean(Formula& formula, Formula::Id id,
                                            const Premises& premises);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_OPEN_MEANS_H_
