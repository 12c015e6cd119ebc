#include "engine/ops/body/keywords.h"

#include <algorithm>

#include "einloom/v1/domain_spec.pb.h"
#include "engine/graph/graph.h"

namespace einloom::ops::body {
namespace {

template <typename T>
Object ObjectOf(Stage& stage, const T& item) {
  if constexpr (std::is_arithmetic_v<T>) {
    return Known(item);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return item;
  } else if constexpr (requires { item.size(); }) {
    std::vector<Object> items;
    items.reserve(item.size());
    for (const auto& each : item) items.push_back(ObjectOf(stage, each));
    return stage.NewList(std::move(items));
  } else {
    return Unusable{"is a graph, which a body can't use"};
  }
}

Object ReadAttribute(Stage& stage, const v1::AttributeSpec& spec, const graph::Attribute& attribute,
                     const TensorBinder& bind) {
  if (const auto* tensor = std::get_if<Tensor>(&attribute)) return bind(spec.name(), *tensor);
  if (spec.type() == v1::AttributeSpec::BOOL) return Known(std::get<int64_t>(attribute) != 0);
  if (spec.type() == v1::AttributeSpec::PRIME_TYPE)
    return *std::ranges::find(kAllDTypes, std::get<int64_t>(attribute), graph::OnnxTypeCode);
  return std::visit([&](const auto& item) { return ObjectOf(stage, item); }, attribute);
}

}  // namespace

void BindKeywords(Stage& stage, const OperatorCall& call, const v1::FunctionSpec& body,
                  std::vector<Object>& arguments, const TensorBinder& bind) {
  for (const std::string& keyword : body.keywords()) {
    const auto spec = std::ranges::find(call.op->attributes(), keyword, &v1::AttributeSpec::name);
    const auto given = call.attributes.find(keyword);
    const bool absent = spec == call.op->attributes().end() || given == call.attributes.end();
    arguments.push_back(absent ? None() : ReadAttribute(stage, *spec, given->second, bind));
  }
}

}  // namespace einloom::ops::body
