// Gives a product's axes their roles, and sizes its block to a wish.
#ifndef ENGINE_STEPS_BLOCK_SHAPE_H_
#define ENGINE_STEPS_BLOCK_SHAPE_H_

#include <cstdint>
#include <vector>

#include "engine/steps/blocking.h"

namespace einloom {

Role RoleIn(KernelForm form, const Axis& axis);

// Gives each axis its role. Lanes follow the order of `leader`, and each other role follows that of
// the largest tensor that has it.
void AssignRoles(Blocking& blocking, Side leader);

// What a block should hold.
struct BlockWish {
  int64_t run_bytes;    // In a row, of each tensor that is too large for the cache.
  int64_t depth;        // Summed elements, but for those along the lanes.
  int64_t cache_bytes;  // Of the operands that the kernel reads again and again.

  bool operator==(const BlockWish&) const = default;
};

class BlockShaper {
 public:
  // With `summed`, every block cuts the sum as those axes do. It and `target` must outlive this.
  BlockShaper(const Blocking& plain, const Axes* summed, const Target& target);

  BlockWish UsualWish() const;
  std::vector<BlockWish> Wishes(const Blocking& blocking) const;

  void Shape(Blocking& blocking, const BlockWish& wish) const;

  // Turns a shaped block into another that is worth a try, or returns false.
  bool SumFromSeveralPlaces(Blocking& blocking) const;

  // Whether a side is too large to stay in the second-level cache.
  bool IsFar(const Blocking& blocking, Side side) const;

 private:
  bool ReadsOnce(const Blocking& blocking) const;
  void KeepSum(Blocking& blocking) const;
  void SizeBlock(Blocking& blocking, const BlockWish& wish) const;
  bool IsWide(const Axes& axes, double units) const;
  void ShareOut(Blocking& blocking) const;

  const Target& target_;
  const Axes* summed_;
  DType dtype_;
  int64_t bytes_;
  int64_t lanes_;
  double work_ = 1;
};

}  // namespace einloom

#endif  // ENGINE_STEPS_BLOCK_SHAPE_H_
