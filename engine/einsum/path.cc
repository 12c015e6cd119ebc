#include "engine/einsum/path.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/refuse.h"

namespace einloom {
namespace {

// The list that a path's positions refer to, as a Fenwick tree: erasing from a vector would take
// quadratic time. Every slot starts out counted, since those not yet appended are all at the end.
class ShiftingList {
 public:
  explicit ShiftingList(size_t slots) : counts_(slots + 1) {
    for (size_t i = 1; i <= slots; ++i) counts_[i] = static_cast<int>(i & -i);
  }

  void Remove(size_t slot) {
    for (size_t i = slot + 1; i < counts_.size(); i += i & -i) --counts_[i];
  }

  int PositionOf(size_t slot) const {
    int position = 0;
    for (size_t i = slot; i > 0; i &= i - 1) position += counts_[i];
    return position;
  }

  size_t SlotAt(int position) const {
    size_t slot = 0;
    for (size_t jump = std::bit_floor(counts_.size()); jump > 0; jump /= 2) {
      if (slot + jump >= counts_.size() || counts_[slot + jump] > position) continue;
      slot += jump;
      position -= counts_[slot];
    }
    return slot;
  }

 private:
  std::vector<int> counts_;
};

void CheckStep(std::vector<int> positions, size_t step, int tensors) {
  const auto refuse = [step](const std::string& fault) {
    Refuse("einsum: step {} of the path {}", step, fault);
  };
  if (positions.empty()) refuse("is empty");
  std::ranges::sort(positions);
  for (const int position : {positions.front(), positions.back()}) {
    if (position < 0 || position >= tensors) {
      refuse(fmt::format("names position {}, but the positions by then are 0 to {}", position,
                         tensors - 1));
    }
  }
  const auto repeat = std::ranges::adjacent_find(positions);
  if (repeat != positions.end()) refuse(fmt::format("names position {} twice", *repeat));
}

}  // namespace

Steps StepsOfPath(const Path& path, int operands) {
  ShiftingList list(operands + path.size());
  std::vector<int> products;  // The tensor that each step of the path appended.
  std::vector<size_t> slots;
  Steps steps;
  for (const std::vector<int>& positions : path) {
    CheckStep(positions, products.size(), operands - static_cast<int>(steps.size()));
    slots.clear();
    for (const int position : positions) slots.push_back(list.SlotAt(position));
    int product = -1;
    for (const size_t slot : slots) {
      list.Remove(slot);
      const int index = static_cast<int>(slot);
      const int tensor = index < operands ? index : products[index - operands];
      if (product >= 0) steps.push_back({product, tensor});
      product = product < 0 ? tensor : operands + static_cast<int>(steps.size()) - 1;
    }
    products.push_back(product);
  }
  if (std::ssize(steps) != operands - 1) {
    Refuse("einsum: the path leaves {} tensors; add steps until one is left",
           operands - std::ssize(steps));
  }
  return steps;
}

Path PathOfSteps(const Steps& steps) {
  if (steps.empty()) return {{0}};
  ShiftingList list((2 * steps.size()) + 1);
  Path path;
  path.reserve(steps.size());
  for (const auto [left, right] : steps) {
    path.push_back({list.PositionOf(left), list.PositionOf(right)});
    list.Remove(left);
    list.Remove(right);
  }
  return path;
}

int AppendSteps(const Steps& part, std::vector<int> tensors, int operands, Steps& steps) {
  for (const auto [left, right] : part) {
    steps.push_back({tensors[left], tensors[right]});
    tensors.push_back(operands + static_cast<int>(steps.size()) - 1);
  }
  return tensors.back();
}

}  // namespace einloom
