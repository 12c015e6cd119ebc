// Each message gives up the fields that its struct has members for, and what is left is the rest.
// An empty string stays behind, so that it is written again only if it was there.
#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <climits>
#include <exception>
#include <set>
#include <utility>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/graph/check_limits.h"
#include "engine/graph/onnx_file.h"
#include "engine/graph/onnx_messages.h"
#include "engine/graph/tensor_reader.h"

namespace einloom::graph {
namespace {

// An exception may not pass through protobuf, so the stream ends early and keeps it.
class PollingStream final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  explicit PollingStream(std::string_view bytes)
      : pieces_(bytes.data(), static_cast<int>(bytes.size()), kWorkOfPoll) {}

  bool Next(const void** data, int* size) override {
    try {
      Poll(ByteCount() - std::exchange(polled_, ByteCount()));
    } catch (const Error&) {
      stop = std::current_exception();
    }
    return !stop && pieces_.Next(data, size);
  }
  void BackUp(int count) override { pieces_.BackUp(count); }
  bool Skip(int count) override { return pieces_.Skip(count); }
  int64_t ByteCount() const override { return pieces_.ByteCount(); }

  std::exception_ptr stop;

 private:
  google::protobuf::io::ArrayInputStream pieces_;
  int64_t polled_ = 0;
};

template <typename Proto>
std::string TakeName(Proto& proto) {
  std::string name = proto.name();
  if (!name.empty()) proto.clear_name();
  return name;
}

// Nodes and functions both have these.
template <typename Proto, typename Struct>
void TakeDomainAndOverload(Proto& proto, Struct& to) {
  if (proto.domain() != kOnnxDomainAlias) to.domain = proto.domain();
  if (!to.domain.empty()) proto.clear_domain();
  to.overload = proto.overload();
  if (!to.overload.empty()) proto.clear_overload();
}

template <typename List, typename Convert>
auto TakeEach(List* list, const Convert& convert) {
  std::vector<decltype(convert(*list->begin()))> items;
  items.reserve(list->size());
  for (auto& item : *list) {
    Poll(std::is_arithmetic_v<std::remove_reference_t<decltype(item)>> ? 1 : kWorkOfNode);
    items.push_back(convert(item));
  }
  list->Clear();
  return items;
}

std::vector<std::string> TakeStrings(Repeated<std::string>* list) {
  return TakeEach(list, [](std::string& text) { return std::move(text); });
}

std::string UnsupportedTypeOf(const pb::TypeProto& type) {
  if (type.has_sequence_type()) return "sequence";
  if (type.has_map_type()) return "map";
  if (type.has_optional_type()) return "optional";
  if (type.has_sparse_tensor_type()) return "sparse tensor";
  if (type.has_opaque_type()) return "opaque";
  const int32_t code = type.tensor_type().elem_type();
  return code == 0 || DTypeOfOnnxCode(code) ? "" : OnnxTypeName(code);
}

// The type stays in the rest as well, because each dimension may have fields of its own.
TensorInfo TakeInfo(pb::ValueInfoProto& proto) {
  TensorInfo info{.name = TakeName(proto), .unsupported = UnsupportedTypeOf(proto.type())};
  const pb::TypeProto::Tensor& type = proto.type().tensor_type();
  info.dtype = DTypeOfOnnxCode(type.elem_type());
  if (type.has_shape()) {
    CheckRank(type.shape().dim_size(), [&] { return fmt::format("the tensor {:?}", info.name); });
    std::vector<Dim>& dims = info.dims.emplace();
    for (const auto& dim : type.shape().dim()) dims.push_back(DimIn(dim));
  }
  info.rest = proto.SerializeAsString();
  return info;
}

// The first version of ONNX had no field for it.
int32_t TypeOf(const pb::AttributeProto& proto) {
  if (proto.type() != kUntyped) return proto.type();
  if (proto.has_f()) return kFloat;
  if (proto.has_i()) return kInt;
  if (proto.has_s()) return kString;
  if (proto.has_t()) return kTensor;
  if (proto.has_g()) return kGraph;
  if (!proto.floats().empty()) return kFloats;
  if (!proto.ints().empty()) return kInts;
  if (!proto.strings().empty()) return kStrings;
  if (!proto.tensors().empty()) return kTensors;
  return proto.graphs().empty() ? kUntyped : kGraphs;
}

std::string UnsupportedTypeOf(const pb::AttributeProto& proto) {
  const int32_t type = TypeOf(proto);
  if (type == kTensor) return graph::UnsupportedTypeOf(proto.t());
  if (type == kTensors) {
    for (const pb::TensorProto& tensor : proto.tensors()) {
      if (std::string name = graph::UnsupportedTypeOf(tensor); !name.empty()) return name;
    }
  }
  if (type == kSparseTensor || type == kSparseTensors) return "sparse tensor";
  if (type == kTypeProto || type == kTypeProtos) return "TypeProto";
  return type > kUntyped && type <= kGraphs ? "" : fmt::format("number {}", type);
}

class Reader {
 public:
  explicit Reader(TensorReader& tensors) : tensors_(tensors) {}

