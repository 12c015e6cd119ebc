#include "engine/aot/einsum_graph.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/contract/prepared_call.h"
#include "engine/einsum/parts.h"
#include "engine/einsum/planner.h"
#include "engine/einsum/text.h"
#include "engine/registry/domain.h"

namespace einloom::aot {
namespace {

using graph::Dim;
using Dims = std::vector<Dim>;

constexpr const char* kDomainName = "einloom.einsum";
constexpr const char* kOperatorName = "Einsum";

// With the names in `fixed` replaced by their sizes.
Dims DimsOf(const registry::TensorType& type, size_t operand,
            const std::map<std::string, int64_t>& fixed) {
  if (type.value) return {type.value->shape.begin(), type.value->shape.end()};
  Dims dims = type.dims.value_or(Dims());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const auto* name = std::get_if<std::string>(&dims[axis]);
    if (name == nullptr ? !std::holds_alternative<int64_t>(dims[axis]) : name->empty())
      Refuse("einsum: axis {} of operand {} needs a size or a name", axis, operand);
    const auto found = name == nullptr ? fixed.end() : fixed.find(*name);
    if (found != fixed.end()) dims[axis] = found->second;
  }
  return dims;
}

std::string Describe(const Dim& dim) {
  const auto* name = std::get_if<std::string>(&dim);
  return name != nullptr ? fmt::format("'{}'", Printable(*name))
                         : std::to_string(std::get<int64_t>(dim));
}

// The parser compares numbers. With every size 1, it only tells which axes share a label.
void CheckNames(const Subscripts& subscripts, const std::vector<Dims>& operands) {
  std::vector<Shape> units;
  units.reserve(operands.size());
  for (const Dims& dims : operands) units.emplace_back(dims.size(), 1);
  const Expression expr = ParseWithinLimits(subscripts, units);
  const Dim one = int64_t{1};
  std::vector<std::pair<const Dim*, size_t>> seen(expr.extents.size());
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    Poll();
    for (size_t axis = 0; axis < operands[operand].size(); ++axis) {
      const Label label = expr.inputs[operand][axis];
      const Dim& dim = operands[operand][axis];
      const auto [other, holder] = seen[label];
      if (other == nullptr || dim != one) seen[label] = {&dim, operand};
      if (other == nullptr || *other == dim || (holder != operand && (dim == one || *other == one)))
        continue;
      if (std::holds_alternative<int64_t>(dim) && std::holds_alternative<int64_t>(*other)) continue;
      Refuse(
          "einsum: label '{}' has size {} in operand {} but size {} in operand {}; give it one "
          "name or one number",
          Printable(expr.names[label]), Describe(*other), holder, Describe(dim), operand);
    }
  }
}

// Names count as a likely size, or as less where the elements of an operand would overflow.
std::vector<Shape> LikelyShapes(const std::vector<Dims>& operands) {
  constexpr double kMostOpenBits = 30;
  constexpr double kLikelySize = 64;
  double most_open = 1;
  for (const Dims& dims : operands) {
    const auto is_open = [](const Dim& dim) { return std::holds_alternative<std::string>(dim); };
    most_open = std::max(most_open, static_cast<double>(std::ranges::count_if(dims, is_open)));
  }
  const auto likely =
      static_cast<int64_t>(std::clamp(std::exp2(kMostOpenBits / most_open), 2.0, kLikelySize));
  std::vector<Shape> shapes;
  for (const Dims& dims : operands) {
    Shape& shape = shapes.emplace_back();
    for (const Dim& dim : dims)
      shape.push_back(std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : likely);
  }
  return shapes;
}

