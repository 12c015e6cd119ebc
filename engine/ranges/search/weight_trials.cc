#include "engine/ranges/search/weight_trials.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "engine/ranges/search/strided.h"

namespace einloom::ranges {
namespace {

using Vector = std::span<const double>;

constexpr size_t kMostFactors = 4;
constexpr int64_t kMostElements = 1 << 22;  // Of a factor, which is copied.
constexpr int kPartners = 16;               // Among which the furthest from a vector is taken.

enum class Use : uint8_t { kCornerOfDifference, kItself, kCorner, kOppositeCorner, kOpposite };
constexpr int64_t kUses = 5;

// The stride of the last run of axes that has `length` elements.
std::optional<int64_t> StrideOfRun(const Shape& shape, int64_t length) {
  const Strides strides = RowMajorStrides(shape);
  for (size_t last = shape.size(); last-- > 0;) {
    for (size_t first = 0; first <= last; ++first) {
      if (shape[first] * strides[first] / strides[last] == length) return strides[last];
    }
  }
  return std::nullopt;
}

// Moves the axes that are summed to the end, and returns how many elements they have.
int64_t MoveSummedAxesLast(const Labels& labels, const Labels& output, Tensor& factor) {
  const Tensor given = factor;
  int64_t length = 1;
  size_t next = 0;
  for (const bool summed : {false, true}) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if ((std::ranges::count(output, labels[axis]) == 0) != summed) continue;
      factor.shape[next] = given.shape[axis];
      factor.strides[next++] = given.strides[axis];
      if (summed) length *= given.shape[axis];
    }
  }
  return length;
}

std::vector<Vector> HeaviestFirst(Vector all, size_t length) {
  std::vector<std::pair<double, Vector>> weighed;
  for (size_t begin = 0; begin < all.size(); begin += length) {
    double weight = 0;
    for (const double it : all.subspan(begin, length)) weight += std::abs(it);
    if (weight > 0 && std::isfinite(weight))
      weighed.emplace_back(-weight, all.subspan(begin, length));
  }
  std::ranges::stable_sort(weighed, {}, &std::pair<double, Vector>::first);
  std::vector<Vector> vectors(weighed.size());
  std::ranges::transform(weighed, vectors.begin(), &std::pair<double, Vector>::second);
  return vectors;
}

Vector PartnerOf(Vector vector, const std::vector<Vector>& all, InputSpace& space) {
  Vector furthest = vector;
  double most = 0;
  for (int i = 0; i < kPartners; ++i) {
    const Vector other = all[space.Below(std::ssize(all))];
    double distance = 0;
    for (size_t k = 0; k < vector.size(); ++k) distance += std::abs(vector[k] - other[k]);
    if (distance > most) std::tie(most, furthest) = std::pair(distance, other);
  }
  return furthest;
}

}  // namespace

WeightTrials::WeightTrials(const std::vector<const ops::Primitive*>& products,
                           const std::vector<Assumption>& inputs, const std::vector<size_t>& levers,
                           MemoryBudget* budget) {
  for (const ops::Primitive* product : products) {
    for (size_t i = 0; i < product->inputs.size(); ++i) {
      const ops::Term& operand = product->inputs[i];
      if (!operand.IsConstant() || operand.count() > kMostElements) continue;
      Tensor weights = operand.tensor();
      const int64_t length =
          MoveSummedAxesLast(product->expression.inputs[i], product->expression.output, weights);
      for (const size_t input : levers) {
        const std::optional<int64_t> stride = StrideOfRun(inputs[input].shape, length);
        if (!stride || length == 1 || factors_.size() == kMostFactors) continue;
        Factor factor{input, inputs[input].range, *stride, Widened(weights, budget)};
        factor.heaviest_first = HeaviestFirst(Doubles(factor.vectors), length);
        if (!factor.heaviest_first.empty()) factors_.push_back(std::move(factor));
      }
    }
  }
}

Trial WeightTrials::Make(Trial trial, int64_t turn, InputSpace& space) const {
  const auto use = static_cast<Use>(turn % kUses);
  const Factor& factor = factors_[turn / kUses % std::ssize(factors_)];
  const int64_t rank = turn / kUses / std::ssize(factors_);
  const std::vector<Vector>& all = factor.heaviest_first;
  const Vector vector = all[rank % std::ssize(all)];
  const Vector partner = use == Use::kCornerOfDifference ? PartnerOf(vector, all, space) : Vector();
  const bool is_corner = use != Use::kItself && use != Use::kOpposite;

  // A power of 2 changes no rounding. Once each vector has had its turn, other scales do.
  const double room = std::max(-factor.range.lo, factor.range.hi) / GreatestFinite(vector);
  double scale = rank < std::ssize(all) ? std::min(1.0, std::exp2(std::floor(std::log2(room))))
                                        : room * space.Unit();
  if (use == Use::kOpposite || use == Use::kOppositeCorner) scale = -scale;
  return space.Changed(std::move(trial), factor.input, [&](int64_t position, double) {
    const int64_t k = position / factor.stride % std::ssize(vector);
    const double value = scale * (vector[k] - (partner.empty() ? 0 : partner[k]));
    return !is_corner ? value : value > 0 ? factor.range.hi : factor.range.lo;
  });
}

}  // namespace einloom::ranges
