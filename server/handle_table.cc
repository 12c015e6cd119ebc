#include "server/handle_table.h"

#include <fmt/format.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "base/error.h"
#include "wire/random_name.h"

namespace einloom {
namespace {

// Roughly what an entry takes beside its elements: the map's node, the name and the owners.
constexpr int64_t kEntryBytes = 512;
constexpr int64_t kAxisBytes = 2 * sizeof(int64_t);

int64_t OverheadOf(const Tensor& tensor) {
  return kEntryBytes + kAxisBytes * std::ssize(tensor.shape);
}

}  // namespace

struct HandleTable::Entry {
  Held held;
  Reservation reservation;
  std::string handle;
  int64_t bytes = 0;
  Tenure tenure = Tenure::kKept;
  Clock::time_point last_used;
  int64_t uses = 0;  // A lease counts as one, so that its handles are not idle.
  bool removed = false;
  std::list<Entry*>::iterator place = {};  // Among the idle, or while it is in use:
  std::list<Entry*> parked = {};
};

// The owner of what Find and FindModel return.
class HandleTable::Use {
 public:
  // The table's mutex must be held.
  Use(HandleTable& table, std::shared_ptr<Entry> entry) : table_(table), entry_(std::move(entry)) {
    table_.BeginUse(*entry_);
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() {
    const std::scoped_lock lock(table_.mutex_);
    table_.EndUse(*entry_);
  }

  const Held& held() const { return entry_->held; }

  // As the deleter of a tensor's owner, it can be told from any other owner.
  struct Keeper {
    std::shared_ptr<Use> use;
    void operator()(void* /*owned*/) { use.reset(); }
  };

 private:
  HandleTable& table_;
  std::shared_ptr<Entry> entry_;
};

HandleTable::HandleTable(MemoryBudget& budget, const HandleLimits& limits,
                         std::function<Clock::time_point()> now)
    : budget_(budget), limits_(limits), now_(std::move(now)) {}

HandleTable::Group& HandleTable::GroupOf(const Entry& entry) {
  if (entry.tenure == Tenure::kKept) return kept_;
  return entry.tenure == Tenure::kLeased ? leased_ : spare_;
}

void HandleTable::BeginUse(Entry& entry) {
  if (entry.uses++ == 0) entry.parked.splice(entry.parked.end(), GroupOf(entry).idle, entry.place);
}

void HandleTable::EndUse(Entry& entry) {
  std::list<Entry*>& idle = GroupOf(entry).idle;
  if (--entry.uses == 0 && !entry.removed) idle.splice(idle.end(), entry.parked, entry.place);
  entry.last_used = now_();
}

std::string HandleTable::Insert(Held held, int64_t bytes, int64_t overhead, Tenure tenure) {
  Reservation reservation = budget_.Reserve(overhead, "a handle");
  const auto entry = std::make_shared<Entry>(
      Entry{std::move(held), std::move(reservation), wire::RandomName(), bytes, tenure});
  Entries evicted;
  const std::scoped_lock lock(mutex_);
  const auto is_full = [&](int64_t count, int64_t taken) {
    return count >= limits_.count || bytes > limits_.bytes - taken;
  };
  while (tenure != Tenure::kLeased && !spare_.idle.empty() &&
         is_full(kept_.count + spare_.count, kept_.bytes + spare_.bytes))
    evicted.push_back(Remove(*spare_.idle.front()));
  while (tenure == Tenure::kKept && !kept_.idle.empty() && is_full(kept_.count, kept_.bytes))
    evicted.push_back(Remove(*kept_.idle.front()));
  Group& group = GroupOf(*entry);
  entry->place = group.idle.insert(group.idle.end(), entry.get());
  ++group.count;
  group.bytes += bytes;
  if (tenure != Tenure::kKept) BeginUse(*entry);
  entries_.emplace(entry->handle, entry);
  entry->last_used = now_();
  return entry->handle;
}

std::shared_ptr<HandleTable::Entry> HandleTable::Remove(Entry& entry) {
  Group& group = GroupOf(entry);
  if (entry.uses == 0) group.idle.erase(entry.place);
  entry.removed = true;
  --group.count;
  group.bytes -= entry.bytes;
  return std::move(entries_.extract(entry.handle).mapped());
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
              fmt::format("no {0} has this handle: it was released, was unused for {1} s, made "
                          "room for newer ones, or is from another daemon; {2} the {0} again",
                          kind, limits_.ttl.count(), verb));
}

std::string HandleTable::Add(Tensor tensor, Tenure tenure) {
  // A result may be a view of a stored tensor. If it kept that in use, the other could never
  // expire, and results that are fed back would form a chain too long for its destructors' stack.
  if (const auto* const keeper = std::get_deleter<Use::Keeper>(tensor.owner)) {
    tensor.owner = std::shared_ptr(std::get<Tensor>(keeper->use->held()).owner);
  }
  const int64_t bytes = ByteSize(tensor.dtype, tensor.shape);
  const int64_t overhead = OverheadOf(tensor);
  return Insert(std::move(tensor), bytes, overhead, tenure);
}

std::string HandleTable::Add(std::shared_ptr<const LoadedModel> model, int64_t bytes,
                             Tenure tenure) {
  return Insert(std::move(model), bytes, kEntryBytes, tenure);
}

Tensor HandleTable::Find(const std::string& handle) {
  std::shared_ptr<Use> use = StartUse<Tensor>(handle);
  if (!use) ThrowNotFound("tensor", "upload");
  Tensor tensor = std::get<Tensor>(use->held());
  tensor.owner = std::shared_ptr<void>(tensor.data, Use::Keeper{std::move(use)});
  return tensor;
}

std::shared_ptr<const LoadedModel> HandleTable::FindModel(const std::string& handle) {
  using Model = std::shared_ptr<const LoadedModel>;
  const std::shared_ptr<Use> use = StartUse<Model>(handle);
  if (!use) ThrowNotFound("model", "load");
  return {use, std::get<Model>(use->held()).get()};
}

bool HandleTable::Release(const std::string& handle) {
  std::shared_ptr<Entry> removed;
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return false;
  removed = Remove(*found->second);
  return !HasExpired(*removed);
}

void HandleTable::EndLease(const std::string& handle) {
  std::shared_ptr<Entry> removed;
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return;
  if (found->second->tenure == Tenure::kSpare) {
    EndUse(*found->second);
  } else {
    removed = Remove(*found->second);
  }
}

void HandleTable::MakeRoom(int64_t bytes) {
  while (bytes > budget_.limit() - budget_.used()) {
    std::shared_ptr<Entry> removed;
    const std::scoped_lock lock(mutex_);
    if (spare_.idle.empty()) return;
    removed = Remove(*spare_.idle.front());
  }
}

void HandleTable::Sweep() {
  Entries removed;
  const std::scoped_lock lock(mutex_);
  for (const std::list<Entry*>* idle : {&kept_.idle, &spare_.idle}) {
    while (!idle->empty() && HasExpired(*idle->front())) removed.push_back(Remove(*idle->front()));
  }
}

int64_t HandleTable::count() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(entries_);
}

