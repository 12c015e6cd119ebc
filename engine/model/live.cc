#include "engine/model/live.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/ops/primitive.h"

namespace einloom::model {
namespace {

using ops::Term;

constexpr int64_t kLeastOpenSize = 2;

int64_t ElementAt(const Tensor& sizes, size_t index) {
  if (sizes.dtype == DType::kFloat32)
    return static_cast<int64_t>(static_cast<const float*>(sizes.data)[index]);
  return sizes.dtype == DType::kInt64 ? static_cast<const int64_t*>(sizes.data)[index]
                                      : static_cast<const int32_t*>(sizes.data)[index];
}

}  // namespace

AxisSet OpenAxesOf(const std::optional<std::vector<graph::Dim>>& dims) {
  if (!dims) return kAllAxes;
  AxisSet open = 0;
  for (size_t axis = 0; axis < dims->size(); ++axis) {
    const auto* size = std::get_if<int64_t>(&(*dims)[axis]);
    if (size == nullptr || *size < 0) open |= AxisBit(axis);
  }
  return open;
}

AxisSet AxesThatDiffer(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) return kAllAxes;
  AxisSet axes = 0;
  for (size_t axis = 0; axis < a.size(); ++axis) axes |= a[axis] != b[axis] ? AxisBit(axis) : 0;
  return axes;
}

Live OutlineOf(const Term& term) {
  Live live{.tensor = {term.dtype()}};
  if (term.IsSequence()) {
    live.items.emplace();
    for (const Term& item : term.primitive().inputs) live.items->push_back(OutlineOf(item));
  }
  for (int axis = 0; axis < term.rank(); ++axis)
    live.open |= term.size(axis).IsFixed() ? 0 : AxisBit(axis);
  for (const Size& element : term.primitive().elements)
    live.open_elements.push_back(!element.IsFixed());
  live.is_known = !live.open_elements.empty();
  return live;
}

Live LiveOf(const Term& term) {
  if (!term.IsSequence()) return {Dense(term)};
  Live live{.tensor = {term.dtype()}, .items = std::vector<Live>()};
  for (const Term& item : term.primitive().inputs) live.items->push_back({Dense(item)});
  return live;
}

Term ConstantOf(const Live& live) {
  if (!live.items) return ops::Constant(live.tensor);
  ops::Terms items;
  for (const Live& item : *live.items) items.push_back(ops::Constant(item.tensor));
  return Sequence(live.tensor.dtype, std::move(items));
}

bool IsComputed(const Term& term) {
  return term.IsSequence() ? std::ranges::all_of(term.primitive().inputs, &Term::IsConstant)
                           : term.IsConstant();
}

void Reveal(Live& live) {
  const Tensor& tensor = live.tensor;
  const int64_t count = ElementCount(tensor.shape);
  live.is_known = true;
  live.open = 0;
  if ((tensor.dtype == DType::kInt64 || tensor.dtype == DType::kInt32) &&
      count <= ops::kMostListedSizes)
    live.open_elements.assign(count, true);
}

void Signature::Add(int64_t number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void Signature::Add(const Live& live) {
  const Tensor& tensor = live.tensor;
  Add(static_cast<int64_t>(tensor.dtype));
  Add(live.items ? -1 - std::ssize(*live.items) : std::ssize(tensor.shape));
  if (live.items) {
    for (const Live& item : *live.items) Add(item);
    return;
  }
  const auto add = [&](int64_t value, bool may_be_open) {
    const bool is_open = may_be_open && value >= kLeastOpenSize;
    key += is_open ? 'o' : 'f';
    is_open ? open.push_back(value) : Add(value);
  };
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
    add(tensor.shape[axis], (live.open & AxisBit(axis)) != 0);
  key += !live.is_known ? 'u' : live.open_elements.empty() ? 'c' : 's';
  for (size_t i = 0; i < live.open_elements.size(); ++i)
    add(ElementAt(tensor, i), live.open_elements[i]);
  if (live.is_known && live.open_elements.empty())
    key.append(static_cast<const char*>(tensor.data), ByteSize(tensor.dtype, tensor.shape));
}

Size InputMaker::SizeFor(int64_t value, bool may_be_open, const std::string& name, size_t index) {
  if (!may_be_open || value < kLeastOpenSize) return value;
  if (next_ == made_.size())
    made_.push_back(symbols_.Add(fmt::format("{}[{}]", name, index), value));
  return made_[next_++];
}

Term InputMaker::Make(const Live& live, const std::string& name) {
  const Tensor& tensor = live.tensor;
  if (live.items) {
    ops::Terms items;
    for (const Live& item : *live.items)
      items.push_back(Make(item, fmt::format("{}[{}]", name, items.size())));
    return Sequence(tensor.dtype, std::move(items));
  }
  Sizes shape;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
    shape.push_back(
        SizeFor(tensor.shape[axis], (live.open & AxisBit(axis)) != 0, name + ".shape", axis));
  inputs_.push_back(ops::Input(tensor.dtype, shape));
  if (!live.is_known) return inputs_.back();
  // The caller's memory may not outlive the run.
  if (live.open_elements.empty()) return ops::Constant(CopyTensor(tensor, budget_));
  Sizes elements;
  for (size_t i = 0; i < live.open_elements.size(); ++i)
    elements.push_back(SizeFor(ElementAt(tensor, i), live.open_elements[i], name, i));
  return ops::ListOfSizes(tensor.shape, elements, tensor.dtype);
}

}  // namespace einloom::model
