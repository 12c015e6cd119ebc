#include "engine/aot/region.h"

#include <algorithm>
#include <utility>

#include "engine/core/size_parts.h"

namespace einloom::aot {
namespace {

bool IsNumber(const Region::Sum& sum) {
  return sum.empty() || (sum.size() == 1 && sum[0].variables.empty());
}

int64_t MagnitudeOf(const Region::Sum& number) {
  return number.empty() ? 0 : std::abs(std::max(number[0].factor, -INT64_MAX));
}

}  // namespace

int64_t PatternOf(const Point& point) {
  int64_t pattern = 0;
  for (const int64_t size : point)
    pattern = pattern * (kLeastOpenSize + 1) + std::min(size, kLeastOpenSize);
  return pattern;
}

bool Region::Condition::IsPin() const {
  return is_equality && holds && sizes.size() == 1 && IsNumber(right) && left.size() == 1 &&
         left[0].factor == 1 && left[0].variables.size() == 1 &&
         left[0].variables[0] == *sizes.begin();
}

int64_t Region::Condition::Bound() const {
  return IsNumber(left) ? MagnitudeOf(left) : IsNumber(right) ? MagnitudeOf(right) : 0;
}

// The first variables are the sizes.
Region::Region(Point example, const Symbols& symbols) : example_(std::move(example)) {
  for (int size = 0; size < std::ssize(example_); ++size)
    variables_.push_back({.size = size, .sizes = {size}});
  std::map<int, int> known;
  for (const SizeCondition& given : ConditionsOf(symbols, 0)) {
    Condition& condition = conditions_.emplace_back(Condition{
        .is_equality = given.is_equality, .holds = given.holds, .cause = std::string(given.cause)});
    condition.left = SumOf(given.left, known, condition.sizes);
    condition.right = SumOf(given.right, known, condition.sizes);
  }
  values_.resize(variables_.size());
}

// NOLINTNEXTLINE(misc-no-recursion): Size limits the depth of quotients.
Region::Sum Region::SumOf(const Size& size, std::map<int, int>& known, std::set<int>& sizes) {
  Sum sum;
  for (const SizeProduct& given : ProductsOf(size)) {
    Product product{given.factor};
    for (const SizeVariable& variable : given.variables) {
      if (variable.symbol < 0 && !known.contains(variable.id)) {
        Variable quotient;
        quotient.dividend = SumOf(variable.dividend, known, quotient.sizes);
        quotient.divisor = SumOf(variable.divisor, known, quotient.sizes);
        known[variable.id] = static_cast<int>(variables_.size());
        variables_.push_back(std::move(quotient));
      }
      const int index = variable.symbol >= 0 ? variable.symbol : known[variable.id];
      product.variables.push_back(index);
      sizes.insert(variables_[index].sizes.begin(), variables_[index].sizes.end());
    }
    sum.push_back(std::move(product));
  }
  return sum;
}

std::set<int64_t> Region::FixedDivisors() const {
  std::set<int64_t> divisors;
  for (const Variable& variable : variables_) {
    if (variable.size < 0 && IsNumber(variable.divisor))
      divisors.insert(MagnitudeOf(variable.divisor));
  }
  return divisors;
}

std::optional<int64_t> Region::ValueOf(const Sum& sum) const {
  int64_t total = 0;
  for (const auto& [factor, variables] : sum) {
    int64_t product = factor;
    for (const int variable : variables) {
      if (__builtin_mul_overflow(product, values_[variable], &product)) return std::nullopt;
    }
    if (__builtin_add_overflow(total, product, &total)) return std::nullopt;
  }
  return total;
}

bool Region::Evaluate(const Point& point) const {
  std::ranges::copy(point, values_.begin());
  for (size_t i = point.size(); i < variables_.size(); ++i) {
    const std::optional<int64_t> a = ValueOf(variables_[i].dividend);
    const std::optional<int64_t> b = ValueOf(variables_[i].divisor);
    if (!a || !b || *a == INT64_MIN || *b == 0) return false;
    values_[i] = *a / *b - (*a % *b != 0 && (*a < 0) != (*b < 0) ? 1 : 0);
  }
  return true;
}

std::optional<int> Region::Compare(const Condition& condition) const {
  const std::optional<int64_t> left = ValueOf(condition.left);
  const std::optional<int64_t> right = ValueOf(condition.right);
  if (!left || !right) return std::nullopt;
  return *left < *right ? -1 : *left == *right ? 0 : 1;
}

bool Region::Meets(const Condition& condition) const {
  const std::optional<int> order = Compare(condition);
  return order && (*order == (condition.is_equality ? 0 : -1)) == condition.holds;
}

std::optional<int> Region::Compare(const Condition& condition, const Point& point) const {
  return Evaluate(point) ? Compare(condition) : std::nullopt;
}

bool Region::Meets(const Condition& condition, const Point& point) const {
  return Evaluate(point) && Meets(condition);
}

bool Region::Contains(const Point& point) const {
  return PatternOf(point) == PatternOf(example_) && Evaluate(point) &&
         std::ranges::all_of(conditions_, [&](const Condition& it) { return Meets(it); });
}

void Region::DropLastPins() {
  while (!conditions_.empty() && conditions_.back().IsPin()) conditions_.pop_back();
}

}  // namespace einloom::aot
