#include "engine/graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <span>

#include "base/refuse.h"

namespace einloom::graph {
namespace {

std::span<const Subgraph> SubgraphsIn(const Attribute& attribute) {
  if (const auto* one = std::get_if<Subgraph>(&attribute)) return {one, 1};
  if (const auto* list = std::get_if<std::vector<Subgraph>>(&attribute)) return *list;
  return {};
}

}  // namespace

std::vector<const Graph*> SubgraphsOf(const Node& node) {
  std::vector<const Graph*> subgraphs;
  for (const auto& [name, attribute] : node.attributes) {
    for (const Subgraph& subgraph : SubgraphsIn(attribute)) {
      if (!subgraph) Refuse("the attribute '{}' of {} holds no graph", name, Describe(node));
      subgraphs.push_back(subgraph.get());
    }
  }
  return subgraphs;
}

namespace {

std::vector<std::string> UnsupportedPartsOf(const Graph& graph, bool is_outermost) {
  std::vector<std::string> parts;
  const auto list = [&](std::string_view kind, const auto& items) {
    for (const auto& item : items) {
      if (item.unsupported.empty() || (!is_outermost && item.unsupported == "sequence")) continue;
      parts.push_back(
          fmt::format("the {} '{}' has the type {}", kind, item.name, item.unsupported));
    }
  };
  list("input", graph.inputs);
  list("output", graph.outputs);
  list("initializer", graph.initializers);
  for (const Node& node : graph.nodes) {
    for (const auto& [name, note] : node.notes) {
      if (note.unsupported.empty()) continue;
      parts.push_back(fmt::format("the attribute '{}' of {} has the type {}", name, Describe(node),
                                  note.unsupported));
    }
    for (const Graph* subgraph : SubgraphsOf(node))
      std::ranges::move(UnsupportedPartsOf(*subgraph, false), std::back_inserter(parts));
  }
  return parts;
}

}  // namespace

std::vector<std::string> UnsupportedParts(const Graph& graph) {
  return UnsupportedPartsOf(graph, true);
}

std::string Describe(const Node& node) {
  const std::string op = node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
  if (!node.name.empty()) return fmt::format("node '{}' ({})", node.name, op);
  const auto output = std::ranges::find_if_not(node.outputs, &std::string::empty);
  if (output == node.outputs.end()) return fmt::format("an unnamed {} node", op);
  return fmt::format("the {} node that writes '{}'", op, *output);
}

int64_t OnnxTypeCode(DType dtype) {
  constexpr std::array<int64_t, kAllDTypes.size()> kCodes = {9,  3,  2,  5, 4,  6,  12, 7,
                                                             13, 10, 16, 1, 11, 14, 15};
  return kCodes[static_cast<size_t>(dtype)];
}

std::optional<DType> DTypeOfOnnxCode(int64_t code) {
  for (const DType dtype : kAllDTypes) {
    if (OnnxTypeCode(dtype) == code) return dtype;
  }
  return std::nullopt;
}

std::string OnnxTypeName(int64_t code) {
  if (const std::optional<DType> dtype = DTypeOfOnnxCode(code))
    return std::string(DTypeName(*dtype));
  if (code == 0) return "undefined";
  if (code == 8) return "string";
  constexpr int64_t kFirstNarrow = 17;
  constexpr std::array kNarrow = {"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
                                  "uint4",        "int4",           "float4e2m1", "float8e8m0",
                                  "uint2",        "int2",           "float6e2m3", "float6e3m2"};
  if (code >= kFirstNarrow && code < kFirstNarrow + std::ssize(kNarrow))
    return kNarrow[code - kFirstNarrow];
  return fmt::format("number {}", code);
}

}  // namespace einloom::graph
