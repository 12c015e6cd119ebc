#include "od/spec_io.h"

#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>

#include <string>

#include "einloom/v1/domain_spec.pb.h"
#include "od/validate.h"

namespace einloom::od {
namespace {

constexpr char kSpec[] = R"({
  "name": "D", "id": 0, "description": "\"é\"\n", "place": {"file": "d.py", "line": 1},
  "types": [{"name": "t", "trait": "ARRAY", "primeTypes": [12], "dims": {"sizes": [-1, "3"]}}],
  "operators": [{
    "name": "OP", "description": "d", "arg_num": 1, "properties": ["EXPR", "ATTR"], "rule": "r",
    "arguments": [{"name": "x", "type": "t", "optional": true}],
    "attributes": [{"name": "a", "type": "FLOATS", "default_value": {"list_value": {"items": [
      {"float_value": "-Infinity"}, {"float_value": 0.1}, {"float_value": "NaN"},
      {"int_value": "-9223372036854775808"}]}}}]}],
  "functions": [{"name": "r", "parameters": ["ctx", "args", "attrs"],
                 "statements": [{"kind": "RETURN", "line": 4, "text": "return"}]}]})";

v1::DomainSpec ReadByProtobuf(const std::string& text) {
  v1::DomainSpec spec;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(text, &spec).ok());
  return spec;
}

TEST(SpecIoTest, AgreesWithProtobufInBothDirections) {
  const v1::DomainSpec spec = SpecFromJson(std::string("\xef\xbb\xbf") + kSpec + "\r\n", "d.json");
  EXPECT_EQ(Validate(spec), Faults{});
  EXPECT_EQ(spec.SerializeAsString(), ReadByProtobuf(kSpec).SerializeAsString());
  EXPECT_EQ(spec.SerializeAsString(), ReadByProtobuf(SpecToJson(spec)).SerializeAsString());
}

TEST(SpecIoTest, TheDeepestValidSpecSurvivesJsonAndARequest) {
  v1::DomainSpec spec = SpecFromJson(kSpec, "d.json");
  v1::Statement* statement = spec.mutable_functions(0)->mutable_statements(0);
  statement->set_kind(v1::Statement::EVALUATE);
  v1::Expression* node = statement->add_operands();
  for (int depth = 2; depth < kMaxNesting; ++depth) {
    node->set_kind(v1::Expression::LIST);
    node = node->add_operands();
  }
  node->set_kind(v1::Expression::LIST);
  ASSERT_EQ(Validate(spec), Faults{});
  const std::string bytes = spec.SerializeAsString();
  EXPECT_EQ(SpecFromJson(SpecToJson(spec), "d.json").SerializeAsString(), bytes);

  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  constexpr int kWrappingMessages = 4;
  stream.SetRecursionLimit(stream.GetDefaultRecursionLimit() - kWrappingMessages);
  EXPECT_TRUE(v1::DomainSpec().ParseFromCodedStream(&stream));

  node->add_operands()->set_kind(v1::Expression::LIST);
  EXPECT_EQ(Validate(spec).size(), 1);
}

TEST(SpecIoTest, PlacesAndSpelledOutDefaultsAreNotContent) {
  const v1::DomainSpec spec = SpecFromJson(kSpec, "d.json");
  v1::DomainSpec other = spec;
  other.mutable_place()->set_file("moved.py");
  other.mutable_functions(0)->mutable_statements(0)->set_line(40);
  v1::OperatorSpec& op = *other.mutable_operators(0);
  op.mutable_arguments(0)->mutable_place()->set_line(9);
  op.mutable_properties()->SwapElements(0, 1);
  op.set_category("EXPR");
  op.set_res_num(1);
  op.set_since_version(1);
  EXPECT_EQ(CanonicalBytes(other), CanonicalBytes(spec));
  op.set_description("changed");
  EXPECT_NE(CanonicalBytes(other), CanonicalBytes(spec));
}

}  // namespace
}  // namespace einloom::od
