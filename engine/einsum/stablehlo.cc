#include "engine/einsum/stablehlo.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <map>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/core/shape.h"
#include "engine/einsum/drawing.h"
#include "engine/einsum/layout.h"

namespace einloom {
namespace {

// Each instruction spells out its operands' shapes, so a hopeless path would fill the memory.
constexpr size_t kLongestModule = size_t{256} << 20;

std::string TensorType(const Shape& shape, DType dtype) {
  constexpr std::array<std::string_view, kAllDTypes.size()> kNames = {
      "i1",   "i8",  "ui8",  "i16", "ui16", "i32",          "ui32",        "i64",
      "ui64", "f16", "bf16", "f32", "f64",  "complex<f32>", "complex<f64>"};
  return fmt::format("tensor<{}{}{}>", fmt::join(shape, "x"), shape.empty() ? "" : "x",
                     kNames[static_cast<size_t>(dtype)]);
}

// The positions of `wanted` among `labels`, which are distinct.
std::vector<int> AxesOf(const Labels& labels, const Labels& wanted) {
  std::map<Label, int> axis_of;
  for (int axis = 0; axis < std::ssize(labels); ++axis) axis_of[labels[axis]] = axis;
  std::vector<int> axes;
  axes.reserve(wanted.size());
  for (const Label label : wanted) axes.push_back(axis_of.at(label));
  return axes;
}

std::string AxisList(const Labels& labels, const Labels& wanted) {
  return fmt::format("[{}]", fmt::join(AxesOf(labels, wanted), ", "));
}

// A value of the module.
struct Term {
  std::string name;
  std::string type;
  Labels labels;
};

// Appends the instructions of one function. A method whose work is already done adds none.
class FunctionWriter {
 public:
  FunctionWriter(const Expression& expr, DType dtype) : expr_(expr), dtype_(dtype) {}

  const std::string& body() const { return body_; }

  Term Argument(int operand) const {
    const Labels& labels = expr_.inputs[operand];
    return {fmt::format("%arg{}", operand), TypeOf(labels, dtype_), labels};
  }

  Term Zeros(const Labels& labels, DType dtype) {
    constexpr std::array kZeroOfKind = {"false", "0", "0.0", "(0.0, 0.0)"};
    const std::string type = TypeOf(labels, dtype);
    const char* zero = kZeroOfKind[static_cast<size_t>(KindOf(dtype))];
    return {Append(fmt::format("constant dense<{}> : {}", zero, type)), type, labels};
  }

  Term Contract(const EinsumTree& tree) {
    std::vector<Term> terms(tree.nodes.size());
    for (int index = 0; index < std::ssize(tree.nodes); ++index) {
      Poll();
      const TreeNode& node = tree.nodes[index];
      if (node.is_leaf()) continue;
      const LabelClasses classes = ClassifyLabels(tree, index);
      const auto summed_child = [&](int child) {
        const TreeNode& from = tree.nodes[child];
        const Term term = from.is_leaf() ? Leaf(from) : std::move(terms[child]);
        return Sum(term, classes.r);
      };
      const auto factor = [&](int child) {
        const Term term = summed_child(child);
        const Labels& permuted = tree.nodes[child].permuted;
        return permuted.empty() ? term : Transpose(term, Selected(permuted, classes.r, false));
      };
      if (node.right < 0) {
        terms[index] = Transpose(summed_child(node.left), node.labels);
        continue;
      }
      Term left = factor(node.left);
      Term right = factor(node.right);
      // dot_general puts its second operand's axes last, so that is the one with the innermost.
      const Labels free = Selected(node.labels, classes.c, false);
      if (!classes.m.empty() && classes.m.back() == free.back()) std::swap(left, right);
      terms[index] = Transpose(Product(left, right, classes), node.labels);
    }
    return Convert(terms.back(), dtype_);
  }

 private:
  std::string TypeOf(const Labels& labels, DType dtype) const {
    return TensorType(ShapeOf(expr_, labels), dtype);
  }

  // Returns the name of the result.
  std::string Append(const std::string& instruction) {
    std::string name = fmt::format("%{}", count_++);
    body_ += fmt::format("    {} = stablehlo.{}\n", name, instruction);
    if (body_.size() > kLongestModule) {
      throw Error(ErrorCode::kResourceExhausted,
                  "einsum: the StableHLO would be over 256 MiB; choose a path whose intermediates "
                  "have fewer axes");
    }
    return name;
  }

  Term Apply(std::string_view op, const Term& input, std::string_view attributes,
             const std::string& type, const Labels& labels) {
    return {
        Append(fmt::format("{} {}{} : ({}) -> {}", op, input.name, attributes, input.type, type)),
        type, labels};
  }

  Term Convert(const Term& term, DType dtype) {
    const std::string type = TypeOf(term.labels, dtype);
    return type == term.type ? term : Apply("convert", term, "", type, term.labels);
  }

