#include "engine/registry/rule_inputs.h"

#include <fmt/format.h>

#include <type_traits>
#include <utility>

#include "engine/core/element.h"
#include "engine/graph/graph.h"
#include "od/cpp/runtime/run.h"

namespace einloom::registry {
namespace {

namespace rules = od::rules;

rules::Element ElementAt(const Tensor& tensor, int64_t position) {
  int64_t offset = 0;
  for (size_t axis = tensor.shape.size(); axis-- > 0 && position > 0;) {
    offset += position % tensor.shape[axis] * tensor.strides[axis];
    position /= tensor.shape[axis];
  }
  return VisitDType(tensor.dtype, [&]<typename T>(T) -> rules::Element {
    const T element = static_cast<const T*>(tensor.data)[offset];
    if constexpr (kIsComplex<T>) {
      rules::Fail("a rule can't read complex numbers");
    } else if constexpr (std::is_same_v<T, BoolByte>) {
      return element.byte != 0;
    } else if constexpr (std::is_integral_v<T>) {
      if (!std::in_range<int64_t>(element)) rules::Fail("an element overflows 64 bits with a sign");
      return static_cast<int64_t>(element);
    } else {
      return ConvertElement<double>(element);
    }
  });
}

rules::Attribute RuleAttribute(const std::string& name, const graph::Attribute& attribute) {
  const auto convert = [&]<typename T>(const T& held) -> rules::Attribute {
    if constexpr (std::is_same_v<T, Tensor>) {
      return ConstantType(held);
    } else if constexpr (std::is_same_v<T, graph::Subgraph>) {
      return rules::Subgraph{};
    } else if constexpr (std::is_constructible_v<rules::Attribute, T>) {
      return held;
    } else {
      if (held.empty()) return std::vector<int64_t>();
      throw rules::RuleError(fmt::format("the attribute '{}' can't be a list of tensors or graphs",
                                         rules::OneLine(name, 80)));
    }
  };
  return std::visit(convert, attribute);
}

}  // namespace

rules::PrimeType PrimeTypeOf(std::optional<DType> dtype) {
  return static_cast<rules::PrimeType>(dtype ? static_cast<int>(*dtype) + 1 : 0);
}

std::optional<DType> DTypeOf(rules::PrimeType type) {
  if (type == rules::PrimeType::kUnknown || type > rules::PrimeType::kComplex64)
    return std::nullopt;
  return static_cast<DType>(static_cast<int>(type) - 1);
}

rules::TensorType ConstantType(const Tensor& tensor) {
  return {PrimeTypeOf(tensor.dtype),
          std::vector<rules::Dim>(tensor.shape.begin(), tensor.shape.end()),
          [&tensor](int64_t position) {
            rules::Charge(std::ssize(tensor.shape) / 16);
            return ElementAt(tensor, position);
          }};
}

rules::Attributes RuleAttributes(std::span<const rules::AttributeInfo> declared,
                                 const graph::Attributes& given) {
  rules::Attributes attributes;
  for (const auto& [name, attribute] : given) {
    attributes.emplace_hint(attributes.end(), name, RuleAttribute(name, attribute));
  }
  for (const rules::AttributeInfo& info : declared) {
    if (info.type != rules::AttributeType::kPrimeType) continue;
    const auto found = attributes.find(info.name);
    const auto* code = found != attributes.end() ? std::get_if<int64_t>(&found->second) : nullptr;
    if (code == nullptr) continue;
    if (*code == kOnnxVoid) {
      found->second = rules::PrimeType::kVoid;
    } else if (const std::optional<DType> dtype = graph::DTypeOfOnnxCode(*code)) {
      found->second = PrimeTypeOf(dtype);
    }
  }
  return attributes;
}

}  // namespace einloom::registry