int64_t HandleTable::bytes() const {
  const std::scoped_lock lock(mutex_);
  return kept_.bytes + leased_.bytes + spare_.bytes;
}

int64_t HandleTable::kept_bytes() const {
  const std::scoped_lock lock(mutex_);
  return kept_.bytes;
}

int64_t HandleTable::idle_spare_bytes() const {
  const std::scoped_lock lock(mutex_);
  int64_t bytes = 0;
  for (const Entry* entry : spare_.idle) bytes += entry->bytes;
  return bytes;
}

int64_t HandleTable::SpareBytesOf(const std::string& handle) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(handle);
  const bool is_spare = found != entries_.end() && found->second->tenure == Tenure::kSpare;
  return is_spare ? found->second->bytes : 0;
}

int64_t HandleTable::BytesOf(const std::unordered_set<std::string>& handles) const {
  const std::scoped_lock lock(mutex_);
  int64_t bytes = 0;
  for (const std::string& handle : handles) {
    const auto found = entries_.find(handle);
    if (found != entries_.end()) bytes += found->second->bytes;
  }
  return bytes;
}

OtherHandles HandleTable::OthersThan(const std::unordered_set<std::string>& handles) const {
  const std::scoped_lock lock(mutex_);
  OtherHandles others;
  for (const auto& [handle, entry] : entries_) {
    if (handles.contains(handle)) continue;
    const Tensor* const tensor = std::get_if<Tensor>(&entry->held);
    if (tensor == nullptr) return {true, std::nullopt};
    others.exist = true;
    *others.bytes += entry->bytes + OverheadOf(*tensor);
  }
  return others;
}

bool HandleTable::HasExpired(const Entry& entry) const {
  return entry.uses == 0 && now_() - entry.last_used >= limits_.ttl;
}

}  // namespace einloom
