// Reads a DomainSpec, as JSON or in protobuf's binary form, and validates it. A valid one is turned
// into C++ and registered, and its operators are inferred and called.
#include <google/protobuf/stubs/logging.h>

#include <memory>
#include <string>
#include <vector>

#include "einloom/v1/domain_spec.pb.h"
#include "od/spec_io.h"
#include "od/validate.h"
#include "tests/fuzz/harness.h"

namespace einloom::fuzz {
namespace {

constexpr int kMostOperators = 2;
constexpr uint32_t kMostArguments = 8;

graph::Attributes RequiredAttributes(const v1::OperatorSpec& op) {
  graph::Attributes attributes;
  for (const v1::AttributeSpec& spec : op.attributes()) {
    if (!spec.required()) continue;
    graph::Attribute& value = attributes[spec.name()] = int64_t{1};
    if (spec.type() == v1::AttributeSpec::STRING) value = "ij,jk";
    if (spec.type() == v1::AttributeSpec::INTS) value = std::vector<int64_t>{1, 1};
    if (spec.type() == v1::AttributeSpec::FLOATS) value = std::vector<double>{0.5};
    if (spec.type() == v1::AttributeSpec::STRINGS) value = std::vector<std::string>{"a"};
  }
  return attributes;
}

void Use(Engine& engine, const std::string& domain, const v1::OperatorSpec& op, size_t dice) {
  const OperatorUse use{.domain = {domain},
                        .name = op.name(),
                        .opset = op.since_version(),
                        .attributes = RequiredAttributes(op)};
  const size_t count = std::min(op.arg_num(), kMostArguments);
  // Nothing known, and then sizes that are named, known and unknown.
  for (const registry::TensorType& type :
       {registry::TensorType{}, {DType::kFloat32, std::vector<graph::Dim>{"n", 2, {}}}}) {
    Accepts([&] { engine.Infer({use, {count, type}}, Briefly()); });
  }
  for (const Shape& shape : {Shape{2}, Shape{2, 2}, Shape{2, 2, 2, 2}}) {
    const Tensor tensor =
        FilledTensor(dice % 4 == 0 ? DType::kInt64 : DType::kFloat32, shape, engine.budget());
    // Compiling takes a hundred times as long as all the rest.
    const CallMode mode = dice % 31 == 0 ? CallMode::kCompile : CallMode::kCompute;
    Accepts([&] { engine.Call({use, {count, tensor}, mode}, Briefly()); });
  }
}

void Try(std::string_view bytes) {
  const auto spec = std::make_shared<v1::DomainSpec>();
  if (!spec->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    try {
      *spec = od::SpecFromJson(bytes, "input.json");
    } catch (const Error&) {
      return;
    }
  }
  if (!od::Validate(*spec).empty()) return;
  const size_t dice = Dice(bytes);
  if (dice % 3 == 0) {
    Require(od::CanonicalBytes(od::SpecFromJson(od::SpecToJson(*spec), "again.json")) ==
                od::CanonicalBytes(*spec),
            "a valid spec is the same after a trip through JSON");
  }
  Engine engine(SmallEngine());
  Accepts([&] { engine.Generate({.spec = spec}); });
  if (!Accepts([&] { engine.RegisterDomain(*spec); })) return;
  for (int i = 0; i < std::min(spec->operators_size(), kMostOperators); ++i) {
    Use(engine, spec->name(), spec->operators(i), dice);
  }
}

}  // namespace

FUZZ_HOOK int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const google::protobuf::LogSilencer quiet;  // It logs each string that is not UTF-8.
  Try({data, size});
  return 0;
}

}  // namespace einloom::fuzz
