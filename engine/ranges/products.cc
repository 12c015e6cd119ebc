// Contractions, as a chain of pairs. Reductions are in tensor/reduce.cc.
#include "engine/ranges/products.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/call_scope.h"
#include "engine/ranges/tensor/grid.h"
#include "engine/ranges/tensor/pair.h"

namespace einloom::ranges {
namespace {

// Takes one further factor into the product so far.
struct Link {
  size_t factor = 0;
  Labels output;
};

// Each link takes the factor that leaves the fewest elements.
std::vector<Link> ChooseChain(const Expression& expression, size_t first) {
  std::vector<int> waiting = FirstLabels(expression.inputs.size());
  std::erase(waiting, first);
  std::vector<int64_t> uses(expression.extents.size());
  for (const Label label : expression.output) ++uses[label];
  for (const int factor : waiting) {
    for (const Label label : expression.inputs[factor]) ++uses[label];
  }
  Labels held = expression.inputs[first];
  const auto held_after = [&](int factor) {
    const Labels& own = expression.inputs[factor];
    Labels labels = held;
    labels.insert(labels.end(), own.begin(), own.end());
    std::ranges::sort(labels);
    labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
    std::erase_if(labels,
                  [&](Label label) { return uses[label] == std::ranges::count(own, label); });
    return labels;
  };
  const auto size_after = [&](int factor) {
    double size = 0;
    for (const Label label : held_after(factor)) size += std::log2(expression.extents[label]);
    return size;
  };
  std::vector<Link> chain;
  while (!waiting.empty()) {
    CurrentContext().ThrowIfStopped();
    const int next = std::ranges::min(waiting, {}, size_after);
    held = held_after(next);
    for (const Label label : expression.inputs[next]) --uses[label];
    std::erase(waiting, next);
    chain.push_back({static_cast<size_t>(next), waiting.empty() ? expression.output : held});
  }
  return chain;
}

// Even of two factors, one may first be summed over a label that is its alone.
bool HasSeveralOrders(const Expression& expression) {
  if (expression.inputs.size() != 2) return expression.inputs.size() > 2;
  for (Label label = 0; label < std::ssize(expression.extents); ++label) {
    const auto in = [&](const Labels& labels) { return std::ranges::count(labels, label) > 0; };
    if (expression.extents[label] > 1 && !in(expression.output) &&
        in(expression.inputs[0]) != in(expression.inputs[1]))
      return true;
  }
  return false;
}

// Each order of pairing floats rounds, overflows and underflows in its own way. This is the room
// that they all need around the result in real numbers.
class AnyOrder {
 public:
  AnyOrder(const Expression& expression, std::span<const Factor> factors, DType dtype)
      : dtype_(dtype), format_(FormatOf(dtype)) {
    double terms = 1;
    for (Label label = 0; label < std::ssize(expression.extents); ++label) {
      if (std::ranges::count(expression.output, label) == 0)
        terms *= static_cast<double>(expression.extents[label]);
    }
    // A term passes through at most two sums for each factor, whose lengths multiply to `terms`.
    const auto sums = static_cast<double>(2 * factors.size());
    error_ = std::min(RoundingError(terms + sums, dtype), terms * RoundingError(sums, dtype));
    error_ += sums * 0x1p-50;
    double ceiling = terms * (1 + error_);  // Of the product of any of the factors.
    for (const Factor& factor : factors) {
      const Interval hull =
          factor.blocks != nullptr ? Hull(*factor.blocks) : Hull(Abstract(*factor.constant, 1));
      ceiling *= std::max(hull.Magnitude(), 1.0);
      infinite_ = infinite_ || hull.below || hull.above;
      if (hull.Least() >= 0) continue;
      if (hull.Greatest() > 0) positive_ = negative_ = true;
      std::swap(positive_, negative_);
    }
    overflows_ = ceiling > format_.most;
    underflow_ = sums * format_.tiny * ceiling;
  }

