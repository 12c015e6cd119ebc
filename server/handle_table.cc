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
  Held held;
  Reservation reservation;
  Clock::time_point last_used;
  int64_t uses = 0;
};

// The owner of what Find and FindModel return.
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

  const Held& held() const { return entry_->held; }

 private:
  HandleTable& table_;
  std::shared_ptr<Entry> entry_;
};

HandleTable::HandleTable(MemoryBudget& budget, std::chrono::duration<double> ttl,
                         std::function<Clock::time_point()> now)
    : budget_(budget), ttl_(ttl), now_(std::move(now)) {}

std::string HandleTable::Insert(Held held, int64_t bytes) {
  Reservation reservation = budget_.Reserve(bytes, "a handle");
  auto entry = std::make_shared<Entry>(Entry{std::move(held), std::move(reservation), now_()});
  std::string handle = NewHandle();
  const std::scoped_lock lock(mutex_);
  entries_.emplace(handle, std::move(entry));
  return handle;
}

template <typename T>
std::shared_ptr<HandleTable::Use> HandleTable::StartUse(const std::string& handle) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(handle);
  if (found == entries_.end() || HasExpired(*found->second) ||
      !std::holds_alternative<T>(found->second->held)) {
    return nullptr;
  }
  return std::make_shared<Use>(*this, found->second);
}

// The message is logged, so it leaves out the handle: a mistyped one is nearly a live one.
void HandleTable::ThrowNotFound(std::string_view kind, std::string_view verb) const {
  throw Error(ErrorCode::kNotFound,
              fmt::format("no {0} has this handle: it was released, was unused for {1} s, or is "
                          "from another daemon; {2} the {0} again",
                          kind, ttl_.count(), verb));
}

std::string HandleTable::Add(Tensor tensor) {
  const int64_t bytes = kEntryBytes + kAxisBytes * std::ssize(tensor.shape);
  return Insert(std::move(tensor), bytes);
}

std::string HandleTable::Add(std::shared_ptr<const LoadedModel> model) {
  return Insert(std::move(model), kEntryBytes);
}

Tensor HandleTable::Find(const std::string& handle) {
  std::shared_ptr<Use> use = StartUse<Tensor>(handle);
  if (!use) ThrowNotFound("tensor", "upload");
  Tensor tensor = std::get<Tensor>(use->held());
  tensor.owner = std::move(use);
  return tensor;
}

std::shared_ptr<const LoadedModel> HandleTable::FindModel(const std::string& handle) {
  using Model = std::shared_ptr<const LoadedModel>;
  const std::shared_ptr<Use> use = StartUse<Model>(handle);
  if (!use) ThrowNotFound("model", "load");
  return {use, std::get<Model>(use->held()).get()};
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
