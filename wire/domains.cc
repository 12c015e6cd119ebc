#include "wire/domains.h"

#include <fmt/format.h>

#include <memory>
#include <utility>
#include <variant>

#include "base/refuse.h"
#include "wire/tensors.h"

namespace einloom::wire {
namespace {

using registry::TensorType;

struct AttributeEncoder {
  void operator()(int64_t value) const { message.set_int_value(value); }
  void operator()(double value) const { message.set_float_value(value); }
  void operator()(const std::string& value) const {
    message.set_string_value(CheckUtf8(value, "the attribute's value"));
  }
  void operator()(const Tensor& value) const { *message.mutable_tensor() = send(value); }
  void operator()(const std::vector<int64_t>& values) const {
    message.mutable_ints()->mutable_values()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<double>& values) const {
    message.mutable_floats()->mutable_values()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<std::string>& values) const {
    v1::AttributeValue::Strings& strings = *message.mutable_strings();
    for (const std::string& value : values) {
      strings.add_values(CheckUtf8(value, "the attribute's value"));
    }
  }
  void operator()(const auto& /*value*/) const {
    Refuse("a subgraph or a list of tensors can't be sent to a daemon as an attribute");
  }

  v1::AttributeValue& message;
  const SendTensor& send;
};

template <typename List>
auto ItemsOf(const List& list) {
  return std::vector(list.values().begin(), list.values().end());
}

graph::Attribute DecodeAttribute(const std::string& name, const v1::AttributeValue& message,
                                 const FindTensor& find, MemoryBudget& budget) {
  if (message.has_int_value()) return message.int_value();
  if (message.has_float_value()) return message.float_value();
  if (message.has_string_value()) return message.string_value();
  if (message.has_ints()) return ItemsOf(message.ints());
  if (message.has_floats()) return ItemsOf(message.floats());
  if (message.has_strings()) return ItemsOf(message.strings());
  const std::string field = fmt::format("the attribute {:?}", name);
  if (!message.has_tensor()) Refuse(field + " has no value");
  return DecodeField(field, message.tensor(), find, budget);
}

v1::OperatorUse EncodeUse(const OperatorUse& op, const SendTensor& send) {
  v1::OperatorUse message;
  *message.mutable_domain() = Encode(op.domain);
  message.set_name(CheckUtf8(op.name, "the operator"));
  message.set_opset(op.opset);
  *message.mutable_attributes() = EncodeAttributes(op.attributes, send);
  message.set_result_count(op.result_count);
  return message;
}

OperatorUse DecodeUse(const v1::OperatorUse& message, const FindTensor& find,
                      MemoryBudget& budget) {
  OperatorUse op{.domain = Decode(message.domain()),
                 .name = message.name(),
                 .opset = message.opset(),
                 .result_count = message.result_count()};
  op.attributes = DecodeAttributes(message.attributes(), find, budget);
  return op;
}

std::string NameOfArgument(size_t index) { return fmt::format("argument {}", index); }

}  // namespace

AttributeMessages EncodeAttributes(const graph::Attributes& attributes, const SendTensor& send) {
  AttributeMessages messages;
  for (const auto& [name, value] : attributes) {
    std::visit(AttributeEncoder{messages[CheckUtf8(name, "the attribute")], send}, value);
  }
  return messages;
}

graph::Attributes DecodeAttributes(const AttributeMessages& messages, const FindTensor& find,
                                   MemoryBudget& budget) {
  graph::Attributes attributes;
  for (const auto& [name, value] : messages) {
    attributes[name] = DecodeAttribute(name, value, find, budget);
  }
  return attributes;
}

v1::ValueType EncodeType(const TensorType& type) {
  v1::ValueType message;
  if (type.dtype) message.set_dtype(EncodeDType(*type.dtype));
  message.set_type_name(CheckUtf8(type.type_name, "the type"));
  if (!type.dims) return message;
  v1::ValueType::Dims& shape = *message.mutable_shape();
  for (const graph::Dim& dim : *type.dims) {
    v1::ValueType::Dim& added = *shape.add_dims();
    if (const auto* size = std::get_if<int64_t>(&dim)) added.set_size(*size);
    if (const auto* name = std::get_if<std::string>(&dim)) {
      added.set_name(CheckUtf8(*name, "the dimension"));
    }
  }
  return message;
}

TensorType DecodeType(const v1::ValueType& message) {
  TensorType type{.dtype = DecodeDType(message.dtype()), .type_name = message.type_name()};
  if (!message.has_shape()) return type;
  std::vector<graph::Dim>& dims = type.dims.emplace();
  for (const v1::ValueType::Dim& dim : message.shape().dims()) {
    graph::Dim& added = dims.emplace_back();
    if (dim.has_size()) added = dim.size();
    if (dim.has_name()) added = dim.name();
  }
  return type;
}

v1::DomainRef Encode(const DomainRef& ref) {
  v1::DomainRef message;
  message.set_name(CheckUtf8(ref.name, "the domain"));
  message.set_version(ref.version);
  return message;
}

DomainRef Decode(const v1::DomainRef& message) { return {message.name(), message.version()}; }

v1::DomainInfo Encode(const DomainInfo& info) {
  v1::DomainInfo message;
  message.set_name(info.name);
  message.set_id(info.id);
  message.set_version(info.version);
  message.set_registered(info.registered);
  message.set_description(info.description);
  message.set_operator_count(info.operator_count);
  message.set_damaged(info.damaged);
  return message;
}

DomainInfo Decode(const v1::DomainInfo& message) {
  return {.name = message.name(),
          .id = message.id(),
          .version = message.version(),
          .registered = message.registered(),
          .description = message.description(),
          .operator_count = message.operator_count(),
          .damaged = message.damaged()};
}

v1::RegisterDomainResponse Encode(const Registration& result) {
  v1::RegisterDomainResponse message;
  if (result.faults.empty()) *message.mutable_domain() = Encode(result.domain);
  message.set_changed(result.changed);
  message.mutable_faults()->Add(result.faults.begin(), result.faults.end());
  return message;
}

Registration Decode(const v1::RegisterDomainResponse& message) {
  return {.faults = {message.faults().begin(), message.faults().end()},
          .domain = Decode(message.domain()),
          .changed = message.changed()};
}

v1::GetDomainResponse Encode(const RegisteredDomain& domain) {
  v1::GetDomainResponse message;
  *message.mutable_domain() = Encode(domain.info);
  *message.mutable_spec() = *domain.spec;
  for (const auto& [name, opcode] : domain.opcodes) (*message.mutable_opcodes())[name] = opcode;
  message.set_master(domain.master);
  return message;
}

RegisteredDomain Decode(const v1::GetDomainResponse& message) {
  return {.info = Decode(message.domain()),
          .spec = std::make_shared<v1::DomainSpec>(message.spec()),
          .opcodes = {message.opcodes().begin(), message.opcodes().end()},
          .master = message.master()};
}

v1::DomainExport Encode(const DomainExport& domain) {
  v1::DomainExport message;
  message.set_format(kExportFormat);
  for (const ExportedVersion& each : domain.versions) {
    v1::DomainExport::Version& added = *message.add_versions();
    added.set_version(each.version);
    added.set_registered(each.registered);
    added.set_master(CheckUtf8(each.master, "the master file"));
    if (each.spec) *added.mutable_spec() = *each.spec;
  }
  return message;
}

DomainExport Decode(const v1::DomainExport& message) {
  if (message.format() != kExportFormat) {
    Refuse("the export has format {}, and this einloom knows only format {}", message.format(),
           kExportFormat);
  }
  DomainExport domain;
  for (const v1::DomainExport::Version& each : message.versions()) {
    domain.versions.push_back(
        {each.version(), each.registered(), each.master(),
         each.has_spec() ? std::make_shared<v1::DomainSpec>(each.spec()) : nullptr});
  }
  return domain;
}

v1::ImportDomainResponse Encode(const DomainImport& result) {
  v1::ImportDomainResponse message;
  *message.mutable_domain() = Encode(result.domain);
  message.set_added(result.added);
  return message;
}

DomainImport Decode(const v1::ImportDomainResponse& message) {
  return {Decode(message.domain()), message.added()};
}

v1::InferRequest Encode(const InferRequest& request, const SendTensor& send) {
  v1::InferRequest message;
  *message.mutable_op() = EncodeUse(request.op, send);
  for (const std::optional<TensorType>& type : request.arguments) {
    v1::InferRequest::Argument& added = *message.add_arguments();
    if (!type) continue;
    if (type->value) {
      *added.mutable_value() = send(*type->value);
    } else {
      *added.mutable_type() = EncodeType(*type);
    }
  }
  return message;
}

InferRequest Decode(const v1::InferRequest& message, const FindTensor& find, MemoryBudget& budget) {
  InferRequest request{.op = DecodeUse(message.op(), find, budget)};
  for (const v1::InferRequest::Argument& argument : message.arguments()) {
    std::optional<TensorType> type;
    if (argument.has_type()) type = DecodeType(argument.type());
    if (argument.has_value()) {
      type = {.value = DecodeField(NameOfArgument(request.arguments.size()), argument.value(), find,
                                   budget)};
    }
    request.arguments.push_back(std::move(type));
  }
  return request;
}

v1::InferResponse Encode(const InferResult& result) {
  v1::InferResponse message;
  for (const TensorType& type : result.results) *message.add_results() = EncodeType(type);
  for (const registry::PendingCheck& check : result.pending) {
    v1::InferResponse::Pending& added = *message.add_pending();
    added.set_file(check.file);
    added.set_line(check.line);
    added.set_text(check.text);
  }
  return message;
}

InferResult Decode(const v1::InferResponse& message) {
  InferResult result;
  for (const v1::ValueType& type : message.results()) result.results.push_back(DecodeType(type));
  for (const v1::InferResponse::Pending& check : message.pending()) {
    result.pending.push_back({check.file(), check.line(), check.text()});
  }
  return result;
}

v1::GenerateRequest Encode(const GenerateRequest& request) {
  v1::GenerateRequest message;
  if (request.spec) {
    *message.mutable_spec() = *request.spec;
  } else {
    *message.mutable_domain() = Encode(request.domain);
  }
  message.set_master(CheckUtf8(request.master, "the master file"));
  message.set_cpp_namespace(CheckUtf8(request.options.cpp_namespace, "the namespace"));
  message.set_stem(CheckUtf8(request.options.stem, "the stem"));
  return message;
}

GenerateRequest Decode(const v1::GenerateRequest& message) {
  return {.domain = Decode(message.domain()),
          .spec = message.has_spec() ? std::make_shared<v1::DomainSpec>(message.spec()) : nullptr,
          .master = message.master(),
          .options = {.cpp_namespace = message.cpp_namespace(), .stem = message.stem()}};
}

v1::GenerateResponse Encode(const GenerateResult& result) {
  v1::GenerateResponse message;
  for (const od::NamedText& file : result.files) {
    v1::GenerateResponse::File& added = *message.add_files();
    added.set_name(file.name);
    added.set_text(file.text);
  }
  message.set_master(result.master);
  return message;
}

GenerateResult Decode(const v1::GenerateResponse& message) {
  GenerateResult result{.master = message.master()};
  for (const auto& file : message.files()) result.files.push_back({file.name(), file.text()});
  return result;
}

v1::CallRequest Encode(const CallRequest& request, const SendTensor& send) {
  v1::CallRequest message;
  *message.mutable_op() = EncodeUse(request.op, send);
  for (const std::optional<Tensor>& tensor : request.arguments) {
    v1::CallRequest::Argument& added = *message.add_arguments();
    if (tensor) *added.mutable_tensor() = send(*tensor);
  }
  message.set_mode(EncodeEnum(kCallModes, request.mode));
  message.set_repeat(request.repeat);
  message.set_dump(EncodeEnum(kDumpStages, request.dump));
  return message;
}

CallRequest Decode(const v1::CallRequest& message, const FindTensor& find, MemoryBudget& budget) {
  CallRequest request{.op = DecodeUse(message.op(), find, budget),
                      .mode = DecodeEnum(kCallModes, message.mode(), "mode"),
                      .repeat = message.repeat(),
                      .dump = DecodeEnum(kDumpStages, message.dump(), "dump")};
  for (const v1::CallRequest::Argument& argument : message.arguments()) {
    const std::string name = NameOfArgument(request.arguments.size());
    std::optional<Tensor>& added = request.arguments.emplace_back();
    if (argument.has_tensor()) added = DecodeField(name, argument.tensor(), find, budget);
  }
  return request;
}

v1::CallResponse Encode(const CallResult& result, const SendTensors& send) {
  v1::CallResponse message;
  message.set_seconds(result.seconds);
  message.set_dump(CheckUtf8(result.dump, "the dump"));
  for (v1::Tensor& sent : send(result.results)) *message.add_results() = std::move(sent);
  return message;
}

CallResult Decode(const v1::CallResponse& message, const ReceiveTensor& receive) {
  CallResult result{.seconds = message.seconds(), .dump = message.dump()};
  for (const v1::Tensor& tensor : message.results()) result.results.push_back(receive(tensor));
  return result;
}

}  // namespace einloom::wire
