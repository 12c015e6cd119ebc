#include "engine/ranges/query/query.h"

#include <algorithm>
#include <limits>
#include <set>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/graph/order.h"
#include "engine/graph/visit.h"
#include "engine/model/infer_graph.h"
#include "engine/model/infer_sizes.h"
#include "engine/model/wiring.h"
#include "engine/ranges/graph_bounds.h"
#include "engine/ranges/query/blocks.h"
#include "engine/registry/onnx_domain.h"

namespace einloom::ranges {
namespace {

using model::TensorFacts;

// A user's domain numbers its descriptions as it likes.
constexpr int64_t kNewestUsersOpset = std::numeric_limits<int32_t>::max();
// An output is also held as ranges, and then as a message.
constexpr int64_t kCopiesOfOutput = 3;

Tensor Int64Tensor(const Shape& shape, const std::vector<int64_t>& elements) {
  Tensor tensor = AllocateTensor(DType::kInt64, shape);
  std::ranges::copy(elements, static_cast<int64_t*>(tensor.data));
  return tensor;
}

// A scalar or a short list of int64 with one possible value may decide a shape, as axes do.
TensorFacts FactsOfInput(const AbstractTensor& input) {
  const int64_t count = ElementCount(input.shape);
  const auto is_exact = [](const Interval& block) {
    return block.IsPoint() && block.Magnitude() <= 0x1p53;
  };
  if (input.dtype != DType::kInt64 || input.shape.size() > 1 ||
      count > model::InferOptions().max_folded_elements ||
      !std::ranges::all_of(input.blocks, is_exact)) {
    return {input.dtype, model::Dims(input.shape.begin(), input.shape.end())};
  }
  std::vector<int64_t> elements;
  for (int64_t i = 0, block = 0; i < count; ++i) {
    if (block + 1 < std::ssize(input.blocks) && input.splits[0][block + 1] == i) ++block;
    elements.push_back(static_cast<int64_t>(input.blocks[block].lo));
  }
  return model::FactsOf(Int64Tensor(input.shape, elements));
}

// The operators that take their target from an attribute, and are not ONNX's.
bool IsOwnReshape(const graph::Node& node) {
  return node.domain.empty() &&
         (node.op_type == "Stretch" ||
          (node.op_type == "Flatten" && node.attributes.contains("start_dim")) ||
          (node.op_type == "Reshape" && node.attributes.contains("shape")));
}

template <typename T>
const T& OnlyAttribute(const graph::Node& node, std::string_view name, std::string_view kind) {
  const T* value = graph::FindAttribute<T>(node.attributes, name);
  if (value == nullptr || node.attributes.size() != 1) {
    Refuse("{}: it takes one attribute, '{}', which is {}", Describe(node), name, kind);
  }
  return *value;
}

Shape TargetOf(const graph::Node& node, const Shape& source) {
  const int64_t rank = std::ssize(source);
  if (node.op_type == "Flatten") {
    const int64_t given = OnlyAttribute<int64_t>(node, "start_dim", "an integer");
    const int64_t axes = std::max<int64_t>(rank, 1);  // A scalar becomes a list of one.
    if (given < -axes || given >= axes) {
      Refuse("{}: start_dim is {}, but its input has rank {}", Describe(node), given, rank);
    }
    const int64_t first = given < 0 ? given + axes : given;
    Shape target(source.begin(), source.begin() + first);
    target.push_back(ElementCount(std::span(source).subspan(first)));
    return target;
  }
  const auto& target = OnlyAttribute<Shape>(node, "shape", "a list of integers");
  if (node.op_type == "Stretch" &&
      (rank == 0 || std::ssize(target) < rank ||
       !std::equal(source.begin(), source.end() - 1, target.begin()))) {
    Refuse("{}: it cuts only the last axis, so it can't make {} of {}; use Reshape", Describe(node),
           FormatShape(target), FormatShape(source));
  }
  return target;
}

// Knows the shape of each tensor as it goes, since Flatten's target depends on its input's.
class QueryGraph {
 public:
  QueryGraph(const AbstractRequest& request, const model::Services& services)
      : max_blocks_(request.max_blocks), services_(services) {
    graph.nodes = request.nodes;
    graph.opsets[""] = registry::kNewestOnnxOpset;
    for (const BlockTensor& input : request.inputs) AddInput(input);
    for (graph::Node& node : graph.nodes) {
      if (registry::IsOnnxDomain(node.domain)) node.domain.clear();
      graph.opsets.try_emplace(node.domain, kNewestUsersOpset);
      for (const std::string& name : node.outputs) facts_.try_emplace(name);
    }
    AddOutputs(request);
    for (const size_t index : graph::TopologicalOrder(graph)) {
      graph::Node& node = graph.nodes[index];
      if (node.outputs.empty()) Refuse("{} has no output", Describe(node));
      if (IsOwnReshape(node)) MakeOnnxReshape(node);
      Infer(node);
    }
    for (const graph::TensorInfo& output : graph.outputs) Charge(output.name, kCopiesOfOutput);
  }

  const TensorFacts& FactsOf(const std::string& name) const { return facts_.at(name); }

