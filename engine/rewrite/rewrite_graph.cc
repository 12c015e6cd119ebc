#include "engine/rewrite/rewrite_graph.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/graph/visit.h"
#include "engine/model/wiring.h"
#include "engine/rewrite/lower.h"

namespace einloom::rewrite {
namespace {

using graph::Node;
using Uses = std::unordered_map<std::string, int>;

// Up to here the planner's search is exact, so merging can't give a worse path.
constexpr size_t kMostMergedOperands = 8;
constexpr int kMostMergedDepth = 32;
constexpr int64_t kMostCopiedElements = 1024;  // Of a constant that other nodes read too.

// A name that a subgraph defines for itself counts too, which errs on the safe side.
void CountUses(const graph::Graph& graph, Uses& uses) {
  for (const graph::TensorInfo& output : graph.outputs) ++uses[output.name];
  for (const Node& node : graph.nodes) {
    for (const std::string& input : node.inputs) ++uses[input];
    for (const graph::Graph* subgraph : SubgraphsOf(node)) CountUses(*subgraph, uses);
  }
}

// Axis i of a Transpose's result is that axis of its input.
std::optional<Labels> PermutationOf(const Node& node, size_t rank) {
  if (!Is(node, "Transpose") || node.inputs.size() != 1 || node.outputs.size() != 1 ||
      HasReferences(node))
    return std::nullopt;
  std::vector<int64_t> reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const auto given = node.attributes.find("perm");
  const auto* order = given == node.attributes.end()
                          ? &reversed
                          : std::get_if<std::vector<int64_t>>(&given->second);
  if (order == nullptr || !std::ranges::is_permutation(*order, reversed)) return std::nullopt;
  return Labels(order->begin(), order->end());
}

class GraphRewriter {
 public:
  GraphRewriter(graph::Graph& graph, const FactsOf& facts, const GraphSetting& setting)
      : graph_(graph), facts_(facts), setting_(setting), replacements_(graph.nodes.size()) {
    CountUses(graph, uses_);
    for (const graph::Initializer& initializer : graph.initializers)
      weights_.insert(initializer.name);
    for (const graph::TensorInfo& input : graph.inputs) weights_.erase(input.name);
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      for (const std::string& input : node.inputs) reader_[input] = index;
      for (const std::string& output : node.outputs) writer_[output] = index;
      if (Is(node, "Constant") && node.outputs.size() == 1) weights_.insert(node.outputs[0]);
    }
  }

  // From the last node back, so that each takes in those that feed only it.
  void Run() {
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (Is(graph_.nodes[index], "Einsum")) Read(index);
    }
    for (auto entry = einsums_.rbegin(); entry != einsums_.rend(); ++entry) {
      const size_t index = entry->first;
      if (replacements_[index] || !entry->second.network) continue;
      const bool merges = setting_.options.stage == RewriteStage::kMatMul;
      if (!(merges && (Rewrite(index, Reach::kEinsums) || Rewrite(index, Reach::kTransposes))))
        Rewrite(index, Reach::kNothing);
    }
    Replace();
  }

 private:
  // What a node takes in. Each includes those before it.
  enum class Reach : uint8_t { kNothing, kTransposesBefore, kTransposes, kEinsums };

  struct Einsum {
    size_t report = 0;
    std::optional<Network> network;
  };

  // A network, and the nodes that it replaces besides its own.
  struct Merged {
    Network network;
    std::string output;
    std::vector<size_t> absorbed;
    double transposed_bytes = 0;  // By those that are Transposes.
  };

  EinsumReport& ReportOf(size_t index) { return setting_.reports[einsums_.at(index).report]; }

  void Read(size_t index) {
    Poll();
    const Node& node = graph_.nodes[index];
    Einsum& einsum = einsums_[index] = {setting_.reports.size()};
    setting_.reports.push_back({model::SiteOf(node)->name, setting_.function, EquationOf(node)});
    EinsumReport& report = setting_.reports.back();
    try {
      constexpr int64_t kFirstOpset = 12;
      if (setting_.opset < kFirstOpset) throw LeftAlone("its opset has no Einsum");
      const Network& network = einsum.network.emplace(ReadEinsum(node, facts_, setting_.options));
      report.before = report.after =
          CostAsEinsum(LabelsOf(network), network.output, network.extents,
                       network.dtype.value_or(DType::kFloat32));
    } catch (const LeftAlone& reason) {
      report.skipped = reason.what();
    } catch (const Error& error) {
      if (setting_.always_runs) throw Error(error.code(), Describe(node) + ": " + error.what());
      report.skipped = error.what();
    }
  }

