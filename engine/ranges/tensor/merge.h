// Chooses which splits to give up when there are too many blocks. It keeps longest those that part
// finite blocks from others, then those that keep 0 out of a block, and otherwise drops the split
// that widens the elements' bounds least for the blocks that it saves.
#ifndef ENGINE_RANGES_TENSOR_MERGE_H_
#define ENGINE_RANGES_TENSOR_MERGE_H_

#include <cstdint>
#include <span>

#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges {

// Of the splits of one label.
enum class Worth : uint8_t {
  kFixed,  // They all stay, and don't count towards the cap.
  kUsual,
  kSlight,  // Mere borders, which matter only if they part finite blocks from others.
};

struct Labelled {
  const AbstractTensor* tensor = nullptr;
  std::span<const int> labels;
};

// For each label, the union of the splits of its axes, less those that must go.
Splits ChooseSplits(std::span<const Labelled> tensors, std::span<const Worth> worths,
                    int64_t max_blocks);

// With at most half as many blocks along the axes that are not fixed, if they have several.
AbstractTensor Halve(const AbstractTensor& x, std::span<const Worth> worths);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TENSOR_MERGE_H_
