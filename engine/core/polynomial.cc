#include "engine/core/polynomial.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"

namespace einloom {
namespace {

[[noreturn]] void Overflow() {
  throw Error(ErrorCode::kResourceExhausted, "a size overflows 64 bits");
}

void AddTerm(Polynomial& sum, const Monomial& monomial, int64_t factor) {
  int64_t& total = sum[monomial];
  total = CheckedSum(total, factor);
  if (total == 0) sum.erase(monomial);
}

}  // namespace

int64_t CheckedSum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) Overflow();
  return a;
}

int64_t CheckedProduct(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) Overflow();
  return a;
}

Polynomial ConstantPolynomial(int64_t number) {
  return number == 0 ? Polynomial() : Polynomial{{{}, number}};
}

Polynomial Plus(Polynomial a, const Polynomial& b, int64_t factor) {
  for (const auto& [monomial, own] : b) AddTerm(a, monomial, CheckedProduct(own, factor));
  return a;
}

Polynomial Times(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, x] : a) {
    for (const auto& [right, y] : b) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      AddTerm(product, both, CheckedProduct(x, y));
    }
  }
  return product;
}

std::optional<Polynomial> Over(Polynomial a, const Polynomial& b) {
  const auto& [lead, divisor] = *b.begin();
  Polynomial quotient;
  while (!a.empty()) {
    const auto& [monomial, factor] = *a.begin();
    if (!std::ranges::includes(monomial, lead) || (divisor != -1 && factor % divisor != 0))
      return std::nullopt;
    Monomial rest;
    std::ranges::set_difference(monomial, lead, std::back_inserter(rest));
    const int64_t times = divisor == -1 ? CheckedProduct(factor, -1) : factor / divisor;
    quotient[rest] = times;
    a = Plus(std::move(a), Times({{rest, times}}, b), -1);
  }
  return quotient;
}

}  // namespace einloom