  static void NoteTranspose(Merged& merged, size_t index, const Labels& labels) {
    const Network& network = merged.network;
    merged.absorbed.push_back(index);
    merged.transposed_bytes +=
        CountOf(labels, network.extents) *
        static_cast<double>(ElementSize(network.dtype.value_or(DType::kFloat32)));
  }

  // Returns whether it has put something else in the operand's place.
  bool AbsorbWriter(Merged& merged, size_t position, Reach reach) {
    Network::Operand& operand = merged.network.operands[position];
    const auto writer = writer_.find(operand.name);
    if (writer == writer_.end() || uses_[operand.name] != 1 || replacements_[writer->second])
      return false;
    const Node& node = graph_.nodes[writer->second];
    if (const auto order = PermutationOf(node, operand.labels.size())) {
      Network::Operand source{node.inputs[0], operand.labels, operand.dims};
      for (size_t axis = 0; axis < order->size(); ++axis) {
        source.labels[(*order)[axis]] = operand.labels[axis];
        source.dims[(*order)[axis]] = operand.dims[axis];
      }
      operand = std::move(source);
      NoteTranspose(merged, writer->second, operand.labels);
      return true;
    }
    const auto einsum = einsums_.find(writer->second);
    if (reach < Reach::kEinsums || einsum == einsums_.end()) return false;
    const std::optional<Network>& inner = einsum->second.network;
    if (!inner || inner->output.size() != operand.labels.size() ||
        merged.network.operands.size() + inner->operands.size() - 1 > kMostMergedOperands)
      return false;
    // In a diagonal of its result, axes of size 1 would no longer broadcast as they did.
    if (std::ranges::any_of(operand.labels, [&](Label label) {
          return std::ranges::count(operand.labels, label) > 1;
        }))
      return false;
    Substitute(merged.network, position, *inner);
    merged.absorbed.push_back(writer->second);
    return true;
  }

  void AbsorbNeighbours(Merged& merged, Reach reach) {
    Network& network = merged.network;
    for (size_t position = 0; position < network.operands.size();) {
      if (std::ssize(merged.absorbed) >= kMostMergedDepth || !AbsorbWriter(merged, position, reach))
        ++position;
    }
    if (reach < Reach::kTransposes) return;
    while (uses_[merged.output] == 1 && reader_.contains(merged.output)) {
      const size_t reader = reader_[merged.output];
      const auto order = PermutationOf(graph_.nodes[reader], network.output.size());
      if (!order || replacements_[reader]) break;
      const Labels old = network.output;
      for (size_t axis = 0; axis < old.size(); ++axis) network.output[axis] = old[(*order)[axis]];
      merged.output = graph_.nodes[reader].outputs[0];
      NoteTranspose(merged, reader, old);
    }
  }

  void FindConstants(Network& network) {
    for (Network::Operand& operand : network.operands) {
      const std::optional<Tensor>& value = facts_(operand.name).value;
      operand.owned = weights_.contains(operand.name) && uses_[operand.name] == 1;
      if (!value || !(operand.owned || ElementCount(value->shape) <= kMostCopiedElements)) continue;
      operand.value = value;
      operand.dims = {value->shape.begin(), value->shape.end()};
    }
  }

