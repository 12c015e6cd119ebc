#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <random>

#include "engine/einsum/expression.h"
#include "engine/engine.h"
#include "engine/kernels/plain.h"

namespace einloom {
namespace {

// A larger tensor repeats this many values, so that filling it is as fast as copying. The number is
// prime, so the repeats don't line up with an axis.
constexpr int64_t kPeriod = 65537;

// With these standard deviations, every intermediate has elements of about the same size: each
// summed label's growth is shared out among the operands that have it.
std::vector<double> Deviations(const Expression& expr) {
  std::vector<double> uses(expr.extents.size());
  for (const Labels& input : expr.inputs) {
    for (const Label label : input) {
      if (label != kBroadcastAxis) ++uses[label];
    }
  }
  for (const Label label : expr.output) uses[label] = 0;
  std::vector<double> deviations;
  for (const Labels& input : expr.inputs) {
    double deviation = 1;
    for (const Label label : input) {
      if (label == kBroadcastAxis || uses[label] == 0) continue;
      deviation *=
          std::pow(std::max(1.0, static_cast<double>(expr.extents[label])), -0.5 / uses[label]);
    }
    deviations.push_back(deviation);
  }
  return deviations;
}

std::complex<double> Draw(DType dtype, double deviation, std::mt19937_64& random) {
  const auto uniform = [&] { return static_cast<double>(random() >> 11) * 0x1p-53; };
  const auto centred = [&] { return (2 * uniform() - 1) * std::sqrt(3.0) * deviation; };
  if (KindOf(dtype) == DTypeKind::kBool) return std::floor(2 * uniform());
  if (KindOf(dtype) == DTypeKind::kInteger) {
    return std::floor(7 * uniform()) - (IsSignedInteger(dtype) ? 3 : 0);
  }
  if (KindOf(dtype) == DTypeKind::kFloat) return centred();
  const double real = centred();
  return std::complex<double>(real, centred()) * std::sqrt(0.5);
}

}  // namespace

std::vector<Operand> RandomOperands(const Subscripts& subscripts, const std::vector<Shape>& shapes,
                                    DType dtype, uint64_t seed, MemoryBudget* budget,
                                    const CallContext& context) {
  const std::vector<double> deviations = Deviations(ParseEinsum(subscripts, shapes));
  std::vector<Operand> operands;
  operands.reserve(shapes.size());
  for (const Shape& shape : shapes) operands.push_back({AllocateTensor(dtype, shape, budget)});

  std::mt19937_64 random(seed);
  const int64_t size = ElementSize(dtype);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const int64_t count = ElementCount(shapes[i]);
    std::vector<std::complex<double>> values(std::min(count, kPeriod));
    for (auto& value : values) value = Draw(dtype, deviations[i], random);
    auto* data = static_cast<std::byte*>(operands[i].tensor.data);
    FindConvertKernel(DType::kComplex128, dtype)(std::ssize(values), {values.data()}, {data});
    for (int64_t done = kPeriod; done < count; done += kPeriod) {
      context.ThrowIfStopped();
      std::memcpy(data + done * size, data, std::min(kPeriod, count - done) * size);
    }
  }
  return operands;
}

}  // namespace einloom
