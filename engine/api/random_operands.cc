#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/refuse.h"
#include "engine/api/engine.h"
#include "engine/einsum/expression.h"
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

// Where a view lies in the shortest array that holds it, in elements.
struct Placement {
  Strides strides;
  int64_t origin = 0;
  int64_t length = 1;
};

Placement PlaceRowMajor(const Shape& shape) {
  const int64_t length = ElementCount(shape);
  return {RowMajorStrides(shape), 0, length};
}

Placement PlaceView(const Shape& shape, const Strides& strides, size_t operand) {
  if (strides.size() != shape.size()) {
    Refuse("operand {} needs one stride for each axis: {}, not {}", operand, shape.size(),
           strides.size());
  }
  if (ElementCount(shape) == 0) return PlaceRowMajor(shape);
  Placement placement{strides};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // No step is taken along this axis, so nothing below would bound its stride.
    if (shape[axis] == 1) placement.strides[axis] = 0;
    const int64_t steps = strides[axis] < 0 ? 1 - shape[axis] : shape[axis] - 1;
    int64_t reach = 0;
    if (__builtin_mul_overflow(steps, strides[axis], &reach) ||
        __builtin_add_overflow(placement.length, reach, &placement.length)) {
      throw Error(ErrorCode::kResourceExhausted,
                  fmt::format("the strides of operand {} reach past any memory", operand));
    }
    if (strides[axis] < 0) placement.origin += reach;
  }
  return placement;
}

}  // namespace

std::vector<Operand> RandomOperands(const Subscripts& subscripts, const std::vector<Shape>& shapes,
                                    DType dtype, uint64_t seed, MemoryBudget* budget,
                                    const CallContext& context) {
  return RandomViews(subscripts, shapes, {}, dtype, seed, budget, context);
}

std::vector<Operand> RandomViews(const Subscripts& subscripts, const std::vector<Shape>& shapes,
                                 const std::vector<Strides>& strides, DType dtype, uint64_t seed,
                                 MemoryBudget* budget, const CallContext& context) {
  const std::vector<double> deviations = Deviations(ParseEinsum(subscripts, shapes));
  if (!strides.empty() && strides.size() != shapes.size()) {
    Refuse("give one list of strides for each operand: {}, not {}", shapes.size(), strides.size());
  }
  std::vector<Placement> placements;
  placements.reserve(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    ByteSize(dtype, shapes[i]);
    placements.push_back(strides.empty() ? PlaceRowMajor(shapes[i])
                                         : PlaceView(shapes[i], strides[i], i));
  }
  std::vector<Operand> operands;
  operands.reserve(shapes.size());
  for (const Placement& placement : placements) {
    operands.push_back({AllocateTensor(dtype, {placement.length}, budget)});
  }

  std::mt19937_64 random(seed);
  const int64_t size = ElementSize(dtype);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const int64_t count = placements[i].length;
    std::vector<std::complex<double>> values(std::min(count, kPeriod));
    for (auto& value : values) value = Draw(dtype, deviations[i], random);
    auto* data = static_cast<std::byte*>(operands[i].tensor.data);
    FindConvertKernel(DType::kComplex128, dtype)(std::ssize(values), {values.data()}, {data});
    for (int64_t done = kPeriod; done < count; done += kPeriod) {
      context.ThrowIfStopped();
      std::memcpy(data + done * size, data, std::min(kPeriod, count - done) * size);
    }
    Tensor& view = operands[i].tensor;
    view.shape = shapes[i];
    view.strides = placements[i].strides;
    view.data = data + placements[i].origin * size;
  }
  return operands;
}

}  // namespace einloom
