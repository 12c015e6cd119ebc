#include "engine/half/convert.h"

#include <algorithm>
#include <memory>

namespace einloom::half {
namespace {

// What becomes of a wide value.
struct Fate {
  bool wanted_wide = false;
  bool wanted_narrow = false;
  bool is_input = false;
  bool is_output = false;  // Of the model.
  bool narrow = false;     // As it is made.
};

class Converter {
 public:
  Converter(const Outline& outline, const Kept& kept, Weights weights)
      : outline_(outline),
        frame_(weights == Weights::kStored ? *outline.stored : *outline.top.graph),
        fates_(outline.values.size()) {
    for (const NodeInfo& node : outline.nodes)
      result_.narrow.push_back(node.converts && !kept.contains(node.outermost));
  }

  Conversion Run() && {
    Plan(outline_.top, frame_, false);
    for (const int output : outline_.top.outputs) fates_[output].is_output = true;
    for (size_t id = 0; id < fates_.size(); ++id) PlanLiteral(outline_.values[id], fates_[id]);
    result_.graph = Write(outline_.top, frame_, false);
    for (int id = 0; id < std::ssize(fates_); ++id) result_.names.push_back(OwnName(id));
    return std::move(result_);
  }

 private:
  void Want(int id, bool narrow) {
    (narrow ? fates_[id].wanted_narrow : fates_[id].wanted_wide) = true;
  }

  bool ReadsNarrow(int node, size_t input) const {
    return result_.narrow[node] && outline_.nodes[node].takes[input] == NodeInfo::Takes::kOwnType;
  }

  // `narrow` is for the inputs and outputs of the scope, and `frame` has its inputs and weights.
  void Plan(const Scope& scope, const graph::Graph& frame, bool narrow) {
    for (const graph::TensorInfo& input : frame.inputs) {
      const int id = scope.values.at(input.name);
      fates_[id].is_input = true;
      fates_[id].narrow = narrow && outline_.values[id].IsWide() && !outline_.values[id].literal;
    }
    for (const int id : scope.nodes) {
      const NodeInfo& node = outline_.nodes[id];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != kNone && node.takes[i] != NodeInfo::Takes::kEither)
          Want(node.inputs[i], ReadsNarrow(id, i));
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.narrows[i]) fates_[node.outputs[i]].narrow = result_.narrow[id];
      }
      for (const Scope& body : node.bodies) Plan(body, *body.graph, result_.narrow[id]);
    }
    for (const int output : scope.outputs) Want(output, narrow);
  }

  // One that overflows stays wide behind a Cast, since a stored infinity would pass for a mask. So
  // does one that is needed in both types, which saves storing it twice.
  void PlanLiteral(const Value& value, Fate& fate) {
    if (!value.literal) return;
    const bool can = value.producer == kNone || outline_.nodes[value.producer].converts;
    fate.narrow = can && !value.literal->overflows && !fate.is_input && fate.wanted_narrow &&
                  !fate.wanted_wide;
    if (value.producer != kNone) result_.narrow[value.producer] = fate.narrow;
  }

  std::string NameOf(int id, bool narrow) const {
    const Value& value = outline_.values[id];
    const Fate& fate = fates_[id];
    if (!value.IsWide() || narrow == (fate.narrow && !fate.is_output)) return value.name;
    return value.name + (narrow ? outline_.narrow_suffix : outline_.wide_suffix);
  }

  std::string OwnName(int id) const { return NameOf(id, fates_[id].narrow); }

  void Retype(graph::TensorInfo& info, int id, bool narrow) const {
    info.name = NameOf(id, narrow);
    if (narrow && outline_.values[id].IsWide() && info.dtype) info.dtype = outline_.narrow;
  }

  void Append(graph::Node node, int origin, const Scope& scope, graph::Graph& graph) {
    graph.nodes.push_back(std::move(node));
    if (&scope == &outline_.top) result_.origins.push_back(origin);
  }

  void AddOtherType(int id, const Scope& scope, graph::Graph& graph) {
    if (id == kNone || !outline_.values[id].IsWide()) return;
    const Value& value = outline_.values[id];
    const Fate& fate = fates_[id];
    if (!(fate.narrow ? fate.wanted_wide : fate.wanted_narrow)) return;
    const DType to = fate.narrow ? DType::kFloat32 : outline_.narrow;
    graph::Node cast{.op_type = "Cast",
                     .name = value.name + outline_.cast_suffix,
                     .inputs = {OwnName(id)},
                     .outputs = {NameOf(id, !fate.narrow)},
                     .attributes = {{"to", graph::OnnxTypeCode(to)}}};
    result_.casts.emplace(cast.name, id);
    Append(std::move(cast), value.producer, scope, graph);
  }

  graph::Node WriteNode(int id) {
    const NodeInfo& node = outline_.nodes[id];
    graph::Node copy = *node.node;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const int input = node.inputs[i];
      if (input == kNone) continue;
      copy.inputs[i] = node.takes[i] == NodeInfo::Takes::kEither
                           ? OwnName(input)
                           : NameOf(input, ReadsNarrow(id, i));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNone) copy.outputs[i] = OwnName(node.outputs[i]);
    }
    if (result_.narrow[id] && !node.changes.empty()) {
      if (copy.op_type == "Constant") copy.attributes.clear();
      for (const auto& [name, attribute] : node.changes) {
        copy.attributes[name] = attribute;
        copy.notes.erase(name);
      }
    }
    auto body = node.bodies.begin();
    const auto write = [&](graph::Subgraph& subgraph) {
      subgraph = std::make_shared<graph::Graph>(Write(*body, *body->graph, result_.narrow[id]));
      ++body;
    };
    for (auto& [name, attribute] : copy.attributes) {
      if (auto* one = std::get_if<graph::Subgraph>(&attribute)) write(*one);
      if (auto* list = std::get_if<std::vector<graph::Subgraph>>(&attribute))
        std::ranges::for_each(*list, write);
    }
    return copy;
  }

  graph::Graph Write(const Scope& scope, const graph::Graph& frame, bool narrow) {
    graph::Graph graph = frame;
    graph.nodes.clear();
    for (graph::TensorInfo& input : graph.inputs) {
      const int id = scope.values.at(input.name);
      Retype(input, id, fates_[id].narrow);
      AddOtherType(id, scope, graph);
    }
    for (graph::Initializer& initializer : graph.initializers) {
      const int id = scope.values.at(initializer.name);
      if (fates_[id].narrow) initializer.tensor = outline_.values[id].literal->narrow;
      if (!fates_[id].is_input) AddOtherType(id, scope, graph);
    }
    for (const int id : scope.nodes) {
      Append(WriteNode(id), id, scope, graph);
      for (const int output : outline_.nodes[id].outputs) AddOtherType(output, scope, graph);
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i)
      Retype(graph.outputs[i], scope.outputs[i], narrow);
    // What a subgraph says of a tensor from around it may be of the wrong type now.
    std::erase_if(graph.intermediates,
                  [&](const graph::TensorInfo& info) { return !scope.values.contains(info.name); });
    for (graph::TensorInfo& info : graph.intermediates) {
      const int id = scope.values.at(info.name);
      Retype(info, id, fates_[id].narrow);
    }
    return graph;
  }

  const Outline& outline_;
  const graph::Graph& frame_;
  std::vector<Fate> fates_;
  Conversion result_;
};

}  // namespace

Conversion Convert(const Outline& outline, const Kept& kept, Weights weights) {
  return Converter(outline, kept, weights).Run();
}

}  // namespace einloom::half
