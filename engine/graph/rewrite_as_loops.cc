#include "engine/graph/rewrite_as_loops.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/refuse.h"
#include "engine/graph/find_sequences.h"
#include "engine/graph/visit.h"

namespace einloom::graph {
namespace {

using Names = std::vector<std::string>;
using NameSet = std::unordered_set<std::string>;
using Numbers = std::vector<int64_t>;

// The first opsets in which these are so.
constexpr int64_t kScanHasNoBatch = 9;
constexpr int64_t kSliceTakesInputs = 10;
constexpr int64_t kLoopMayCarryNothing = 11;
constexpr int64_t kReshapeAllowsZero = 14;
constexpr int64_t kSequenceMapExists = 17;

bool Repeats(const Node& node) { return Is(node, "Scan") || Is(node, "SequenceMap"); }

NameSet NamesIn(const Graph& whole) {
  NameSet names;
  VisitGraphs(whole, [&](const Graph& graph) {
    for (const TensorInfo& input : graph.inputs) names.insert(input.name);
    for (const Initializer& initializer : graph.initializers) names.insert(initializer.name);
    for (const Node& node : graph.nodes) {
      names.insert(node.name);
      names.insert(node.outputs.begin(), node.outputs.end());
    }
  });
  return names;
}

// Writes the Loop for one node, with the nodes before and after it.
class LoopWriter {
 public:
  LoopWriter(const Node& node, int64_t opset, NameSet& taken, Graph& outer)
      : node_(node), opset_(node.opset.value_or(opset)), taken_(taken), outer_(outer) {
    const auto* body = FindAttribute<Subgraph>(node.attributes, "body");
    Expect(body != nullptr, "it has no graph 'body'");
    Expect(!node.outputs.empty(), "it has no output");
    body_ = **body;
    // Old models list a subgraph's initializers as its inputs too.
    NameSet weights;
    for (const Initializer& initializer : body_.initializers) weights.insert(initializer.name);
    std::erase_if(body_.inputs, [&](const TensorInfo& it) { return weights.contains(it.name); });
    parameters_ = std::exchange(body_.inputs, {});
    results_ = std::exchange(body_.outputs, {});
    own_nodes_ = std::exchange(body_.nodes, {});
    round_ = Fresh("round");
    body_.inputs = {{round_, DType::kInt64, std::vector<Dim>()},
                    {Fresh("going"), DType::kBool, std::vector<Dim>()}};
    body_.outputs = {
        {Add(body_, "Identity", {body_.inputs[1].name}), DType::kBool, std::vector<Dim>()}};
  }

  void WriteScan() {
    Expect(opset_ >= kScanHasNoBatch, "Scan is not supported before opset 9");
    CheckBody();
    const auto* count = FindAttribute<int64_t>(node_.attributes, "num_scan_inputs");
    Expect(count != nullptr && *count > 0 && *count <= std::ssize(node_.inputs),
           "num_scan_inputs must be from 1 to the number of its inputs");
    const size_t states = node_.inputs.size() - *count;
    Expect(results_.size() >= states, "it needs an output for each state");
    const size_t stacks = results_.size() - states;
    const Numbers axes = List("scan_input_axes", *count);
    const Numbers backward = Directions("scan_input_directions", *count);
    const Numbers stack_axes = List("scan_output_axes", stacks);
    const Numbers stack_backward = Directions("scan_output_directions", stacks);

    Names lengths;
    for (size_t i = 0; i < axes.size(); ++i) {
      lengths.push_back(
          Add(outer_, "Gather",
              {Add(outer_, "Shape", {node_.inputs[states + i]}), Literal({1}, axes[i])}));
    }
    const std::string rounds = Longest(lengths);
    const bool reverses_stacks = std::ranges::count(stack_backward, 1) > 0;
    std::string countdown;
    if (reverses_stacks || std::ranges::count(backward, 1) > 0)
      countdown = Add(body_, "Sub", {Add(outer_, "Sub", {rounds, Literal({}, 1)}), round_});
    for (size_t i = 0; i < axes.size(); ++i) {
      Add(body_, "Gather", {node_.inputs[states + i], backward[i] != 0 ? countdown : round_},
          {{"axis", axes[i]}}, parameters_[states + i].name);
    }

    for (size_t i = 0; i < states; ++i)
      Carry(node_.inputs[i], parameters_[i], results_[i], node_.outputs[i]);
    if (states == 0 && opset_ < kLoopMayCarryNothing) {
      const TensorInfo idle{Fresh("idle"), DType::kInt64, std::vector<Dim>()};
      Carry(rounds, idle, {Add(body_, "Identity", {idle.name}), idle.dtype, idle.dims}, "");
    }
    Names stacked;
    for (size_t i = 0; i < stacks; ++i) {
      const bool is_final = stack_axes[i] == 0 && stack_backward[i] == 0;
      stacked.push_back(Give(results_[states + i], is_final ? node_.outputs[states + i] : ""));
    }
    const std::string reversal =
        reverses_stacks ? Give({countdown, DType::kInt64, std::vector<Dim>()}, "") : "";
    AddLoop(rounds);
    for (size_t i = 0; i < stacks; ++i) {
      const std::string& output = node_.outputs[states + i];
      if (stack_backward[i] != 0)
        stacked[i] =
            Add(outer_, "Gather", {stacked[i], reversal}, {}, stack_axes[i] == 0 ? output : "");
      if (stack_axes[i] != 0)
        MoveFirstAxis(stacked[i], results_[states + i], stack_axes[i], output);
    }
  }

