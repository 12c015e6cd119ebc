#include "engine/ops/definition.h"

#include <gtest/gtest.h>

#include <string>

#include "engine/registry/onnx_domain.h"

namespace einloom::ops {
namespace {

TEST(DefinitionTest, EveryDescribedOperatorIsDefined) {
  const registry::Domain& domain = *registry::OnnxDomain();
  ASSERT_GT(domain.info().operator_count, 0);
  for (const std::string& name : domain.master().operators) {
    const bool retired = domain.FindOperator(name) == nullptr;
    EXPECT_TRUE(retired || OnnxDefinitions().contains(name)) << name;
  }
}

TEST(DefinitionTest, EveryDefinedOperatorIsDescribed) {
  for (const auto& [name, definition] : OnnxDefinitions()) {
    EXPECT_NE(registry::OnnxDomain()->FindOperator(name), nullptr) << name;
    EXPECT_EQ(definition.define == nullptr, definition.kind == Kind::kControlFlow) << name;
  }
}

}  // namespace
}  // namespace einloom::ops
