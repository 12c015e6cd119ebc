#include "server/handle_table.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "engine/core/error.h"

namespace einloom {
namespace {

// Roughly what an entry takes beside its elements: the map's node, the name and the owners.
constexpr int64_t kEntryBytes = 512;
constexpr int64_t kAxisBytes = 2 * sizeof(int64_t);

std::string NewHandle() {
  std::array<uint8_t, 16> random{};
  if (getentropy(random.data(), random.size()) != 0) {
    throw Error(ErrorCode::kInternal, "the system gave no random bytes for a handle");
  }
  return fmt::format("{:02x}", fmt::join(random, ""));
}

}  // namespace

struct HandleTable::Entry {
  Tensor tensor;
  Reservation reservation;
  Clock::time_point last_used;
  int64_t uses = 0;
};

// The owner of a tensor that Find returns.
class HandleTable::Use {
 public:
  // The table's mutex must be held.
  Use(HandleTable& table, std::shared_ptr<Entry> entry) : table_(table), entry_(std::move(entry)) {
    ++entry_->uses;
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() {
    const std::scoped_lock lock(table_.mutex_);
    --entry_->uses;
    entry_->last_used = table_.now_();
  }

 private:
  HandleTable& table_;
  std::shared_ptr<Entry> entry_;
};

HandleTable::HandleTable(MemoryBudget& budget, std::chrono::duration<double> ttl,
                         std::function<Clock::time_point()> now)
    : budget_(budget), ttl_(ttl), now_(std::move(now)) {}

std::string HandleTable::Add(Tensor tensor) {
  Reservation reservation =
      budget_.Reserve(kEntryBytes + kAxisBytes * std::ssize(tensor.shape), "a handle");
  auto entry = std::make_shared<Entry>(Entry{std::move(tensor), std::move(reservation), now_()});
  std::string handle = NewHandle();
  const std::scoped_lock lock(mutex_);
  entries_.emplace(handle, std::move(entry));
  return handle;
}

Tensor HandleTable::Find(const std::string& handle) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(handle);
  if (found == entries_.end() || HasExpired(*found->second)) {
    // The message is logged, so it leaves out the handle: a mistyped one is nearly a live one.
    throw Error(ErrorCode::kNotFound,
                fmt::format("no tensor has this handle: it was released, was unused for {} s, or "
                            "is from another daemon; upload the tensor again",
                            ttl_.count()));
  }
  Tensor tensor = found->second->tensor;
  tensor.owner = std::make_shared<Use>(*this, found->second);
  return tensor;
}

bool HandleTable::Release(const std::string& handle) {
  // Declared ahead of the lock, so that other calls don't wait while gigabytes are unmapped.
  decltype(entries_)::node_type removed;
  const std::scoped_lock lock(mutex_);
  removed = entries_.extract(handle);
  return !removed.empty() && !HasExpired(*removed.mapped());
}

void HandleTable::Sweep() {
  std::vector<std::shared_ptr<Entry>> removed;  // Ahead of the lock, as in Release.
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const auto& named) {
    if (!HasExpired(*named.second)) return false;
    removed.push_back(named.second);
    return true;
  });
}

bool HandleTable::HasExpired(const Entry& entry) const {
  return entry.uses == 0 && now_() - entry.last_used >= ttl_;
}

}  // namespace einloom
