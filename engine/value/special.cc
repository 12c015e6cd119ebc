#include "engine/value/special.h"

#include <array>
#include <cmath>

#include "engine/value/operators.h"
#include "engine/value/semantics.h"

namespace einloom::value {
namespace {

struct Row {
  const char* name;
  double (*evaluate)(double);
};

// std::lgamma writes the sign to a global variable.
double LogGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

const Row& RowOf(Special function) {
  // clang-format off
  static constexpr auto kRows = std::to_array<Row>({
      {"exp2", &::exp2},   {"expm1", &::expm1},   {"log2", &::log2},    {"log10", &::log10},
      {"log1p", &::log1p}, {"cbrt", &::cbrt},     {"tan", &::tan},      {"asin", &::asin},
      {"acos", &::acos},   {"atan", &::atan},     {"sinh", &::sinh},    {"cosh", &::cosh},
      {"asinh", &::asinh}, {"acosh", &::acosh},   {"atanh", &::atanh},  {"erfc", &::erfc},
      {"tgamma", &::tgamma}, {"lgamma", &LogGamma}});
  // clang-format on
  static_assert(kRows.size() == static_cast<size_t>(Special::kLogGamma) + 1);
  return kRows[static_cast<size_t>(function)];
}

Scalar Record(Special function, std::initializer_list<internal::Datum> operands) {
  return Scalar(internal::NumberOf(
      internal::Current().RecordSpecial(static_cast<int64_t>(function), std::span(operands))));
}

}  // namespace

const char* NameInC(Special function) { return RowOf(function).name; }

double Evaluate(Special function, double x) { return RowOf(function).evaluate(x); }

Scalar Evaluate(Special function, const Scalar& x) {
  const Scalar wide = Cast<double>(x);
  if (wide.IsConstant()) return Cast(Scalar(Evaluate(function, wide.Get<double>())), x.Type());
  return Cast(Record(function, {Operand(wide).Read().real}), x.Type());
}

Scalar StandingFor(Special function, const Scalar& x, const Scalar& value) {
  if (value.IsConstant()) return value;
  return Record(function, {Operand(x).Read().real, Operand(value).Read().real});
}

}  // namespace einloom::value
