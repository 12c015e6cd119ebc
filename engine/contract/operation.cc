#include "engine/contract/operation.h"

#include <algorithm>
#include <cstdlib>
#include <span>

namespace einloom {
namespace {

// The labels that Simplify has joined in a summed axis, innermost first.
Labels LabelsOf(const Axis& axis, const Operation& product, const Shape& extents) {
  const auto& [a, b, c] = product.views;
  Labels labels;
  for (int64_t length = 1; length < axis.extent; length *= extents[labels.back()]) {
    const auto next = std::ranges::find_if(a.entries, [&](const View::Entry& entry) {
      return entry.stride == axis.stride[kSideA] * length &&
             b.StrideOf(entry.label) == axis.stride[kSideB] * length && !c.Has(entry.label) &&
             std::ranges::count(labels, entry.label) == 0;
    });
    if (next == a.entries.end()) break;
    labels.push_back(next->label);
  }
  return labels;
}

// The summed ones among `axes`, as the fixed sum has them. Nothing if they are other axes.
std::optional<Axes> InFixedOrder(const Axes& axes, const Operation& product, const Shape& extents) {
  const std::vector<FixedSum::Part>& parts = product.fixed_sum->parts;
  Axes ordered;
  Labels wanted;
  for (const FixedSum::Part& part : parts)
    wanted.insert(wanted.end(), part.labels.begin(), part.labels.end());
  // In a single block only the order of the labels matters, and not which of them are joined.
  const bool is_one_block = std::ranges::all_of(
      parts, [](const FixedSum::Part& part) { return part.block == part.extent; });
  int64_t spare = 1;
  for (const FixedSum::Part& part : parts) spare *= part.extent;
  for (std::span<const Label> left(wanted); !left.empty();) {
    const FixedSum::Part* part = is_one_block ? nullptr : &parts[ordered.size()];
    Labels labels;
    const auto axis = std::ranges::find_if(axes, [&](const Axis& it) {
      if (!it.summed()) return false;
      labels = LabelsOf(it, product, extents);
      if (part != nullptr) return labels == part->labels;
      return !labels.empty() && labels.size() <= left.size() &&
             std::ranges::equal(labels, left.first(labels.size()));
    });
    if (axis == axes.end() || spare % axis->extent != 0) return std::nullopt;
    ordered.emplace_back(*axis).block = part != nullptr ? part->block : axis->extent;
    spare /= axis->extent;
    left = left.subspan(labels.size());
  }
  // A chunk may have cut a summed label.
  if (spare != 1 || std::ranges::count_if(axes, &Axis::summed) != std::ssize(ordered))
    return std::nullopt;
  return ordered;
}

// Where the result is no wider, an integer's sign makes no difference, and more kernels serve.
DType StoredType(DType dtype, DType result) {
  if (KindOf(dtype) != DTypeKind::kInteger || ElementSize(dtype) < ElementSize(result))
    return dtype;
  return ElementSize(dtype) == 1   ? DType::kInt8
         : ElementSize(dtype) == 2 ? DType::kInt16
                                   : SumTypeOf(dtype);
}

}  // namespace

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

bool Operation::Sums() const {
  const auto is_kept = [&](const View::Entry& entry) { return views[kSideC].Has(entry.label); };
  return !std::ranges::all_of(views[kSideA].entries, is_kept) ||
         !std::ranges::all_of(views[kSideB].entries, is_kept);
}

View OnesFor(DType dtype, Semiring semiring) {
  if (semiring != Semiring::kPlusTimes) return {.place = {Place::Kind::kZero}, .dtype = dtype};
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
  Product product{.axes = AxesOf(operation, extents),
                  .dtype = operation.dtype,
                  .runs = operation.runs,
                  .semiring = operation.semiring};
  if (operation.fixed_sum && operation.fixed_sum->key.empty())
    product.sum = InFixedOrder(product.axes, operation, extents);
  Axis parts{2};
  for (const Side side : kSides) {
    const View& view = operation.views[side];
    product.far_bytes[side] = view.far_bytes;
    product.stored[side] = view.dtype;
    if (operation.dtype == SumTypeOf(operation.dtype) &&
        KindOf(operation.dtype) == DTypeKind::kInteger)
      product.stored[side] = StoredType(view.dtype, operation.views[kSideC].dtype);
    if (IsComplex(operation.dtype) || !IsComplex(view.dtype)) continue;
    product.stored[side] = RealPartOf(view.dtype);
    parts.stride[side] = 1;
    for (Axis& axis : product.axes) axis.stride[side] *= 2;
    if (!product.sum) continue;
    for (Axis& axis : *product.sum) axis.stride[side] *= 2;
  }
  if (parts.summed()) return product;
  product.axes.push_back(parts);
  product.axes = Simplify(std::move(product.axes));
  return product;
}

FixedSum SumOf(const Operation& product, const Shape& extents, const Target& target) {
  const Product shape = ProductOf(product, extents);
  const Blocking blocking = ChooseBlocking(shape, target);
  FixedSum sum;
  bool is_plain = SumsPlainly(blocking);
  for (Axis axis : UnswappedAxes(blocking)) {
    if (!axis.summed() || !is_plain) continue;
    for (const Side side : kSides)
      axis.stride[side] /=
          IsComplex(product.views[side].dtype) && !IsComplex(product.dtype) ? 2 : 1;
    // Such axes can't be told apart by their strides.
    if (axis.stride[kSideA] == 0 ||
        (axis.stride[kSideB] == 0 && product.kind == Operation::Kind::kMultiply))
      is_plain = false;
    sum.parts.push_back({LabelsOf(axis, product, extents), axis.extent, axis.block});
  }
  if (!is_plain) sum.key = KeyOf(shape, target.threads);
  return sum;
}

bool KeepsSum(const Operation& product, const Shape& extents, int threads) {
  if (!product.fixed_sum) return true;
  const Product shape = ProductOf(product, extents);
  return shape.sum || KeyOf(shape, threads) == product.fixed_sum->key;
}

DType TypeOfParts(const Operation& product) {
  const DType dtype = product.views[kSideC].dtype;
  return IsComplex(dtype) ? dtype : product.dtype;
}

std::vector<int64_t> KeyOf(const Product& product, int threads) {
  std::vector<int64_t> key = {
      static_cast<int64_t>(product.dtype), static_cast<int64_t>(product.semiring), threads,
      std::ssize(product.axes), static_cast<int64_t>(std::min(product.runs, 1e18))};
  for (const DType dtype : product.stored) key.push_back(static_cast<int64_t>(dtype));
  for (const double bytes : product.far_bytes)
    key.push_back(static_cast<int64_t>(std::min(bytes, 1e18)));
  for (const Axis& axis : product.axes)
    key.insert(key.end(), {axis.extent, axis.stride[0], axis.stride[1], axis.stride[2]});
  if (!product.sum) return key;
  key.push_back(std::ssize(*product.sum));
  for (const Axis& axis : *product.sum)
    key.insert(key.end(), {axis.block, axis.stride[0], axis.stride[1]});
  return key;
}

}  // namespace einloom
