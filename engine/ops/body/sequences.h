// What a body can iterate over. A sequence's items are made one at a time, so a loop over a range,
// an array or a zip of them stays a loop.
#ifndef ENGINE_OPS_BODY_SEQUENCES_H_
#define ENGINE_OPS_BODY_SEQUENCES_H_

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/ops/body/control.h"

namespace einloom::ops::body {

using SequencePointer = std::shared_ptr<const Sequence>;

SequencePointer SequenceOf(Stage& stage, const Object& object);

// These take the arguments of Python's functions.
SequencePointer Range(Stage& stage, std::span<const Object> arguments);
SequencePointer Zip(Stage& stage, std::span<const Object> arguments);
SequencePointer Enumerate(Stage& stage, std::span<const Object> arguments);
SequencePointer Reversed(Stage& stage, const Object& object);
SequencePointer ReorderSums(Stage& stage, const Object& object);

Exits ForEach(Stage& stage, Cell* flow, const Sequence& sequence,
              const std::function<Exits(const Object&)>& body);

// Calls its argument with each item, perhaps within loops and branches. It stands for a sequence
// or a comprehension.
using Visitor = std::function<void(const Object&)>;
using Stream = std::function<void(const Visitor&)>;

Stream StreamOf(Stage& stage, const Object& object);
List* Collect(Stage& stage, const Stream& stream);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_SEQUENCES_H_
