// Each message starts as its struct's rest, and then gets the fields that the struct has. Large
// tensors are placed last, once the size of everything else is known.
#include <fmt/format.h>

#include <array>
#include <variant>

#include "engine/graph/onnx_file.h"
#include "engine/graph/onnx_messages.h"

namespace einloom::graph {
namespace {

// Smaller tensors stay inside, where other tools' shape inference expects to find them.
constexpr int64_t kLeastExternalBytes = 1024;
// Any tensor starts on a cache line, and a large one on a page, so that a reader can map it alone.
constexpr int64_t kCacheLine = 64;
constexpr int64_t kPage = 4096;
constexpr int64_t kLeastPagedBytes = 1 << 20;
// Raw data also needs a tag and a length, and lengthens the lengths of the messages around it.
constexpr int64_t kFramingBytes = 64;

template <typename Proto, typename Struct>
void StartNamed(const Struct& from, Proto& proto) {
  ParseInto(from.rest, proto);
  if (!from.name.empty()) proto.set_name(from.name);
}

template <typename Proto, typename Struct>
void PutDomainAndOverload(const Struct& from, Proto& proto) {
  if (!from.domain.empty()) proto.set_domain(from.domain);
  if (!from.overload.empty()) proto.set_overload(from.overload);
}

// Lists that are unchanged stay as they were read: in their order, and with their unknown fields.
void PutOpsets(const std::map<std::string, int64_t>& opsets,
               Repeated<pb::OperatorSetIdProto>& imports) {
  if (OpsetsIn(imports) == opsets) return;
  imports.Clear();
  for (const auto& [domain, version] : opsets) {
    pb::OperatorSetIdProto& entry = *imports.Add();
    entry.set_domain(domain);
    entry.set_version(version);
  }
}

void PutEntry(const std::string& key, const std::string& value,
              Repeated<pb::StringStringEntryProto>& entries) {
  pb::StringStringEntryProto& entry = *entries.Add();
  entry.set_key(key);
  entry.set_value(value);
}

void PutDims(const std::vector<Dim>& dims, pb::TensorShapeProto& shape) {
  if (shape.dim_size() != std::ssize(dims)) shape.clear_dim();
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    auto& dim = axis < shape.dim_size() ? *shape.mutable_dim(axis) : *shape.add_dim();
    if (DimIn(dim) == dims[axis]) continue;
    dim.clear_value();
    if (const auto* size = std::get_if<int64_t>(&dims[axis])) dim.set_dim_value(*size);
    if (const auto* name = std::get_if<std::string>(&dims[axis])) dim.set_dim_param(*name);
  }
}

void PutInfos(const std::vector<TensorInfo>& infos, Repeated<pb::ValueInfoProto>& list) {
  for (const TensorInfo& info : infos) {
    pb::ValueInfoProto& proto = *list.Add();
    StartNamed(info, proto);
    if (!info.dtype && !info.dims && !proto.type().has_tensor_type()) continue;
    pb::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
    if (info.dtype) {
      type.set_elem_type(static_cast<int32_t>(OnnxTypeCode(*info.dtype)));
    } else if (DTypeOfOnnxCode(type.elem_type())) {
      type.clear_elem_type();
    }
    if (info.dims) {
      PutDims(*info.dims, *type.mutable_shape());
    } else {
      type.clear_shape();
    }
  }
}

class Writer {
 public:
  explicit Writer(const Model& model) {
    ParseInto(model.rest, proto_);
    proto_.set_ir_version(model.ir_version);
    if (!model.producer_name.empty()) proto_.set_producer_name(model.producer_name);
    if (!model.producer_version.empty()) proto_.set_producer_version(model.producer_version);
    if (MetadataIn(proto_.metadata_props()) != model.metadata) {
      proto_.clear_metadata_props();
      for (const auto& [key, value] : model.metadata)
        PutEntry(key, value, *proto_.mutable_metadata_props());
    }
    PutOpsets(model.graph.opsets, *proto_.mutable_opset_import());
    PutGraph(model.graph, *proto_.mutable_graph());
    for (const Function& function : model.functions) PutFunction(function, *proto_.add_functions());
  }

