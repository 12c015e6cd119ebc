#include "engine/api/request_limits.h"

#include <fmt/format.h>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/graph/check_limits.h"

namespace einloom {
namespace {

void CheckCount(int64_t count, std::string_view what) {
  if (IsPast(&Limits::operands, count))
    RefusePast(&Limits::operands, fmt::format("there are {} {}", count, what));
}

template <typename Name>
void CheckRankOf(std::string_view kind, const Name& name, size_t rank) {
  CheckRank(rank, [&] { return fmt::format("{} {}", kind, name); });
}

size_t RankOf(const Tensor& tensor) { return tensor.shape.size(); }

size_t RankOf(const registry::TensorType& type) {
  return type.value ? RankOf(*type.value) : type.dims ? type.dims->size() : 0;
}

template <typename Argument>
void CheckUse(const OperatorUse& op, const std::vector<std::optional<Argument>>& arguments) {
  CheckCount(std::ssize(arguments), "arguments");
  CheckCount(op.result_count, "results");
  graph::CheckAttributes(op.attributes);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const auto& argument = arguments[i]) CheckRankOf("argument", i, RankOf(*argument));
  }
}

}  // namespace

Limits Validated(const Limits& limits) {
  if (std::min({limits.operands, limits.rank, limits.nodes, limits.nesting,
                limits.kernel_instructions}) < 1) {
    Refuse("the limits on operands, rank, nodes, nesting and a kernel's size must be 1 or more");
  }
  if (limits.nesting > graph::kMaxNesting) {
    Refuse("the limit on nesting (--max-nesting) is {}; give 1 to {}", limits.nesting,
           graph::kMaxNesting);
  }
  return limits;
}

void CheckSize(const InferRequest& request) { CheckUse(request.op, request.arguments); }

void CheckSize(const InferResult& result) {
  for (size_t i = 0; i < result.results.size(); ++i)
    CheckRankOf("result", i, RankOf(result.results[i]));
}

void CheckSize(const CallRequest& request) { CheckUse(request.op, request.arguments); }

void CheckSize(const AbstractRequest& request) {
  graph::CheckNodeCount(std::ssize(request.nodes));
  for (const graph::Node& node : request.nodes) graph::CheckNode(node);
  for (const BlockTensor& input : request.inputs)
    CheckRankOf("the input", input.name, input.shape.size());
}

void CheckSize(const RangesRequest& request) {
  for (const auto& [name, shape] : request.shapes) CheckRankOf("the input", name, shape.size());
  for (const auto& [name, tensor] : request.samples)
    CheckRankOf("the sample", name, RankOf(tensor));
}

}  // namespace einloom