  void WriteMap(const NameSet& sequences) {
    Expect(opset_ >= kSequenceMapExists, "SequenceMap is not supported before opset 17");
    CheckBody();
    Names lengths;
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      const std::string& input = node_.inputs[i];
      if (i == 0 || sequences.contains(input)) {
        lengths.push_back(
            Add(outer_, "Reshape", {Add(outer_, "SequenceLength", {input}), Literal({1}, 1)}));
        Add(body_, "SequenceAt", {input, round_}, {}, parameters_[i].name);
      } else {
        Add(body_, "Identity", {input}, {}, parameters_[i].name);
      }
    }
    std::ranges::move(std::exchange(own_nodes_, {}), std::back_inserter(body_.nodes));
    for (size_t i = 0; i < results_.size(); ++i) {
      const std::optional<DType>& dtype = results_[i].dtype;
      if (!dtype)
        Refuse("{}: its body must declare the type of '{}'", Describe(node_), results_[i].name);
      const std::string items = Fresh("items");
      Carry(Add(outer_, "SequenceEmpty", {}, {{"dtype", OnnxTypeCode(*dtype)}}), {items},
            {Add(body_, "SequenceInsert", {items, results_[i].name})}, node_.outputs[i]);
    }
    AddLoop(Longest(lengths));
  }

 private:
  void Expect(bool holds, std::string_view what) const {
    if (!holds) Refuse("{}: {}", Describe(node_), what);
  }

  void CheckBody() const {
    Expect(!node_.inputs.empty() && std::ranges::count(node_.inputs, "") == 0,
           "it needs inputs, and none can be left out");
    Expect(parameters_.size() == node_.inputs.size() && results_.size() == node_.outputs.size(),
           "its body needs as many inputs and outputs as it has");
  }

  // Zeros by default.
  Numbers List(std::string_view name, size_t count) const {
    if (!node_.attributes.contains(name)) return Numbers(count);
    const auto* list = FindAttribute<Numbers>(node_.attributes, name);
    if (list == nullptr || list->size() != count)
      Refuse("{}: {} must have {} integers", Describe(node_), name, count);
    return *list;
  }

  Numbers Directions(std::string_view name, size_t count) const {
    Numbers list = List(name, count);
    Expect(std::ranges::all_of(list, [](int64_t each) { return each == 0 || each == 1; }),
           "a direction must be 0 or 1");
    return list;
  }

  // A message about a new node shows which one it stands for.
  std::string Fresh(std::string_view what) {
    constexpr size_t kMaxStemBytes = 200;
    const bool has_short_name = !node_.name.empty() && node_.name.size() <= kMaxStemBytes;
    for (size_t number = taken_.size();; ++number) {
      std::string name =
          fmt::format("{}/{}_{}", has_short_name ? node_.name : node_.op_type, what, number);
      if (taken_.insert(name).second) return name;
    }
  }

  // Returns the name of its output, which is a new one by default.
  std::string Add(Graph& to, const std::string& op_type, Names inputs, Attributes attributes = {},
                  const std::string& output = "") {
    Poll();
    const std::string name = Fresh(op_type);
    to.nodes.push_back({.op_type = op_type,
                        .name = name,
                        .inputs = std::move(inputs),
                        .outputs = {output.empty() ? name : output},
                        .attributes = std::move(attributes),
                        .opset = node_.opset});
    return to.nodes.back().outputs[0];
  }

  std::string Literal(const Shape& shape, int64_t number) {
    const Tensor tensor = AllocateTensor(DType::kInt64, shape);
    *static_cast<int64_t*>(tensor.data) = number;
    return Add(outer_, "Constant", {}, {{"value", tensor}});
  }

