#include "engine/contract/call_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <type_traits>
#include <utility>

#include "base/refuse.h"
#include "engine/contract/lower_tree.h"

namespace einloom {
namespace {

[[noreturn]] void RefuseEinsum(const std::string& message) { Refuse("einsum: " + message); }

const char* FaultOf(const Tensor& tensor) {
  if (tensor.strides.size() != tensor.shape.size()) return "needs one stride for each axis";
  if (tensor.data == nullptr && ElementCount(tensor.shape) != 0) return "has no data";
  const auto alignment = static_cast<uintptr_t>(ElementSize(RealPartOf(tensor.dtype)));
  if ((reinterpret_cast<uintptr_t>(tensor.data) & (alignment - 1)) != 0) {
    return "is not aligned for its type";
  }
  return nullptr;
}

void CheckOut(const Tensor& out, const Shape& shape, DType dtype) {
  if (out.shape != shape) {
    RefuseEinsum(fmt::format("the result has shape {}, but `out` has shape {}", FormatShape(shape),
                             FormatShape(out.shape)));
  }
  if (out.dtype != dtype) {
    RefuseEinsum(fmt::format("the result type is {}, but `out` is {}", DTypeName(dtype),
                             DTypeName(out.dtype)));
  }
  CheckElementsApart(out);
}

DType ComputeType(std::vector<DType> dtypes, DType result) {
  for (size_t i = 0; i < dtypes.size(); ++i) {
    if (KindOf(dtypes[i]) <= KindOf(result)) continue;
    RefuseEinsum(fmt::format("operand {} is {}, which a result of type {} can't hold", i,
                             DTypeName(dtypes[i]), DTypeName(result)));
  }
  // Wrapping early or late gives the same integers.
  if (KindOf(result) <= DTypeKind::kInteger) return result;
  dtypes.push_back(result);
  const DType promoted = PromoteTypes(dtypes);
  return ElementSize(promoted) == 2 ? DType::kFloat32 : promoted;
}

bool OutOverlapsAnOperand(const ContractRequest& request) {
  return request.out && std::ranges::any_of(request.operands, [&](const Operand& operand) {
           return MayOverlap(operand.tensor, *request.out);
         });
}

bool SharesOperand(const ContractRequest& request) {
  const std::vector<Operand>& operands = request.operands;
  return operands.size() == 2 && operands[0].tensor.data != nullptr &&
         operands[0].tensor.data == operands[1].tensor.data;
}

bool HasComplexFactors(const ContractRequest& request) {
  return request.alpha.imag() != 0 || request.beta.imag() != 0;
}

void CheckFactor(const char* name, std::complex<double> factor, DType dtype) {
  const double real = factor.real();
  const char* wanted = nullptr;
  if (KindOf(dtype) == DTypeKind::kBool) {
    if (factor != 0.0 && factor != 1.0) wanted = "0 or 1";
  } else if (KindOf(dtype) == DTypeKind::kInteger) {
    const bool whole = real == std::trunc(real) && std::abs(real) < 0x1p53;
    // A larger double may already be the rounding of the integer that was meant.
    if (!whole || factor.imag() != 0) wanted = "an integer under 2^53 in size";
  } else if (KindOf(dtype) == DTypeKind::kFloat && factor.imag() != 0) {
    wanted = "real";
  }
  if (wanted == nullptr) return;
  RefuseEinsum(
      fmt::format("{} must be {} for a result of type {}; change it or ask for another type", name,
                  wanted, DTypeName(dtype)));
}

// Gathers numbers before it appends them, since a string is slow to grow a byte at a time.
class KeyWriter {
 public:
  explicit KeyWriter(std::string& key) : key_(key) {}

  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void Add(T value) {
    if (size_ + kLongestNumber > pending_.size()) Flush();
    // Seven bits a byte, since most values are small and a short key is quick to hash.
    auto bits = static_cast<uint64_t>(value);
    for (; bits >= 0x80; bits >>= 7) pending_[size_++] = static_cast<char>(bits | 0x80);
    pending_[size_++] = static_cast<char>(bits);
  }

  template <typename T>
  void Add(const std::vector<T>& values) {
    Add(std::ssize(values));
    for (const T& value : values) Add(value);
  }

  template <typename T>
  void Add(const std::optional<T>& value) {
    Add(value.has_value());
    if (value) Add(*value);
  }

  void Add(const NamedSlice& cut) {
    Add(std::ssize(cut.label));
    for (const char byte : cut.label) Add(byte);
    Add(cut.block);
  }

