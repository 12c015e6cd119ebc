#include "engine/rewrite/network.h"

#include <algorithm>
#include <cctype>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/einsum/layout.h"
#include "engine/einsum/planner.h"
#include "engine/graph/visit.h"

namespace einloom::rewrite {
namespace {

constexpr int64_t kGuessedSize = 64;

bool IsLetter(unsigned char character) { return std::isalpha(character) != 0; }

// Their sizes are all 2, so that no axis broadcasts.
std::vector<Shape> StandIns(const graph::Node& node, std::string_view equation,
                            const FactsOf& facts) {
  std::string_view terms = equation.substr(0, equation.find("->"));
  std::vector<Shape> shapes;
  for (const std::string& input : node.inputs) {
    if (input.empty()) Refuse("an operand is left out");
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const auto& dims = facts(input).dims;
    if (!dims && term.find("...") != std::string_view::npos)
      throw LeftAlone(fmt::format("it has an ellipsis, and the rank of '{}' is unknown", input));
    shapes.emplace_back(dims ? dims->size() : std::ranges::count_if(term, IsLetter), 2);
  }
  return shapes;
}

// Runtimes disagree on whether capitals come first.
void RefuseAmbiguousOutput(std::string_view equation) {
  if (equation.find("->") != std::string_view::npos) return;
  const auto has_lone = [&](char first, char last) {
    return std::ranges::any_of(equation, [&](char letter) {
      return letter >= first && letter <= last && std::ranges::count(equation, letter) == 1;
    });
  };
  if (has_lone('a', 'z') && has_lone('A', 'Z'))
    throw LeftAlone(
        "its implicit output has both capital and small letters, whose order is in doubt");
}

Shape FindExtents(const Network& network, const Expression& expression,
                  const RewriteOptions& options) {
  Shape fixed(expression.extents.size(), 1);
  Shape guessed(expression.extents.size(), 1);
  for (const Network::Operand& operand : network.operands) {
    for (size_t axis = 0; axis < operand.dims.size(); ++axis) {
      const Label label = operand.labels[axis];
      const auto* size = std::get_if<int64_t>(&operand.dims[axis]);
      if (size == nullptr) {
        const auto* name = std::get_if<std::string>(&operand.dims[axis]);
        const bool given = name != nullptr && options.dims.contains(*name);
        if (given || guessed[label] == 1)
          guessed[label] = given ? options.dims.at(*name) : kGuessedSize;
        continue;
      }
      const size_t first = std::ranges::find(operand.labels, label) - operand.labels.begin();
      const auto* diagonal = std::get_if<int64_t>(&operand.dims[first]);
      const int64_t other = diagonal != nullptr && *diagonal != *size ? *diagonal : fixed[label];
      if ((diagonal != nullptr && *diagonal != *size) ||
          (*size != 1 && other != 1 && *size != other)) {
        Refuse("the label '{}' has the size {} in '{}', and also {}", expression.names[label],
               *size, operand.name, other);
      }
      if (*size != 1) fixed[label] = *size;
    }
  }
  if (std::ranges::count(fixed, 0) > 0) throw LeftAlone("an operand has no elements");
  for (size_t label = 0; label < fixed.size(); ++label) {
    if (fixed[label] == 1) fixed[label] = guessed[label];
  }
  return fixed;
}

}  // namespace

bool Has(const Labels& labels, Label label) {
  return std::ranges::find(labels, label) != labels.end();
}

Labels Joined(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

double CountOf(const Labels& labels, const Shape& extents) {
  double count = 1;
  for (const Label label : labels) count *= static_cast<double>(extents[label]);
  return count;
}

std::string EquationOf(const graph::Node& node) {
  const auto* text = graph::FindAttribute<std::string>(node.attributes, "equation");
  return text != nullptr ? *text : "";
}

Network ReadEinsum(const graph::Node& node, const FactsOf& facts, const RewriteOptions& options) {
  const auto note = node.notes.find("equation");
  if (note != node.notes.end() && !note->second.reference.empty())
    throw LeftAlone("its equation is an attribute of the function, which no call gives");
  if (!node.attributes.contains("equation") || node.inputs.empty() || node.outputs.size() != 1 ||
      node.outputs[0].empty())
    Refuse("it needs an equation, some operands and one output");
  const std::string equation = EquationOf(node);
  const Expression expression = ParseEinsum(equation, StandIns(node, equation, facts));
  Network network{.output = expression.output, .dtype = facts(node.outputs[0]).dtype};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const model::TensorFacts& known = facts(node.inputs[i]);
    const Labels& labels = expression.inputs[i];
    network.operands.push_back(
        {node.inputs[i], labels, known.dims.value_or(std::vector<graph::Dim>(labels.size()))});
    if (!known.dtype) continue;
    if (network.dtype.value_or(*known.dtype) != *known.dtype) {
      Refuse("'{}' is {}, but the node works on {}", node.inputs[i], DTypeName(*known.dtype),
             DTypeName(*network.dtype));
    }
    network.dtype = known.dtype;
  }
  network.extents = FindExtents(network, expression, options);
  RefuseAmbiguousOutput(equation);
  return network;
}

void Substitute(Network& outer, size_t operand, const Network& inner) {
  const Labels place = outer.operands[operand].labels;
  Labels renamed(inner.extents.size(), -1);
  for (size_t axis = 0; axis < place.size(); ++axis) {
    renamed[inner.output[axis]] = place[axis];
    outer.extents[place[axis]] =
        std::max(outer.extents[place[axis]], inner.extents[inner.output[axis]]);
  }
  for (size_t label = 0; label < renamed.size(); ++label) {
    if (renamed[label] >= 0) continue;
    renamed[label] = static_cast<Label>(outer.extents.size());
    outer.extents.push_back(inner.extents[label]);
  }
  std::vector<Network::Operand> added = inner.operands;
  for (Network::Operand& each : added) {
    for (Label& label : each.labels) label = renamed[label];
  }
  outer.operands.insert(
      outer.operands.erase(outer.operands.begin() + static_cast<ptrdiff_t>(operand)), added.begin(),
      added.end());
  if (!outer.dtype) outer.dtype = inner.dtype;
}

Expression ExpressionOf(const std::vector<Labels>& inputs, const Labels& output,
                        const Shape& extents, Labels& labels) {
  Expression expression;
  const auto renumber = [&](Labels given) {
    for (Label& label : given) {
      if (!Has(labels, label)) {
        labels.push_back(label);
        expression.extents.push_back(extents[label]);
        expression.names.push_back(std::to_string(label));
      }
      label = static_cast<Label>(std::ranges::find(labels, label) - labels.begin());
    }
    return given;
  };
  std::ranges::transform(inputs, std::back_inserter(expression.inputs), renumber);
  expression.output = renumber(output);
  return expression;
}

EinsumTree PlanTree(const std::vector<Labels>& inputs, const Labels& output, const Shape& extents,
                    DType dtype, bool optimize_layout) {
  Labels labels;
  const Expression expression = ExpressionOf(inputs, output, extents, labels);
  EinsumTree tree = BuildTree(expression, PlanContraction(expression, dtype, {}, CurrentContext()));
  if (optimize_layout) tree = OptimizeLayout(std::move(tree));
  for (TreeNode& node : tree.nodes) {
    for (Labels* list : {&node.labels, &node.permuted}) {
      for (Label& label : *list) label = labels[label];
    }
  }
  return tree;
}

RewriteCost CostAsEinsum(const std::vector<Labels>& inputs, const Labels& output,
                         const Shape& extents, DType dtype) {
  RewriteCost cost;
  const auto arrange = [&](const Labels& have, const Labels& want) {
    const auto matters = [&](Label label) { return extents[label] > 1 && Has(want, label); };
    if (Filtered(have, matters) != Filtered(want, matters))
      cost.transposed_bytes += CountOf(want, extents) * static_cast<double>(ElementSize(dtype));
  };
  std::vector<size_t> last_use(extents.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const Label label : inputs[i]) last_use[label] = Has(output, label) ? inputs.size() : i;
  }
  Labels left = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Labels& right = inputs[i];
    const auto kept = [&](Label label) { return last_use[label] > i; };
    const Labels batch =
        Filtered(left, [&](Label label) { return kept(label) && Has(right, label); });
    const Labels k = Filtered(left, [&](Label label) { return !kept(label) && Has(right, label); });
    const Labels m = Filtered(left, [&](Label label) { return kept(label) && !Has(right, label); });
    const Labels n = Filtered(right, [&](Label label) { return kept(label) && !Has(left, label); });
    arrange(left, Joined(Joined(batch, m), k));
    arrange(right, Joined(Joined(batch, k), n));
    left = Joined(Joined(batch, m), n);
    cost.multiply_adds += CountOf(left, extents) * CountOf(k, extents);
  }
  arrange(left, output);
  return cost;
}

std::vector<Labels> LabelsOf(const Network& network) {
  std::vector<Labels> labels(network.operands.size());
  std::ranges::transform(network.operands, labels.begin(), &Network::Operand::labels);
  return labels;
}

}  // namespace einloom::rewrite
