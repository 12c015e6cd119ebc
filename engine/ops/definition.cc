#include "engine/ops/definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/refuse.h"
#include "engine/graph/visit.h"
#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/onnx/tensor/tensor_operators.h"

namespace einloom::ops {
namespace {

template <typename T>
const T& Get(const graph::Attributes& attributes, std::string_view name) {
  const T* value = graph::FindAttribute<T>(attributes, name);
  if (value != nullptr) return *value;
  throw Error(ErrorCode::kInternal,
              fmt::format("the definition and the description disagree about '{}'", name));
}

template <typename T>
T GetOr(const graph::Attributes& attributes, std::string_view name, T fallback) {
  if (attributes.contains(name)) fallback = Get<T>(attributes, name);
  return fallback;
}

}  // namespace

int64_t TypedNode::Int(std::string_view name) const { return Get<int64_t>(attributes, name); }

double TypedNode::Float(std::string_view name) const { return Get<double>(attributes, name); }

const std::string& TypedNode::String(std::string_view name) const {
  return Get<std::string>(attributes, name);
}

const Tensor& TypedNode::TensorAttribute(std::string_view name) const {
  return Get<Tensor>(attributes, name);
}

std::vector<int64_t> TypedNode::Ints(std::string_view name, std::vector<int64_t> fallback) const {
  return GetOr(attributes, name, std::move(fallback));
}

std::vector<double> TypedNode::Floats(std::string_view name, std::vector<double> fallback) const {
  return GetOr(attributes, name, std::move(fallback));
}

std::vector<std::string> TypedNode::Strings(std::string_view name,
                                            std::vector<std::string> fallback) const {
  return GetOr(attributes, name, std::move(fallback));
}

int AxisOf(int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  Refuse("there is no axis {} in a tensor of rank {}", axis, rank);
}

Axes AxesOf(const std::vector<int64_t>& axes, int rank) {
  Axes found(axes.size());
  std::ranges::transform(axes, found.begin(), [&](int64_t axis) { return AxisOf(axis, rank); });
  return found;
}

Axes AxesBetween(int begin, int end) {
  Axes axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

const Definitions& OnnxDefinitions() {
  static const Definitions kDefinitions = [] {
    Definitions all;
    tensor::AddTensorOperators(all);
    layers::AddLayers(all);
    return all;
  }();
  return kDefinitions;
}

}  // namespace einloom::ops
