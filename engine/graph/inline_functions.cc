#include "engine/graph/inline_functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/graph/call_graph.h"
#include "engine/graph/check_limits.h"

namespace einloom::graph {
namespace {

// Calls can also multiply a few nodes that have long names or lists. They may add this much for
// each node that the limit allows, or that the default does.
constexpr int64_t kBytesOfNode = 1024;
constexpr size_t kMaxPrefixBytes = 200;

std::string Describe(const Function& function) {
  return fmt::format("the function '{}{}{}'", function.domain, function.domain.empty() ? "" : ".",
                     function.name);
}

// Roughly what a copy of each takes. Tensors' elements and subgraphs are shared.
template <typename T>
int64_t Weigh(const T& /*item*/) {
  return sizeof(T);
}
int64_t Weigh(const std::string& text) { return std::ssize(text) + Weigh<std::string>(text); }
int64_t Weigh(const Dim& dim) {
  return std::visit([](const auto& held) { return Weigh(held); }, dim) + Weigh<Dim>(dim);
}
int64_t Weigh(const Tensor& tensor) {
  return 16 * std::ssize(tensor.shape) + Weigh<Tensor>(tensor);
}
template <typename T>
int64_t Weigh(const std::vector<T>& list) {
  int64_t bytes = sizeof(std::vector<T>);
  for (const T& item : list) bytes += Weigh(item);
  return bytes;
}

// One call that is being replaced.
struct Call {
  const Function* function = nullptr;
  const Node* node = nullptr;  // With the names and attributes of the graph that is being made.
  std::string prefix;
  std::unordered_map<std::string, std::string> names;  // From the function's to the graph's.
};

// While it lives, the names that a subgraph defines for itself lose their meaning in the function.
class Hiding {
 public:
  Hiding(Call* call, const Graph& subgraph) : call_(call) {
    if (call == nullptr) return;
    for (const TensorInfo& input : subgraph.inputs) Hide(input.name);
    for (const Initializer& initializer : subgraph.initializers) Hide(initializer.name);
    for (const Node& node : subgraph.nodes) {
      for (const std::string& output : node.outputs) Hide(output);
    }
  }
  Hiding(const Hiding&) = delete;
  Hiding& operator=(const Hiding&) = delete;
  ~Hiding() {
    for (auto& [name, outer] : hidden_) call_->names[name] = std::move(outer);
  }

 private:
  void Hide(const std::string& name) { hidden_.insert(call_->names.extract(name)); }

  Call* call_;
  std::unordered_map<std::string, std::string> hidden_;
};

class Inliner {
 public:
  explicit Inliner(const Model& model)
      : model_(model), opsets_(model.graph.opsets), call_graph_(model.functions) {
    for (const Function& function : model.functions) {
      const Node call{
          .domain = function.domain, .op_type = function.name, .overload = function.overload};
      if (CalleeOf(call) != &function) Refuse(Describe(function) + " is defined twice");
    }
    NoteNames(model.graph);
  }

  Graph Run() {
    CheckNodeCount(Foresee(model_.graph, 0));
    Graph graph = CopyGraph(model_.graph, nullptr);
    graph.opsets = opsets_;
    return graph;
  }

 private:
  const Function* CalleeOf(const Node& node) const {
    const std::optional<size_t> position = call_graph_.CalleeOf(node);
    return position ? &model_.functions[*position] : nullptr;
  }

  // Twenty functions that each call the next twice are a million nodes, which this finds without
  // making them. It may count too few, where graphs are passed to calls or the model is wrong.
  int64_t Foresee(const Graph& graph, int depth) {
    const auto [entry, is_new] = foreseen_.try_emplace(&graph);
    if (!is_new || depth > 2 * kMaxNesting) return entry->second;
    int64_t nodes = std::ssize(graph.nodes);
    for (const Node& node : graph.nodes) {
      Poll();
      const Function* callee = CalleeOf(node);
      for (const Graph* inner : callee != nullptr ? std::vector{&callee->body} : SubgraphsOf(node))
        nodes = std::min(nodes + Foresee(*inner, depth + 1), INT64_MAX / 2);
    }
    return entry->second = nodes;
  }

  void NoteNames(const Graph& graph) {
    for (const auto* infos : {&graph.inputs, &graph.outputs, &graph.intermediates}) {
      for (const TensorInfo& info : *infos) taken_.insert(info.name);
    }
    for (const Initializer& initializer : graph.initializers) taken_.insert(initializer.name);
    for (const Node& node : graph.nodes) {
      Poll();
      taken_.insert(node.inputs.begin(), node.inputs.end());
      taken_.insert(node.outputs.begin(), node.outputs.end());
      for (const Graph* subgraph : SubgraphsOf(node)) NoteNames(*subgraph);
    }
  }

