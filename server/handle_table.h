// The tensors and models that the daemon keeps between calls, each under a name that can't be
// guessed. They never change, so calls share them without locks. Thread-safe.
#ifndef SERVER_HANDLE_TABLE_H_
#define SERVER_HANDLE_TABLE_H_

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "engine/api/loaded_model.h"
#include "engine/core/memory_budget.h"
#include "engine/core/tensor.h"

namespace einloom {

struct HandleLimits {
  std::chrono::duration<double> ttl;  // A handle expires once nothing has used it for so long.
  // Past these, a new handle ends the ones unused the longest. None that is in use ends.
  int64_t count = INT64_MAX;
  int64_t bytes = INT64_MAX;
};

enum class Tenure : uint8_t {
  kKept,
  kLeased,  // It ends with its lease, and the limits neither count nor touch it.
  kSpare,   // Its client can send it again, so once its lease has ended it gives way to all else.
};

// The handles of a table that are not among some.
struct OtherHandles {
  bool exist = false;
  // The most that they hold. Unknown if one is a model, which keeps more as it runs.
  std::optional<int64_t> bytes = 0;
};

class HandleTable {
 public:
  using Clock = std::chrono::steady_clock;

  // Tests bring their own `now`.
  HandleTable(MemoryBudget& budget, const HandleLimits& limits,
              std::function<Clock::time_point()> now = Clock::now);

  // `tensor` must own its elements and be charged for them already. Its entry is charged here, so
  // that even empty tensors can't pile up without bound.
  std::string Add(Tensor tensor, Tenure tenure = Tenure::kKept);
  // `bytes` are those of its files.
  std::string Add(std::shared_ptr<const LoadedModel> model, int64_t bytes,
                  Tenure tenure = Tenure::kKept);

  // The handle is in use, and so doesn't expire, while any copy of the result lives. Those must not
  // outlive the table. Throws Error (kNotFound).
  Tensor Find(const std::string& handle);
  std::shared_ptr<const LoadedModel> FindModel(const std::string& handle);

  // Returns whether there was such a handle. The memory is freed when its last use ends.
  bool Release(const std::string& handle);

  // Releases a leased handle, and leaves a spare one idle. Call it once for each.
  void EndLease(const std::string& handle);

  // Ends idle spare handles, from the one unused the longest, until the budget has `bytes` free.
  void MakeRoom(int64_t bytes);

  // Frees the memory of expired handles.
  void Sweep();

  int64_t count() const;
  int64_t bytes() const;
  int64_t kept_bytes() const;
  int64_t idle_spare_bytes() const;
  // 0 unless the handle is a spare one.
  int64_t SpareBytesOf(const std::string& handle) const;
  // Those that have ended count for nothing.
  int64_t BytesOf(const std::unordered_set<std::string>& handles) const;
  OtherHandles OthersThan(const std::unordered_set<std::string>& handles) const;

 private:
  using Held = std::variant<Tensor, std::shared_ptr<const LoadedModel>>;
  struct Entry;
  class Use;

  using Entries = std::vector<std::shared_ptr<Entry>>;

  // The handles of one tenure.
  struct Group {
    std::list<Entry*> idle;  // Those not in use, from the one unused the longest.
    int64_t count = 0;
    int64_t bytes = 0;
  };

  Group& GroupOf(const Entry& entry);
  // The mutex must be held for these two.
  void BeginUse(Entry& entry);
  void EndUse(Entry& entry);
  std::string Insert(Held held, int64_t bytes, int64_t overhead, Tenure tenure);
  // The mutex must be held. The caller destroys the result once it has let go of that, so that
  // other calls don't wait while gigabytes are unmapped.
  std::shared_ptr<Entry> Remove(Entry& entry);
  // Null unless the handle is live and holds a T.
  template <typename T>
  std::shared_ptr<Use> StartUse(const std::string& handle);
  [[noreturn]] void ThrowNotFound(std::string_view kind, std::string_view verb) const;
  bool HasExpired(const Entry& entry) const;

  MemoryBudget& budget_;
  const HandleLimits limits_;
  const std::function<Clock::time_point()> now_;
  mutable std::mutex mutex_;  // Guards what follows, and each entry's record of its uses.
  std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
  Group kept_;
  Group leased_;
  Group spare_;
};

}  // namespace einloom

#endif  // SERVER_HANDLE_TABLE_H_
