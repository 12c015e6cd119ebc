#include "engine/half/wishes.h"

#include <cmath>

#include "base/call_scope.h"
#include "base/pattern.h"
#include "base/refuse.h"

namespace einloom::half {
namespace {

Kept Matching(const Outline& outline, std::string_view flag, const std::string& pattern) {
  CurrentContext().ThrowIfStopped();
  Kept nodes;
  const NodeInfo* other = nullptr;
  for (const NodeInfo& node : outline.nodes) {
    if (!MatchesPattern(pattern, node.name()) && !MatchesPattern(pattern, node.node->op_type))
      continue;
    if (node.CanBeKept()) nodes.insert(node.outermost);
    if (!node.CanBeKept()) other = &node;
  }
  if (!nodes.empty()) return nodes;
  if (other == nullptr) Refuse("{}: {:?} matches no node's name or operator", flag, pattern);
  if (flag == "--keep") return nodes;
  Refuse("{}: {:?} matches only nodes that can't be converted, such as '{}': {}", flag, pattern,
         other->name(), other->obstacle.empty() ? "it has no float32" : other->obstacle);
}

}  // namespace

Wishes ReadWishes(const RangesRequest& request, const Outline& outline) {
  Wishes wishes{request.tolerance.value_or(outline.narrow == DType::kFloat16 ? 0.01 : 0.05)};
  if (!std::isfinite(wishes.tolerance) || wishes.tolerance < 0)
    Refuse("--tolerance is {}, but must be finite and 0 or more", wishes.tolerance);
  for (const std::string& pattern : request.keep_nodes) {
    for (const int id : Matching(outline, "--keep", pattern))
      wishes.keep.try_emplace(id, fmt::format("it matches --keep {}", pattern));
  }
  for (const std::string& pattern : request.convert_nodes)
    wishes.convert.merge(Matching(outline, "--convert", pattern));
  std::erase_if(wishes.convert, [&](int id) { return wishes.keep.contains(id); });
  return wishes;
}

}  // namespace einloom::half
