#include "engine/half/outline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/core/element.h"
#include "engine/graph/find_sequences.h"
#include "engine/graph/order.h"
#include "engine/graph/visit.h"
#include "engine/half/operator_types.h"
#include "engine/model/infer_graph.h"
#include "engine/ranges/interval.h"

namespace einloom::half {
namespace {

using model::GraphFacts;
using model::TensorFacts;

bool ReadsOnlySizes(const graph::Node& node) { return Is(node, "Shape") || Is(node, "Size"); }

template <typename Half>
void Round(const Tensor& wide, Literal& literal) {
  bool has_zero = false;
  const int64_t count = ElementCount(wide.shape);
  literal.least = ranges::kInfinity;
  for (int64_t i = 0; i < count; ++i) {
    const double number = static_cast<const float*>(wide.data)[i];
    const auto rounded =
        static_cast<float>(static_cast<Half*>(literal.narrow.data)[i] = Half(number));
    if (!std::isfinite(number)) continue;
    has_zero |= number == 0;
    literal.vanishes |= rounded == 0;
    literal.overflows |= std::isinf(rounded);
    literal.overflows_up |= std::isinf(rounded) && rounded > 0;
    literal.least = std::min(literal.least, std::abs(number));
    literal.most = std::max(literal.most, std::abs(number));
  }
  literal.vanishes &= !has_zero;
}

class Outliner {
 public:
  Outliner(const graph::Graph& posed, Outline& outline, const model::Services& services)
      : outline_(outline),
        orders_(TopologicalOrders(posed)),
        opsets_(posed.opsets),
        sequences_(FindSequences(posed)),
        services_(services) {}

  void Run(const graph::Graph& posed) {
    const GraphFacts facts = InferGraph(posed, services_);
    outline_.top = AddScope(posed, facts, kNone);
    // A weight that was given a range is an input now, but is written as it was stored.
    for (const graph::Initializer& initializer : outline_.stored->initializers) {
      Value& value = outline_.values[outline_.top.values.at(initializer.name)];
      if (value.IsWide() && !value.literal) value.literal = MakeLiteral(initializer.tensor);
    }
    SpareSizes();
    outline_.narrow_suffix = Unused(fmt::format("/as_{}", DTypeName(outline_.narrow)));
    outline_.wide_suffix = Unused("/as_float32");
    outline_.cast_suffix = Unused("/by_cast");
  }

 private:
  struct Traits {
    const TensorFacts* facts = nullptr;
    bool varies = false;  // With the elements of the inputs.
    bool summed = false;
    bool exact = false;
  };

  Literal MakeLiteral(const Tensor& tensor) const {
    CurrentContext().ThrowIfStopped();
    Literal literal{AllocateTensor(outline_.narrow, tensor.shape, services_.budget)};
    const Tensor dense = ToRowMajor(tensor, services_.budget);
    (outline_.narrow == DType::kFloat16 ? Round<Float16> : Round<BFloat16>)(dense, literal);
    return literal;
  }

  int Define(const std::string& name, const GraphFacts& facts, int producer, bool varies) {
    if (name.empty()) return kNone;
    const auto [entry, is_new] =
        scopes_.back()->values.try_emplace(name, static_cast<int>(outline_.values.size()));
    if (!is_new) return entry->second;
    const TensorFacts& known = facts.tensors.at(name);
    // No Cast takes a sequence. Without a type, it and the nodes that touch it stay as they are.
    outline_.values.push_back(
        {name, sequences_.contains(name) ? std::nullopt : known.dtype, producer});
    traits_.push_back({&known, varies});
    return entry->second;
  }

  // It counts as read by the node that is being added to the graph that defines it.
  int Read(const std::string& name) {
    if (name.empty()) return kNone;
    size_t depth = scopes_.size() - 1;
    while (!scopes_[depth]->values.contains(name)) --depth;
    const int id = scopes_[depth]->values.at(name);
    if (depth >= open_.size()) return id;
    std::vector<int>& readers = outline_.values[id].readers;
    if (readers.empty() || readers.back() != open_[depth]) {
      readers.push_back(open_[depth]);
      outline_.nodes[open_[depth]].reads.push_back(id);
    }
    return id;
  }

  Scope AddScope(const graph::Graph& graph, const GraphFacts& facts, int outermost) {
    Scope scope{&graph};
    scopes_.push_back(&scope);
    for (const graph::Initializer& initializer : graph.initializers) {
      Value& value = outline_.values.at(Define(initializer.name, facts, kNone, false));
      if (value.IsWide()) value.literal = MakeLiteral(initializer.tensor);
    }
    for (const graph::TensorInfo& input : graph.inputs) Define(input.name, facts, kNone, true);
    for (const size_t position : orders_.at(&graph))
      scope.nodes.push_back(AddNode(graph.nodes[position], position, facts, outermost));
    for (const graph::TensorInfo& output : graph.outputs)
      scope.outputs.push_back(Read(output.name));
    scopes_.pop_back();
    return scope;
  }

