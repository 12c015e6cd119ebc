// A copy of one block that may convert. The kernels that convert move only runs, so where the
// layout changes too, the block is rearranged as lanes, by way of a buffer in the cache.
#ifndef ENGINE_KERNELS_BLOCK_COPY_H_
#define ENGINE_KERNELS_BLOCK_COPY_H_

#include <array>
#include <cstddef>
#include <vector>

#include "engine/core/dtype.h"
#include "engine/kernels/copy.h"

namespace einloom {

// `from` is `lanes` or Widens to it, and `to` is `lanes` or that Narrows to it.
struct Casts {
  DType lanes = DType::kFloat32;
  DType from = lanes;
  DType to = lanes;
  // Each lane gets so many elements side by side, from these places after the first.
  int terms = 1;
  std::array<int64_t, 4> planes = {};
  bool adds_offset = false;  // 128, to each of four signed bytes.
};

class BlockCopy {
 public:
  BlockCopy() = default;
  // `spec` has the size of a lane.
  BlockCopy(CopySpec spec, const Casts& casts);

  // As EstimateCopyCycles.
  static double Cycles(CopySpec spec, const Casts& casts);

  // The program that writes the destination.
  CopyProgram& last() { return stages_.back().program; }
  // The one that rearranges, or else the last.
  CopyMethod method() const;

  bool StoresWholeVectors(Isa isa) const;
  int64_t buffer_bytes() const {
    return stages_.empty() ? 0 : (std::ssize(stages_) - 1) * lanes_bytes_;
  }
  int64_t TableBytes() const;

  // As a CopyKernel.
  void Run(const void* from, void* to, std::byte* buffer, bool streams, Lookahead& ahead) const {
    for (const Stage& stage : stages_) {
      const bool is_last = &stage == &stages_.back();
      stage.kernel(stage.program, from, is_last ? to : buffer, streams && is_last, ahead);
      from = buffer;
      if (!is_last) buffer += lanes_bytes_;
    }
  }

 private:
  struct Stage {
    CopyKernel kernel;
    CopyProgram program;
  };

  std::vector<Stage> stages_;
  int64_t lanes_bytes_ = 0;  // Of the block.
  bool narrows_ = false;
};

}  // namespace einloom

#endif  // ENGINE_KERNELS_BLOCK_COPY_H_
