// The functions of `math` on integers. A result that needs over 63 bits is an error.
#include <limits>

#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/containers.h"
#include "engine/ops/body/math_functions.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using In = const Scalar&;

constexpr const char* kTooLarge = "the result needs over 63 bits";

// Neither is negative.
Scalar Product(In a, In b) {
  Require(a <= std::numeric_limits<int64_t>::max() / Max(b, 1), kTooLarge);
  return a * b;
}

Scalar Gcd(In x, In y) {
  Scalar a = Cast<uint64_t>(Abs(x));
  Scalar b = Cast<uint64_t>(Abs(y));
  value::While([&] { return b != 0; },
               [&] {
                 const Scalar rest = a % b;
                 a = b;
                 b = rest;
               });
  Require(Cast<int64_t>(a) >= 0, kTooLarge);
  return Cast<int64_t>(a);
}

Scalar Lcm(In x, In y) {
  const Scalar a = Select(y == 0, 0, Abs(x));
  const Scalar b = Select(x == 0, 0, Abs(y));
  Require(a >= 0 && b >= 0, kTooLarge);
  return Product(a / Max(Gcd(a, b), 1), b);
}

// The root of the nearest float64 is within 1 of it.
Scalar IntegerRoot(In n) {
  Require(n >= 0, "isqrt() is given a negative number");
  const Scalar whole = Cast<uint64_t>(n);
  const Scalar near = Cast<uint64_t>(Sqrt(Cast<double>(n)));
  const Scalar below = Select(near * near > whole, near - 1, near);
  return Cast<int64_t>(Select((below + 1) * (below + 1) <= whole, below + 1, below));
}

// Here and in the next, each round but one at least doubles the result, so there are few.
Scalar Permutations(In n, In k) {
  Require(n >= 0 && k >= 0, "factorial() or perm() is given a negative number");
  Scalar result = Cast<int64_t>(k <= n);
  For(Select(k <= n, k, 0), [&](In i) { result = Product(result, n - i); });
  return result;
}

Scalar Combinations(In n, In k) {
  Require(n >= 0 && k >= 0, "comb() is given a negative number");
  const Scalar fewer = Min(k, n - k);
  Scalar result = Cast<int64_t>(k <= n);
  For(fewer, [&](In i) {
    // Dividing first keeps each step within the result.
    const Scalar common = Gcd(result, i + 1);
    result = Product(result / common, (n - fewer + i + 1) / ((i + 1) / common));
  });
  return result;
}

}  // namespace

std::optional<Num> CallOnIntegers(Stage& stage, std::string_view name,
                                  std::span<const Object> arguments) {
  const auto integer = [&](size_t which) { return AsInteger(stage, arguments[which]); };
  Num result = Int(name == "lcm" ? 1 : 0);
  if (name == "gcd" || name == "lcm") {
    for (size_t i = 0; i < arguments.size(); ++i)
      result = stage.Apply(kPythonInt, name == "gcd" ? &Gcd : &Lcm, result, integer(i));
  } else if (name == "isqrt") {
    result = stage.Apply(kPythonInt, &IntegerRoot, integer(0));
  } else if (name == "factorial" || name == "perm" || name == "comb") {
    const Num n = integer(0);
    const bool all =
        arguments.size() == 1 || (name == "perm" && std::holds_alternative<None>(arguments[1]));
    result = stage.Apply(kPythonInt, name == "comb" ? &Combinations : &Permutations, n,
                         all ? n : integer(1));
  } else {
    return std::nullopt;
  }
  result.non_negative = true;
  return result;
}

}  // namespace einloom::ops::body