  OnnxBytes Finish(const std::string& location, const WriteOptions& options) {
    auto size = static_cast<int64_t>(proto_.ByteSizeLong());
    for (const Large& large : large_) size += std::ssize(large.bytes.view) + kFramingBytes;
    OnnxBytes result;
    if (size > std::min<int64_t>(options.max_inline_bytes, INT_MAX)) {
      result.external = MoveOut(location);
    } else {
      for (const auto& [proto, bytes] : large_)
        proto->set_raw_data(bytes.view.data(), bytes.view.size());
    }
    if (proto_.ByteSizeLong() > INT_MAX) {
      throw Error(ErrorCode::kResourceExhausted,
                  "the model passes protobuf's limit of 2 GiB, even without its large tensors");
    }
    result.file = proto_.SerializeAsString();
    return result;
  }

 private:
  struct Large {
    pb::TensorProto* proto;
    Bytes bytes;
  };

  std::vector<Bytes> MoveOut(const std::string& location) {
    static constexpr std::array<char, kPage> kZeros{};
    std::vector<Bytes> pieces;
    int64_t end = 0;
    for (const auto& [proto, bytes] : large_) {
      const int64_t size = std::ssize(bytes.view);
      const int64_t offset = RoundUp(end, size >= kLeastPagedBytes ? kPage : kCacheLine);
      if (offset > end) pieces.push_back({{kZeros.data(), static_cast<size_t>(offset - end)}});
      pieces.push_back(bytes);
      end = offset + size;
      proto->set_data_location(kExternalLocation);
      Repeated<pb::StringStringEntryProto>& entries = *proto->mutable_external_data();
      entries.Clear();
      PutEntry("location", location, entries);
      PutEntry("offset", std::to_string(offset), entries);
      PutEntry("length", std::to_string(size), entries);
    }
    return pieces;
  }

  void PutBytes(const Bytes& bytes, pb::TensorProto& proto) {
    if (std::ssize(bytes.view) >= kLeastExternalBytes) {
      large_.push_back({&proto, bytes});
    } else {
      proto.set_raw_data(std::string(bytes.view));
    }
  }

  void PutTensor(const Tensor& tensor, pb::TensorProto& proto) {
    const Tensor dense = ToRowMajor(tensor);
    proto.set_data_type(static_cast<int32_t>(OnnxTypeCode(dense.dtype)));
    proto.mutable_dims()->Assign(dense.shape.begin(), dense.shape.end());
    const auto size = static_cast<size_t>(ByteSize(dense.dtype, dense.shape));
    PutBytes({{static_cast<const char*>(dense.data), size}, dense.owner}, proto);
  }

  void PutInitializer(const Initializer& initializer, pb::GraphProto& graph) {
    if (initializer.is_sparse) {
      pb::SparseTensorProto& sparse = *graph.add_sparse_initializer();
      ParseInto(initializer.rest, sparse);
      sparse.mutable_values()->set_name(initializer.name);
      return;
    }
    pb::TensorProto& proto = *graph.add_initializer();
    StartNamed(initializer, proto);
    if (initializer.unsupported.empty()) {
      PutTensor(initializer.tensor, proto);
    } else if (!initializer.unsupported_data.view.empty()) {
      PutBytes(initializer.unsupported_data, proto);
    }
  }

  void PutGraph(const Graph& graph, pb::GraphProto& proto) {
    StartNamed(graph, proto);
    PutInfos(graph.inputs, *proto.mutable_input());
    PutInfos(graph.outputs, *proto.mutable_output());
    PutInfos(graph.intermediates, *proto.mutable_value_info());
    for (const Initializer& initializer : graph.initializers) PutInitializer(initializer, proto);
    for (const Node& node : graph.nodes) PutNode(node, *proto.add_node());
  }