  // Only what calls add counts, since the rest is no larger than the file.
  void Charge(int64_t bytes) {
    Poll(bytes);
    if (active_.empty()) return;
    inlined_bytes_ += bytes;
    const int64_t worth = inlined_bytes_ / kBytesOfNode;
    if (worth <= Limits().nodes || !IsPast(&Limits::nodes, worth)) return;
    RefusePast(
        &Limits::nodes,
        fmt::format(
            "the calls of local functions expand to more than {}, in {}, which counts as {} nodes",
            FormatBytes(static_cast<double>(inlined_bytes_)), Describe(*active_.front()), worth));
  }

  std::string Rename(const std::string& name, Call* call) {
    if (call == nullptr || name.empty()) return name;
    const auto [entry, is_new] = call->names.try_emplace(name);
    if (is_new) {
      const std::string stem = call->prefix + name;
      entry->second = stem;
      while (!taken_.insert(entry->second).second)
        entry->second = fmt::format("{}_{}", stem, ++suffix_);
    }
    Charge(Weigh(name) + (is_new ? 3 : 1) * Weigh(entry->second));
    return entry->second;
  }

  void CopyInfos(const std::vector<TensorInfo>& infos, Call* call, std::vector<TensorInfo>& to) {
    for (TensorInfo info : infos) {
      Charge(Weigh(info) + Weigh(info.rest) + (info.dims ? Weigh(*info.dims) : 0));
      info.name = Rename(info.name, call);
      if (!info.name.empty() || call == nullptr) to.push_back(std::move(info));
    }
  }

  Graph CopyGraph(const Graph& graph, Call* call) {
    CheckNesting(nesting_++);
    Charge(Weigh(graph) + Weigh(graph.name) + Weigh(graph.rest));
    const Hiding hiding(call, graph);
    Graph copy{.name = graph.name, .rest = graph.rest};
    CopyInfos(graph.inputs, call, copy.inputs);
    CopyInfos(graph.outputs, call, copy.outputs);
    CopyInfos(graph.intermediates, call, copy.intermediates);
    if (copy.outputs.size() != graph.outputs.size())
      Refuse("the subgraph '{}' returns an input that a call leaves out", graph.name);
    for (Initializer initializer : graph.initializers) {
      Charge(Weigh(initializer) + Weigh(initializer.tensor) + Weigh(initializer.rest));
      initializer.name = Rename(initializer.name, call);
      copy.initializers.push_back(std::move(initializer));
    }
    for (const Node& node : graph.nodes) AddNode(node, call, copy);
    --nesting_;
    return copy;
  }

  Attribute CopyValue(const Attribute& value, Call* call) {
    Charge(std::visit([](const auto& held) { return Weigh(held); }, value) + Weigh(value));
    const auto copy = [&](const Subgraph& graph) -> Subgraph {
      return std::make_shared<Graph>(CopyGraph(*graph, call));
    };
    if (const auto* graph = std::get_if<Subgraph>(&value)) return copy(*graph);
    Attribute result = value;
    if (auto* graphs = std::get_if<std::vector<Subgraph>>(&result))
      std::ranges::transform(*graphs, graphs->begin(), copy);
    return result;
  }

  // The value is the call's, or else the function's default. With neither, there is no attribute.
  void Resolve(const std::string& name, const std::string& reference, Call& call, Node& to) {
    const auto take = [&](const Attributes& values, const AttributeNotes& notes, Call* scope) {
      if (const auto value = values.find(reference); value != values.end()) {
        to.attributes.insert_or_assign(name, CopyValue(value->second, scope));
        return true;
      }
      const auto note = notes.find(reference);
      if (note == notes.end() || note->second.unsupported.empty()) return false;
      Charge(Weigh(note->second.rest));
      to.notes.insert_or_assign(name, note->second);
      return true;
    };
    // A graph that the call passes has its names already. It is copied all the same, so that its
    // size and depth count each time that it is used.
    if (!take(call.node->attributes, call.node->notes, nullptr))
      take(call.function->defaults, call.function->notes, &call);
  }