  int AddNode(const graph::Node& source, size_t position, const GraphFacts& facts, int outermost) {
    const int id = static_cast<int>(outline_.nodes.size());
    if (outermost == kNone) outermost = id;
    outline_.nodes.push_back({&source, outermost});
    open_.push_back(id);
    std::vector<int> inputs;
    for (const std::string& name : source.inputs) inputs.push_back(Read(name));
    std::vector<Scope> bodies;
    for (const graph::Graph* body : SubgraphsOf(source))
      bodies.push_back(AddScope(*body, facts.subgraphs.at(position).at(bodies.size()), outermost));
    open_.pop_back();

    const bool holds_products =
        std::any_of(outline_.nodes.begin() + id + 1, outline_.nodes.end(),
                    [](const NodeInfo& inner) { return SumsProducts(*inner.node); });
    NodeInfo& node = outline_.nodes[id];
    node.inputs = std::move(inputs);
    node.bodies = std::move(bodies);
    bool varies = !node.bodies.empty();
    bool summed = false;
    for (const int input : ReadsOnlySizes(source) ? std::vector<int>() : node.inputs) {
      varies |= input != kNone && traits_[input].varies;
      summed |= input != kNone && traits_[input].summed;
    }
    node.deep = holds_products || (summed && SumsProducts(source));
    for (const std::string& name : source.outputs) {
      node.outputs.push_back(Define(name, facts, id, varies));
      if (!name.empty()) traits_.back().summed = summed || holds_products || SumsProducts(source);
    }
    Classify(node);
    return id;
  }

  bool IsWide(int id) const { return id != kNone && outline_.values[id].IsWide(); }

  void Classify(NodeInfo& node) {
    const graph::Node& source = *node.node;
    bool has_wide = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_cast = Is(source, "Cast") && node.inputs[i] != kNone;
      if (ReadsOnlySizes(source) || (is_cast && !outline_.values[node.inputs[i]].literal)) {
        node.takes.push_back(NodeInfo::Takes::kEither);
      } else if (is_cast || (source.domain.empty() && IsSetting(source.op_type, i))) {
        node.takes.push_back(NodeInfo::Takes::kWide);
      } else {
        node.takes.push_back(NodeInfo::Takes::kOwnType);
        has_wide |= IsWide(node.inputs[i]);
      }
    }
    for (const int output : node.outputs) node.narrows.push_back(IsWide(output));
    if (!has_wide && std::ranges::count(node.narrows, true) == 0) return;

    const auto imported = opsets_.find(source.domain);
    const int64_t opset = source.opset.value_or(imported != opsets_.end() ? imported->second : 0);
    const bool allowed =
        !source.domain.empty() || TakesType(source.op_type, opset, outline_.narrow);
    if (const std::optional<Tensor> elements = ElementsOf(node)) {
      const Literal& literal =
          outline_.values[node.outputs[0]].literal.emplace(MakeLiteral(*elements));
      node.changes["value"] = literal.narrow;
      node.converts = allowed;
      return;
    }
    if (Is(source, "Cast")) node.changes["to"] = graph::OnnxTypeCode(outline_.narrow);
    const std::string_view type = DTypeName(outline_.narrow);
    if (!HasKnownTypes(node)) {
      node.obstacle = "its operator, or the type of one of its tensors, is unknown";
    } else if (!allowed || !(Is(source, "If") || Is(source, "Loop") || RuleAccepts(node))) {
      node.obstacle = fmt::format("its operator doesn't take {} in opset {}", type, opset);
    }
    node.converts = node.obstacle.empty();
  }

  // Of a Constant or a ConstantOfShape.
  std::optional<Tensor> ElementsOf(const NodeInfo& node) const {
    if (node.outputs.size() != 1 || !IsWide(node.outputs[0])) return std::nullopt;
    if (Is(*node.node, "Constant")) return traits_[node.outputs[0]].facts->value;
    if (!Is(*node.node, "ConstantOfShape")) return std::nullopt;
    const auto given = node.node->attributes.find("value");
    if (given == node.node->attributes.end()) {
      Tensor zero = AllocateTensor(DType::kFloat32, {1});
      *static_cast<float*>(zero.data) = 0;
      return zero;
    }
    const auto* tensor = std::get_if<Tensor>(&given->second);
    if (tensor == nullptr || tensor->dtype != DType::kFloat32) return std::nullopt;
    return *tensor;
  }

  bool HasKnownTypes(const NodeInfo& node) const {
    const auto is_known = [&](int id) { return id == kNone || outline_.values[id].dtype; };
    return std::ranges::all_of(node.inputs, is_known) &&
           std::ranges::all_of(node.outputs, is_known) &&
           std::ranges::all_of(node.bodies, [&](const Scope& body) {
             return std::ranges::all_of(body.outputs, is_known);
           });
  }

