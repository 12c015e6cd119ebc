#include "engine/model/shared_constants.h"

#include <functional>
#include <utility>

#include "base/call_scope.h"

namespace einloom::model {

Tensor SharedConstants::Share(Tensor tensor, int64_t& added) {
  constexpr size_t kHashedBytes = 4096;  // From each end.
  const auto [begin, end] = ReachOf(tensor);
  const std::string_view bytes(static_cast<const char*>(tensor.data) + begin, end - begin);
  if (bytes.size() < kHashedBytes) return tensor;
  const std::hash<std::string_view> hash;
  const size_t key = bytes.size() + hash(bytes.substr(0, kHashedBytes)) +
                     3 * hash(bytes.substr(bytes.size() - kHashedBytes));

  const std::lock_guard lock(mutex_);
  if (entries_.size() % 1024 == 1023)
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
  for (auto [known, last] = entries_.equal_range(key); known != last; ++known) {
    Poll();
    const std::shared_ptr<Entry> entry = known->second.lock();
    if (!entry || entry->bytes.size() != bytes.size() ||
        (entry->bytes.data() != bytes.data() && entry->bytes != bytes))
      continue;
    tensor.data = const_cast<char*>(entry->bytes.data()) - begin;
    tensor.owner = entry;
    return tensor;
  }
  const auto entry = std::make_shared<Entry>(Entry{std::move(tensor.owner), bytes});
  entries_.emplace(key, entry);
  added += std::ssize(bytes);
  tensor.owner = entry;
  return tensor;
}

}  // namespace einloom::model
