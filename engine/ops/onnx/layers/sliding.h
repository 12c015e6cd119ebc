// The window that a convolution or a pool slides over the spatial axes of [batch, channel, ...].
#ifndef ENGINE_OPS_ONNX_LAYERS_SLIDING_H_
#define ENGINE_OPS_ONNX_LAYERS_SLIDING_H_

#include <cstdint>
#include <vector>

#include "engine/ops/definition.h"

namespace einloom::ops::layers {

// Along one axis.
struct Slide {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size before;
  Size after;  // With ceil_mode, the last window may reach past this padding.
  Size count;  // Of windows.

  int64_t Span() const { return (taps - 1) * dilation + 1; }
  // From the start of the first window to the end of the last.
  Size Reach() const { return (count - 1) * stride + Span(); }
};

// From the attributes strides, dilations and pads. `counts` has an entry for each spatial axis.
std::vector<Slide> ReadSlides(const TypedNode& node, const Shape& kernel, const Sizes& counts);

// The same for a node with a window for each element of its result, heeding auto_pad.
std::vector<Slide> SlidesOver(const TypedNode& node, const Term& x, const Shape& kernel);

// [..., spatial axes] becomes [..., windows, taps].
Term SlidingWindows(const Term& x, const std::vector<Slide>& slides);

// With all that the windows read outside x.
Term PadForWindows(const Term& x, const std::vector<Slide>& slides, const Term& fill);

inline Sizes SpatialPart(const Sizes& shape) { return {shape.begin() + 2, shape.end()}; }

}  // namespace einloom::ops::layers

#endif  // ENGINE_OPS_ONNX_LAYERS_SLIDING_H_
