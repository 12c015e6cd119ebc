// The constants of compiled code as one block of bytes, in which equal ones lie once. It starts
// with a stamp of its contents, by which the code knows its own file.
#ifndef ENGINE_AOT_WEIGHTS_H_
#define ENGINE_AOT_WEIGHTS_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "engine/core/memory_budget.h"
#include "engine/graph/graph.h"

namespace einloom::aot {

class Weights {
 public:
  using Stamp = std::array<uint64_t, 4>;  // A mark, the count of bytes, and their hash.

  struct Block {
    graph::Bytes bytes;
    Stamp stamp{};
  };

  // These give a position in the block. What they are given must last until Finish.
  int64_t Add(std::string_view bytes);
  int64_t Add(const Tensor& tensor);  // That of its element at index 0.

  int64_t bytes() const { return bytes_; }
  Block Finish(MemoryBudget* budget) const;

 private:
  static constexpr int64_t kAlignment = 64;  // So that no vector straddles two cache lines.

  // It reads only the ends, since each variant adds the same weights again.
  struct Hash {
    size_t operator()(std::string_view bytes) const;
  };
  struct Equal {
    bool operator()(std::string_view a, std::string_view b) const {
      return (a.data() == b.data() && a.size() == b.size()) || a == b;
    }
  };

  std::unordered_map<std::string_view, int64_t, Hash, Equal> positions_;
  int64_t bytes_ = kAlignment;
};

}  // namespace einloom::aot

#endif  // ENGINE_AOT_WEIGHTS_H_
