// Protobuf's own JSON code doesn't serve here: its printer gives up at 64 levels, which a rule can
// pass, and its parser stops at the first fault and often can't say where that is. So this maps
// between nlohmann-json and the messages by reflection.
#include "od/spec_io.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <vector>

#include "einloom/v1/domain_spec.pb.h"
#include "od/properties.h"
#include "od/report.h"
#include "od/text.h"
#include "od/validate.h"

namespace einloom::od {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using Json = nlohmann::ordered_json;

// Well past kMaxNesting, so that the validator, which knows the source's lines, refuses most of
// what is too deep. This limit only protects the stack from protobuf's recursion.
constexpr size_t kMaxDepth = 500;

template <typename Number>
std::optional<Number> Parse(std::string_view text) {
  Number number;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<int64_t> AsInteger(const Json& value) {
  if (value.is_string()) return Parse<int64_t>(value.get_ref<const std::string&>());
  if (value.is_number_integer()) return Parse<int64_t>(value.dump());
  if (!value.is_number_float()) return std::nullopt;
  const double real = value;
  if (std::abs(real) > 0x1p53 || real != std::floor(real)) return std::nullopt;
  return static_cast<int64_t>(real);
}

std::optional<double> AsReal(const Json& value) {
  if (value.is_string()) return Parse<double>(value.get_ref<const std::string&>());
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

// Sets a field that is not a message, or adds to it. False if the value doesn't suit it.
bool Store(const Json& value, const FieldDescriptor* field, Message* message) {
  const Reflection& reflection = *message->GetReflection();
  const auto put = [&](auto set, auto add, const auto& item) {
    (reflection.*(field->is_repeated() ? add : set))(message, field, item);
    return true;
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      // Later versions of protobuf overload SetString.
      using Setter = void (Reflection::*)(Message*, const FieldDescriptor*, std::string) const;
      return value.is_string() && put(static_cast<Setter>(&Reflection::SetString),
                                      &Reflection::AddString, value.get<std::string>());
    case FieldDescriptor::CPPTYPE_BOOL:
      return value.is_boolean() &&
             put(&Reflection::SetBool, &Reflection::AddBool, value.get<bool>());
    case FieldDescriptor::CPPTYPE_DOUBLE: {
      const std::optional<double> real = AsReal(value);
      return real && put(&Reflection::SetDouble, &Reflection::AddDouble, *real);
    }
    case FieldDescriptor::CPPTYPE_INT64: {
      const std::optional<int64_t> number = AsInteger(value);
      return number && put(&Reflection::SetInt64, &Reflection::AddInt64, *number);
    }
    case FieldDescriptor::CPPTYPE_UINT32: {
      const int64_t number = AsInteger(value).value_or(-1);
      return std::in_range<uint32_t>(number) &&
             put(&Reflection::SetUInt32, &Reflection::AddUInt32, static_cast<uint32_t>(number));
    }
    case FieldDescriptor::CPPTYPE_ENUM: {
      const int64_t number = AsInteger(value).value_or(-1);
      const auto* item = value.is_string()
                             ? field->enum_type()->FindValueByName(value.get<std::string>())
                         : std::in_range<int>(number)
                             ? field->enum_type()->FindValueByNumber(static_cast<int>(number))
                             : nullptr;
      return item != nullptr && put(&Reflection::SetEnum, &Reflection::AddEnum, item);
    }
    default:
      return false;
  }
}

std::string Expected(const FieldDescriptor* field) {
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      return "a string";
    case FieldDescriptor::CPPTYPE_BOOL:
      return "true or false";
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return "a number";
    case FieldDescriptor::CPPTYPE_INT64:
      return "an integer of 64 bits";
    case FieldDescriptor::CPPTYPE_UINT32:
      return "an integer from 0 to 4294967295";
    case FieldDescriptor::CPPTYPE_ENUM: {
      std::string names = "one of";
      for (int i = 1; i < field->enum_type()->value_count(); ++i) {
        names.append(" ").append(field->enum_type()->value(i)->name());
      }
      return names;
    }
    default:
      return "an object";
  }
}

// Fills a message from the parser's events. After a fault it skips the value, and goes on.
class Reader : public nlohmann::json_sax<Json> {
 public:
  Reader(std::string_view text, std::string_view file_name, Message& root)
      : text_(text), file_name_(file_name), root_(root) {}

  Faults TakeFaults() { return report_.Take(); }

  bool null() override { return Scalar(nullptr); }
  bool boolean(bool value) override { return Scalar(value); }
  bool number_integer(int64_t value) override { return Scalar(value); }
  bool number_unsigned(uint64_t value) override { return Scalar(value); }
  bool number_float(double value, const std::string&) override { return Scalar(value); }
  bool string(std::string& value) override { return Scalar(std::move(value)); }
  bool binary(binary_t&) override { return false; }

  bool start_object(size_t) override {
    if (skipped_ == 0 && frames_.empty()) {
      frames_.push_back({&root_});
      return true;
    }
    const FieldDescriptor* field = BeginValue();
    if (field == nullptr) return Skip();
    if (NeedsList() || field->message_type() == nullptr) return Mismatch("an object") && Skip();
    if (frames_.size() == kMaxDepth) {
      report_.Add(Where(),
                  "it nests more than {} deep; split long chains of 'elif' or of operators",
                  kMaxNesting);
      return Skip();
    }
    Message* parent = frames_.back().message;
    const Reflection& reflection = *parent->GetReflection();
    frames_.push_back({field->is_repeated() ? reflection.AddMessage(parent, field)
                                            : reflection.MutableMessage(parent, field)});
    return true;
  }

  bool key(std::string& name) override {
    if (skipped_ > 0) return true;
    Frame& frame = frames_.back();
    frame.field = nullptr;
    const google::protobuf::Descriptor& type = *frame.message->GetDescriptor();
    const FieldDescriptor* field = type.FindFieldByName(name);
    if (field == nullptr) field = type.FindFieldByCamelcaseName(name);
    if (field == nullptr) {
      std::string names;
      for (int i = 0; i < type.field_count(); ++i) names.append(" ").append(type.field(i)->name());
      report_.Add(Where(), "{} has no field {}; it has{}", type.name(), Quoted(name), names);
    } else if (!frame.seen.insert(field).second) {
      report_.Add(Where(), "the field {} is given twice", Quoted(name));
    } else if (const auto* choice = field->containing_oneof();
               choice != nullptr &&
               frame.message->GetReflection()->HasOneof(*frame.message, choice)) {
      report_.Add(Where(), "a {} has one value, and {} is a second", type.name(), Quoted(name));
    } else {
      frame.field = field;
    }
    return true;
  }

  bool end_object() override {
    if (!EndSkipped()) frames_.pop_back();
    return true;
  }

  bool start_array(size_t) override {
    if (BeginValue() == nullptr) return Skip();
    if (!NeedsList()) return Mismatch("a list") && Skip();
    frames_.back().items = 0;
    return true;
  }

  bool end_array() override {
    if (!EndSkipped()) frames_.back().items = -1;
    return true;
  }

  bool parse_error(size_t position, const std::string&, const Json::exception& error) override {
    const std::string_view before = text_.substr(0, position > 0 ? position - 1 : 0);
    std::string_view why = error.what();
    why.remove_prefix(why.find("] ") + 2);
    if (const size_t dash = why.find(" - "); dash != std::string_view::npos) {
      why.remove_prefix(dash + 3);
    }
    report_.Add(fmt::format("{}:{}", file_name_, std::ranges::count(before, '\n') + 1),
                "not valid JSON: {}", Printable(why));
    return false;
  }

 private:
  struct Frame {
    Message* message;
    const FieldDescriptor* field = nullptr;  // Null after a bad key.
    int items = -1;                          // How many have begun, while inside the field's list.
    std::set<const FieldDescriptor*> seen;
  };

  std::string Where() const {
    JsonPath path;
    for (const Frame& frame : frames_) {
      if (frame.field != nullptr) path.Push(frame.field->name(), frame.items - 1);
    }
    const std::string text = path.Text();
    return fmt::format("{}{}{}", file_name_, text.empty() ? "" : ": ", text);
  }

  // The field that the next value is for, or null if it is to be skipped.
  const FieldDescriptor* BeginValue() {
    if (skipped_ > 0) return nullptr;
    if (frames_.empty()) {
      report_.Add(Where(), "a {} is a JSON object", root_.GetDescriptor()->name());
      return nullptr;
    }
    if (frames_.back().items >= 0) ++frames_.back().items;
    return frames_.back().field;
  }

  bool NeedsList() const { return frames_.back().field->is_repeated() && frames_.back().items < 0; }

  bool Mismatch(std::string_view found) {
    report_.Add(Where(), "expected {}, not {}",
                NeedsList() ? "a list" : Expected(frames_.back().field), found);
    return true;
  }

  bool Skip() {
    ++skipped_;
    return true;
  }

  bool EndSkipped() {
    if (skipped_ == 0) return false;
    --skipped_;
    return true;
  }

  bool Scalar(const Json& value) {
    const FieldDescriptor* field = BeginValue();
    if (field == nullptr || (value.is_null() && frames_.back().items < 0)) return true;
    if (!NeedsList() && Store(value, field, frames_.back().message)) return true;
    return Mismatch(Printable(value.dump()));
  }

  const std::string_view text_;
  const std::string_view file_name_;
  Message& root_;
  std::vector<Frame> frames_;
  int64_t skipped_ = 0;  // How many of the open objects and lists are being skipped.
  Report report_;
};

Json MessageToJson(const Message& message);

// `index` counts only in a repeated field.
Json ValueToJson(const Message& message, const FieldDescriptor* field, int index) {
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field->is_repeated() ? (reflection.*repeated)(message, field, index)
                                : (reflection.*single)(message, field);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      return get(&Reflection::GetString, &Reflection::GetRepeatedString);
    case FieldDescriptor::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case FieldDescriptor::CPPTYPE_UINT32:
      return get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return std::to_string(get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
    case FieldDescriptor::CPPTYPE_ENUM:
      return get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name();
    case FieldDescriptor::CPPTYPE_DOUBLE: {
      const double real = get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
      if (std::isfinite(real)) return real;
      return std::isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity";
    }
    default:
      return MessageToJson(field->is_repeated()
                               ? reflection.GetRepeatedMessage(message, field, index)
                               : reflection.GetMessage(message, field));
  }
}

Json MessageToJson(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  Json object = Json::object();
  for (const FieldDescriptor* field : fields) {
    Json& value = object[field->name()];
    if (!field->is_repeated()) {
      value = ValueToJson(message, field, 0);
      continue;
    }
    for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
      value.push_back(ValueToJson(message, field, i));
    }
  }
  return object;
}

void Normalise(v1::Expression& node) {
  if (node.constant().value_case() == v1::Constant::VALUE_NOT_SET) node.clear_constant();
  for (v1::Expression& operand : *node.mutable_operands()) Normalise(operand);
}

void Normalise(v1::Statement& node) {
  node.clear_line();
  node.clear_text();
  for (v1::Expression& operand : *node.mutable_operands()) Normalise(operand);
  for (v1::Statement& inner : *node.mutable_body()) Normalise(inner);
  for (v1::Statement& inner : *node.mutable_else_body()) Normalise(inner);
}

void Normalise(v1::OperatorSpec& op) {
  op.clear_place();
  for (v1::ArgumentSpec& argument : *op.mutable_arguments()) argument.clear_place();
  for (v1::AttributeSpec& attribute : *op.mutable_attributes()) attribute.clear_place();
  const uint32_t bits = PropertyBits(op.properties());
  op.clear_properties();
  for (const std::string_view name : kProperties) {
    if ((bits & PropertyBit(name)) != 0) op.add_properties(std::string(name));
  }
  if (op.category() == ImpliedCategory(bits)) op.clear_category();
  if (op.display_name() == op.name()) op.clear_display_name();
  if (op.res_num() == 1) op.clear_res_num();
  if (op.since_version() == 1) op.clear_since_version();
}

}  // namespace

