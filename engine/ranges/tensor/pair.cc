#include "engine/ranges/tensor/pair.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "engine/ranges/tensor/grid.h"
#include "engine/ranges/tensor/matrices.h"
#include "engine/ranges/tensor/merge.h"

namespace einloom::ranges {
namespace {

// Limits on the number of products of blocks.
constexpr int64_t kTinyWork = 256;                 // It costs nothing to do so few exactly.
constexpr int64_t kWeightWork = int64_t{1} << 22;  // With a constant, unless that is larger.

int64_t ExactWork(int64_t max_blocks) { return std::max<int64_t>(ScratchFor(max_blocks), 4096); }
int64_t QuickWork(int64_t max_blocks) { return 16 * ExactWork(max_blocks); }

bool IsFinite(const AbstractTensor& x) {
  return std::ranges::all_of(x.blocks, &Interval::IsFinite);
}

bool Has(std::span<const Label> labels, Label label) {
  return std::ranges::find(labels, label) != labels.end();
}

// The factors on common splits, with a result within the cap and the work within a limit. Along a
// label on which a constant varies, each element is a block.
class Alignment {
 public:
  Alignment(const Pair& pair, int64_t max_blocks, int64_t max_work)
      : pair_(pair), strides_(pair.extents.size()), factors_{{&pair.left, pair.left_labels}} {
    if (pair.right.blocks != nullptr) factors_.push_back({pair.right.blocks, pair.right_labels});
    for (size_t axis = 0; pair.right.constant != nullptr && axis < pair.right_labels.size(); ++axis)
      strides_[pair.right_labels[axis]] += pair.right.constant->strides[axis];
    SortLabels();

    std::vector<Worth> worths(strides_.size(), Worth::kFixed);
    const auto loosen = [&](const Labels& group, int64_t limit) {
      for (const Label label : group) {
        if (strides_[label] == 0) worths[label] = Worth::kUsual;
      }
      splits_ = ChooseSplits(factors_, worths, limit);
      CoarsenFactors();
    };
    for (const Labels* group : {&batch_, &columns_}) kept_weights_ *= CountWeights(*group);
    loosen({pair.output.begin(), pair.output.end()}, max_blocks / kept_weights_);
    const int64_t limit = max_work / kept_weights_ / CountWeights(inner_);
    if (CountBlocks(splits_) > static_cast<double>(limit))
      loosen(inner_, std::max<int64_t>(limit, 2));
  }

  // The blocks that the result has, at least, before it is compacted.
  int64_t kept_weights() const { return kept_weights_; }

  double Work() const {
    double work = 1;
    for (size_t label = 0; label < splits_.size(); ++label) {
      work *= static_cast<double>(strides_[label] != 0 ? pair_.extents[label]
                                                       : std::ssize(splits_[label]));
    }
    return work;
  }

  const Interval* blocks(size_t factor) const {
    return factor < factors_.size() ? factors_[factor].tensor->blocks.data() : nullptr;
  }

  MatrixProduct MakeProduct() {
    for (size_t label = 0; label < splits_.size(); ++label) {
      const int64_t extent = pair_.extents[label];
      if (strides_[label] != 0) splits_[label] = EvenStarts(extent, extent);
    }
    return {pair_.dtype,
            {Offsets(0, batch_), Offsets(0, rows_), Offsets(0, inner_)},
            {Offsets(1, batch_), Offsets(1, columns_), Offsets(1, inner_)},
            VolumeTable(splits_, pair_.extents, inner_)};
  }

  // From the blocks of that product.
  AbstractTensor MakeResult(const std::vector<Interval>& blocks, int64_t max_blocks) const {
    Strides by_label(splits_.size());
    int64_t stride = 1;
    for (const Labels* group : {&columns_, &rows_, &batch_}) {
      for (size_t i = group->size(); i-- > 0; stride *= std::ssize(splits_[(*group)[i]]))
        by_label[(*group)[i]] = stride;
    }
    AbstractTensor result = {pair_.dtype};
    Strides strides;
    for (const Label label : pair_.output) {
      result.shape.push_back(pair_.extents[label]);
      result.splits.push_back(splits_[label]);
      strides.push_back(by_label[label]);
    }
    result.blocks.reserve(blocks.size());
    for (const int64_t offset : OffsetTable(CountsOf(result.splits), strides))
      result.blocks.push_back(blocks[offset]);
    return Compact(std::move(result), max_blocks);
  }

 private:
  void SortLabels() {
    const bool constant = pair_.right.constant != nullptr;
    for (Label label = 0; label < std::ssize(strides_); ++label) {
      const bool left = Has(pair_.left_labels, label);
      const bool right = Has(pair_.right_labels, label);
      if (pair_.extents[label] == 1 || (!left && !right)) {
        strides_[label] = 0;
      } else if (!Has(pair_.output, label)) {
        inner_.push_back(label);
      } else if (constant ? strides_[label] == 0 : !right) {
        rows_.push_back(label);
      } else {
        (left ? batch_ : columns_).push_back(label);
      }
    }
  }

