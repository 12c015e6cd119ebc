#include "tests/engine/value/both_contexts.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace einloom::value {
namespace {

// Widening a float keeps all that tells it from another.
std::vector<uint64_t> BitsOf(const Value& array) {
  if (KindOf(array.Type()) < DTypeKind::kFloat) return array.ToVector<uint64_t>();
  std::vector<uint64_t> bits;
  for (const double x : array.IsComplex() ? Flat({Real(array), Imag(array)}) : Flat({array})) {
    bits.push_back(std::bit_cast<uint64_t>(std::isnan(x) ? kNan : x));
  }
  return bits;
}

}  // namespace

void PrintTo(Mode mode, std::ostream* out) {
  *out << (mode == Mode::kComputed ? "Computed" : "Compiled");
}

Values RunIn(Mode mode, const Definition& definition, const Values& arguments,
             const ContextOptions& options, const RunOptions& limits) {
  if (mode == Mode::kComputed) return Compute(definition, arguments, options, limits);
  return Compile(Emit(definition, ParametersLike(arguments), options)).Run(arguments, limits);
}

Doubles Flat(const Values& arrays) {
  Doubles all;
  for (const Value& array : arrays) {
    const Doubles elements = array.ToVector<double>();
    all.insert(all.end(), elements.begin(), elements.end());
  }
  return all;
}

Value Counting(const Shape& shape) {
  Doubles elements(ElementCount(shape));
  std::iota(elements.begin(), elements.end(), 0);
  return {elements, MemoryLayout(shape)};
}

Vector EdgeValues(DType dtype) {
  if (dtype == DType::kBool) return {false, true};
  if (KindOf(dtype) == DTypeKind::kInteger) {
    const auto bits = static_cast<uint64_t>(8 * ElementSize(dtype));
    const uint64_t top = uint64_t{1} << (bits - 1);
    const uint64_t ones = ~uint64_t{0};
    return Cast(Value(std::vector<uint64_t>{0, 1, 2, 7, bits - 1, bits, top - 1, top, top + 1,
                                            ones - 6, ones, 0x1000001000000001}),
                dtype);
  }
  const Vector reals = {0.0,   -0.0,   1.0,     -1.0,   0.5,    2.5,     -3.5,   0.1,
                        255.5, -129.0, 65504.0, 0x1p31, 0x1p63, -0x1p63, 0x1p64, 3e38,
                        1e308, 6e-8,   1e-40,   5e-324, kInf,   -kInf,   kNan};
  if (!IsComplex(dtype)) return Cast(reals, dtype);
  Vector numbers = Allocate(dtype, reals.Size());
  For(numbers,
      [&](const Scalar& i) { numbers(i) = Complex(reals(i), reals(i * 5 % reals.Size())); });
  return numbers;
}

::testing::AssertionResult SameBits(const Values& a, const Values& b) {
  if (a.size() != b.size()) return ::testing::AssertionFailure() << "the counts of arrays differ";
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].Type() != b[i].Type() || a[i].GetLayout().shape() != b[i].GetLayout().shape()) {
      return ::testing::AssertionFailure() << "array " << i << " differs in type or shape";
    }
    const std::vector<uint64_t> x = BitsOf(a[i]);
    const std::vector<uint64_t> y = BitsOf(b[i]);
    const auto [left, right] = std::ranges::mismatch(x, y);
    if (left == x.end()) continue;
    const int64_t at = (left - x.begin()) % a[i].Size();
    return ::testing::AssertionFailure()
           << "element " << at << " of array " << i << " (" << DTypeName(a[i].Type())
           << ") differs: " << Flat({a[i]})[at] << " and " << Flat({b[i]})[at] << ", with bits "
           << *left << " and " << *right;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace einloom::value