  void Add(const Tensor& tensor) {
    Add(tensor.dtype);
    Add(tensor.shape);
    Add(tensor.strides);
  }

  void Add(const Operand& operand) {
    Add(operand.tensor);
    Add(operand.conjugate);
  }

  void Add(const GradientRequest& gradients) {
    Add(gradients.wrt);
    Add(gradients.cotangent);
    Add(gradients.needs_value);
  }

  void Flush() { key_.append(pending_.data(), std::exchange(size_, 0)); }

 private:
  static constexpr size_t kLongestNumber = 10;  // 64 bits, at seven a byte.

  std::string& key_;
  std::array<char, 128> pending_;
  size_t size_ = 0;
};

// The binding stops a new option from compiling until it is named. A search by the clock replaces
// the usual program, so `search_seconds` is left out, and `extra_bytes` follows from the tensors.
auto KeyedFieldsOf(const PlanOptions& options) {
  const auto& [path, minimize, search_seconds, memory_limit_bytes, optimize_layout, sliced, seed,
               search_trials, constants, may_slice, extra_bytes] = options;
  return std::tie(path, minimize, memory_limit_bytes, optimize_layout, sliced, seed, search_trials,
                  constants, may_slice);
}

// Only the usual semiring's value can be scaled.
void CheckAlgebra(const ContractRequest& request, DType result_dtype) {
  const bool is_ring = request.semiring == Semiring::kPlusTimes;
  if (is_ring && !request.gradients) return;
  const std::string what =
      is_ring ? "gradients" : fmt::format("the semiring {}", SemiringName(request.semiring));
  for (const auto& [is_given, name] : {std::pair(request.alpha != 1.0, "alpha"),
                                       {request.beta != 0.0, "beta"},
                                       {request.separate_exponent, "a separate exponent"}}) {
    if (is_given) RefuseEinsum(fmt::format("{} can't be used with {}", name, what));
  }
  if (request.out && request.gradients) RefuseEinsum("`out` can't be used with gradients");
  if (!is_ring && KindOf(result_dtype) != DTypeKind::kFloat) {
    RefuseEinsum(fmt::format("{} is for real floats, but the result is {}{}", what,
                             DTypeName(result_dtype),
                             IsComplex(result_dtype) ? "" : "; ask for a result of float64"));
  }
}

CallLayout::Gradients GradientsOf(const ContractRequest& request, const GradientRequest& asked,
                                  const Shape& shape, const CallLayout& layout) {
  CallLayout::Gradients gradients{.cotangent = {layout.compute_dtype, Strides(shape.size())},
                                  .needs_value = asked.needs_value};
  std::vector<bool> is_taken(request.operands.size());
  for (const int operand : asked.wrt) {
    if (operand < 0 || operand >= std::ssize(is_taken)) {
      RefuseEinsum(fmt::format("a gradient is asked of operand {}, but there are {} operands",
                               operand, is_taken.size()));
    }
    if (is_taken[operand])
      RefuseEinsum(fmt::format("the gradient of operand {} is asked for twice", operand));
    is_taken[operand] = true;
    const Tensor& tensor = request.operands[operand].tensor;
    gradients.wanted.push_back(
        {operand, KindOf(tensor.dtype) >= DTypeKind::kFloat ? tensor.dtype : layout.result_dtype,
         tensor.shape});
  }
  if (!asked.cotangent) return gradients;
  const Tensor& cotangent = *asked.cotangent;
  if (cotangent.shape != shape) {
    RefuseEinsum(fmt::format("the result has shape {}, but the cotangent has shape {}",
                             FormatShape(shape), FormatShape(cotangent.shape)));
  }
  if (KindOf(cotangent.dtype) > KindOf(layout.result_dtype)) {
    RefuseEinsum(fmt::format("the cotangent is {}, which a result of type {} can't hold",
                             DTypeName(cotangent.dtype), DTypeName(layout.result_dtype)));
  }
  gradients.cotangent = {cotangent.dtype, cotangent.strides};
  return gradients;
}

}  // namespace

void CheckTensor(const Tensor& tensor, std::string_view name) {
  if (const char* fault = FaultOf(tensor)) RefuseEinsum(fmt::format("{} {}", name, fault));
}

// Each axis must step past all that the axes with smaller strides reach.
void CheckElementsApart(const Tensor& out) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t i = 0; i < out.shape.size(); ++i) {
    if (out.shape[i] == 0) return;
    if (out.shape[i] > 1) axes.emplace_back(std::abs(out.strides[i]), out.shape[i]);
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (stride <= reach) RefuseEinsum("the strides of `out` make its elements overlap");
    reach += stride * (extent - 1);
  }
}

