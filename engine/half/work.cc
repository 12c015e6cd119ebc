#include "engine/half/work.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "engine/graph/visit.h"
#include "engine/model/infer_graph.h"

namespace einloom::half {
namespace {

using Extents = std::vector<double>;

double Count(const Extents& extents) {
  double count = 1;
  for (const double extent : extents) count *= extent;
  return count;
}

// From the end if `axis` is negative. One that is missing counts as 1, and so does an empty one.
double Along(const Extents& extents, int64_t axis) {
  if (axis < 0) axis += std::ssize(extents);
  return axis >= 0 && axis < std::ssize(extents) ? std::max(extents[axis], 1.0) : 1;
}

// The result's elements, times the extents of the labels that are summed.
double CountEinsum(const graph::Node& node, const std::vector<Extents>& inputs, double results) {
  const auto found = node.attributes.find("equation");
  const auto* text =
      found != node.attributes.end() ? std::get_if<std::string>(&found->second) : nullptr;
  if (text == nullptr || inputs.size() < 2) return 0;
  std::string equation = *text;
  std::erase(equation, ' ');
  const size_t arrow = std::min(equation.find("->"), equation.size());
  std::map<char, double> summed;
  size_t input = 0;
  for (size_t start = 0; start < arrow && input < inputs.size(); ++input) {
    const size_t end = std::min(equation.find(',', start), arrow);
    for (size_t at = start; at < end; ++at) {
      const char label = equation[at];
      const bool stays = arrow < equation.size() ? equation.find(label, arrow) != std::string::npos
                                                 : std::ranges::count(equation, label) == 1;
      const size_t origin = equation.find('.', start) < at ? end : start;
      if (label != '.' && !stays)
        summed[label] = Along(inputs[input], static_cast<int64_t>(at - origin));
    }
    start = end + 1;
  }
  for (const double extent : std::views::values(summed)) results *= extent;
  return results;
}

double CountMultiplyAdds(const graph::Node& node, std::vector<Extents> inputs,
                         const Extents& result) {
  if (!SumsProducts(node)) return 0;
  if (Is(node, "Einsum")) return CountEinsum(node, inputs, Count(result));
  inputs.resize(3);
  const double first = Count(inputs[0]);
  const double second = Count(inputs[1]);
  if (Is(node, "MatMul")) return Count(result) * Along(inputs[0], -1);
  if (Is(node, "Gemm")) return first * Along(result, -1);
  if (Is(node, "Conv")) return Count(result) * second / Along(inputs[1], 0);
  if (Is(node, "ConvTranspose")) return first * second / Along(inputs[1], 0);
  if (Is(node, "Attention")) return (first + Count(result)) * Along(inputs[1], -2);
  if (Is(node, "RNN") || Is(node, "GRU") || Is(node, "LSTM"))
    return first / Along(inputs[0], -1) * (second + Count(inputs[2]));
  return std::sqrt(first * second * Count(result));  // As for matrices.
}

class Counter {
 public:
  explicit Counter(const Outline& outline)
      : outline_(outline), extents_(outline.values.size()), work_(outline.nodes.size()) {}

  // NOLINTNEXTLINE(misc-no-recursion): graphs nest no deeper than graph::kMaxNesting.
  void Add(const Scope& scope, const model::GraphFacts& facts) {
    for (const auto& [name, id] : scope.values) {
      const auto found = facts.tensors.find(name);
      if (found == facts.tensors.end()) continue;
      for (const graph::Dim& dim : found->second.dims.value_or(std::vector<graph::Dim>())) {
        const auto* size = std::get_if<int64_t>(&dim);
        extents_[id].push_back(size != nullptr && *size >= 0 ? static_cast<double>(*size) : 1);
      }
    }
    for (const int id : scope.nodes) {
      const NodeInfo& node = outline_.nodes[id];
      const auto inner = facts.subgraphs.find(node.node - scope.graph->nodes.data());
      for (size_t i = 0; i < node.bodies.size() && inner != facts.subgraphs.end(); ++i)
        Add(node.bodies[i], inner->second.at(i));
      const Work own = WorkOf(node);
      Work& sum = work_[node.outermost];
      sum = {sum.multiply_adds + own.multiply_adds, sum.written + own.written, sum.read + own.read};
      if (id != node.outermost) work_[id] = own;
    }
  }

  std::vector<Work> Finish() && { return std::move(work_); }

 private:
  Extents ExtentsOf(int value) const { return value == kNone ? Extents{0} : extents_[value]; }

  Work WorkOf(const NodeInfo& node) const {
    Work work;
    std::vector<Extents> inputs;
    for (const int input : node.inputs) work.read += Count(inputs.emplace_back(ExtentsOf(input)));
    for (const int output : node.outputs) work.written += Count(ExtentsOf(output));
    if (!node.outputs.empty())
      work.multiply_adds = CountMultiplyAdds(*node.node, inputs, ExtentsOf(node.outputs[0]));
    return work;
  }

  const Outline& outline_;
  std::vector<Extents> extents_;  // For each value.
  std::vector<Work> work_;
};

}  // namespace

std::vector<Work> CountWork(const Outline& outline, const ranges::Problem& problem,
                            const model::Services& services) {
  graph::Graph sized = problem.graph;
  for (graph::TensorInfo& input : sized.inputs) {
    for (const Assumption& it : problem.inputs) {
      if (it.range.name == input.name) input.dims.emplace(it.shape.begin(), it.shape.end());
    }
  }
  Counter counter(outline);
  counter.Add(outline.top, model::InferGraph(sized, services));
  return std::move(counter).Finish();
}

}  // namespace einloom::half
