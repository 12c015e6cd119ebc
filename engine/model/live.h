// The values that pass from one stage of a model to the next, with what is open about them.
#ifndef ENGINE_MODEL_LIVE_H_
#define ENGINE_MODEL_LIVE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/ops/term.h"

namespace einloom::model {

using AxisSet = uint64_t;  // A bit for each of the first 64 axes.
inline constexpr AxisSet kAllAxes = ~AxisSet{0};

constexpr AxisSet AxisBit(size_t axis) { return axis < 64 ? AxisSet{1} << axis : 0; }

// Those that have no number. Some exporters write an open size as -1.
AxisSet OpenAxesOf(const std::optional<std::vector<graph::Dim>>& dims);
AxisSet AxesThatDiffer(const Shape& a, const Shape& b);

struct Live {
  Tensor tensor;                           // Row-major. Of a sequence, only the element type.
  AxisSet open = 0;                        // The axes whose sizes may differ in another run.
  bool is_known = false;                   // Its elements are known to the next stage.
  std::vector<bool> open_elements;         // If it is known, and is a list of sizes.
  std::optional<std::vector<Live>> items;  // If it is a sequence.
};

// A Live without its tensors, for a term that is yet to be computed.
Live OutlineOf(const ops::Term& term);
// Both ways, for a constant or a sequence of them.
Live LiveOf(const ops::Term& term);
ops::Term ConstantOf(const Live& live);

bool IsComputed(const ops::Term& term);  // Whether it is such a term.

// Has the next stage know its elements. Integers that may be sizes stay open.
void Reveal(Live& live);

// All that a stage is made for, and the open sizes apart from that. Sizes of 0 and 1 count as
// fixed, since they broadcast, and leave loops out.
struct Signature {
  void Add(int64_t number);
  void Add(const Live& live);

  std::string key;
  std::vector<int64_t> open;
};

// Makes the terms of a stage's inputs, in the order of Signature::Add.
class InputMaker {
 public:
  InputMaker(Symbols& symbols, MemoryBudget* budget) : symbols_(symbols), budget_(budget) {}

  ops::Term Make(const Live& live, const std::string& name);
  // From the first again, with the same symbols.
  void Rewind() {
    next_ = 0;
    inputs_.clear();
  }

  const ops::Terms& inputs() const { return inputs_; }  // One for each tensor.

 private:
  Size SizeFor(int64_t value, bool may_be_open, const std::string& name, size_t index);

  Symbols& symbols_;
  MemoryBudget* budget_;
  Sizes made_;
  size_t next_ = 0;
  ops::Terms inputs_;
};

// Visits the tensor, or each one of a sequence.
template <typename Visit>
void ForEachTensor(Live& live, const Visit& visit) {
  if (!live.items) return visit(live.tensor);
  for (Live& item : *live.items) visit(item.tensor);
}

}  // namespace einloom::model

#endif  // ENGINE_MODEL_LIVE_H_
