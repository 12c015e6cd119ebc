// Keeps machine code in the engine's store, beside the plans. The installed library leaves this
// header out, and so needs no SQLite.
#ifndef ENGINE_VALUE_STORED_CODE_H_
#define ENGINE_VALUE_STORED_CODE_H_

#include "engine/store/store.h"
#include "engine/value/kernel_cache.h"

namespace einloom::value {

class StoredCode final : public CodeStore {
 public:
  explicit StoredCode(Store& store) : store_(store) {}

  std::optional<std::string> Get(std::string_view key) override { return store_.Get("code", key); }

  void Put(std::string_view key, std::string_view description, std::string_view code) override {
    store_.Put("code", key, description, code);
  }

 private:
  Store& store_;
};

}  // namespace einloom::value

#endif  // ENGINE_VALUE_STORED_CODE_H_
