// Polynomials with integer factors, in numbered variables. Arithmetic throws Error
// (kResourceExhausted) where it overflows.
#ifndef ENGINE_CORE_POLYNOMIAL_H_
#define ENGINE_CORE_POLYNOMIAL_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace einloom {

// Its variables in order, each as often as its power.
using Monomial = std::vector<int>;

// The higher degree comes first. Multiplying two by a third keeps their order, as division needs.
struct Leads {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  }
};

// The factor of each monomial. None is 0.
using Polynomial = std::map<Monomial, int64_t, Leads>;

int64_t CheckedSum(int64_t a, int64_t b);
int64_t CheckedProduct(int64_t a, int64_t b);

Polynomial ConstantPolynomial(int64_t number);
// a + factor * b.
Polynomial Plus(Polynomial a, const Polynomial& b, int64_t factor = 1);
Polynomial Times(const Polynomial& a, const Polynomial& b);
// If there is no remainder. `b` is not 0.
std::optional<Polynomial> Over(Polynomial a, const Polynomial& b);

}  // namespace einloom

#endif  // ENGINE_CORE_POLYNOMIAL_H_