  Term Permute(const Term& term, const std::vector<int>& axes, DType dtype) {
    if (std::ranges::is_sorted(axes)) return term;
    Labels labels;
    labels.reserve(axes.size());
    for (const int axis : axes) labels.push_back(term.labels[axis]);
    return Apply("transpose", term, fmt::format(", dims = [{}]", fmt::join(axes, ", ")),
                 TypeOf(labels, dtype), labels);
  }

  Term Transpose(const Term& term, const Labels& labels) {
    return Permute(term, AxesOf(term.labels, labels), WorkingType(dtype_));
  }

  // Merges the axes of each label and steps along the merged one. Unlike a product with a mask,
  // this does no arithmetic, so what lies off the diagonal may be NaN.
  Term Diagonal(const Term& term, const Labels& distinct) {
    ElementCount(ShapeOf(expr_, term.labels));  // Throws where the products below would overflow.
    const std::vector<int> group = AxesOf(distinct, term.labels);
    std::vector<int> axes(group.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, {}, [&](int axis) { return std::pair(group[axis], axis); });
    Shape merged(distinct.size(), 1);
    std::vector<int64_t> steps(distinct.size());
    for (const int index : group) {
      steps[index] += merged[index];
      merged[index] *= expr_.extents[distinct[index]];
    }
    std::vector<std::string> ranges;
    ranges.reserve(merged.size());
    for (size_t i = 0; i < merged.size(); ++i) {
      ranges.push_back(fmt::format("0:{}:{}", merged[i], steps[i]));
    }
    const Term flat =
        Apply("reshape", Permute(term, axes, dtype_), "", TensorType(merged, dtype_), distinct);
    return Apply("slice", flat, fmt::format(" [{}]", fmt::join(ranges, ", ")),
                 TypeOf(distinct, dtype_), distinct);
  }

  // An operand with the leaf's labels, in the working type.
  Term Leaf(const TreeNode& leaf) {
    Term term = Argument(leaf.operand);
    if (Labels labels = term.labels; std::erase(labels, kBroadcastAxis) > 0) {
      term = Apply("reshape", term, "", TypeOf(labels, dtype_), labels);
    }
    if (term.labels != leaf.labels) term = Diagonal(term, leaf.labels);
    return Convert(term, WorkingType(dtype_));
  }

  // Sums over those of `labels` that the term has.
  Term Sum(const Term& term, const Labels& labels) {
    const Labels summed = Selected(term.labels, labels, true);
    if (summed.empty()) return term;
    const Labels kept = Selected(term.labels, labels, false);
    const Term zero = Zeros({}, WorkingType(dtype_));
    const std::string type = TypeOf(kept, WorkingType(dtype_));
    return {Append(fmt::format(
                "reduce({} init: {}) applies stablehlo.{} across dimensions = {} : ({}, {}) -> {}",
                term.name, zero.name, dtype_ == DType::kBool ? "or" : "add",
                AxisList(term.labels, summed), term.type, zero.type, type)),
            type, kept};
  }

  Term Product(const Term& left, const Term& right, const LabelClasses& classes) {
    Labels labels = classes.c;
    for (const Label label : Selected(left.labels, right.labels, false)) labels.push_back(label);
    for (const Label label : Selected(right.labels, left.labels, false)) labels.push_back(label);
    const auto pairs = [&](const Labels& shared) {
      return AxisList(left.labels, shared) + " x " + AxisList(right.labels, shared);
    };
    const std::string batch =
        classes.c.empty() ? "" : fmt::format("batching_dims = {}, ", pairs(classes.c));
    const std::string type = TypeOf(labels, WorkingType(dtype_));
    return {Append(fmt::format("dot_general {}, {}, {}contracting_dims = {}, "
                               "precision = [HIGHEST, HIGHEST] : ({}, {}) -> {}",
                               left.name, right.name, batch,
                               pairs(Selected(left.labels, classes.k, true)), left.type, right.type,
                               type)),
            type, labels};
  }

  const Expression& expr_;
  DType dtype_;
  std::string body_;
  int count_ = 0;
};

}  // namespace

std::string ExportStableHlo(const Expression& expr, const EinsumTree& tree, DType dtype) {
  FunctionWriter writer(expr, dtype);
  std::vector<std::string> parameters;
  for (int operand = 0; operand < std::ssize(expr.inputs); ++operand) {
    const Term argument = writer.Argument(operand);
    parameters.push_back(fmt::format("{}: {}", argument.name, argument.type));
  }
  // A sum of no terms is 0 even where another operand is infinite, which steps would make NaN.
  const bool is_empty = std::ranges::find(expr.extents, 0) != expr.extents.end();
  const Term result = is_empty ? writer.Zeros(expr.output, dtype) : writer.Contract(tree);
  // Labels appear only in the comment, which DescribeEinsum keeps to one line.
  return fmt::format(
      "// {}\nmodule @einsum {{\n  func.func public @main({}) -> {} {{\n{}    return {} : {}\n"
      "  }}\n}}\n",
      DescribeEinsum(expr, dtype), fmt::join(parameters, ", "), result.type, writer.body(),
      result.name, result.type);
}

}  // namespace einloom