  Merged Gather(size_t index, Reach reach) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): Run or AbsorbWriter has looked.
    Merged merged{*einsums_.at(index).network, graph_.nodes[index].outputs[0]};
    if (reach > Reach::kNothing) AbsorbNeighbours(merged, reach);
    FindConstants(merged.network);
    return merged;
  }

  // The planner sees no layouts, so it may trade the model's own path for one that is no shorter
  // and needs more copies.
  bool IsBetterApart(size_t index, const Merged& merged, const RewriteCost& together) {
    std::vector<size_t> parts;
    std::ranges::copy_if(merged.absorbed, std::back_inserter(parts),
                         [&](size_t node) { return einsums_.contains(node); });
    if (parts.empty() || together.transposed_bytes == 0) return false;
    parts.push_back(index);
    RewriteCost apart;
    for (const size_t part : parts) {
      // A Transpose between two of them goes with the later.
      const Merged alone =
          Gather(part, part == index ? Reach::kTransposes : Reach::kTransposesBefore);
      NameSet names;
      NodeWriter trial("", names, setting_.opset, setting_.has_initializers);
      const RewriteCost cost = LowerToMatMuls(alone.network, alone.output, setting_.options, trial);
      apart.multiply_adds += cost.multiply_adds;
      apart.transposed_bytes += cost.transposed_bytes;
      if (apart.multiply_adds > together.multiply_adds ||
          apart.transposed_bytes >= together.transposed_bytes)
        return false;
    }
    return true;
  }

  bool Rewrite(size_t index, Reach reach) {
    const Node& node = graph_.nodes[index];
    const Merged merged = Gather(index, reach);
    EinsumReport& report = ReportOf(index);
    NodeWriter writer(report.node, setting_.taken, setting_.opset, setting_.has_initializers);
    const auto lower =
        setting_.options.stage == RewriteStage::kMatMul ? LowerToMatMuls : LowerToEinsums;
    try {
      const RewriteCost cost = lower(merged.network, merged.output, setting_.options, writer);
      if (IsBetterApart(index, merged, cost)) return false;
      report.after = cost;
    } catch (const LeftAlone& reason) {
      report.skipped = reason.what();
      return false;
    }
    report.skipped.clear();
    report.before.transposed_bytes += merged.transposed_bytes;
    for (const size_t absorbed : merged.absorbed) {
      replacements_[absorbed].emplace();
      if (!einsums_.contains(absorbed)) continue;
      ReportOf(absorbed).merged_into = report.node;
      ReportOf(absorbed).after = {};
    }
    // The last node stands for the old one, with its name and its notes.
    if (!node.name.empty()) writer.nodes.back().name = node.name;
    writer.nodes.back().rest = node.rest;
    replacements_[index] = std::move(writer.nodes);
    std::ranges::move(writer.initializers, std::back_inserter(graph_.initializers));
    return true;
  }

  // What only the old nodes read or wrote goes with them.
  void Replace() {
    std::vector<Node> nodes;
    NameSet gone;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      std::optional<std::vector<Node>>& replacement = replacements_[index];
      if (replacement) {
        gone.insert(graph_.nodes[index].outputs[0]);
        std::ranges::move(*replacement, std::back_inserter(nodes));
      } else {
        nodes.push_back(std::move(graph_.nodes[index]));
      }
    }
    graph_.nodes = std::move(nodes);
    for (const Node& node : graph_.nodes) {
      for (const std::string& output : node.outputs) gone.erase(output);
    }
    Uses now;
    CountUses(graph_, now);
    for (const std::string& name : weights_) {
      if (uses_.contains(name) && !now.contains(name)) gone.insert(name);
    }
    const auto is_gone = [&](const auto& item) { return gone.contains(item.name); };
    std::erase_if(graph_.initializers, is_gone);
    std::erase_if(graph_.intermediates, is_gone);
    std::erase_if(graph_.nodes, [&](const Node& node) {
      return Is(node, "Constant") && node.outputs.size() == 1 && gone.contains(node.outputs[0]);
    });
  }

  graph::Graph& graph_;
  const FactsOf& facts_;
  const GraphSetting& setting_;
  Uses uses_;
  NameSet weights_;                                 // The constants that this graph defines.
  std::unordered_map<std::string, size_t> reader_;  // The last.
  std::unordered_map<std::string, size_t> writer_;
  std::map<size_t, Einsum> einsums_;
  std::vector<std::optional<std::vector<Node>>> replacements_;
};

}  // namespace

void RewriteGraph(graph::Graph& graph, const FactsOf& facts, const GraphSetting& setting) {
  GraphRewriter(graph, facts, setting).Run();
}

}  // namespace einloom::rewrite
