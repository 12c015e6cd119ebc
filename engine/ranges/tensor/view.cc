// A view of an abstract tensor. Each axis of the source is dealt with by itself: the axes of the
// result that step along it are cut so that no block of theirs crosses one of its splits.
#include <algorithm>
#include <cstdlib>
#include <optional>

#include "engine/ranges/moves.h"
#include "engine/ranges/tensor/grid.h"
#include "engine/ranges/tensor/merge.h"

namespace einloom::ranges {
namespace {

// An axis of the result. One that runs backwards is counted from its far end.
struct Walker {
  int axis = 0;
  int64_t size = 0;
  int64_t step = 0;  // Positive.
  bool backwards = false;

  int64_t Reach() const { return (size - 1) * step; }
};

// The axes that step along one axis of the source, the longest step first.
struct Track {
  std::vector<Walker> walkers;
  int64_t first = 0;  // The least position that they reach.
  int64_t reach = 0;
  bool overlaps = false;  // As sliding windows do.
};

std::vector<Track> TracksOf(const Shape& shape, const ops::AxisMap& axes, const Shape& origin,
                            size_t rank) {
  std::vector<Track> tracks(rank);
  for (size_t axis = 0; axis < origin.size(); ++axis) tracks[axis].first = origin[axis];
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    const auto [source, step] = axes[axis];
    if (source < 0 || step == 0 || shape[axis] == 1) continue;
    const Walker walker = {axis, shape[axis], std::abs(step), step < 0};
    tracks[source].walkers.push_back(walker);
    if (walker.backwards) tracks[source].first -= walker.Reach();
  }
  for (Track& track : tracks) {
    std::ranges::sort(track.walkers, std::greater<>(), &Walker::step);
    for (size_t i = track.walkers.size(); i-- > 0;) {
      track.overlaps |= track.reach >= track.walkers[i].step;
      track.reach += track.walkers[i].Reach();
    }
  }
  return tracks;
}

class Cutter {
 public:
  Cutter(size_t rank, int64_t max_blocks)
      : splits_(rank, {0}),
        max_blocks_(max_blocks),
        steps_left_(max_blocks * static_cast<int64_t>(rank + 2)) {}

  // Parts the positions below `split` from the others, both counted from the track's first. For the
  // digits of a mixed radix at most one index lies across it. Returns false if it takes too many.
  // NOLINTNEXTLINE(misc-no-recursion): once for each axis.
  bool CutExactly(std::span<const Walker> walkers, int64_t reach, int64_t split) {
    const Walker& walker = walkers[0];
    const auto [first, end] = CutAround(walker, reach, split);
    // Each index that lies across the split makes a block here, and another on a later axis.
    const int64_t across = end - first;
    if (--steps_left_ < 0 || (across > 0 && across > max_blocks_ / across)) return false;
    for (int64_t i = first; i < end; ++i) {
      if (i > first) Cut(walker, i);
      if (!CutExactly(walkers.subspan(1), reach - walker.Reach(), split - i * walker.step))
        return false;
    }
    return true;
  }

  // Sets apart the indices of one axis that lie across `split`, and returns where they begin and
  // end.
  std::pair<int64_t, int64_t> CutAround(const Walker& walker, int64_t reach, int64_t split) {
    const auto first_at = [&](int64_t position) {
      return position <= 0 ? 0 : std::min((position - 1) / walker.step + 1, walker.size);
    };
    const int64_t first = first_at(split - (reach - walker.Reach()));
    const int64_t end = first_at(split);
    Cut(walker, first);
    if (end > first) Cut(walker, end);
    return {first, end};
  }

  std::optional<Splits> Finish() {
    for (Starts& starts : splits_) SortStarts(starts);
    if (CountBlocks(splits_) > static_cast<double>(max_blocks_)) return std::nullopt;
    return std::move(splits_);
  }

 private:
  void Cut(const Walker& walker, int64_t index) {
    if (index > 0 && index < walker.size)
      splits_[walker.axis].push_back(walker.backwards ? walker.size - index : index);
  }

