#include "engine/registry/attributes.h"

#include <type_traits>
#include <utility>

#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/graph/graph.h"
#include "engine/registry/rule_inputs.h"
#include "od/cpp/describe.h"
#include "od/cpp/runtime/call.h"

namespace einloom::registry {

graph::Attributes CompleteAttributes(const v1::OperatorSpec& op, const graph::Attributes& given) {
  namespace rules = od::rules;
  const std::vector<rules::AttributeInfo> declared = od::DescribeAttributes(op);
  std::vector<std::optional<rules::Attribute>> checked;
  try {
    checked = rules::CheckAttributes(declared, RuleAttributes(declared, given));
  } catch (const rules::RuleError& error) {
    Refuse("{}: {}", op.name(), error.what());
  }
  graph::Attributes complete;
  for (size_t i = 0; i < declared.size(); ++i) {
    const auto convert = [&]<typename T>(T& held) -> graph::Attribute {
      if constexpr (std::is_same_v<T, rules::TensorType> || std::is_same_v<T, rules::Subgraph>) {
        return given.find(declared[i].name)->second;  // These have no defaults.
      } else if constexpr (std::is_same_v<T, rules::PrimeType>) {
        const std::optional<DType> dtype = DTypeOf(held);
        return dtype ? graph::OnnxTypeCode(*dtype) : kOnnxVoid;
      } else if constexpr (std::is_same_v<T, bool>) {
        return int64_t{held};
      } else {
        return std::move(held);
      }
    };
    if (checked[i]) complete.emplace(declared[i].name, std::visit(convert, *checked[i]));
  }
  return complete;
}

}  // namespace einloom::registry