  Model TakeModel(pb::ModelProto& proto) {
    Model model{.graph = TakeGraph(*proto.mutable_graph()),
                .functions = TakeEach(proto.mutable_functions(),
                                      [&](auto& function) { return TakeFunction(function); }),
                .ir_version = proto.ir_version(),
                .producer_name = proto.producer_name(),
                .producer_version = proto.producer_version(),
                .metadata = MetadataIn(proto.metadata_props())};
    model.graph.opsets = OpsetsIn(proto.opset_import());
    proto.clear_graph();
    if (!model.producer_name.empty()) proto.clear_producer_name();
    if (!model.producer_version.empty()) proto.clear_producer_version();
    model.rest = tensors_.SelfContained(proto, Message::kModel);
    return model;
  }

 private:
  Function TakeFunction(pb::FunctionProto& proto) {
    Function function{.name = TakeName(proto)};
    TakeDomainAndOverload(proto, function);
    const auto named = [](std::string& name) { return TensorInfo{.name = std::move(name)}; };
    function.body.inputs = TakeEach(proto.mutable_input(), named);
    function.body.outputs = TakeEach(proto.mutable_output(), named);
    function.body.nodes = TakeNodes(proto.mutable_node());
    function.body.intermediates = TakeEach(proto.mutable_value_info(), TakeInfo);
    function.body.opsets = OpsetsIn(proto.opset_import());
    function.attributes = TakeStrings(proto.mutable_attribute());
    TakeAttributes(*proto.mutable_attribute_proto(), fmt::format("function '{}'", function.name),
                   function.defaults, function.notes);
    function.rest = proto.SerializeAsString();
    return function;
  }

  Graph TakeGraph(pb::GraphProto& proto) {
    Graph graph{.name = TakeName(proto),
                .inputs = TakeEach(proto.mutable_input(), TakeInfo),
                .outputs = TakeEach(proto.mutable_output(), TakeInfo),
                .initializers = TakeEach(proto.mutable_initializer(),
                                         [&](auto& tensor) { return TakeInitializer(tensor); }),
                .nodes = TakeNodes(proto.mutable_node()),
                .intermediates = TakeEach(proto.mutable_value_info(), TakeInfo)};
    for (pb::SparseTensorProto& sparse : *proto.mutable_sparse_initializer()) {
      graph.initializers.push_back(
          {.name = TakeName(*sparse.mutable_values()),
           .tensor = NoElements(),
           .unsupported = "sparse tensor",
           .is_sparse = true,
           .rest = tensors_.SelfContained(sparse, Message::kSparseTensor)});
    }
    proto.clear_sparse_initializer();
    graph.rest = proto.SerializeAsString();
    return graph;
  }

  static Tensor NoElements() { return BorrowTensor(DType::kUint8, {0}, nullptr); }

  Initializer TakeInitializer(pb::TensorProto& proto) {
    const std::string what = fmt::format("the initializer '{}'", proto.name());
    CheckRank(proto.dims_size(), [&] { return std::string_view(what); });
    if (proto.data_type() == 0) Refuse(what + " has no element type");
    Initializer initializer{.tensor = NoElements(), .unsupported = graph::UnsupportedTypeOf(proto)};
    if (initializer.unsupported.empty()) {
      initializer.tensor = tensors_.TakeTensor(proto, what);
    } else {
      initializer.unsupported_data = tensors_.TakeBytes(proto, what);
    }
    initializer.name = TakeName(proto);
    initializer.rest = proto.SerializeAsString();
    return initializer;
  }

  std::vector<Node> TakeNodes(Repeated<pb::NodeProto>* list) {
    return TakeEach(list, [&](pb::NodeProto& proto) {
      Node node{.op_type = proto.op_type(),
                .name = TakeName(proto),
                .inputs = TakeStrings(proto.mutable_input()),
                .outputs = TakeStrings(proto.mutable_output())};
      proto.clear_op_type();
      TakeDomainAndOverload(proto, node);
      TakeAttributes(*proto.mutable_attribute(), Describe(node), node.attributes, node.notes);
      CheckNode(node);
      node.rest = proto.SerializeAsString();
      return node;
    });
  }

