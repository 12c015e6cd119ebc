// Constant operands in the order in which a product's tiles read them.
#ifndef ENGINE_MODEL_PACKED_WEIGHTS_H_
#define ENGINE_MODEL_PACKED_WEIGHTS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/core/memory_budget.h"
#include "engine/steps/row_tile.h"

namespace einloom::model {

// Lets the programs of one model share their packed weights, for as long as any uses them.
// Thread-safe.
class PackedWeights {
 public:
  Tensor Get(const Nest& nest, const RowTile& tile, const Tensor& source, MemoryBudget* budget);

 private:
  struct Entry {
    Tensor source;  // So that its address can't come to mean other weights.
    Tensor packed;
  };

  std::mutex mutex_;  // Guards `entries_`.
  std::map<std::pair<const void*, std::vector<int64_t>>, std::weak_ptr<Entry>> entries_;
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_PACKED_WEIGHTS_H_
