// How a product is computed: the kernel's form, each axis's role and block, which tensors go
// through a packed copy, and how the blocks are shared among threads. ChooseBlocking compares
// candidates with the model in EstimateCycles.
//
// The loops run, from the outside in, over units of work (batch, columns, lanes and a chunk of the
// rows), then the summed blocks, at each of which B is packed, then the blocks of rows.
#ifndef ENGINE_STEPS_BLOCKING_H_
#define ENGINE_STEPS_BLOCKING_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "engine/core/dtype.h"
#include "engine/core/semiring.h"
#include "engine/exec/axes.h"
#include "engine/exec/step_kernel.h"
#include "engine/kernels/block_copy.h"
#include "engine/kernels/multiply.h"
#include "engine/steps/rates.h"

namespace einloom {

struct Blocking {
  DType dtype = DType::kFloat32;
  PerSide<DType> stored = {dtype, dtype, dtype};  // A side of another type than `dtype` is packed.
  const KernelRow* kernels = nullptr;
  // If a lane takes several terms at once, the summed axis that has a mark is cut into as many
  // equal planes, and stands for the first. The last plane repeats so many elements of the one
  // before it, which are cleared once they are packed.
  int64_t repeated_terms = 0;
  KernelForm form = KernelForm::kBroadcast;
  bool swapped = false;            // A and B have changed places, in all that is here.
  Axes axes;                       // Grouped by role, and innermost first within a role.
  PerSide<double> far_bytes = {};  // As in Product.
  PerSide<bool> packed = {};
  // Each strip of the packed vectors of A and B is dense, so that a tile reads straight through it.
  bool panels = false;
  // The first so many axes are one run of lanes: contiguous on each side that is read in place.
  size_t run_axes = 0;
  int tile_vectors = 1;
  bool strips_outermost = false;
  int64_t row_chunks = 1;
  // If over 1, each part of the sum goes to a C of its own, and the caller adds those up.
  int64_t sum_splits = 1;
  bool may_split = true;
  PerSide<bool> prefetched = {};  // Each block is fetched while the one before it is computed.
  // If present, that side's next block is packed between the tiles of this one, a piece at a time
  // and just after its lines have come. So they don't wait in a cache whose sets they would crowd.
  std::optional<Side> pipelined;
  bool streams = false;  // C is written past the caches, where its lines allow.
  // Estimated for one block, with its tensors in the cache.
  double kernel_cycles = 0;
  PerSide<double> copy_cycles = {};
  double cycles = 0;          // Estimated, over all threads.
  double elapsed_cycles = 0;  // Estimated, from start to end.
};

struct Product {
  Axes axes;                      // Simplified, and none is empty.
  DType dtype = DType::kFloat32;  // Of the sums, and one that the SIMD kernels have.
  // If a tensor is a chunk of a larger one, the size of that, which tells how far away it is.
  PerSide<double> far_bytes = {};
  PerSide<DType> stored = {dtype, dtype, dtype};  // As in Casts.
  // How often it is known to run. A search takes a small part of the time of those runs.
  double runs = std::numeric_limits<double>::infinity();
  // If present, the summed axes in the order and the blocks that they must have. They then don't
  // lie along the lanes, and their sum is not split.
  std::optional<Axes> sum;
  Semiring semiring = Semiring::kPlusTimes;  // Not kLog. With another, all its types are `dtype`.
};

Blocking ChooseBlocking(const Product& product, const Target& target);

// The elapsed cycles of nearly the best blocking, found in a tenth of the time.
double RoughCycles(const Product& product, const Target& target);

// Visits the candidates for the product of `model` that cut and order its summed axes as it does.
void VisitBlockingsThatSumAs(const Blocking& model, const Target& target,
                             const std::function<void(const Blocking&)>& visit);

// All that ChooseBlocking compares.
std::vector<Blocking> CandidateBlockings(const Product& product, const Target& target);

// Sets the tile, the sharing among threads and the estimates, from the rest of `blocking`.
void EstimateCycles(Blocking& blocking, const Target& target, const Rates& rates = kRates);

// Its axes, with A and B as they were in the Product.
Axes UnswappedAxes(const Blocking& blocking);

// Whether other blockings, and other layouts of its tensors, can add in the same order.
bool SumsPlainly(const Blocking& blocking);

// The size of the tensor that a side is, or is part of.
double HomeBytes(const Blocking& blocking, Side side);

inline int64_t LanesOf(DType dtype, Isa isa) { return VectorBytes(isa) / ElementSize(dtype); }

constexpr bool IsVectorSide(KernelForm form, Side side) {
  return side != (form == KernelForm::kDot ? kSideC : kSideA) || form == KernelForm::kLanewise;
}

// The elements of a role in one block, and the blocks that the role is cut into.
int64_t BlockSize(const Axes& axes, Role role);
double BlockCount(const Axes& axes, Role role);

// The elements in the run of lanes, given the blocks in `axes`.
int64_t RunLength(const Blocking& blocking, const Axes& axes);

// Where the kernel finds one side's block: in the tensor, or in its packed copy.
struct BlockLayout {
  std::vector<int64_t> strides;  // For each axis.
  int64_t packed_elements = 0;
  // For panels, where the strides are as Panels describes, and rows are `row_stride` apart in them.
  int64_t row_stride = 0;
  int64_t panel_elements = 0;
};
BlockLayout LayoutOf(const Blocking& blocking, Side side, Isa isa);

// The copy into the packed A or B, or out of the packed C, of a block with the blocks in `axes`.
CopySpec CopyOf(const Blocking& blocking, const Axes& axes, Side side, const BlockLayout& layout,
                Isa isa);

// The axis along which a side's block would be cut into pieces of one element, if there is one.
std::optional<size_t> AxisOfPieces(const Blocking& blocking, Side side);

Casts CastsOf(const Blocking& blocking, Side side);

// To try against it: others that give the same bits as `chosen` and are unlike each other, the
// likeliest first. They swap A and B only if `may_swap`: with complex numbers, that changes how
// alpha is rounded in.
std::vector<Blocking> CandidateBlockings(const Blocking& chosen, bool may_swap, size_t most,
                                         const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_BLOCKING_H_
