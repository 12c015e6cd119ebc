#include "engine/einsum/drawing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <utility>
#include <vector>

#include "base/call_scope.h"
#include "base/text.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/slices.h"
#include "engine/einsum/text.h"

namespace einloom {
namespace {

constexpr size_t kLongestSummary = 100;  // In characters.
// Past this depth a line states its depth, or a long chain's drawing would be quadratic.
constexpr int kDeepestIndent = 24;

std::string Shortened(const std::string& text) {
  std::string_view rest = text;
  for (size_t count = 0; count < kLongestSummary && !rest.empty(); ++count) TakeCharacter(rest);
  return rest.empty() ? text : text.substr(0, text.size() - rest.size()) + "…";
}

std::string FormatCount(double count) {
  return count < 1e6 ? fmt::format("{:.0f}", count) : fmt::format("{:.3g}", count);
}

// The words for an expression's parts, which both drawings share.
class Captions {
 public:
  Captions(const Expression& expr, DType dtype, const Slicing& sliced = {})
      : expr_(expr),
        slice_(OneSlice({.extents = expr.extents}, sliced)),
        dtype_(dtype),
        sliced_(sliced) {
    for (std::string_view name : expr.names) {
      names_.push_back(Printable(name));
      if (!name.empty()) TakeCharacter(name);
      const bool is_number = names_.back().find_first_of("0123456789") != std::string::npos;
      if (!name.empty() || is_number) separator_ = " ";
    }
  }

  std::string Summary() const {
    std::vector<std::string> terms;
    std::vector<std::string> shapes;
    for (const Labels& input : expr_.inputs) {
      if (terms.size() > kLongestSummary) break;
      terms.push_back(Names(input));
      shapes.push_back(FormatShape(ShapeOf(expr_, input)));
    }
    return fmt::format("{} {} {}",
                       Shortened(fmt::format("{}->{}", fmt::join(terms, ","), Names(expr_.output))),
                       Shortened(fmt::format("{}", fmt::join(shapes, ","))), DTypeName(dtype_));
  }

  std::vector<std::string> OfNode(const EinsumTree& tree, int index) const {
    const TreeNode& node = tree.nodes[index];
    const std::string layout =
        fmt::format("[{}] {}", Names(node.labels), FormatShape(ShapeOf(slice_, node.labels)));
    if (node.is_leaf()) {
      std::vector<std::string> parts = {fmt::format("operand {} {}", node.operand, layout)};
      if (!node.permuted.empty())
        parts.push_back(fmt::format("permute to [{}]", Names(node.permuted)));
      return parts;
    }
    std::vector<std::string> parts = {
        fmt::format("step {} {}", index - std::ssize(expr_.inputs), layout)};
    const LabelClasses classes = ClassifyLabels(tree, index);
    std::vector<std::string> roles;
    for (const auto& [role, labels] :
         {std::pair('M', &classes.m), std::pair('N', &classes.n), std::pair('K', &classes.k),
          std::pair('C', &classes.c), std::pair('R', &classes.r)}) {
      if (!labels->empty()) roles.push_back(fmt::format("{}[{}]", role, Names(*labels)));
    }
    if (!roles.empty()) parts.push_back(fmt::format("{}", fmt::join(roles, " ")));
    const double bytes =
        CountOf(slice_, node.labels) * static_cast<double>(WorkingElementSize(dtype_));
    parts.push_back(fmt::format("{} multiply-adds, {}",
                                FormatCount(StepMultiplyAdds(slice_, classes)),
                                FormatBytes(bytes)));
    return parts;
  }

