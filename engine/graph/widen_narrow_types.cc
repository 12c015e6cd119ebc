#include "engine/graph/widen_narrow_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <map>
#include <string>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/graph/check_limits.h"
#include "engine/graph/narrow_types.h"
#include "engine/graph/onnx_messages.h"
#include "engine/graph/order.h"
#include "engine/graph/visit.h"

namespace einloom::graph {
namespace {

// By a tensor's name. Null for one of another type, which may hide a narrow one of an outer graph.
using Types = std::map<std::string, const NarrowType*, std::less<>>;

// Their results have elements of their first input, so the carrier serves as well.
constexpr auto kMovers = std::to_array<std::string_view>(
    {"Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze",
     "Tile", "Transpose", "Unsqueeze"});
constexpr auto kReaders = std::to_array<std::string_view>(
    {"Cast", "CastLike", "DequantizeLinear", "QuantizeLinear", "Shape", "Size"});

constexpr int64_t kOpsetOfOutputDtype = 21;

// The elements lie end to end, from the low bits of the first byte up.
template <typename T, typename Convert>
void Unpack(std::string_view bytes, int width, const NarrowType& type, const Tensor& to,
            const Convert& convert) {
  std::array<T, UINT8_MAX + 1> table{};
  for (unsigned i = 0; i < table.size(); ++i) table[i] = convert(type.Decode(i));
  auto* elements = static_cast<T*>(to.data);
  const int64_t count = ElementCount(to.shape);
  unsigned pending = 0;
  int held = 0;
  size_t next = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (i % kWorkOfPoll == 0) Poll(kWorkOfPoll);
    if (held < width) {
      pending |= unsigned{static_cast<uint8_t>(bytes[next++])} << held;
      held += CHAR_BIT;
    }
    elements[i] = table[pending % table.size()];
    pending >>= width;
    held -= width;
  }
}

// `raw` has its data, unless that is still in the message.
Tensor Widened(const pb::TensorProto& proto, std::string_view raw, const NarrowType& type,
               const std::string& what, MemoryBudget* budget) {
  std::string listed;
  if (raw.empty()) raw = proto.raw_data();
  if (raw.empty()) {
    for (const int32_t byte : proto.int32_data()) listed += static_cast<char>(byte);
    raw = listed;
  }
  const Shape shape(proto.dims().begin(), proto.dims().end());
  CheckRank(shape.size(), [&] { return std::string_view(what); });
  const int64_t count = ByteSize(DType::kUint8, shape);
  // A list has a number for each element of a type that doesn't divide a byte.
  const int width = !listed.empty() && CHAR_BIT % type.bits != 0 ? CHAR_BIT : type.bits;
  const int64_t needed =
      count / CHAR_BIT * width + (count % CHAR_BIT * width + CHAR_BIT - 1) / CHAR_BIT;
  if (std::ssize(raw) != needed) {
    Refuse("{} has {} bytes, but {} of shape {} needs {}", what, raw.size(),
           OnnxTypeName(type.code), FormatShape(shape), needed);
  }
  Tensor tensor = AllocateTensor(type.carrier, shape, budget);
  if (type.IsFloat()) {
    Unpack<uint16_t>(raw, width, type, tensor, [](double x) {
      return static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(x)) >> 16U);
    });
  } else {
    Unpack<int8_t>(raw, width, type, tensor, [](double x) { return static_cast<int8_t>(x); });
  }
  return tensor;
}

// The type that a node's attribute asks for.
const NarrowType* TypeAskedOf(const Node& node) {
  if (!Is(node, "Cast") && !Is(node, "QuantizeLinear")) return nullptr;
  const auto* code =
      FindAttribute<int64_t>(node.attributes, Is(node, "Cast") ? "to" : "output_dtype");
  return code != nullptr ? FindNarrowType(*code) : nullptr;
}

const NarrowType* TypeStoredIn(const Node& node) {
  const auto note = node.notes.find("value");
  return Is(node, "Constant") && note != node.notes.end() ? FindNarrowType(note->second.unsupported)
                                                          : nullptr;
}

class Widener {
 public:
  Widener(const Graph& graph, MemoryBudget* budget)
      : orders_(TopologicalOrders(graph)),
        opset_(graph.opsets.contains("") ? graph.opsets.at("") : 0),
        budget_(budget) {}

