// Brings a node that a body has made into the opset of a model, and into types that runtimes have
// kernels for.
#ifndef ENGINE_REWRITE_OPSETS_H_
#define ENGINE_REWRITE_OPSETS_H_

#include <cstddef>
#include <cstdint>

#include "engine/ops/arrays/evaluate.h"

namespace einloom::rewrite {

// A node that means the same in `opset`, with attributes of the declared types. `sink` has its
// inputs, and gets any new constants. Throws Error (kInvalidArgument) if there is no such node.
ops::arrays::OnnxNode InOpset(const ops::arrays::OnnxNode& node, int64_t opset,
                              ops::arrays::NodeSink& sink);

// The type to give this input, so that the results, converted back, are the same. ONNX took in the
// narrow types late, and ONNX Runtime still lacks many kernels for them.
DType PortableType(const ops::arrays::OnnxNode& node, size_t input);

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_OPSETS_H_