  void TakeAttributes(Repeated<pb::AttributeProto>& list, const std::string& owner,
                      Attributes& attributes, AttributeNotes& notes) {
    for (pb::AttributeProto& proto : list) {
      Poll();
      const std::string name = TakeName(proto);
      // Cut short, or a long name would be copied once for each of a node's attributes.
      const std::string what = fmt::format("the attribute '{:.200}' of {:.400}", name, owner);
      if (attributes.contains(name) || notes.contains(name)) Refuse(what + " is given twice");
      AttributeNote note{.reference = proto.ref_attr_name()};
      if (note.reference.empty()) {
        note.unsupported = UnsupportedTypeOf(proto);
        if (note.unsupported.empty()) attributes.emplace(name, TakeValue(proto, what));
      } else {
        proto.clear_ref_attr_name();
      }
      note.rest = tensors_.SelfContained(proto, Message::kAttribute);
      if (!attributes.contains(name) || !note.rest.empty()) notes.emplace(name, std::move(note));
    }
    list.Clear();
  }

  Attribute TakeValue(pb::AttributeProto& proto, const std::string& what) {
    const auto subgraph = [&](pb::GraphProto& graph) -> Subgraph {
      return std::make_shared<Graph>(TakeGraph(graph));
    };
    const int32_t type = TypeOf(proto);
    proto.clear_type();
    Attribute value;
    switch (type) {
      case kFloat:
        value = Widen(proto.f());
        proto.clear_f();
        return value;
      case kInt:
        value = proto.i();
        proto.clear_i();
        return value;
      case kString:
        value = proto.s();
        proto.clear_s();
        return value;
      case kGraph:
        value = subgraph(*proto.mutable_g());
        proto.clear_g();
        return value;
      case kFloats:
        return TakeEach(proto.mutable_floats(), Widen);
      case kInts:
        return TakeEach(proto.mutable_ints(), [](int64_t number) { return number; });
      case kStrings:
        return TakeStrings(proto.mutable_strings());
      case kGraphs:
        return TakeEach(proto.mutable_graphs(), subgraph);
      case kTensor:
        // The tensor's message stays, for its name and whatever else it has.
        return tensors_.TakeTensor(*proto.mutable_t(), what);
      default: {
        std::vector<Tensor> tensors;
        for (pb::TensorProto& tensor : *proto.mutable_tensors())
          tensors.push_back(tensors_.TakeTensor(tensor, what));
        return tensors;
      }
    }
  }

  TensorReader& tensors_;
};

}  // namespace

void ParseInto(std::string_view bytes, google::protobuf::MessageLite& message) {
  CheckModelSize(bytes.size());
  PollingStream pieces(bytes);
  google::protobuf::io::CodedInputStream stream(&pieces);
  stream.SetRecursionLimit(kMaxMessageDepth);
  const bool parsed = message.ParseFromCodedStream(&stream);
  if (pieces.stop) std::rethrow_exception(pieces.stop);
  if (!parsed) Refuse("this is not an ONNX model, or it is damaged: a field can't be decoded");
}

Model ReadOnnx(const Bytes& file, const ExternalData& external, MemoryBudget* budget) {
  // Two bytes of a file can become hundreds, so a small one could otherwise exhaust memory.
  const ModelSize size = SurveyModel(file.view);
  CheckNodeCount(size.nodes);
  MemoryBudget machine;
  const Reservation parsing =
      (budget != nullptr ? *budget : machine).Reserve(size.parsed_bytes, "parsing the model");

  pb::ModelProto proto;
  ParseInto(MapTensors(file.view, Message::kModel,
                       [&](std::string_view tensor) { return LiftRawData(tensor, file.view); }),
            proto);
  if (!proto.has_graph()) Refuse("this is not an ONNX model, or it is truncated: it has no graph");
  if (!proto.has_ir_version()) Refuse("this is not an ONNX model: it has no IR version");
  // Opsets follow the graph, so this is what a file that is cut just there looks like.
  if (proto.ir_version() >= 3 && proto.opset_import().empty())
    Refuse("the ONNX model imports no opset; it may be truncated");
  TensorReader tensors(file, external, budget);
  return Reader(tensors).TakeModel(proto);
}

std::vector<std::string> ExternalFilesOf(std::string_view file) {
  SurveyModel(file);
  std::set<std::string> locations;
  VisitTensors(file, Message::kModel, [&](std::string_view bytes) {
    pb::TensorProto tensor;
    ParseInto(LiftRawData(bytes, file), tensor);
    if (std::optional<std::string> location = LocationOf(tensor))
      locations.insert(std::move(*location));
  });
  return {locations.begin(), locations.end()};
}

}  // namespace einloom::graph
