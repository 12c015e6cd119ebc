#include "engine/contract/operation.h"

#include <algorithm>
#include <cstdlib>

namespace einloom {

bool View::Has(Label label) const {
  return std::ranges::find(entries, label, &Entry::label) != entries.end();
}

int64_t View::StrideOf(Label label) const {
  const auto found = std::ranges::find(entries, label, &Entry::label);
  return found == entries.end() ? 0 : found->stride;
}

Labels View::Order() const {
  std::vector<Entry> sorted = entries;
  std::ranges::stable_sort(sorted, {}, [](const Entry& entry) { return -std::abs(entry.stride); });
  Labels order;
  for (const Entry& entry : sorted) order.push_back(entry.label);
  return order;
}

void View::LayOut(const Labels& order, const Shape& extents) {
  entries.clear();
  int64_t stride = 1;
  for (auto label = order.rbegin(); label != order.rend(); ++label) {
    if (extents[*label] > 1) entries.insert(entries.begin(), {*label, stride});
    stride *= extents[*label];
  }
  bytes = stride * ElementSize(dtype);
}

double View::Bytes(const Shape& extents) const {
  auto size = static_cast<double>(ElementSize(dtype));
  for (const Entry& entry : entries)
    size *= entry.stride != 0 ? static_cast<double>(extents[entry.label]) : 1;
  return size;
}

View OnesFor(DType dtype) {
  return {.place = {Place::Kind::kOne, static_cast<int>(RealPartOf(dtype))},
          .dtype = RealPartOf(dtype)};
}

Axes AxesOf(const Operation& operation, const Shape& extents) {
  Labels labels;
  Axes axes;
  for (const Side side : kSides) {
    for (const auto& [label, stride] : operation.views[side].entries) {
      const auto index = std::ranges::find(labels, label) - labels.begin();
      if (index == std::ssize(labels)) {
        labels.push_back(label);
        axes.push_back({extents[label]});
      }
      axes[index].stride[side] = stride;
    }
  }
  return Simplify(std::move(axes));
}

Product ProductOf(const Operation& operation, const Shape& extents) {
  Product product{AxesOf(operation, extents), operation.views[kSideB].dtype};
  for (const Side side : kSides) product.far_bytes[side] = operation.views[side].far_bytes;
  // A complex sum is done on the parts, since multiplying by 1 + 0i would turn an infinity's other
  // part into NaN.
  if (operation.kind == Operation::Kind::kSum && IsComplex(operation.views[kSideA].dtype)) {
    for (Axis& axis : product.axes) {
      for (int64_t& stride : axis.stride) stride *= 2;
    }
    product.axes.push_back({2, {1, 0, 1}});
    product.axes = Simplify(std::move(product.axes));
  }
  return product;
}

std::vector<int64_t> KeyOf(const Product& product, int threads) {
  std::vector<int64_t> key = {static_cast<int64_t>(product.dtype), threads};
  for (const double bytes : product.far_bytes)
    key.push_back(static_cast<int64_t>(std::min(bytes, 1e18)));
  for (const Axis& axis : product.axes)
    key.insert(key.end(), {axis.extent, axis.stride[0], axis.stride[1], axis.stride[2]});
  return key;
}

}  // namespace einloom