  Splits splits_;
  int64_t max_blocks_;
  int64_t steps_left_;
};

enum class Cuts : uint8_t {
  kExact,
  kPlaces,  // Only on each track's axis that reaches furthest.
  // Only on its last axis. That finds the taps which never meet a pool's padding of infinities.
  kTaps,
};

std::optional<Splits> CutTracks(const AbstractTensor& x, const std::vector<Track>& tracks,
                                size_t rank, Cuts cuts, int64_t max_blocks) {
  Cutter cutter(rank, max_blocks);
  for (size_t axis = 0; axis < tracks.size(); ++axis) {
    const Track& track = tracks[axis];
    if (track.walkers.empty()) continue;
    const Starts& starts = x.splits[axis];
    const Walker& chosen = cuts == Cuts::kTaps && track.overlaps
                               ? *std::ranges::max_element(track.walkers, {}, &Walker::axis)
                               : *std::ranges::max_element(track.walkers, {}, &Walker::Reach);
    const int64_t last = BlockAt(starts, track.first + track.reach);
    for (int64_t block = BlockAt(starts, track.first) + 1; block <= last; ++block) {
      const int64_t split = starts[block] - track.first;
      if (cuts != Cuts::kExact) {
        cutter.CutAround(chosen, track.reach, split);
      } else if (!cutter.CutExactly(track.walkers, track.reach, split)) {
        return std::nullopt;
      }
    }
  }
  return cutter.Finish();
}

// The blocks of the source under each block of the track's axes.
BlockRuns RunsOf(const Track& track, const Starts& source, const Splits& splits) {
  BlockRuns runs = {{track.first, track.first}};
  for (const Walker& walker : track.walkers) {
    const Starts& starts = splits[walker.axis];
    AddAxis(runs, std::ssize(starts), [&](const BlockRun& run, int64_t block) {
      const int64_t end = EndOf(starts, block, walker.size);
      const int64_t first = walker.backwards ? walker.size - end : starts[block];
      const int64_t last = first + (end - 1 - starts[block]);
      return BlockRun{run.first + first * walker.step, run.last + last * walker.step};
    });
  }
  // Neighbours mostly lie in one block, or in the next.
  int64_t block = 0;
  const auto find = [&](int64_t position) {
    if (position >= EndOf(source, block, INT64_MAX)) ++block;
    if (position < source[block] || position >= EndOf(source, block, INT64_MAX))
      block = BlockAt(source, position);
    return block;
  };
  for (BlockRun& run : runs) run = {find(run.first), find(run.last)};
  return runs;
}

std::optional<AbstractTensor> TryView(const AbstractTensor& x, const Shape& shape,
                                      const std::vector<Track>& tracks, Cuts cuts,
                                      int64_t max_blocks) {
  // Wide windows over many blocks would take time by the square of their number.
  constexpr int64_t kMostJoinsEach = 64;
  std::optional<Splits> splits = CutTracks(x, tracks, shape.size(), cuts, max_blocks);
  if (!splits) return std::nullopt;
  const Shape counts = CountsOf(*splits);
  std::vector<BlockRuns> runs(tracks.size());
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = tracks.size(); axis-- > 0;) {
    if (x.splits[axis].size() == 1) continue;
    const Track& track = tracks[axis];
    runs[axis] = RunsOf(track, x.splits[axis], *splits);
    int64_t joins = 0;
    bool same = runs[axis].size() == x.splits[axis].size();
    for (int64_t i = 0; const BlockRun& run : runs[axis]) {
      joins += run.last - run.first;
      same = same && run.first == i && run.last == i;
      ++i;
    }
    if (joins > kMostJoinsEach * (std::ssize(runs[axis]) + std::ssize(x.splits[axis])))
      return std::nullopt;
    if (same) runs[axis].clear();
    for (size_t i = track.walkers.size(); i-- > 0; stride *= counts[track.walkers[i].axis])
      strides[track.walkers[i].axis] = stride;
  }
  AbstractTensor result = {x.dtype, shape, *std::move(splits),
                           Regrid(x.blocks, CountsOf(x.splits), runs)};
  const std::vector<int64_t> offsets = OffsetTable(counts, strides);
  if (!std::ranges::is_sorted(offsets)) {
    std::vector<Interval> ordered(offsets.size());
    for (size_t i = 0; i < offsets.size(); ++i) ordered[i] = result.blocks[offsets[i]];
    result.blocks = std::move(ordered);
  }
  return result;
}

}  // namespace

AbstractTensor View(const AbstractTensor& x, const Shape& shape, const ops::AxisMap& axes,
                    const Shape& origin, int64_t max_blocks) {
  if (HasNoElements(shape)) return Uniform(x.dtype, shape, {});
  if (x.blocks.size() == 1) return Uniform(x.dtype, shape, x.blocks[0]);
  const std::vector<Track> tracks = TracksOf(shape, axes, origin, x.shape.size());
  // Compact can't tell which axes are those of windows, so they are brought within the cap here.
  const bool windows = std::ranges::any_of(tracks, &Track::overlaps);
  const int64_t limit = windows ? SafeCap(max_blocks) : ScratchFor(max_blocks);
  std::optional<AbstractTensor> result = TryView(x, shape, tracks, Cuts::kExact, limit);
  if (!result)
    result = TryView(x, shape, tracks, Hull(x).IsFinite() ? Cuts::kPlaces : Cuts::kTaps, limit);
  if (result) return Compact(*std::move(result), max_blocks);
  std::vector<Worth> worths;
  worths.reserve(tracks.size());
  for (const Track& track : tracks)
    worths.push_back(track.overlaps ? Worth::kSlight : Worth::kUsual);
  return View(Halve(x, worths), shape, axes, origin, max_blocks);
}

}  // namespace einloom::ranges
