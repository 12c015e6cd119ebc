#include "client/cli/mantissas.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "base/refuse.h"

namespace einloom {
namespace {

// Every double is 0 or infinite when it is scaled by this power of 2, which also fits an int.
constexpr int64_t kWidestShift = 4096;

// The magnitudes that round neither to 0 nor to infinity lie strictly between these.
struct Range {
  double low;
  double high;
};

Range RangeOf(DType dtype) {
  switch (RealPartOf(dtype)) {
    case DType::kFloat16:
      return {0x1p-25, 0x1.ffep15};
    case DType::kBFloat16:
      return {0x1p-134, 0x1.ffp127};
    case DType::kFloat32:
      return {0x1p-150, 0x1.ffffffp127};
    default:
      return {0, HUGE_VAL};
  }
}

// Returns the largest finite magnitude that there was.
template <typename Real>
double Shift(const Tensor& dense, int shift) {
  Real largest = 0;
  for (Real& value : std::span(static_cast<Real*>(dense.data),
                               ByteSize(dense.dtype, dense.shape) / sizeof(Real))) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    value = std::ldexp(value, shift);
  }
  return largest;
}

// The request's value times 2^exponent, in the type in which `dtype` is computed. A term that is
// added to another may vanish beside that.
ContractResult WholeValue(ContractRequest request, int64_t exponent, DType dtype, bool may_vanish,
                          ContractionFiles& files) {
  request.out.reset();
  request.beta = 0;
  request.result_dtype = WorkingType(dtype);
  request.separate_exponent = true;
  ContractResult result = files.Contract(request);
  exponent = AddExponents(exponent, std::exchange(result.exponent, 0));
  const auto shift = static_cast<int>(std::clamp(exponent, -kWidestShift, kWidestShift));
  const double largest = RealPartOf(dtype) == DType::kFloat64 ? Shift<double>(result.tensor, shift)
                                                              : Shift<float>(result.tensor, shift);
  const double scaled = std::ldexp(largest, shift);
  const Range range = RangeOf(dtype);
  if (scaled < range.high && (scaled > range.low || largest == 0 || may_vanish)) return result;
  Refuse(
      "an operand is a mantissa, and a value of {:.3g} times 2^{} is past the "
      R"(range of {}; give --exponent, or in a job "exponent": true)",
      largest, exponent, DTypeName(dtype));
}

ContractRequest CopyOf(const Tensor& tensor) {
  return {.subscripts = "...->...", .operands = {{tensor}}};
}

DType ResultTypeOf(const ContractRequest& request) {
  if (request.result_dtype) return *request.result_dtype;
  if (request.out) return request.out->dtype;
  std::vector<DType> dtypes;
  dtypes.reserve(request.operands.size());
  for (const Operand& operand : request.operands) dtypes.push_back(operand.tensor.dtype);
  return PromoteTypes(dtypes);
}

}  // namespace

ContractResult ContractMantissas(const ContractRequest& request, ContractionFiles& files) {
  const FileExponents& exponents = files.exponents();
  if (request.separate_exponent || exponents == FileExponents()) {
    ContractResult result = files.Contract(request);
    result.exponent = AddExponents(result.exponent, exponents.operands);
    return result;
  }
  const DType dtype = ResultTypeOf(request);
  ContractRequest sum = request;
  ContractResult product;
  if (exponents.operands != 0) {
    product = WholeValue(request, exponents.operands, dtype, request.beta != 0.0, files);
    sum = CopyOf(product.tensor);
    sum.result_dtype = dtype;
    sum.out = request.out;
    sum.beta = request.beta;
  }
  if (request.out && exponents.out != 0) {
    ContractRequest term = CopyOf(*request.out);
    term.alpha = request.beta;
    ContractRequest store = CopyOf(WholeValue(term, exponents.out, dtype, true, files).tensor);
    store.out = request.out;
    files.Contract(store);
    sum.beta = 1;
  }
  ContractResult result = files.Contract(sum);
  if (exponents.operands != 0) result.dump = product.dump;  // The sum was then only a copy.
  return result;
}

}  // namespace einloom