void CheckTensors(const ContractRequest& request) {
  for (size_t i = 0; i < request.operands.size(); ++i) {
    const char* fault = FaultOf(request.operands[i].tensor);
    if (fault != nullptr) RefuseEinsum(fmt::format("operand {} {}", i, fault));
  }
  if (request.out) CheckTensor(*request.out, "`out`");
  if (request.gradients && request.gradients->cotangent)
    CheckTensor(*request.gradients->cotangent, "the cotangent");
}

CallLayout LayoutOfCall(const ContractRequest& request, const Expression& expr) {
  CallLayout layout;
  std::vector<DType> dtypes;
  for (const Operand& operand : request.operands) {
    dtypes.push_back(operand.tensor.dtype);
    layout.operands.push_back({operand.tensor.dtype, operand.tensor.strides, operand.conjugate});
  }
  layout.result_dtype =
      request.result_dtype.value_or(request.out ? request.out->dtype : PromoteTypes(dtypes));
  layout.compute_dtype = ComputeType(std::move(dtypes), layout.result_dtype);
  const Shape shape = ShapeOf(expr, expr.output);
  ByteSize(layout.result_dtype, shape);
  if (request.out) CheckOut(*request.out, shape, layout.result_dtype);
  layout.result_strides = request.out ? request.out->strides : RowMajorStrides(shape);
  layout.scales = request.beta != 0.0 || request.alpha != 1.0;
  layout.complex_factors = HasComplexFactors(request);
  layout.result_overlaps = OutOverlapsAnOperand(request);
  layout.shares_operand = SharesOperand(request);
  layout.optimize_layout = request.options.optimize_layout;
  CheckAlgebra(request, layout.result_dtype);
  layout.semiring = request.semiring;
  if (request.gradients) layout.gradients = GradientsOf(request, *request.gradients, shape, layout);
  if (request.separate_exponent) layout.exponents = Exponents::kOfTensors;
  if (request.separate_exponent && KindOf(layout.result_dtype) < DTypeKind::kFloat) {
    RefuseEinsum(fmt::format("a separate exponent is for floats, but the result is {}",
                             DTypeName(layout.result_dtype)));
  }
  if (request.separate_exponent && request.beta != 0.0)
    RefuseEinsum("with a separate exponent, beta must be 0");
  if (request.slices && !request.options.path)
    RefuseEinsum(
        "a range of slices belongs to one plan, so give its path and its sliced labels too");
  return layout;
}

void CheckFactors(const ContractRequest& request, DType result_dtype) {
  if (request.alpha == 1.0 && request.beta == 0.0) return;
  if (request.beta != 0.0 && !request.out)
    RefuseEinsum("beta is not 0, so there must be an `out` to add to");
  CheckFactor("alpha", request.alpha, result_dtype);
  CheckFactor("beta", request.beta, result_dtype);
}

void AppendCallKey(const ContractRequest& request, std::string& key) {
  // Most calls plan by the defaults, and for a small one the key is a good part of the time.
  const auto planning = KeyedFieldsOf(request.options);
  const bool plans_otherwise = planning != KeyedFieldsOf(PlanOptions());
  KeyWriter writer(key);
  writer.Add(request.operands);
  writer.Add(request.out);
  writer.Add(request.result_dtype);
  int64_t flags = 0;
  for (const bool flag :
       {plans_otherwise, request.slices.has_value(), request.alpha != 1.0, request.beta != 0.0,
        HasComplexFactors(request), OutOverlapsAnOperand(request), request.subscripts.index() == 0,
        SharesOperand(request), request.gradients.has_value()}) {
    flags = flags * 2 + (flag ? 1 : 0);
  }
  writer.Add(flags);
  if (request.gradients) writer.Add(*request.gradients);
  if (plans_otherwise)
    std::apply([&](const auto&... field) { (writer.Add(field), ...); }, planning);
  ForEachOption(request, [&](const char* /*name*/, auto value) { writer.Add(value); });
  if (const auto* labels = std::get_if<IntegerSubscripts>(&request.subscripts)) {
    writer.Add(labels->inputs);
    writer.Add(labels->output);
  }
  writer.Flush();
  if (const auto* text = std::get_if<std::string>(&request.subscripts)) key += *text;
}

}  // namespace einloom
