// What a request says of the conversion's accuracy, and of single nodes.
#ifndef ENGINE_HALF_WISHES_H_
#define ENGINE_HALF_WISHES_H_

#include "engine/half/convert.h"
#include "engine/ranges/requests.h"

namespace einloom::half {

struct Wishes {
  double tolerance = 0;
  Reasons keep;
  Kept convert;  // None of them is in `keep`.
};

// A pattern that matches a node in an If or a Loop stands for all of that. Throws Error
// (kInvalidArgument) for one that matches no node that has a choice.
Wishes ReadWishes(const RangesRequest& request, const Outline& outline);

}  // namespace einloom::half

#endif  // ENGINE_HALF_WISHES_H_
