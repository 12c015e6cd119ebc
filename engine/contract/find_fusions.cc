#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <set>
#include <utility>

#include "engine/contract/passes.h"
#include "engine/core/memory_pool.h"
#include "engine/exec/place_buffers.h"
#include "engine/steps/fused_step.h"

namespace einloom {
namespace {

bool CutsASum(const Operations& operations, const Chain& chain) {
  const View& result = operations[chain.operations.back()].views[kSideC];
  return !std::ranges::all_of(chain.cuts, [&](const Cut& cut) { return result.Has(cut.label); });
}

// The intermediate along which an operation might join a chain, or null.
const View* LinkOf(const Operation& operation, const Operations& operations, const Target& target) {
  const PerSide<View>& views = operation.views;
  const auto size = [](const View& view) { return view.IsIntermediate() ? view.bytes : 0; };
  const View& link = size(views[kSideA]) >= size(views[kSideB]) ? views[kSideA] : views[kSideB];
  const bool is_large = size(link) > 2 * target.machine.l2_bytes * target.threads;
  return is_large && operation.IsProduct() && operations[link.place.index].IsProduct() ? &link
                                                                                       : nullptr;
}

// To cut a summed label, each thread needs a result of its own.
bool HasSmallResult(const Operation& operation, const Shape& extents, const Target& target) {
  return operation.views[kSideC].Bytes(extents) <= 2 * static_cast<double>(target.machine.l2_bytes);
}

class Finder {
 public:
  Finder(const Operations& operations, const Shape& extents, Estimator& estimator)
      : operations_(operations),
        extents_(extents),
        estimator_(estimator),
        threads_(estimator.target().threads),
        l2_(static_cast<double>(estimator.target().machine.l2_bytes)) {
    for (int i = 0; i < std::ssize(operations); ++i) chains_.push_back({{i}});
  }

  std::vector<Chain> Run() {
    if (estimator_.exhausted()) return std::move(chains_);
    const int64_t peak = WorkspaceBytes();
    for (size_t i = 0; i < operations_.size() && !estimator_.exhausted(); ++i) {
      if (const View* link = LinkOf(operations_[i], operations_, estimator_.target()))
        Extend(link->place.index, i, peak);
    }
    std::erase_if(chains_, [](const Chain& chain) { return chain.operations.empty(); });
    return std::move(chains_);
  }

 private:
  // A chain is kept at the place of its last operation.
  void Extend(size_t writer, size_t reader, int64_t peak) {
    Chain longer = chains_[writer];
    if (longer.operations.size() + 2 > kMostInputs || CutsASum(operations_, longer)) return;
    longer.operations.push_back(static_cast<int>(reader));
    double least = 0.95 * (Cycles(chains_[writer]) + Cycles(chains_[reader]));
    Chain best;
    for (const std::vector<Cut>& cuts : WaysToCut(longer)) {
      longer.cuts = cuts;
      if (!HasSmallChunks(longer)) continue;
      const double cycles = Cycles(longer);
      if (cycles < least) best = longer;
      least = std::min(least, cycles);
    }
    if (best.operations.empty()) return;
    const std::array before = {std::exchange(chains_[writer], {}),
                               std::exchange(chains_[reader], best)};
    if (WorkspaceBytes() <= peak) return;
    chains_[writer] = before[0];
    chains_[reader] = before[1];
  }

  std::set<std::vector<Cut>> WaysToCut(const Chain& chain) const {
    const View& result = operations_[chain.operations.back()].views[kSideC];
    std::vector<const View*> outside = {&result};
    Labels shared = operations_[chain.operations[0]].views[kSideC].Order();
    double largest = 0;
    for (const int index : chain.operations) {
      for (const Side side : {kSideA, kSideB}) {
        const View& view = operations_[index].views[side];
        if (!IsLink(chain, view)) {
          outside.push_back(&view);
          continue;
        }
        largest = std::max(largest, static_cast<double>(view.bytes));
        std::erase_if(shared, [&](Label label) { return !view.Has(label); });
      }
    }
    if (!HasSmallResult(operations_[chain.operations.back()], extents_, estimator_.target()))
      std::erase_if(shared, [&](Label label) { return !result.Has(label); });

    // The labels go as they lie in one of the two largest tensors, or by what lacks them.
    std::ranges::stable_sort(outside, {}, [&](const View* view) { return -view->Bytes(extents_); });
    std::vector<Labels> orders(3, shared);
    for (size_t i = 0; i < 2; ++i) {
      std::ranges::stable_sort(orders[i], {},
                               [&](Label label) { return -std::abs(outside[i]->StrideOf(label)); });
    }
    orders[2] = orders[0];
    std::ranges::stable_sort(orders[2], {}, [&](Label label) {
      double lacking = 0;
      for (const View* view : outside) lacking += view->Has(label) ? 0 : view->Bytes(extents_);
      return lacking;
    });
    std::set<std::vector<Cut>> ways;
    for (const Labels& order : orders) {
      for (const double wanted : {l2_ / 4, l2_, 4 * l2_})
        ways.insert(CutInto(order, std::max(largest / wanted, 4.0 * threads_)));
    }
    ways.erase(std::vector<Cut>());
    return ways;
  }