  std::vector<std::string> Totals(const EinsumTree& tree) const {
    const TreeCost cost = CostOf(expr_, tree, dtype_, sliced_);
    std::vector<std::string> lines;
    if (!sliced_.empty()) {
      std::vector<std::string> cuts;
      for (const auto [label, block] : sliced_)
        cuts.push_back(fmt::format("{} by {} of {}", names_[label], block, expr_.extents[label]));
      lines.push_back(
          fmt::format("{} slices: {}", SliceCount(expr_, sliced_), fmt::join(cuts, ", ")));
      lines.push_back(fmt::format(
          "extra work: {} multiply-adds, or {:.3g}%", FormatCount(cost.extra_multiply_adds),
          100 * cost.extra_multiply_adds / CostOf(expr_, tree, dtype_).multiply_adds));
    }
    lines.push_back(fmt::format("total: {} multiply-adds, peak memory {}",
                                FormatCount(cost.multiply_adds), FormatBytes(cost.peak_bytes)));
    return lines;
  }

 private:
  std::string Names(const Labels& labels) const {
    std::string text;
    for (const Label label : labels) {
      if (!text.empty()) text += separator_;
      text += label == kBroadcastAxis ? "_" : names_[label];
    }
    return text;
  }

  const Expression& expr_;
  Expression slice_;  // Only its extents.
  DType dtype_;
  Slicing sliced_;
  std::vector<std::string> names_;
  std::string_view separator_;  // Empty while each label is one character.
};

std::string DotString(const std::vector<std::string>& lines) {
  std::string quoted = "\"";
  for (const std::string& line : lines) {
    if (&line != lines.data()) quoted += "\\n";
    for (const char character : line) {
      if (character == '"' || character == '\\') quoted += '\\';
      quoted += character;
      // Graphviz expands HTML entities even in a quoted string.
      if (character == '&') quoted += "amp;";
    }
  }
  return quoted + '"';
}

}  // namespace

std::string DescribeEinsum(const Expression& expr, DType dtype) {
  return Captions(expr, dtype).Summary();
}

std::string DrawText(const Expression& expr, const EinsumTree& tree, DType dtype,
                     const Slicing& sliced) {
  struct Line {
    int node;
    int depth;
    std::string indent;
    bool is_last;
  };
  const Captions captions(expr, dtype, sliced);
  std::string text = captions.Summary() + '\n';
  std::vector<Line> pending = {{static_cast<int>(tree.nodes.size()) - 1, 0, "", true}};
  while (!pending.empty()) {
    Poll();
    Line line = std::move(pending.back());
    pending.pop_back();
    text += line.indent;
    if (line.depth > kDeepestIndent) text += fmt::format("(depth {}) ", line.depth);
    if (line.depth > 0) text += line.is_last ? "└─ " : "├─ ";
    text += fmt::format("{}\n", fmt::join(captions.OfNode(tree, line.node), "  "));
    if (line.depth > 0 && line.depth <= kDeepestIndent) line.indent += line.is_last ? "   " : "│  ";
    const TreeNode& node = tree.nodes[line.node];
    if (node.right >= 0) pending.push_back({node.right, line.depth + 1, line.indent, true});
    if (node.left >= 0) pending.push_back({node.left, line.depth + 1, line.indent, node.right < 0});
  }
  return fmt::format("{}{}\n", text, fmt::join(captions.Totals(tree), "\n"));
}

std::string DrawDot(const Expression& expr, const EinsumTree& tree, DType dtype,
                    const Slicing& sliced) {
  const Captions captions(expr, dtype, sliced);
  std::vector<std::string> title = captions.Totals(tree);
  title.insert(title.begin(), captions.Summary());
  std::string text = fmt::format(
      "digraph plan {{\n  graph [label={}, labelloc=t, ordering=out, fontname=monospace];\n"
      "  node [shape=box, fontname=monospace];\n  edge [dir=back];\n",
      DotString(title));
  for (int index = 0; index < std::ssize(tree.nodes); ++index) {
    const TreeNode& node = tree.nodes[index];
    text += fmt::format("  n{} [label={}{}];\n", index, DotString(captions.OfNode(tree, index)),
                        node.is_leaf() ? ", style=rounded" : "");
    Poll();
    for (const int child : {node.left, node.right}) {
      if (child >= 0) text += fmt::format("  n{} -> n{};\n", index, child);
    }
  }
  return text + "}\n";
}

}  // namespace einloom
