#include "engine/ops/onnx/layers/sliding.h"

#include <algorithm>
#include <string>

namespace einloom::ops::layers {

std::vector<Slide> ReadSlides(const TypedNode& node, const Shape& kernel, const Sizes& counts) {
  const size_t rank = kernel.size();
  const auto read = [&](std::string_view name, size_t length, int64_t usual) {
    Shape values = node.Ints(name);
    values.resize(length, usual);
    return values;
  };
  const Shape strides = read("strides", rank, 1);
  const Shape dilations = read("dilations", rank, 1);
  const Shape pads = read("pads", 2 * rank, 0);
  std::vector<Slide> slides(rank);
  for (size_t i = 0; i < rank; ++i) {
    slides[i] = {kernel[i], strides[i], dilations[i], pads[i], pads[rank + i], counts[i]};
  }
  return slides;
}

std::vector<Slide> SlidesOver(const TypedNode& node, const Term& x, const Shape& kernel) {
  std::vector<Slide> slides = ReadSlides(node, kernel, SpatialPart(node.shape()));
  const std::string& mode = node.String("auto_pad");
  if (!mode.starts_with("SAME")) return slides;
  for (int axis = 2; Slide & slide : slides) {
    const Size total = std::max<Size>(slide.Reach() - x.size(axis++), 0);
    slide.before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    slide.after = total - slide.before;
  }
  return slides;
}

Term SlidingWindows(const Term& x, const std::vector<Slide>& slides) {
  Term windows = x;
  for (int axis = x.rank() - static_cast<int>(slides.size()); const Slide& slide : slides) {
    windows = Windows(windows, axis++, slide.count, slide.stride, slide.taps, slide.dilation);
  }
  return windows;
}

Term PadForWindows(const Term& x, const std::vector<Slide>& slides, const Term& fill) {
  const Sizes none(x.rank(), 0);
  Sizes before = none;
  Sizes after = none;
  for (int axis = x.rank() - static_cast<int>(slides.size()); const Slide& slide : slides) {
    before[axis] = slide.before;
    // Whether the last window reaches the padding may depend on an open size.
    const Size past = slide.Reach() - slide.before - x.size(axis);
    after[axis] = !past.IsFixed() && past <= slide.after ? slide.after : std::max<Size>(past, 0);
    ++axis;
  }
  return before == none && after == none ? x : Pad(x, before, after, fill);
}

}  // namespace einloom::ops::layers
