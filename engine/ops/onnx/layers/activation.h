// The functions that the gates of a recurrent operator apply.
#ifndef ENGINE_OPS_ONNX_LAYERS_ACTIVATION_H_
#define ENGINE_OPS_ONNX_LAYERS_ACTIVATION_H_

#include <string>
#include <vector>

#include "engine/ops/definition.h"

namespace einloom::ops::layers {

struct Activation {
  Scalar (*function)(const Scalar& x, double alpha, double beta) = nullptr;
  double alpha = 0;
  double beta = 0;
  double clip = 0;  // The bound on the size of the argument, or 0 for none.

  Scalar operator()(const Scalar& x) const;
  bool operator==(const Activation&) const = default;
};

// For each direction, as many as `usual` names. Throws Error for a name that it doesn't know.
std::vector<std::vector<Activation>> ActivationsOf(const TypedNode& node, size_t directions,
                                                   const std::vector<std::string>& usual);

}  // namespace einloom::ops::layers

#endif  // ENGINE_OPS_ONNX_LAYERS_ACTIVATION_H_