  // `graph` starts as a copy of `original`, whose address has its order.
  // NOLINTNEXTLINE(misc-no-recursion): graphs nest no deeper than kMaxNesting.
  void Widen(const Graph& original, Graph& graph) {
    scopes_.emplace_back();
    for (const TensorInfo& input : graph.inputs)
      scopes_.back()[input.name] = FindNarrowType(input.unsupported);
    for (Initializer& initializer : graph.initializers) Widen(initializer);
    for (const size_t index : orders_.at(&original)) {
      Node& node = graph.nodes[index];
      Poll(kWorkOfNode);
      VisitSubgraphs(node.attributes, [&](Subgraph& subgraph) {
        const auto copy = std::make_shared<Graph>(*subgraph);
        Widen(*subgraph, *copy);
        subgraph = copy;
      });
      const NarrowType* type = Widen(node);
      for (const std::string& name : node.outputs) scopes_.back()[name] = type;
    }
    for (TensorInfo& output : graph.outputs) {
      if (const NarrowType* type = TypeOf(output.name))
        output.unsupported = OnnxTypeName(type->code);
    }
    scopes_.pop_back();
  }

 private:
  const NarrowType* TypeOf(const std::string& name) const {
    for (size_t depth = scopes_.size(); depth-- > 0 && !name.empty();) {
      const auto found = scopes_[depth].find(name);
      if (found != scopes_[depth].end()) return found->second;
    }
    return nullptr;
  }

  void Widen(Initializer& initializer) {
    const NarrowType* type = FindNarrowType(initializer.unsupported);
    scopes_.back()[initializer.name] = type;
    if (type == nullptr) return;
    pb::TensorProto proto;
    ParseInto(initializer.rest, proto);
    const std::string what = fmt::format("the initializer '{}'", initializer.name);
    initializer = {initializer.name,
                   Widened(proto, initializer.unsupported_data.view, *type, what, budget_)};
  }

  // Gives the type of its results.
  const NarrowType* Widen(Node& node) {
    const auto input = [&](size_t i) {
      return i < node.inputs.size() ? TypeOf(node.inputs[i]) : nullptr;
    };
    const auto is = [&](std::string_view op_type) { return Is(node, op_type); };
    if (const NarrowType* type = TypeStoredIn(node)) {
      pb::AttributeProto proto;
      ParseInto(node.notes.at("value").rest, proto);
      node.attributes["value"] = Widened(proto.t(), {}, *type, Describe(node), budget_);
      node.notes.erase("value");
      return type;
    }
    if (std::ranges::any_of(kMovers, is)) return input(0);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (input(i) == nullptr || std::ranges::any_of(kReaders, is)) continue;
      Refuse("{} can't compute with '{}', which has the type {}; Cast or dequantise it first",
             Describe(node), node.inputs[i], OnnxTypeName(input(i)->code));
    }
    if (is("CastLike") && node.inputs.size() == 2 && input(1) != nullptr) {
      node.op_type = "Cast";
      node.attributes["to"] = input(1)->code;
      node.inputs.pop_back();
    } else if (is("QuantizeLinear")) {
      NameTypes(node, input(1), input(2));
    }
    return TypeAskedOf(node);
  }

  // Spells out what the carriers of its scale and its zero point no longer show.
  void NameTypes(Node& quantize, const NarrowType* scale, const NarrowType* zero_point) const {
    const auto give = [&](const std::string& name, int64_t code) {
      const auto* given = FindAttribute<int64_t>(quantize.attributes, name);
      if (given == nullptr || *given == 0) quantize.attributes[name] = code;
    };
    if (scale != nullptr) give("precision", OnnxTypeCode(DType::kFloat32));
    if (zero_point == nullptr) return;
    give("output_dtype", zero_point->code);
    quantize.opset = std::max(quantize.opset.value_or(opset_), kOpsetOfOutputDtype);
  }

  const Orders orders_;
  const int64_t opset_;
  MemoryBudget* const budget_;
  std::vector<Types> scopes_;
};

}  // namespace

bool HasNarrowTypes(const Graph& graph) {
  bool found = false;
  VisitGraphs(graph, [&](const Graph& each) {
    for (const Initializer& initializer : each.initializers)
      found |= FindNarrowType(initializer.unsupported) != nullptr;
    for (const Node& node : each.nodes)
      found |= TypeStoredIn(node) != nullptr || TypeAskedOf(node) != nullptr;
  });
  return found;
}

Graph WidenNarrowTypes(Graph graph, MemoryBudget* budget) {
  if (!HasNarrowTypes(graph)) return graph;
  Graph widened = graph;
  Widener(graph, budget).Widen(graph, widened);
  return widened;
}

}  // namespace einloom::graph