  // As a scalar, from vectors of one element. If they differ, a round fails on the shorter input.
  std::string Longest(const Names& lengths) {
    if (lengths.size() == 1) return Add(outer_, "Squeeze", lengths);
    return Add(outer_, "ReduceMax", {Add(outer_, "Concat", lengths, {{"axis", int64_t{0}}})},
               {{"keepdims", int64_t{0}}});
  }

  std::string Give(const TensorInfo& result, const std::string& output) {
    body_.outputs.push_back(result);
    return outputs_.emplace_back(output.empty() ? Fresh("result") : output);
  }

  void Carry(const std::string& first, const TensorInfo& parameter, const TensorInfo& result,
             const std::string& last) {
    carried_.push_back(first);
    body_.inputs.push_back(parameter);
    Give(result, last);
  }

  void AddLoop(const std::string& rounds) {
    std::ranges::move(own_nodes_, std::back_inserter(body_.nodes));
    carried_.insert(carried_.begin(), {rounds, ""});
    outer_.nodes.push_back(
        {.op_type = "Loop",
         .name = node_.name,
         .inputs = carried_,
         .outputs = outputs_,
         .attributes = {{"body", std::make_shared<const Graph>(std::move(body_))}},
         .opset = node_.opset});
  }

  std::string Cut(const std::string& vector, int64_t start, int64_t end) {
    if (opset_ < kSliceTakesInputs)
      return Add(outer_, "Slice", {vector}, {{"starts", Numbers{start}}, {"ends", Numbers{end}}});
    return Add(outer_, "Slice", {vector, Literal({1}, start), Literal({1}, end)});
  }

  void MoveFirstAxis(const std::string& stack, const TensorInfo& item, int64_t axis,
                     const std::string& output) {
    if (item.dims) {
      const int64_t rank = std::ssize(*item.dims) + 1;
      Expect(-rank <= axis && axis < rank, "one of scan_output_axes is out of range");
      Numbers order(rank - 1);
      std::iota(order.begin(), order.end(), 1);
      order.insert(order.begin() + (axis < 0 ? axis + rank : axis), 0);
      Add(outer_, "Transpose", {stack}, {{"perm", order}}, output);
      return;
    }
    // Transpose needs the rank. Without it, the axes before and after the place are joined first.
    const int64_t place = axis == -1 || axis == INT64_MAX ? INT64_MAX : axis + 1;
    const std::string shape = Add(outer_, "Shape", {stack});
    const std::string rounds = Cut(shape, 0, 1);
    const std::string before = Cut(shape, 1, place);
    const std::string after = Cut(shape, place, INT64_MAX);
    const auto join = [&](const Names& parts) {
      return Add(outer_, "Concat", parts, {{"axis", int64_t{0}}});
    };
    const auto count = [&](const std::string& sizes) {
      return Add(outer_, "ReduceProd", {join({Literal({1}, 1), sizes})});
    };
    Attributes exact;
    if (opset_ >= kReshapeAllowsZero) exact["allowzero"] = int64_t{1};
    const std::string three_axes =
        Add(outer_, "Reshape", {stack, join({rounds, count(before), count(after)})}, exact);
    const std::string moved = Add(outer_, "Transpose", {three_axes}, {{"perm", Numbers{1, 0, 2}}});
    Add(outer_, "Reshape", {moved, join({before, rounds, after})}, exact, output);
  }

  const Node& node_;
  const int64_t opset_;
  NameSet& taken_;
  Graph& outer_;
  Graph body_;  // The Loop's.
  // These three are of the node's own body.
  std::vector<TensorInfo> parameters_;
  std::vector<TensorInfo> results_;
  std::vector<Node> own_nodes_;
  std::string round_;
  Names carried_;
  Names outputs_;
};

struct Rewriter {
  int64_t opset = 0;
  NameSet taken;
  NameSet sequences;

  void Rewrite(Graph& graph) {
    for (Node& node : std::exchange(graph.nodes, {})) {
      Poll();
      ChangeSubgraphs(node.attributes, [&](Graph& subgraph) { Rewrite(subgraph); });
      if (!Repeats(node)) {
        graph.nodes.push_back(std::move(node));
      } else if (Is(node, "Scan")) {
        LoopWriter(node, opset, taken, graph).WriteScan();
      } else {
        LoopWriter(node, opset, taken, graph).WriteMap(sequences);
      }
    }
  }
};

}  // namespace

Graph RewriteAsLoops(Graph graph) {
  bool repeats = false;
  VisitNodes(graph, [&](const Node& node) { repeats |= Repeats(node); });
  if (repeats && graph.opsets.contains(""))
    Rewriter{graph.opsets.at(""), NamesIn(graph), FindSequences(graph)}.Rewrite(graph);
  return graph;
}

}  // namespace einloom::graph