  // `magnitude` bounds the sum of the magnitudes of the terms.
  Interval Around(const Interval& real, const Interval& magnitude) const {
    Interval result = real;
    if (real.HasNumbers()) {
      result.lo = negative_ ? format_.least : 0;
      result.hi = positive_ ? format_.most : 0;
      const double room = magnitude.Magnitude() * error_ + underflow_;
      if (!overflows_ && std::isfinite(room)) {
        result.lo = std::max(result.lo, RoundDown(real.lo - room, dtype_));
        result.hi = std::min(result.hi, RoundUp(real.hi + room, dtype_));
      }
    }
    if (overflows_ || (infinite_ && !real.IsFinite())) {
      result.below = negative_;
      result.above = positive_;
      result.nan = true;
      result.causes |= kIndeterminate | (overflows_ ? kOverflow : 0);
    }
    return result;
  }

 private:
  DType dtype_;
  const Format& format_;
  double error_ = 0;
  double underflow_ = 0;
  bool overflows_ = false;
  bool infinite_ = false;  // Some factor may be.
  bool positive_ = true;   // The signs that a term may have.
  bool negative_ = false;
};

AbstractTensor ContractMany(const Expression& expression, std::span<const Factor> factors,
                            size_t first, AbstractTensor start, int64_t max_blocks) {
  const DType dtype = start.dtype;
  const bool rounds = KindOf(dtype) == DTypeKind::kFloat;
  const std::vector<Link> chain = ChooseChain(expression, first);
  const auto follow = [&](AbstractTensor product) {
    std::span<const Label> labels = expression.inputs[first];
    for (const Link& link : chain) {
      CurrentContext().ThrowIfStopped();
      product = ContractPair({rounds ? DType::kFloat64 : dtype, expression.extents, product, labels,
                              factors[link.factor], expression.inputs[link.factor], link.output},
                             max_blocks);
      labels = link.output;
    }
    return product;
  };
  AbstractTensor real = follow(start);
  if (!rounds) return real;
  // From a first factor that is symmetric about 0, every term counts with its magnitude.
  for (Interval& block : start.blocks) block = {-block.Magnitude(), block.Magnitude()};
  const AbstractTensor magnitudes = follow(std::move(start));
  const Splits splits = CommonSplits(std::array{&std::as_const(real), &magnitudes}, max_blocks);
  AbstractTensor result = SplitBy(real, splits);
  result.dtype = dtype;
  const std::vector<Interval> sizes = SplitBy(magnitudes, splits).blocks;
  const AnyOrder room(expression, factors, dtype);
  for (size_t i = 0; i < sizes.size(); ++i)
    result.blocks[i] = room.Around(result.blocks[i], sizes[i]);
  return Compact(std::move(result), max_blocks);
}

}  // namespace

AbstractTensor Contract(const Expression& expression, std::span<const Factor> factors,
                        int64_t max_blocks) {
  // The chain starts from blocks, so that every constant after them counts in full.
  const auto found = std::ranges::find(factors, nullptr, &Factor::constant);
  const size_t first = found == factors.end() ? 0 : found - factors.begin();
  AbstractTensor made;
  if (found == factors.end()) made = AbstractWeights(*factors[0].constant, max_blocks);
  const AbstractTensor& left = found == factors.end() ? made : *found->blocks;
  if (IsComplex(left.dtype) || HasNoElements(expression.extents)) {
    return Uniform(left.dtype, ShapeOf(expression, expression.output),
                   IsComplex(left.dtype) ? Anything(left.dtype) : Point(0));
  }
  if (HasSeveralOrders(expression))
    return ContractMany(expression, factors, first, left, max_blocks);
  Pair pair = {left.dtype, expression.extents, left, expression.inputs[first]};
  pair.output = expression.output;
  if (factors.size() == 2) {
    pair.right = factors[1 - first];
    pair.right_labels = expression.inputs[1 - first];
  }
  return ContractPair(pair, max_blocks);
}

}  // namespace einloom::ranges