  Node CopyNode(const Node& node, Call* call) {
    Node copy{.domain = node.domain,
              .op_type = node.op_type,
              .name = call == nullptr || node.name.empty() ? node.name : call->prefix + node.name,
              .overload = node.overload,
              .opset = node.opset,
              .rest = node.rest};
    Charge(Weigh(copy) + Weigh(copy.domain) + Weigh(copy.op_type) + Weigh(copy.name) +
           Weigh(copy.overload) + Weigh(copy.rest) + Weigh(node.inputs) + Weigh(node.outputs));
    for (const std::string& input : node.inputs) copy.inputs.push_back(Rename(input, call));
    for (const std::string& output : node.outputs) copy.outputs.push_back(Rename(output, call));
    for (const auto& [name, value] : node.attributes) {
      Charge(Weigh(name));
      copy.attributes.emplace(name, CopyValue(value, call));
    }
    for (const auto& [name, note] : node.notes) {
      Charge(Weigh(name) + Weigh(note) + Weigh(note.reference) + Weigh(note.rest));
      if (note.reference.empty()) {
        copy.notes.emplace(name, note);
      } else if (call != nullptr) {
        Resolve(name, note.reference, *call, copy);
      } else {
        Refuse("the attribute '{}' of {} refers to '{}', but is not in a function", name,
               graph::Describe(node), note.reference);
      }
    }
    return copy;
  }

  void AddNode(const Node& node, Call* call, Graph& to) {
    CheckNodeCount(++nodes_);
    Node copy = CopyNode(node, call);
    if (const Function* callee = CalleeOf(node)) {
      Expand(*callee, copy, to);
      return;
    }
    if (call != nullptr) {
      const auto& own = call->function->body.opsets;
      if (const auto version = own.find(node.domain); version != own.end()) {
        if (opsets_.insert(*version).first->second != version->second) copy.opset = version->second;
      }
    }
    to.nodes.push_back(std::move(copy));
  }

  void CheckCall(const Function& function, const Node& node) const {
    if (std::ranges::count(active_, &function) > 0) {
      Refuse(Describe(function) + " is recursive: it calls itself" +
             (active_.back() == &function ? "" : " through " + Describe(*active_.back())));
    }
    if (const int64_t depth = std::ssize(active_) + 1; IsPast(&Limits::nesting, depth))
      RefusePast(&Limits::nesting,
                 fmt::format("calls of local functions nest at least {} deep", depth));
    const auto check = [&](std::string_view what, size_t given, size_t most) {
      if (given <= most) return;
      Refuse("{} has {} {}, but {} has {}", graph::Describe(node), given, what, Describe(function),
             most);
    };
    check("inputs", node.inputs.size(), function.body.inputs.size());
    check("outputs", node.outputs.size(), function.body.outputs.size());
  }

  void Expand(const Function& function, const Node& node, Graph& to) {
    CheckCall(function, node);
    active_.push_back(&function);
    const Graph& body = function.body;
    const bool has_short_name = !node.name.empty() && node.name.size() <= kMaxPrefixBytes;
    Call call{&function, &node, (has_short_name ? node.name : function.name) + "/"};
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      Charge(Weigh(body.inputs[i].name));
      call.names[body.inputs[i].name] = i < node.inputs.size() ? node.inputs[i] : "";
    }
    // An output that is also an input or an earlier output can't be renamed, so it is copied.
    std::vector<Node> copies;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      Charge(Weigh(body.outputs[i].name));
      const auto [entry, is_new] = call.names.try_emplace(body.outputs[i].name, node.outputs[i]);
      if (is_new) continue;
      Charge(Weigh(node) + Weigh(entry->second));
      copies.push_back(
          {.op_type = "Identity", .inputs = {entry->second}, .outputs = {node.outputs[i]}});
      opsets_.try_emplace("", body.opsets.contains("") ? body.opsets.at("") : kIdentityOpset);
    }
    for (const Node& inner : body.nodes) AddNode(inner, &call, to);
    std::ranges::move(copies, std::back_inserter(to.nodes));
    active_.pop_back();
  }

  static constexpr int64_t kIdentityOpset = 16;

  const Model& model_;
  std::map<std::string, int64_t> opsets_;
  const CallGraph call_graph_;
  std::unordered_set<std::string> taken_;
  std::vector<const Function*> active_;  // The outermost call first.
  std::map<const Graph*, int64_t> foreseen_;
  int nesting_ = 0;
  int64_t nodes_ = 0;
  int64_t inlined_bytes_ = 0;
  int64_t suffix_ = 0;
};

}  // namespace

Graph InlineFunctions(const Model& model) { return Inliner(model).Run(); }

}  // namespace einloom::graph
