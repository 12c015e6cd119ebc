// What arrays hold. An array is the list of the writes to it, newest first, so its cost doesn't
// follow its size, and branches share what came before them. Cells that nothing has written hold no
// value at all, since a kernel may not read them.
#ifndef ENGINE_RANGES_KERNEL_MEMORY_H_
#define ENGINE_RANGES_KERNEL_MEMORY_H_

#include <deque>
#include <vector>

#include "engine/ranges/abstract_tensor.h"
#include "engine/ranges/kernel/values.h"

namespace einloom::ranges::kernel {

inline constexpr WriteId kNoWrite = -1;

struct Write {
  Region region;
  // No cell of the region keeps an older value. A certain write of no value only says that: the
  // writes after it give the values.
  bool certain = false;
  Use value;
  const AbstractTensor* blocks = nullptr;  // Finer bounds, for a write of the whole array.
};

// A variable or an array.
struct Slot {
  bool is_array = false;
  DType dtype = DType::kFloat32;
  int64_t count = 0;
  int32_t now = kNoWrite;  // A variable's value, or the newest write to an array.
};

class Memory {
 public:
  Memory(Values& values, Work& work) : values_(values), work_(work) {}

  WriteId next() const { return static_cast<WriteId>(entries_.size()); }

  void Add(Slot& array, Write write);
  // Writes of which each may come before or after any other.
  void AddInAnyOrder(Slot& array, const std::vector<Write>& writes);
  // Oldest first, and without those that a later one replaces.
  std::vector<Write> Since(WriteId old, WriteId now);

  // What the cells may hold.
  Interval BoundsOf(const Slot& array, const Region& region);
  // The value of one of the cells. Loads with the same `which` pick the same one.
  ValueId Load(const Slot& array, const Region& region, Values::Key which);

  // Makes `array` what it is after a branch. The values from `inner` on were made in its sides.
  void Merge(Slot& array, ValueId condition, WriteId yes, WriteId no, ValueId inner);

 private:
  struct Entry {
    Write write;
    WriteId previous = kNoWrite;
  };

  struct Found {
    std::vector<Use> values;
    WriteId newest = kNoWrite;  // Of those that may touch the region.
  };

  Found Find(WriteId now, const Region& region);
  Interval JoinBlocks(const AbstractTensor& tensor, const Region& region);
  void Charge(const Region& a, const Region& b);

  Values& values_;
  Work& work_;
  std::deque<Entry> entries_;
};

// The memory and the values at one place of a kernel.
struct State {
  Work work;
  Values values{work};
  Memory memory{values, work};
  std::vector<Slot> slots;     // Of the blocks that are open, outermost first.
  std::vector<int64_t> loads;  // For each slot, a count that rises when it is loaded from.
};

}  // namespace einloom::ranges::kernel

#endif  // ENGINE_RANGES_KERNEL_MEMORY_H_
