// NonMaxSuppression. The shape of its result depends on the elements, which are therefore
// constants.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <span>

#include "base/call_scope.h"
#include "engine/ops/onnx/layers/layers.h"
#include "engine/ops/primitive.h"

namespace einloom::ops::layers {
namespace {

constexpr int64_t kCoordinates = 4;

struct Extent {
  float low = 0;
  float high = 0;
};

struct Criteria {
  bool centred = false;
  int64_t most = 0;
  float overlap = 0;
  std::optional<float> score;

  Extent ExtentOf(const float* box, int axis) const {
    const float a = box[axis];
    const float b = box[axis + 2];
    return centred ? Extent{a - b / 2, a + b / 2} : Extent{std::min(a, b), std::max(a, b)};
  }

  bool Clash(const float* first, const float* second) const {
    float shared = 1;
    float first_area = 1;
    float second_area = 1;
    for (const int axis : {0, 1}) {
      const Extent a = ExtentOf(first, axis);
      const Extent b = ExtentOf(second, axis);
      const float length = std::min(a.high, b.high) - std::max(a.low, b.low);
      if (length <= 0) return false;
      shared *= length;
      first_area *= a.high - a.low;
      second_area *= b.high - b.low;
    }
    return shared / (first_area + second_area - shared) > overlap;
  }
};

// Writes the numbers of the boxes that are kept to the front of `order`, and returns those.
std::span<const int64_t> Choose(const Criteria& criteria, const float* boxes, const float* scores,
                                std::span<int64_t> order) {
  size_t candidates = 0;
  for (int64_t box = 0; box < std::ssize(order); ++box) {
    if (!criteria.score || scores[box] > *criteria.score) order[candidates++] = box;
  }
  // A NaN would break the order, so it counts as the lowest score.
  const auto rank = [&](int64_t box) {
    return std::isnan(scores[box]) ? -std::numeric_limits<float>::infinity() : scores[box];
  };
  std::ranges::sort(order.first(candidates), [&](int64_t a, int64_t b) {
    Poll(1);
    return rank(a) > rank(b) || (rank(a) == rank(b) && a < b);
  });
  int64_t kept = 0;
  for (size_t i = 0; i < candidates && kept < criteria.most; ++i) {
    Poll(1 + kept);
    const auto clashes = [&](int64_t better) {
      return criteria.Clash(boxes + kCoordinates * order[i], boxes + kCoordinates * better);
    };
    if (std::ranges::none_of(order.first(kept), clashes)) order[kept++] = order[i];
  }
  return order.first(kept);
}

Terms NonMaxSuppression(const TypedNode& node) {
  const int64_t count = node[1].size(2);
  Criteria criteria{.centred = node.Int("center_point_box") != 0};
  if (node.Has(2)) criteria.most = std::clamp<int64_t>(node[2].Integers()[0], 0, count);
  if (node.Has(3)) criteria.overlap = static_cast<float>(node[3].Reals()[0]);
  if (node.Has(4)) criteria.score = static_cast<float>(node[4].Reals()[0]);
  if (criteria.most == 0 || node[1].count() == 0) return {Full(DType::kInt64, {0, 3}, 0)};

  const int64_t classes = node[1].size(1);
  const int64_t lists = node[1].size(0) * classes;
  const Tensor boxes = Dense(node[0]);
  const Tensor scores = Dense(node[1]);
  const Tensor order = Evaluator::Current().Allocate(DType::kInt64, {count});
  const Tensor rows = Evaluator::Current().Allocate(DType::kInt64, {lists * criteria.most, 3});
  auto* next = static_cast<int64_t*>(rows.data);
  int64_t used = 0;
  for (int64_t list = 0; list < lists; ++list) {
    Poll(count);
    const int64_t item = list / classes;
    for (const int64_t box :
         Choose(criteria, static_cast<const float*>(boxes.data) + item * count * kCoordinates,
                static_cast<const float*>(scores.data) + list * count,
                std::span(static_cast<int64_t*>(order.data), count))) {
      for (const int64_t number : {item, list % classes, box}) *next++ = number;
      ++used;
    }
  }
  return {Slice(Constant(rows), 0, 0, used)};
}

}  // namespace

void AddSuppression(Definitions& all) {
  all["NonMaxSuppression"] = {.kind = Kind::kOpaque, .define = NonMaxSuppression, .dynamic = true};
}

}  // namespace einloom::ops::layers
