#include "engine/rewrite/transposes.h"

#include <algorithm>

#include "engine/rewrite/network.h"

namespace einloom::rewrite {
namespace {

// Fitted to lone Transpose nodes on float32, in ONNX Runtime 1.32 on two AVX2 cores.
constexpr double kNode = 1000;
constexpr double kCopied = 0.35;  // Each element of a run that is moved whole.
constexpr double kRun = 8;
constexpr double kInMatrix = 0.6;  // Each element.
constexpr double kMatrix = 600;    // Each of a batch.
constexpr double kScattered = 7;   // Each element.

double CostOfOne(const Labels& from, const Labels& to, const Shape& extents) {
  if (from == to) return 0;
  const std::vector<Labels> runs = CommonRuns(from, to);
  const double count = CountOf(to, extents);
  if (from.back() == to.back())
    return kNode + count * (kCopied + kRun / CountOf(runs.back(), extents));
  if (runs.size() == 2) return kNode + count * kInMatrix;
  if (runs.size() == 3 && from[0] == to[0])
    return kNode + count * kInMatrix + kMatrix * CountOf(runs[0], extents);
  return kNode + count * kScattered;
}

// Turned, as one matrix, until it ends with this label.
Labels EndingWith(Labels order, Label last) {
  std::ranges::rotate(order, std::ranges::find(order, last) + 1);
  return order;
}

}  // namespace

std::vector<Labels> CommonRuns(const Labels& from, const Labels& to) {
  std::vector<Labels> runs;
  for (const Label label : to) {
    const auto place = std::ranges::find(from, label);
    if (runs.empty() || place == from.begin() || place[-1] != runs.back().back())
      runs.emplace_back();
    runs.back().push_back(label);
  }
  return runs;
}

TransposeRoute ChooseRoute(const Labels& from, const Labels& to, const Shape& extents) {
  TransposeRoute best{.cost = CostOfOne(from, to, extents)};
  if (best.cost == 0 || from.back() == to.back()) return best;
  const Labels stop = EndingWith(to, from.back());
  const double cost = CostOfOne(from, stop, extents) + CostOfOne(stop, to, extents);
  return cost < best.cost ? TransposeRoute{stop, cost} : best;
}

}  // namespace einloom::rewrite
