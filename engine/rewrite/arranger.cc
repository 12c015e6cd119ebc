#include "engine/rewrite/arranger.h"

#include <algorithm>

#include "engine/ops/primitive.h"
#include "engine/rewrite/transposes.h"

namespace einloom::rewrite {
namespace {

constexpr double kLargeBytes = 1024;  // Transposing less takes about as long as starting a node.

// The twins of a diagonal's label have numbers of their own, below 0.
Label TwinAt(size_t axis) { return -1 - static_cast<Label>(axis); }

// Or -1 if it isn't fixed.
int64_t FixedSize(const Labelled& tensor, const Labels& labels) {
  Shape sizes;
  for (const Label label : labels) sizes.push_back(tensor.sizes.at(label).fixed);
  return std::ranges::count(sizes, -1) > 0 ? -1 : ElementCount(sizes);
}

template <typename Item>
std::vector<int64_t> PermutationOf(const std::vector<Item>& from, const std::vector<Item>& to) {
  std::vector<int64_t> order;
  order.reserve(to.size());
  for (const Item& item : to) order.push_back(std::ranges::find(from, item) - from.begin());
  return order;
}

}  // namespace

bool AxisSize::IsSurely(const AxisSize& other) const {
  if (fixed >= 0 || other.fixed >= 0) return fixed == other.fixed;
  return (!symbol.empty() && symbol == other.symbol) ||
         (tensor == other.tensor && axis == other.axis);
}

Labels Labelled::labels() const {
  Labels all;
  for (const Labels& axis : axes) all.insert(all.end(), axis.begin(), axis.end());
  return all;
}

Grouping Apart(const Labels& labels, const Labels& present) {
  Grouping axes;
  for (const Label label : labels) axes.push_back(Has(present, label) ? Labels{label} : Labels());
  return axes;
}

Labelled Arranger::Take(const Network::Operand& operand) {
  Labelled tensor{.name = operand.name, .owned = operand.owned};
  std::vector<std::pair<Label, Label>> diagonals;
  Shape shape;
  for (size_t axis = 0; axis < operand.dims.size(); ++axis) {
    const auto* size = std::get_if<int64_t>(&operand.dims[axis]);
    const auto* symbol = std::get_if<std::string>(&operand.dims[axis]);
    Label label = operand.labels[axis];
    tensor.axes.emplace_back();
    if (size != nullptr && *size == 1) continue;
    if (tensor.sizes.contains(label)) label = diagonals.emplace_back(label, TwinAt(axis)).second;
    tensor.axes.back() = {label};
    tensor.sizes[label] = {size != nullptr ? *size : -1, symbol != nullptr ? *symbol : "",
                           operand.name, static_cast<int64_t>(axis)};
    shape.push_back(tensor.sizes[label].fixed);
  }
  if (operand.value) tensor.value = Reshape(ops::Constant(*operand.value), shape);
  for (const auto& [label, twin] : diagonals) TakeDiagonal(tensor, label, twin);
  return tensor;
}

// With the two axes joined, the diagonal is every (n + 1)th element.
void Arranger::TakeDiagonal(Labelled& tensor, Label label, Label twin) {
  Labels order = tensor.labels();
  std::erase(order, twin);
  const Labels left = order;
  const int64_t position = std::ranges::find(order, label) - order.begin();
  order.insert(order.begin() + position + 1, twin);
  Transpose(tensor, order);
  Grouping joined = Apart(left, left);
  joined[position].push_back(twin);
  const int64_t size = tensor.sizes.at(label).fixed;
  if (tensor.value) {
    Shape shape;
    for (const Labels& axis : joined) shape.push_back(FixedSize(tensor, axis));
    tensor.value =
        Slice(Reshape(tensor.value, shape), static_cast<int>(position), 0, size, size + 1);
    tensor.name.clear();
  } else {
    const std::string step =
        size >= 0 ? writer_.Integers({size + 1})
                  : writer_.Add("Add", {SizeOf(tensor, {label}), writer_.Integers({1})});
    tensor.name =
        writer_.Add("Slice", {Shaped(tensor, joined), writer_.Integers({0}),
                              writer_.Integers({INT64_MAX}), writer_.Integers({position}), step});
  }
  tensor.axes = Apart(left, left);
  tensor.sizes.erase(twin);
}

std::string Arranger::SizeOf(const Labelled& tensor, const Labels& labels) {
  Shape fixed;
  std::string product;
  const auto multiply = [&](const std::string& factor) {
    product = product.empty() ? factor : writer_.Add("Mul", {product, factor});
  };
  for (const Label label : labels) {
    const AxisSize& size = tensor.sizes.at(label);
    if (size.fixed >= 0) {
      fixed.push_back(size.fixed);
      continue;
    }
    std::string& shape = shapes_[size.tensor];
    if (shape.empty()) shape = writer_.Add("Shape", {size.tensor});
    std::string& read = sizes_[{size.tensor, size.axis}];
    if (read.empty()) read = writer_.Add("Gather", {shape, writer_.Integers({size.axis})});
    multiply(read);
  }
  if (product.empty() || !fixed.empty()) multiply(writer_.Integers({ElementCount(fixed)}));
  return product;
}

std::string Arranger::ShapeFor(const Labelled& tensor, const Grouping& axes) {
  Shape shape;
  for (const Labels& axis : axes) shape.push_back(FixedSize(tensor, axis));
  if (std::ranges::count(shape, -1) <= 1) return writer_.Integers(shape);
  std::vector<std::string> sizes;
  for (const Labels& axis : axes) sizes.push_back(SizeOf(tensor, axis));
  return writer_.Add("Concat", std::move(sizes), {{"axis", int64_t{0}}});
}

std::string Arranger::Shaped(const Labelled& tensor, const Grouping& axes) {
  if (axes == tensor.axes && !tensor.name.empty()) return tensor.name;
  Shape shape;
  for (const Labels& axis : axes) shape.push_back(FixedSize(tensor, axis));
  if (tensor.value && (tensor.owned || tensor.name.empty()))
    return writer_.Weight(ops::Evaluator::Current().Evaluate({Reshape(tensor.value, shape)})[0]);
  // Otherwise a size of 0 would mean the size that the axis had.
  constexpr int64_t kHasAllowZero = 14;
  graph::Attributes attributes;
  if (std::ranges::count(shape, -1) > 1 && writer_.opset() >= kHasAllowZero)
    attributes["allowzero"] = int64_t{1};
  // ONNX Runtime would move the Reshape before the Transpose, which then has many axes and is slow.
  const std::string source = large_transposes_.contains(tensor.name)
                                 ? writer_.Add("Flatten", {tensor.name}, {{"axis", int64_t{0}}})
                                 : tensor.name;
  return writer_.Add("Reshape", {source, ShapeFor(tensor, axes)}, std::move(attributes));
}

void Arranger::Transpose(Labelled& tensor, const Labels& order) {
  const Labels old = tensor.labels();
  if (old == order) return;
  if (tensor.value) {
    const std::vector<int64_t> permutation = PermutationOf(old, order);
    tensor.value = Permute(tensor.value, {permutation.begin(), permutation.end()});
    tensor.name.clear();
    tensor.axes = Apart(order, order);
    return;
  }
  const bool has_twins = std::ranges::min(old) < 0;
  const Labels stop = has_twins ? Labels() : ChooseRoute(old, order, extents_).stop;
  if (!stop.empty()) AddTranspose(tensor, stop);
  AddTranspose(tensor, order);
}

void Arranger::AddTranspose(Labelled& tensor, const Labels& order) {
  const Labels old = tensor.labels();
  // Runtimes transpose few axes much faster than many.
  const Grouping after = CommonRuns(old, order);
  Grouping before = after;
  std::ranges::sort(before, {}, [&](const Labels& run) { return std::ranges::find(old, run[0]); });
  tensor.name =
      writer_.Add("Transpose", {Shaped(tensor, before)}, {{"perm", PermutationOf(before, after)}});
  tensor.axes = after;
  auto bytes = static_cast<double>(ElementSize(tensor.narrow ? dtype_ : working));
  for (const Label label : order) {
    const int64_t fixed = tensor.sizes.at(label).fixed;
    const int64_t guess = label >= 0 ? extents_[label] : 1;
    bytes *= static_cast<double>(fixed >= 0 ? fixed : guess);
  }
  transposed_bytes += bytes;
  if (bytes >= kLargeBytes) large_transposes_.insert(tensor.name);
}

void Arranger::Expand(Labelled& tensor, Label label, const Labelled& other) {
  const Labels labels = tensor.labels();
  const int64_t axis = std::ranges::find(labels, label) - labels.begin();
  Grouping wanted = Apart(labels, {label});
  wanted.erase(wanted.begin(), wanted.begin() + axis);
  std::vector<std::string> sizes;
  for (const Labels& each : wanted) sizes.push_back(SizeOf(other, each));
  const std::string shape = writer_.Add("Concat", std::move(sizes), {{"axis", int64_t{0}}});
  tensor.name = writer_.Add("Expand", {Shaped(tensor, Apart(labels, labels)), shape});
  tensor.axes = Apart(labels, labels);
  tensor.sizes[label] = {other.sizes.at(label).fixed, "", tensor.name, axis};
}

void Arranger::Equalise(Labelled& first, Labelled& second, Label label) {
  if (first.sizes.at(label).IsSurely(second.sizes.at(label))) return;
  if (first.sizes.at(label).fixed < 0) Expand(first, label, second);
  if (second.sizes.at(label).fixed < 0) Expand(second, label, first);
}

}  // namespace einloom::rewrite