v1::DomainSpec SpecFromJson(std::string_view text, std::string_view file_name) {
  v1::DomainSpec spec;
  ReadJson(text, file_name, spec);
  return spec;
}

std::string SpecToJson(const v1::DomainSpec& spec) {
  return MessageToJson(spec).dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void ReadJson(std::string_view text, std::string_view file_name, Message& message) {
  text = WithoutBom(text, file_name);
  Reader reader(text, file_name, message);
  Json::sax_parse(text, &reader);
  RefuseIfAny(reader.TakeFaults());
}

std::string WriteJson(const Message& message) {
  return MessageToJson(message).dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string CanonicalBytes(const v1::DomainSpec& spec) {
  v1::DomainSpec copy = spec;
  copy.DiscardUnknownFields();
  copy.clear_place();
  for (v1::TypeSpec& type : *copy.mutable_types()) type.clear_place();
  for (v1::OperatorSpec& op : *copy.mutable_operators()) Normalise(op);
  for (v1::FunctionSpec& function : *copy.mutable_functions()) {
    function.clear_place();
    for (v1::Statement& statement : *function.mutable_statements()) Normalise(statement);
  }
  // With no maps and no unknown fields, protobuf writes the fields in the order of their numbers.
  return copy.SerializeAsString();
}

}  // namespace einloom::od