  void PutFunction(const Function& function, pb::FunctionProto& proto) {
    StartNamed(function, proto);
    PutDomainAndOverload(function, proto);
    for (const TensorInfo& input : function.body.inputs) proto.add_input(input.name);
    for (const TensorInfo& output : function.body.outputs) proto.add_output(output.name);
    for (const std::string& name : function.attributes) proto.add_attribute(name);
    for (const Node& node : function.body.nodes) PutNode(node, *proto.add_node());
    PutInfos(function.body.intermediates, *proto.mutable_value_info());
    PutOpsets(function.body.opsets, *proto.mutable_opset_import());
    PutAttributes(function.defaults, function.notes, *proto.mutable_attribute_proto());
  }

  void PutNode(const Node& node, pb::NodeProto& proto) {
    SubgraphsOf(node);  // For its refusal of a null one.
    StartNamed(node, proto);
    PutDomainAndOverload(node, proto);
    proto.set_op_type(node.op_type);
    for (const std::string& input : node.inputs) proto.add_input(input);
    for (const std::string& output : node.outputs) proto.add_output(output);
    PutAttributes(node.attributes, node.notes, *proto.mutable_attribute());
  }

  void PutAttributes(const Attributes& attributes, const AttributeNotes& notes,
                     Repeated<pb::AttributeProto>& list) {
    std::map<std::string_view, std::pair<const Attribute*, const AttributeNote*>> all;
    for (const auto& [name, value] : attributes) all[name].first = &value;
    for (const auto& [name, note] : notes) {
      // A pass that removes or replaces an attribute need not know of its note.
      const bool stands_alone = !note.reference.empty() || !note.unsupported.empty();
      if (stands_alone != attributes.contains(name)) all[name].second = &note;
    }
    for (const auto& [name, parts] : all) {
      const auto [value, note] = parts;
      pb::AttributeProto& proto = *list.Add();
      if (note != nullptr) ParseInto(note->rest, proto);
      if (note != nullptr && !note->reference.empty()) proto.set_ref_attr_name(note->reference);
      proto.set_name(std::string(name));
      if (value != nullptr) proto.set_type(PutValue(*value, proto));
    }
  }

  AttributeType PutValue(const Attribute& value, pb::AttributeProto& proto) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      PutTensor(*tensor, *proto.mutable_t());
      return kTensor;
    }
    if (const auto* tensors = std::get_if<std::vector<Tensor>>(&value)) {
      if (proto.tensors_size() != std::ssize(*tensors)) proto.clear_tensors();
      for (int i = 0; i < std::ssize(*tensors); ++i) {
        PutTensor((*tensors)[i],
                  i < proto.tensors_size() ? *proto.mutable_tensors(i) : *proto.add_tensors());
      }
      return kTensors;
    }
    proto.clear_t();
    proto.clear_tensors();
    if (const auto* graph = std::get_if<Subgraph>(&value)) {
      PutGraph(**graph, *proto.mutable_g());
      return kGraph;
    }
    if (const auto* graphs = std::get_if<std::vector<Subgraph>>(&value)) {
      for (const Subgraph& graph : *graphs) PutGraph(*graph, *proto.add_graphs());
      return kGraphs;
    }
    return PutPlainValue(value, proto);
  }

  static AttributeType PutPlainValue(const Attribute& value, pb::AttributeProto& proto) {
    if (const auto* number = std::get_if<int64_t>(&value)) {
      proto.set_i(*number);
      return kInt;
    }
    if (const auto* number = std::get_if<double>(&value)) {
      proto.set_f(Narrow(*number));
      return kFloat;
    }
    if (const auto* text = std::get_if<std::string>(&value)) {
      proto.set_s(*text);
      return kString;
    }
    if (const auto* numbers = std::get_if<std::vector<int64_t>>(&value)) {
      proto.mutable_ints()->Add(numbers->begin(), numbers->end());
      return kInts;
    }
    if (const auto* numbers = std::get_if<std::vector<double>>(&value)) {
      for (const double number : *numbers) proto.add_floats(Narrow(number));
      return kFloats;
    }
    for (const std::string& text : std::get<std::vector<std::string>>(value))
      proto.add_strings(text);
    return kStrings;
  }

  pb::ModelProto proto_;
  std::vector<Large> large_;
};

}  // namespace

OnnxBytes WriteOnnx(const Model& model, const std::string& location, const WriteOptions& options) {
  return Writer(model).Finish(location, options);
}

}  // namespace einloom::graph
