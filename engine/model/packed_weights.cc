#include "engine/model/packed_weights.h"

#include <memory>

namespace einloom::model {

Tensor PackedWeights::Get(const Nest& nest, const RowTile& tile, const Tensor& source,
                          MemoryBudget* budget) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() % 1024 == 1023)
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Entry>& known = entries_[{source.data, PackingKey(nest, tile)}];
  std::shared_ptr<Entry> entry = known.lock();
  if (!entry) {
    entry = std::make_shared<Entry>(
        Entry{source, AllocateTensor(source.dtype, PackedShape(nest, tile), budget)});
    Pack(nest, tile, source.data, entry->packed.data);
    known = entry;
  }
  Tensor packed = entry->packed;
  packed.owner = entry;
  return packed;
}

}  // namespace einloom::model