// An operator's einsum is text, in which each label becomes a character of four bytes.
std::string TextOf(const IntegerSubscripts& subscripts) {
  constexpr int64_t kFirstCharacter = 0x10000;
  constexpr int64_t kMostLabels = 0x100000;
  std::string text;
  const auto add = [&](const std::vector<int64_t>& labels) {
    for (const int64_t label : labels) {
      if (label >= kMostLabels) Refuse("einsum: over {} labels can't be compiled", kMostLabels);
      const int64_t code = kFirstCharacter + label;
      text += static_cast<char>(0xf0 | code >> 18);
      for (const int shift : {12, 6, 0}) text += static_cast<char>(0x80 | (code >> shift & 0x3f));
    }
  };
  for (const std::vector<int64_t>& labels : subscripts.inputs) {
    add(labels);
    text += ',';
  }
  text.replace(text.size() - 1, 1, "->");
  add(subscripts.output.value_or(std::vector<int64_t>()));
  return text;
}

// ONNX's Einsum has only 52 labels, and no bools, complex numbers or mixed types. A described
// operator's has them all, and rounds 16-bit floats once.
std::shared_ptr<const registry::Domain> DomainOf(const Expression& expr) {
  const auto spec = std::make_shared<v1::DomainSpec>();
  spec->set_name(kDomainName);
  v1::OperatorSpec& op = *spec->add_operators();
  op.set_name(kOperatorName);
  op.set_arg_num(static_cast<uint32_t>(expr.inputs.size()));
  op.set_einsum(TextOf(SubscriptsOf(expr)));
  return std::make_shared<const registry::Domain>(spec, od::MasterFile());
}

Plan PlanOf(const Einsum& einsum, const Expression& expr, const graph::Graph& graph,
            const model::Services& services) {
  CheckPlanOptions(expr, einsum.options);
  if (!einsum.options.sliced.empty()) {
    Refuse(
        "einsum: a sliced plan can't be compiled ahead of time; plan it with more memory, or "
        "compile one slice's shapes and loop over the slices");
  }
  std::vector<DType> dtypes;
  for (const graph::TensorInfo& input : graph.inputs)
    dtypes.push_back(input.dtype.value_or(DType()));
  for (const graph::Initializer& constant : graph.initializers)
    dtypes.push_back(constant.tensor.dtype);
  PlanOptions options = einsum.options;
  options.may_slice = false;
  if (options.memory_limit_bytes == 0) options.memory_limit_bytes = kNoMemoryLimit;
  options.constants.clear();
  for (int i = 0; const std::optional<registry::TensorType>& type : einsum.operands) {
    if (type && type->value) options.constants.push_back(i);
    ++i;
  }
  return services.find_plan(expr, PromoteTypes(dtypes), options);
}

}  // namespace

graph::Graph GraphOf(const Einsum& einsum, const std::map<std::string, int64_t>& dims,
                     model::Services& services) {
  graph::Graph graph{.name = "einsum", .outputs = {{"result"}}, .opsets = {{kDomainName, 1}}};
  graph::Node node{kDomainName, kOperatorName, "einsum", {}, {"result"}};
  std::vector<Dims> operands;
  for (const std::optional<registry::TensorType>& type : einsum.operands) {
    if (!type) Refuse("einsum: operand {} is absent", operands.size());
    const std::string& name = node.inputs.emplace_back(fmt::format("operand{}", operands.size()));
    operands.push_back(DimsOf(*type, operands.size(), dims));
    if (type->value) {
      graph.initializers.push_back({name, ToRowMajor(*type->value, services.budget)});
    } else {
      graph.inputs.push_back({name, type->dtype, type->dims});
    }
  }
  graph.nodes.push_back(std::move(node));
  CheckNames(einsum.subscripts, operands);
  const Expression expr = ParseWithinLimits(einsum.subscripts, LikelyShapes(operands));

  services.find_domain = [domain = DomainOf(expr)](std::string_view /*name*/) { return domain; };
  // Any other contraction that is planned is a sum of one constant, which is being folded.
  services.find_plan = [plan = PlanOf(einsum, expr, graph, services), count = operands.size(),
                        find = services.find_plan](const Expression& asked, DType dtype,
                                                   const PlanOptions& options) {
    return asked.inputs.size() == count ? plan : find(asked, dtype, options);
  };
  return graph;
}

}  // namespace einloom::aot
