// Abstract tensors whose shapes are open. One has the greatest shape, and stands for the others by
// its prefixes: in any run that has an element at some index, that lies in the index's block. Where
// an element's place moves with the sizes, the blocks that it may come from are merged. With fixed
// sizes these functions do what those of moves.h do.
#ifndef ENGINE_RANGES_SIZES_PREFIXES_H_
#define ENGINE_RANGES_SIZES_PREFIXES_H_

#include <optional>
#include <vector>

#include "engine/ops/primitive.h"
#include "engine/ranges/abstract_tensor.h"
#include "engine/ranges/sizes/open_sizes.h"

namespace einloom::ranges {

// Which elements of another tensor a view has, as in ops::Primitive.
struct Window {
  const Sizes& shape;
  const ops::AxisMap& axes;
  const Sizes& origin;
};

// Positions along one axis, with both ends.
struct Reach {
  Size first;
  Size last;
};

// What the window reaches along an axis of its source. Nothing if a step along that is open.
std::optional<Reach> ReachOf(const Window& window, int axis);

// The window's elements at its greatest shape, if they are in the same places in every run.
std::optional<Tensor> ElementsAt(const Tensor& source, const Window& window);
// Likewise of a constant, or of a view of one.
std::optional<Tensor> ElementsOf(const ops::Term& term);

// With one block along this axis.
AbstractTensor MergeAxis(const AbstractTensor& x, size_t axis);

// Where some runs have no element along this axis, whose size is `extent`, it may be `filling`.
AbstractTensor FillAbsent(AbstractTensor x, size_t axis, const Size& extent,
                          const Interval& filling, OpenSizes& sizes);

// An axis that only repeats has its example as its size, which may not be the greatest.
AbstractTensor ViewOpen(const AbstractTensor& x, const Window& window, OpenSizes& sizes,
                        int64_t max_blocks);

// These take a primitive of that kind, and the blocks of its inputs.
AbstractTensor ReshapeOpen(const ops::Primitive& reshape, AbstractTensor x, int64_t max_blocks);
AbstractTensor AssembleOpen(const ops::Primitive& whole, std::vector<AbstractTensor> parts,
                            OpenSizes& sizes, int64_t max_blocks);
AbstractTensor BoundTable(const ops::Primitive& table, OpenSizes& sizes, int64_t max_blocks);

// A size that is repeated over `frame`, as a value of this type. An element exists only in the runs
// whose frame has its index, which shows that n - i is positive for each i < n.
AbstractTensor RepeatSize(const Size& size, DType dtype, const Sizes& frame, OpenSizes& sizes,
                          int64_t max_blocks);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SIZES_PREFIXES_H_