  int64_t CountWeights(const Labels& group) const {
    int64_t count = 1;
    for (const Label label : group) count *= strides_[label] != 0 ? pair_.extents[label] : 1;
    return count;
  }

  void CoarsenFactors() {
    for (size_t i = 0; i < factors_.size(); ++i) {
      const auto [tensor, labels] = factors_[i];
      bool suits = true;
      for (size_t axis = 0; axis < labels.size(); ++axis)
        suits = suits && std::ranges::includes(splits_[labels[axis]], tensor->splits[axis]);
      if (suits) continue;
      coarse_[i] = Coarsen(*tensor, labels, splits_);
      factors_[i].tensor = &coarse_[i];
    }
  }

  std::vector<int64_t> Offsets(size_t factor, const Labels& group) const {
    if (factor < factors_.size())
      return BlockTable(*factors_[factor].tensor, factors_[factor].labels, splits_, group);
    Shape counts;
    Strides strides;
    for (const Label label : group) {
      counts.push_back(std::ssize(splits_[label]));
      strides.push_back(strides_[label]);
    }
    return OffsetTable(counts, strides);
  }

  const Pair& pair_;
  Strides strides_;  // Of the constant, by label.
  std::vector<Labelled> factors_;
  std::array<AbstractTensor, 2> coarse_;
  Splits splits_;
  Labels batch_;
  Labels rows_;
  Labels columns_;
  Labels inner_;
  int64_t kept_weights_ = 1;
};

// The right factor is not a constant.
AbstractTensor ContractExactly(const Pair& pair, int64_t max_blocks) {
  Alignment aligned(pair, max_blocks, ExactWork(max_blocks));
  return aligned.MakeResult(
      MultiplyExactly(aligned.MakeProduct(), aligned.blocks(0), aligned.blocks(1)), max_blocks);
}

// `numbers` bounds the results that finite values give. `whole` bounds all, in coarser blocks.
AbstractTensor Combine(const AbstractTensor& numbers, const AbstractTensor& whole,
                       int64_t max_blocks) {
  const Splits splits = CommonSplits(std::array{&numbers, &whole}, max_blocks);
  const AbstractTensor fine = SplitBy(numbers, splits);
  AbstractTensor result = SplitBy(whole, splits);
  for (size_t i = 0; i < result.blocks.size(); ++i) {
    Interval finite = fine.blocks[i];
    finite.below = finite.above = finite.nan = true;
    result.blocks[i] = Meet(result.blocks[i], finite);
  }
  return Compact(std::move(result), max_blocks);
}

AbstractTensor ContractBlocks(const Pair& pair, int64_t max_blocks) {
  if (pair.right.blocks == nullptr) return ContractExactly(pair, max_blocks);
  Alignment aligned(pair, max_blocks, QuickWork(max_blocks));
  const bool finite = IsFinite(pair.left) && IsFinite(*pair.right.blocks);
  if (aligned.Work() <= static_cast<double>(finite ? kTinyWork : ExactWork(max_blocks)))
    return ContractExactly(pair, max_blocks);
  AbstractTensor numbers = aligned.MakeResult(
      MultiplyNumbers(aligned.MakeProduct(), aligned.blocks(0), aligned.blocks(1)), max_blocks);
  if (finite) return numbers;
  return Combine(numbers, ContractExactly(pair, max_blocks), max_blocks);
}

std::optional<AbstractTensor> ContractWeights(const Pair& pair, int64_t max_blocks) {
  Alignment aligned(pair, max_blocks, std::max(kWeightWork, QuickWork(max_blocks)));
  const bool finite = IsFinite(pair.left);
  if (aligned.Work() <= static_cast<double>(finite ? kTinyWork : ExactWork(max_blocks)) ||
      aligned.kept_weights() > std::max(ScratchFor(max_blocks), int64_t{1} << 18)) {
    return std::nullopt;
  }
  const auto blocks =
      MultiplyByWeights(aligned.MakeProduct(), aligned.blocks(0), *pair.right.constant);
  if (!blocks) return std::nullopt;
  AbstractTensor numbers = aligned.MakeResult(*blocks, max_blocks);
  if (finite) return numbers;
  // Infinities are followed with the hull of the weights.
  const AbstractTensor hull = Abstract(*pair.right.constant, 1);
  Pair rough = pair;
  rough.right = {.blocks = &hull};
  return Combine(numbers, ContractExactly(rough, max_blocks), max_blocks);
}

}  // namespace

AbstractTensor AbstractWeights(const Tensor& constant, int64_t max_blocks) {
  return Abstract(constant, ExactWork(max_blocks));
}

AbstractTensor ContractPair(const Pair& pair, int64_t max_blocks) {
  if (pair.right.constant == nullptr) return ContractBlocks(pair, max_blocks);
  if (auto result = ContractWeights(pair, max_blocks)) return *std::move(result);
  const AbstractTensor weights = AbstractWeights(*pair.right.constant, max_blocks);
  Pair blocked = pair;
  blocked.right = {.blocks = &weights};
  return ContractBlocks(blocked, max_blocks);
}

}  // namespace einloom::ranges