  // Infers the node by itself on narrow inputs, which also tells which outputs follow them.
  bool RuleAccepts(NodeInfo& node) const {
    if (!node.bodies.empty() || node.outputs.empty()) return false;
    graph::Graph trial{.nodes = {*node.node}, .opsets = opsets_};
    graph::Node& copy = trial.nodes[0];
    for (const auto& [name, attribute] : node.changes) copy.attributes[name] = attribute;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNone) continue;
      const TensorFacts& facts = *traits_[node.inputs[i]].facts;
      const bool narrow = IsWide(node.inputs[i]) && node.takes[i] != NodeInfo::Takes::kWide;
      copy.inputs[i] = fmt::format("input {}", i);
      trial.inputs.push_back({copy.inputs[i], narrow ? outline_.narrow : facts.dtype, facts.dims});
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNone) copy.outputs[i] = fmt::format("output {}", i);
    }
    const GraphFacts facts = InferGraph(trial, services_);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNone) continue;
      const std::optional<DType> dtype = facts.tensors.at(copy.outputs[i]).dtype;
      node.narrows[i] = node.narrows[i] && dtype == outline_.narrow;
      if (!node.narrows[i] && dtype != outline_.values[node.outputs[i]].dtype) return false;
    }
    return true;
  }

  // Exporters work out sizes in floats, and float16 lacks every other integer above 2048.
  void SpareSizes() {
    for (size_t id = outline_.nodes.size(); id-- > 0;) {
      NodeInfo& node = outline_.nodes[id];
      const bool exact =
          !ReadsOnlySizes(*node.node) && std::ranges::any_of(node.outputs, [&](int output) {
            if (output == kNone || traits_[output].varies) return false;
            const DType dtype = outline_.values[output].dtype.value_or(DType::kBool);
            return traits_[output].exact || KindOf(dtype) == DTypeKind::kInteger;
          });
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (IsWide(node.inputs[i]) && (exact || node.takes[i] == NodeInfo::Takes::kWide))
          traits_[node.inputs[i]].exact = true;
      }
      if (!exact || !node.converts) continue;
      node.converts = false;
      if (node.outputs[0] == kNone || !outline_.values[node.outputs[0]].literal)
        node.obstacle = "it works out a size or a setting";
    }
  }

  std::string Unused(const std::string& stem) const {
    for (int count = 0;; ++count) {
      CurrentContext().ThrowIfStopped();
      std::string suffix = count == 0 ? stem : fmt::format("{}_{}", stem, count);
      const auto has = [&](const std::string& name) { return name.find(suffix) != name.npos; };
      if (std::ranges::none_of(outline_.values, has, &Value::name) &&
          std::ranges::none_of(outline_.nodes, has, &NodeInfo::name))
        return suffix;
    }
  }

  Outline& outline_;
  const graph::Orders orders_;
  const std::map<std::string, int64_t>& opsets_;
  const std::unordered_set<std::string> sequences_;
  const model::Services& services_;
  std::vector<Traits> traits_;  // For each value.
  std::vector<Scope*> scopes_;
  std::vector<int> open_;  // For each of `scopes_`, the node that is being added to it.
};

}  // namespace

bool SumsProducts(const graph::Node& node) {
  constexpr std::array kOperators = {
      "Attention",     "CausalConvWithState", "Conv", "ConvTranspose", "Einsum", "GRU",
      "GroupedMatMul", "LinearAttention",     "Gemm", "LSTM",          "MatMul", "RNN"};
  return std::ranges::any_of(kOperators, [&](const char* op_type) { return Is(node, op_type); });
}

const std::string& NodeInfo::name() const {
  return node->name.empty() && !node->outputs.empty() ? node->outputs[0] : node->name;
}

std::string Outline::Original(std::string text) const {
  for (const std::string* suffix : {&cast_suffix, &narrow_suffix, &wide_suffix}) {
    for (size_t at = text.find(*suffix); at != std::string::npos; at = text.find(*suffix, at))
      text.erase(at, suffix->size());
  }
  return text;
}

Outline MakeOutline(const graph::Graph& posed, const graph::Graph& stored, DType narrow,
                    const model::Services& services) {
  const auto opset = posed.opsets.find("");
  if (opset != posed.opsets.end() && !TakesType("Cast", opset->second, narrow)) {
    Refuse("the model's opset, {}, is too old for {}; export it with {}", opset->second,
           DTypeName(narrow),
           narrow == DType::kFloat16 ? "6 or newer" : "13 or newer, or 22 for Conv to take it");
  }
  Outline outline{narrow, &stored};
  Outliner(posed, outline, services).Run(posed);
  return outline;
}

}  // namespace einloom::half
