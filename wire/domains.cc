#include "wire/domains.h"

#include <fmt/format.h>

#include <memory>
#include <utility>
#include <variant>

#include "base/refuse.h"
#include "wire/tensors.h"

namespace einloom::wire {
// Inline, so that the templates of codec.h find these too.
inline namespace {

// One alternative of a variant, which a decoder chooses if the message has it. Otherwise null.
template <typename T>
T* Choice(const Codec& codec, auto& variant, bool is_in_message) {
  return !codec.encodes && is_in_message ? &variant.template emplace<T>()
         : codec.encodes                 ? std::get_if<T>(&variant)
                                         : nullptr;
}

#define EINLOOM_CHOICE(Type, name, what)                             \
  if (auto* chosen = Choice<Type>(codec, ours, theirs.has_##name())) \
  return EINLOOM_FIELD_AS(*chosen, name, what)

void Carry(Codec& codec, std::vector<int64_t>& ours, v1::AttributeValue::Ints& theirs) {
  EINLOOM_FIELD(ours, values);
}

void Carry(Codec& codec, std::vector<double>& ours, v1::AttributeValue::Floats& theirs) {
  EINLOOM_FIELD(ours, values);
}

void Carry(Codec& codec, std::vector<std::string>& ours, v1::AttributeValue::Strings& theirs) {
  EINLOOM_FIELD_AS(ours, values, "attribute's value");
}

void Carry(Codec& codec, graph::Dim& ours, v1::ValueType::Dim& theirs) {
  EINLOOM_CHOICE(int64_t, size, "size");
  EINLOOM_CHOICE(std::string, name, "dimension");
}

void Carry(Codec& codec, registry::TensorType& ours, v1::ValueType& theirs) {
  EINLOOM_SAME(dtype);
  EINLOOM_FIELD_AS(ours.type_name, type_name, "type");
  EINLOOM_FIELD(ours.dims, shape);
}

void Carry(Codec& codec, OperatorUse& ours, v1::OperatorUse& theirs) {
  EINLOOM_SAME(domain);
  EINLOOM_FIELD_AS(ours.name, name, "operator");
  EINLOOM_SAME(opset);
  EINLOOM_SAME(result_count);
  EINLOOM_FIELD_AS(ours.attributes, attributes, "attribute");
}

void CarrySpec(const Codec& codec, std::shared_ptr<const v1::DomainSpec>& ours, auto& theirs) {
  if (codec.encodes && ours) *theirs.mutable_spec() = *ours;
  if (!codec.encodes && theirs.has_spec()) ours = std::make_shared<v1::DomainSpec>(theirs.spec());
}

void Carry(Codec& codec, ExportedVersion& ours, v1::DomainExport::Version& theirs) {
  EINLOOM_SAME(version);
  EINLOOM_SAME(registered);
  EINLOOM_FIELD_AS(ours.master, master, "master file");
  CarrySpec(codec, ours.spec, theirs);
}

void Carry(Codec& codec, registry::PendingCheck& ours, v1::InferResponse::Pending& theirs) {
  EINLOOM_SAME(file);
  EINLOOM_SAME(line);
  EINLOOM_SAME(text);
}

void Carry(Codec& codec, od::NamedText& ours, v1::GenerateResponse::File& theirs) {
  EINLOOM_SAME(name);
  EINLOOM_SAME(text);
}

void Carry(Codec& codec, std::optional<Tensor>& ours, v1::CallRequest::Argument& theirs) {
  codec.tensor = fmt::format("argument {}", codec.index);
  EINLOOM_FIELD(ours, tensor);
}

}  // namespace

void Carry(Codec& codec, CallMode& ours, v1::CallMode& theirs) {
  constexpr std::array kCallModes = {std::pair(CallMode::kCompile, v1::CALL_MODE_COMPILE),
                                     std::pair(CallMode::kCompile, v1::CALL_MODE_UNSPECIFIED),
                                     std::pair(CallMode::kCompute, v1::CALL_MODE_COMPUTE)};
  CarryEnum(codec, kCallModes, ours, theirs);
}

void Carry(Codec& codec, graph::Attribute& ours, v1::AttributeValue& theirs) {
  EINLOOM_CHOICE(int64_t, int_value, "value");
  EINLOOM_CHOICE(double, float_value, "value");
  EINLOOM_CHOICE(std::string, string_value, "attribute's value");
  EINLOOM_CHOICE(std::vector<int64_t>, ints, "value");
  EINLOOM_CHOICE(std::vector<double>, floats, "value");
  EINLOOM_CHOICE(std::vector<std::string>, strings, "value");
  EINLOOM_CHOICE(Tensor, tensor, "value");
  if (!codec.encodes) Refuse("{} has no value", codec.tensor);
  Refuse("a subgraph or a list of tensors can't be sent to a daemon as an attribute");
}

void Carry(Codec& codec, std::vector<graph::Dim>& ours, v1::ValueType::Dims& theirs) {
  EINLOOM_FIELD(ours, dims);
}

void Carry(Codec& codec, DomainRef& ours, v1::DomainRef& theirs) {
  EINLOOM_FIELD_AS(ours.name, name, "domain");
  EINLOOM_SAME(version);
}

void Carry(Codec& codec, DomainInfo& ours, v1::DomainInfo& theirs) {
  EINLOOM_SAME(name);
  EINLOOM_SAME(id);
  EINLOOM_SAME(version);
  EINLOOM_SAME(registered);
  EINLOOM_SAME(description);
  EINLOOM_SAME(operator_count);
  EINLOOM_SAME(damaged);
}

void Carry(Codec& codec, Registration& ours, v1::RegisterDomainResponse& theirs) {
  EINLOOM_SAME(changed);
  EINLOOM_SAME(faults);
  if (ours.faults.empty()) EINLOOM_SAME(domain);
}

void Carry(Codec& codec, RegisteredDomain& ours, v1::GetDomainResponse& theirs) {
  EINLOOM_FIELD(ours.info, domain);
  EINLOOM_SAME(opcodes);
  EINLOOM_SAME(master);
  CarrySpec(codec, ours.spec, theirs);
}

void Carry(Codec& codec, DomainExport& ours, v1::DomainExport& theirs) {
  if (codec.encodes) theirs.set_format(kExportFormat);
  if (theirs.format() != kExportFormat) {
    Refuse("the export has format {}, and this einloom knows only format {}", theirs.format(),
           kExportFormat);
  }
  EINLOOM_SAME(versions);
}

void Carry(Codec& codec, DomainImport& ours, v1::ImportDomainResponse& theirs) {
  EINLOOM_SAME(domain);
  EINLOOM_SAME(added);
}

void Carry(Codec& codec, std::optional<registry::TensorType>& ours,
           v1::InferRequest::Argument& theirs) {
  codec.tensor = fmt::format("argument {}", codec.index);
  if (!codec.encodes && theirs.has_value()) ours = {.value = Tensor()};
  if (ours && ours->value) return EINLOOM_FIELD(*ours->value, value);
  EINLOOM_FIELD(ours, type);
}

void Carry(Codec& codec, InferRequest& ours, v1::InferRequest& theirs) {
  EINLOOM_SAME(op);
  EINLOOM_SAME(arguments);
}

void Carry(Codec& codec, InferResult& ours, v1::InferResponse& theirs) {
  EINLOOM_SAME(results);
  EINLOOM_SAME(pending);
}

void Carry(Codec& codec, GenerateRequest& ours, v1::GenerateRequest& theirs) {
  CarrySpec(codec, ours.spec, theirs);
  if (!ours.spec) EINLOOM_SAME(domain);
  EINLOOM_FIELD_AS(ours.master, master, "master file");
  EINLOOM_FIELD_AS(ours.options.cpp_namespace, cpp_namespace, "namespace");
  EINLOOM_FIELD(ours.options.stem, stem);
}

void Carry(Codec& codec, GenerateResult& ours, v1::GenerateResponse& theirs) {
  EINLOOM_SAME(files);
  EINLOOM_SAME(master);
}

void Carry(Codec& codec, CallRequest& ours, v1::CallRequest& theirs) {
  EINLOOM_SAME(op);
  EINLOOM_SAME(mode);
  EINLOOM_SAME(repeat);
  EINLOOM_SAME(dump);
  EINLOOM_SAME(arguments);
}

void Carry(Codec& codec, CallResult& ours, v1::CallResponse& theirs) {
  EINLOOM_SAME(seconds);
  EINLOOM_SAME(dump);
  EINLOOM_SAME(results);
}

}  // namespace einloom::wire
