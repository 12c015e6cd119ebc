#include "engine/aot/probes.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "base/call_scope.h"

namespace einloom::aot {
namespace {

using Condition = Region::Condition;
using Group = std::vector<int>;  // Sizes that move together.

constexpr int64_t kFar = int64_t{1} << 24;
constexpr int64_t kMostSmallValue = 130;  // Up to it each is tried, which finds the remainders.
constexpr int64_t kMostSecondValue = 32;  // The same for the other size of a pair.
constexpr int64_t kMultiples = 3;         // Of a larger divisor.

Point Moved(Point point, const Group& group, int64_t value) {
  for (const int size : group) point[size] = value;
  return point;
}

std::set<Group> GroupsOf(const Point& example) {
  std::set<Group> groups;
  std::map<int64_t, Group> equal;
  Group all;
  for (int size = 0; size < std::ssize(example); ++size) {
    groups.insert({size});
    equal[example[size]].push_back(size);
    all.push_back(size);
  }
  for (const auto& [value, group] : equal) groups.insert(group);
  if (!all.empty()) groups.insert(all);
  return groups;
}

// The values at which the sides of a condition change their order, and their neighbours. Between
// two powers of two it finds one such place.
std::vector<int64_t> BordersOf(const Region& region, const Condition& condition, Point point,
                               const Group& group) {
  const auto order_at = [&](int64_t value) {
    for (const int size : group) point[size] = value;
    return region.Compare(condition, point);
  };
  std::vector<int64_t> borders;
  std::optional<int> order = order_at(kLeastOpenSize);
  for (int64_t power = kLeastOpenSize; power < kFar; power *= 2) {
    const std::optional<int> next = order_at(2 * power);
    if (order && next && order != next) {
      int64_t low = power;
      int64_t high = 2 * power;
      while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        (order_at(middle) == order ? low : high) = middle;
      }
      borders.insert(borders.end(), {low, high, high + 1});
    }
    order = next;
  }
  Poll();
  return borders;
}

std::vector<int64_t> ValuesFor(const Region& region, const Group& group) {
  std::vector<int64_t> values = {UsualPoint(region.example().size())[group[0]], 1, 0};
  for (int64_t value = kMostSmallValue; value >= kLeastOpenSize; --value) values.push_back(value);
  for (const Condition& condition : region.conditions()) {
    if (std::ranges::none_of(group, [&](int size) { return condition.sizes.contains(size); }))
      continue;
    std::ranges::copy(BordersOf(region, condition, region.example(), group),
                      std::back_inserter(values));
  }
  for (const int64_t divisor : region.FixedDivisors()) {
    for (int64_t times = 1; times <= kMultiples && divisor < kFar / times; ++times)
      values.insert(values.end(), {times * divisor, times * divisor + 1});
  }
  return values;
}

// With the others as they are, no value of one size may make `n * m == 1000` true.
void VisitSolutions(const Region& region, const Condition& equation,
                    const std::function<void(const Point&)>& visit) {
  for (const int first : equation.sizes) {
    for (const int second : equation.sizes) {
      for (int64_t value = kLeastOpenSize; value <= kMostSecondValue && first != second; ++value) {
        const Point start = Moved(region.example(), {second}, value);
        for (const int64_t border : BordersOf(region, equation, start, {first})) {
          const Point point = Moved(start, {first}, border);
          if (region.Compare(equation, point) == 0) visit(point);
        }
      }
    }
  }
}

}  // namespace

Point UsualPoint(size_t sizes) {
  constexpr int64_t kFirst = 24;
  constexpr int64_t kApart = 4;
  Point point(sizes);
  for (int64_t i = 0; i < std::ssize(point); ++i) point[i] = kFirst + kApart * i;
  return point;
}

void VisitProbes(const Region& region, const std::function<void(const Point&)>& visit) {
  const auto offer = [&](const Point& point) {
    const auto is_passed = [&](const Condition& condition) {
      return !condition.is_equality && condition.Bound() >= kFar &&
             region.Compare(condition, point) && !region.Meets(condition, point);
    };
    if (!region.Contains(point) && std::ranges::none_of(region.conditions(), is_passed))
      visit(point);
  };
  for (const Group& group : GroupsOf(region.example())) {
    for (const int64_t value : ValuesFor(region, group))
      offer(Moved(region.example(), group, value));
  }
  for (const Condition& condition : region.conditions()) {
    if (condition.is_equality && !condition.holds) VisitSolutions(region, condition, offer);
  }
}

}  // namespace einloom::aot