  // Into about so many chunks.
  std::vector<Cut> CutInto(const Labels& order, double chunks) const {
    std::vector<Cut> cuts;
    for (const Label label : order) {
      if (chunks < 1.5) break;
      Axis axis{extents_[label]};
      // Whole vectors and whole tiles of rows, if the block is long enough to be rounded.
      const auto wanted = static_cast<int64_t>(static_cast<double>(axis.extent) / chunks);
      GrowBlock(axis, wanted, wanted >= 96 ? 48 : wanted >= 16 ? 8 : 1);
      if (axis.block == axis.extent) break;
      cuts.push_back({label, axis.block});
      if (axis.block > 1) break;
      chunks /= static_cast<double>(axis.extent);
    }
    return cuts;
  }

  double Cycles(const Chain& chain) const {
    if (chain.cuts.empty())
      return estimator_.Cycles(operations_[chain.operations[0]], extents_, threads_);
    const Shape chunk = ChunkExtents(chain, extents_);
    double cycles = 0;
    for (const Operation& operation : ChunkOf(operations_, chain, extents_, chunk))
      cycles += estimator_.Cycles(operation, chunk, 1);
    const Shape last = LastChunkExtents(chain, extents_);
    for (const Operation& operation : ChunkOf(operations_, chain, extents_, last)) {
      if (!KeepsSum(operation, last, 1)) return std::numeric_limits<double>::infinity();
    }
    double chunks = 1;
    for (const Cut& cut : chain.cuts)
      chunks *= static_cast<double>(extents_[cut.label]) / static_cast<double>(cut.block);
    return cycles * (chunks / threads_ + 0.5);
  }

  // Where the shared labels are short, a chunk is much of the whole. Each thread has one or two as
  // scratch, and together those could outgrow the intermediate that they replace.
  bool HasSmallChunks(const Chain& chain) const {
    const Shape chunk = ChunkExtents(chain, extents_);
    double whole = 0;
    double part = 0;
    for (size_t i = 0; i + 1 < chain.operations.size(); ++i) {
      const View& link = operations_[chain.operations[i]].views[kSideC];
      whole = std::max(whole, link.Bytes(extents_));
      part = std::max(part, link.Bytes(chunk));
    }
    const double buffers = chain.operations.size() > 2 ? 2 : 1;
    return part <= 16 * l2_ && buffers * part * threads_ <= whole;
  }

  // As PlaceBuffers will find it, with the gaps between buffers.
  int64_t WorkspaceBytes() const {
    FirstFit memory;
    std::vector<int64_t> offsets(operations_.size());
    for (const Chain& chain : chains_) {
      if (chain.operations.empty()) continue;
      const View& result = operations_[chain.operations.back()].views[kSideC];
      int64_t& offset = offsets[chain.operations.back()];
      const int64_t parts = PartsOfSum(operations_, chain, extents_, threads_);
      View part = result;
      part.dtype = TypeOfParts(operations_[chain.operations.back()]);
      const int64_t first =
          memory.Take(parts == 0 ? result.bytes
                                 : parts * RoundUp(static_cast<int64_t>(part.Bytes(extents_)),
                                                   kCacheLineBytes));
      for (const int index : chain.operations) {
        for (const Side side : {kSideA, kSideB}) {
          const View& view = operations_[index].views[side];
          if (view.IsIntermediate() && !IsLink(chain, view)) memory.Free(offsets[view.place.index]);
        }
      }
      offset = parts == 0 ? first : memory.Take(result.bytes);
      if (parts != 0) memory.Free(first);
    }
    return memory.bytes();
  }

  const Operations& operations_;
  const Shape& extents_;
  Estimator& estimator_;
  int threads_;
  double l2_;
  std::vector<Chain> chains_;
};

}  // namespace

std::vector<Chain> FindFusions(const Operations& operations, const Shape& extents,
                               Estimator& estimator) {
  return Finder(operations, extents, estimator).Run();
}

bool MayCutASum(const Operations& operations, const Shape& extents, const Target& target) {
  return std::ranges::any_of(operations, [&](const Operation& operation) {
    return LinkOf(operation, operations, target) != nullptr &&
           HasSmallResult(operation, extents, target);
  });
}

bool IsLink(const Chain& chain, const View& view) {
  return view.IsIntermediate() && view.place.index != chain.operations.back() &&
         std::ranges::find(chain.operations, view.place.index) != chain.operations.end();
}

Operations ChunkOf(const Operations& operations, const Chain& chain, const Shape& extents,
                   const Shape& chunk) {
  Operations parts;
  for (const int index : chain.operations) {
    for (View& view : parts.emplace_back(operations[index]).views) {
      if (IsLink(chain, view)) {
        view.LayOut(view.Order(), chunk);
      } else if (view.Bytes(chunk) < view.Bytes(extents)) {
        view.far_bytes = view.Bytes(extents);
      }
    }
  }
  return parts;
}

Shape ChunkExtents(const Chain& chain, Shape extents) {
  for (const Cut& cut : chain.cuts) extents[cut.label] = cut.block;
  return extents;
}

Shape LastChunkExtents(const Chain& chain, const Shape& extents) {
  Shape chunk = ChunkExtents(chain, extents);
  const Cut& inner = chain.cuts.back();
  chunk[inner.label] = (extents[inner.label] - 1) % inner.block + 1;
  return chunk;
}

int64_t PartsOfSum(const Operations& operations, const Chain& chain, const Shape& extents,
                   int threads) {
  if (!CutsASum(operations, chain)) return 0;
  int64_t chunks = 1;
  for (const Cut& cut : chain.cuts) chunks *= CeilDiv(extents[cut.label], cut.block);
  // More parts than threads even out a core that is slow.
  return std::clamp<int64_t>(chunks / 8 / threads, 1, 4) * threads;
}

}  // namespace einloom