  graph::Graph graph;
  std::map<std::string, AbstractTensor> inputs;

 private:
  void AddInput(const BlockTensor& given) {
    if (given.name.empty()) Refuse("input {} has no name", graph.inputs.size());
    AbstractTensor input = ReadBlocks(given);
    const TensorFacts& facts = facts_[given.name] = FactsOfInput(input);
    if (!inputs.emplace(given.name, Compact(std::move(input), max_blocks_)).second) {
      Refuse("two inputs have the name {:?}", given.name);
    }
    graph.inputs.push_back({given.name, facts.dtype, facts.dims});
  }

  void AddOutputs(const AbstractRequest& request) {
    std::vector<std::string> names = request.outputs;
    if (names.empty() && !request.nodes.empty()) {
      names = request.nodes.back().outputs;
      std::erase(names, "");
    }
    if (names.empty()) Refuse("the query has no outputs; give a node that has one");
    std::set<std::string_view> seen;
    for (const std::string& name : names) {
      if (name.empty() || !facts_.contains(name)) Refuse("nothing defines the output {:?}", name);
      if (!seen.insert(name).second) Refuse("the output {:?} is named twice", name);
      graph.outputs.push_back({name});
    }
  }

  void MakeOnnxReshape(graph::Node& node) {
    if (node.inputs.size() != 1 || node.inputs[0].empty()) {
      Refuse("{}: it takes one input, since an attribute gives the shape", Describe(node));
    }
    const std::optional<Shape> source = model::KnownShape(facts_.at(node.inputs[0]).dims);
    if (!source) Refuse("{}: the shape of its input depends on elements", Describe(node));
    const Shape target = TargetOf(node, *source);
    std::string name = node.outputs[0] + "/shape";
    while (facts_.contains(name)) name += '_';
    const Tensor sizes = Int64Tensor({std::ssize(target)}, target);
    facts_[name] = model::FactsOf(sizes);
    graph.initializers.push_back({name, sizes});
    node.op_type = "Reshape";
    node.inputs.push_back(name);
    node.attributes = {{"allowzero", int64_t{1}}};
  }

  void Infer(const graph::Node& node) {
    const int64_t opset = graph.opsets.at(node.domain);
    try {
      model::FindOperator(node, opset, services_.find_domain);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNotFound) throw;
      Refuse("{}: unsupported operator ({})", Describe(node), error.what());
    }
    if (Is(node, "If") || Is(node, "Loop")) {
      Refuse("{}: a query has no subgraphs; analyse a model instead", Describe(node));
    }
    graph::Graph alone{.nodes = {node}, .opsets = {{node.domain, opset}}};
    for (const std::string& name : std::set(node.inputs.begin(), node.inputs.end())) {
      if (name.empty()) continue;
      const TensorFacts& facts = facts_.at(name);
      if (facts.value) {
        alone.initializers.push_back({name, *facts.value});
      } else {
        alone.inputs.push_back({name, facts.dtype, facts.dims});
      }
    }
    model::GraphFacts found = model::InferGraph(alone, services_);
    if (!found.faults.empty()) Refuse("{}", found.faults[0]);
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      facts_[name] = std::move(found.tensors.at(name));
      Charge(name, 1);
    }
  }

  // A node of a few bytes can make a tensor of a million blocks, and all are kept to the end.
  void Charge(const std::string& name, int64_t copies) {
    if (services_.budget == nullptr) return;
    const std::optional<Shape> shape = model::KnownShape(facts_.at(name).dims);
    const int64_t blocks = shape ? std::min(ElementCount(*shape), max_blocks_) : max_blocks_;
    charges_.push_back(services_.budget->Reserve(copies * blocks * int64_t{sizeof(Interval)},
                                                 fmt::format("the blocks of {:?}", name)));
  }

  const int64_t max_blocks_;
  const model::Services& services_;
  std::map<std::string, TensorFacts> facts_;
  std::vector<Reservation> charges_;
};

AbstractTensor BlocksOf(const std::string& name, TensorBounds bounds, const TensorFacts& facts) {
  if (bounds.blocks) return std::move(*bounds.blocks);
  const std::optional<Shape> shape = model::KnownShape(facts.dims);
  if (!shape || !facts.dtype) {
    Refuse(
        "the shape of {:?} depends on elements, so it has no blocks; give an operand that "
        "decides a shape one value for each element",
        name);
  }
  return Uniform(*facts.dtype, *shape, bounds.hull);
}

}  // namespace

AbstractResult AnswerQuery(const AbstractRequest& request, const model::Services& services) {
  CheckMaxBlocks(request.max_blocks);
  const QueryGraph query(request, services);
  GraphBounds bounds = BoundGraph(query.graph, query.inputs, {}, request.max_blocks, services);
  AbstractResult result;
  for (const graph::TensorInfo& output : query.graph.outputs) {
    const std::string& name = output.name;
    AbstractTensor blocks = BlocksOf(name, std::move(bounds.tensors.at(name)), query.FactsOf(name));
    result.outputs.push_back(WriteBlocks(name, Compact(std::move(blocks), request.max_blocks)));
  }
  return result;
}

}  // namespace einloom::ranges
