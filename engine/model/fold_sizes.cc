#include "engine/model/fold_sizes.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/error.h"
#include "engine/ops/primitive.h"

namespace einloom::model {
namespace {

using ops::Term;
using X = const Sizes&;
using Function = Size (*)(X);

Size SumOf(X x) { return std::accumulate(x.begin(), x.end(), Size(0)); }
Size ProductOf(X x) { return std::accumulate(x.begin(), x.end(), Size(1), std::multiplies<>()); }
Size Least(X x) { return std::ranges::min(x); }
Size Greatest(X x) { return std::ranges::max(x); }

// From an element of each input.
const std::map<std::string_view, Function> kMaps = {
    {"Abs", [](X x) { return std::max(x[0], -x[0]); }},
    {"Add", SumOf},
    {"Cast", [](X x) { return x[0]; }},
    {"CastLike", [](X x) { return x[0]; }},
    {"Div", [](X x) { return x[0] / x[1]; }},
    {"Equal", [](X x) { return Size(x[0] == x[1]); }},
    {"Greater", [](X x) { return Size(x[0] > x[1]); }},
    {"GreaterOrEqual", [](X x) { return Size(x[0] >= x[1]); }},
    {"Less", [](X x) { return Size(x[0] < x[1]); }},
    {"LessOrEqual", [](X x) { return Size(x[0] <= x[1]); }},
    {"Max", Greatest},
    {"Min", Least},
    {"Mod", [](X x) { return x[0] - FloorDiv(x[0], x[1]) * x[1]; }},
    {"Mul", ProductOf},
    {"Neg", [](X x) { return -x[0]; }},
    {"Sub", [](X x) { return x[0] - x[1]; }},
    {"Sum", SumOf},
    {"Where", [](X x) { return x[0] != 0 ? x[1] : x[2]; }}};

// From all the elements of the first.
const std::map<std::string_view, Function> kReductions = {
    {"ReduceMax", Greatest}, {"ReduceMin", Least}, {"ReduceProd", ProductOf}, {"ReduceSum", SumOf}};

bool IsCount(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool;
}

Sizes ElementsOf(std::string_view op_type, const ops::TypedNode& node) {
  const int64_t count = ElementCount(node.shape());
  if (const auto reduction = kReductions.find(op_type); reduction != kReductions.end())
    return count == 1 ? Sizes{reduction->second(node[0].Elements())} : Sizes();
  const auto map = kMaps.find(op_type);
  if (map == kMaps.end() || (node.HasAttribute("fmod") && node.Int("fmod") != 0)) return {};
  std::vector<Sizes> operands(count);
  for (const Term& input :
       std::span(node.inputs).first(op_type == "CastLike" ? 1 : node.inputs.size())) {
    const Sizes own = Broadcast(input, node.shape()).Elements();
    for (int64_t i = 0; i < count; ++i) operands[i].push_back(own[i]);
  }
  Sizes elements(count);
  std::ranges::transform(operands, elements.begin(), map->second);
  return elements;
}

}  // namespace

std::optional<Term> FoldSizes(std::string_view op_type, const ops::TypedNode& node) {
  // Exporters cast a size to float32 for a Range of those.
  const bool casts = op_type == "Cast";
  const auto is_listed = [&](const Term& input) {
    return input && input.IsKnown() && (casts || IsCount(input.dtype()));
  };
  if (!std::ranges::all_of(node.inputs, is_listed) ||
      std::ranges::all_of(node.inputs, &Term::IsConstant))
    return std::nullopt;
  const auto& [dtype, shape] = node.results[0];
  if ((!IsCount(dtype) && (!casts || dtype != DType::kFloat32)) || !shape.IsFixed() ||
      ElementCount(shape) > ops::kMostListedSizes)
    return std::nullopt;
  Sizes elements;
  try {
    elements = ElementsOf(op_type, node);
  } catch (const Error&) {
    return std::nullopt;  // An overflow, or a division by 0. A kernel has a result for both.
  }
  if (elements.empty()) return std::nullopt;
  if (dtype != DType::kBool) return ops::ListOfSizes(shape, elements, dtype);
  for (Size& element : elements) element = element != 0;
  return Cast(ops::IntegerConstant(shape, elements), dtype);
}

}  // namespace einloom::model
