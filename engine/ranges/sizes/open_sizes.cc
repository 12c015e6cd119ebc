#include "engine/ranges/sizes/open_sizes.h"

#include <fmt/format.h>

#include <algorithm>

namespace einloom::ranges {

Shape Greatest(const Sizes& sizes) {
  Shape shape;
  for (const Size& size : sizes) shape.push_back(Greatest(size));
  return shape;
}

OpenSizes::OpenSizes(Box box, const std::vector<std::string>& names,
                     const std::vector<Assumption>& inputs)
    : has_symbols_(VolumeOf(box) > 1), box_(std::move(box)), first_(box_), passed_(box_) {
  std::map<std::string, Size> sizes;
  for (size_t i = 0; i < names.size(); ++i) {
    // A model's own names could make two formulas read alike.
    const Size symbol = symbols_.Add(fmt::format("s{}", i), box_[i].hi);
    sizes[names[i]] = box_[i].more > 0 ? symbol : Size(box_[i].hi);
  }
  for (const Assumption& input : inputs) {
    if (input.dims.empty()) continue;
    Sizes& shape = inputs_[input.range.name] = input.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!input.dims[axis].empty()) shape[axis] = sizes.at(input.dims[axis]);
    }
  }
}

const Sizes* OpenSizes::ShapeOfInput(const std::string& name) const {
  const auto found = inputs_.find(name);
  return found == inputs_.end() ? nullptr : &found->second;
}

const Box& OpenSizes::box() {
  for (const SizeCondition& condition : ConditionsOf(symbols_, conditions_)) {
    box_ = Narrowed(std::move(box_), condition);
    ++conditions_;
  }
  return box_;
}

SizeRange OpenSizes::Span(const Size& size) {
  return size.IsFixed() ? SizeRange{size.example(), size.example()} : SpanOver(box(), size);
}

SizeRange OpenSizes::SpanWhere(const Size& size, const Size& extent, int64_t index) {
  Box part = box();
  for (Progression& sizes : part) {
    // The sizes after `enough` steps are all too small.
    const Progression whole = sizes;
    int64_t enough = whole.more;
    for (int64_t least = 0; least < enough;) {
      const int64_t middle = enough == whole.more ? enough - 1 : least + (enough - least) / 2;
      sizes = whole.After(middle);
      if (SpanOver(part, extent).hi <= index) {
        enough = middle;
      } else {
        least = middle + 1;
      }
    }
    sizes = whole.First(enough);
  }
  return SpanOver(part, size);
}

void OpenSizes::Pass(size_t node) {
  if (!has_symbols_ || box() == passed_) return;
  passed_ = box_;
  narrowing_node_ = node;
  for (size_t i = 0; i < box_.size(); ++i) {
    if (box_[i].more == 0 && first_[i].more > 0) throw SymbolFixed();
  }
}

graph::Dim OpenSizes::DimOf(const Size& size) {
  // A rule takes it that a name is no 1 that broadcasts.
  if (size.IsFixed() || size == 1) return size.example();
  const std::string& name =
      names_.try_emplace(size.ToString(), fmt::format("open_{}", names_.size())).first->second;
  named_.try_emplace(name, size);
  return name;
}

std::optional<Size> OpenSizes::SizeOf(const graph::Dim& dim) const {
  if (const auto* number = std::get_if<int64_t>(&dim)) return *number;
  const auto* name = std::get_if<std::string>(&dim);
  const auto found = name == nullptr ? named_.end() : named_.find(*name);
  return found == named_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace einloom::ranges
