#include "client/cli/profile_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <string_view>

namespace einloom {
namespace {

// A longer list of operators pushes its own row's nodes to the right, and no other's.
constexpr size_t kWidestOperators = 40;
constexpr std::string_view kOperators = "operators";

std::string OperatorsOf(const ProfileEntry& entry) {
  return fmt::to_string(fmt::join(entry.operators, "+"));
}

}  // namespace

std::vector<std::string> ProfileTable(std::vector<ProfileEntry> profile) {
  std::ranges::stable_sort(profile, std::greater{}, &ProfileEntry::seconds);
  double total = 0;
  size_t width = kOperators.size();
  for (const ProfileEntry& entry : profile) {
    total += entry.seconds;
    width = std::max(width, std::min(OperatorsOf(entry).size(), kWidestOperators));
  }
  std::vector<std::string> lines = {
      fmt::format("{:>10}  {:>6}  {:{}}  nodes", "ms", "share", kOperators, width)};
  for (const ProfileEntry& entry : profile) {
    lines.push_back(fmt::format("{:10.3f}  {:5.1f}%  {:{}}  {}", entry.seconds * 1e3,
                                total > 0 ? 100 * entry.seconds / total : 0, OperatorsOf(entry),
                                width, fmt::join(entry.nodes, ", ")));
  }
  lines.push_back(fmt::format("{:10.3f}  in all", total * 1e3));
  return lines;
}

}  // namespace einloom
