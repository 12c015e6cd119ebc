// The tensors and models that the daemon keeps between calls, each under a name that can't be
// guessed. They never change, so calls share them without locks. Thread-safe.
#ifndef SERVER_HANDLE_TABLE_H_
#define SERVER_HANDLE_TABLE_H_

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "engine/core/memory_budget.h"
#include "engine/core/tensor.h"
#include "engine/loaded_model.h"

namespace einloom {

class HandleTable {
 public:
  using Clock = std::chrono::steady_clock;

  // A handle expires once nothing has used it for `ttl`. Tests bring their own `now`.
  HandleTable(MemoryBudget& budget, std::chrono::duration<double> ttl,
              std::function<Clock::time_point()> now = Clock::now);

  // `tensor` must own its elements and be charged for them already. Its entry is charged here, so
  // that even empty tensors can't pile up without bound.
  std::string Add(Tensor tensor);
  std::string Add(std::shared_ptr<const LoadedModel> model);

  // The handle is in use, and so doesn't expire, while any copy of the result lives. Those must not
  // outlive the table. Throws Error (kNotFound).
  Tensor Find(const std::string& handle);
  std::shared_ptr<const LoadedModel> FindModel(const std::string& handle);

  // Returns whether there was such a handle. The memory is freed when its last use ends.
  bool Release(const std::string& handle);

  // Frees the memory of expired handles.
  void Sweep();

 private:
  using Held = std::variant<Tensor, std::shared_ptr<const LoadedModel>>;
  struct Entry;
  class Use;

  std::string Insert(Held held, int64_t bytes);
  // Null unless the handle is live and holds a T.
  template <typename T>
  std::shared_ptr<Use> StartUse(const std::string& handle);
  [[noreturn]] void ThrowNotFound(std::string_view kind, std::string_view verb) const;
  bool HasExpired(const Entry& entry) const;

  MemoryBudget& budget_;
  const std::chrono::duration<double> ttl_;
  const std::function<Clock::time_point()> now_;
  std::mutex mutex_;  // Guards `entries_`, and each entry's record of its uses.
  std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace einloom

#endif  // SERVER_HANDLE_TABLE_H_
