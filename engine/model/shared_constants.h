// Lets the programs of one model share the constants that they fold and pack, for as long as any
// uses them. Equal bytes are kept once, however they were made. Thread-safe.
#ifndef ENGINE_MODEL_SHARED_CONSTANTS_H_
#define ENGINE_MODEL_SHARED_CONSTANTS_H_

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "engine/core/tensor.h"

namespace einloom::model {

class SharedConstants {
 public:
  explicit SharedConstants(bool serves_many_shapes) : serves_many_shapes_(serves_many_shapes) {}

  bool serves_many_shapes() const { return serves_many_shapes_; }

  // An equal tensor, with the same strides. If it is the first such, its bytes are added to
  // `added`.
  Tensor Share(Tensor tensor, int64_t& added);

 private:
  struct Entry {
    std::shared_ptr<void> owner;
    std::string_view bytes;
  };

  const bool serves_many_shapes_;
  std::mutex mutex_;                                     // Guards `entries_`.
  std::multimap<size_t, std::weak_ptr<Entry>> entries_;  // By a hash of some of their bytes.
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_SHARED_CONSTANTS_H_
