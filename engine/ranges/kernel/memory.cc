#include "engine/ranges/kernel/memory.h"

#include <algorithm>
#include <array>

namespace einloom::ranges::kernel {

void Memory::Add(Slot& array, Write write) {
  work_.Spend(Work::kPerValue);
  entries_.push_back({std::move(write), array.now});
  array.now = next() - 1;
}

void Memory::AddInAnyOrder(Slot& array, const std::vector<Write>& writes) {
  if (writes.size() == 1) return Add(array, writes[0]);
  for (const Write& write : writes) {
    if (write.certain) Add(array, {write.region, true});
  }
  for (const Write& write : writes) {
    if (!write.value.bounds.IsEmpty()) Add(array, {write.region, false, write.value});
  }
}

void Memory::Charge(const Region& a, const Region& b) {
  work_.Spend(1 + 4 * (std::ssize(a.summands) + std::ssize(b.summands)));
}

std::vector<Write> Memory::Since(WriteId old, WriteId now) {
  std::vector<Write> writes;
  for (; now != old; now = entries_[now].previous) {
    const Write& write = entries_[now].write;
    const auto replaces = [&](const Write& later) {
      Charge(later.region, write.region);
      return later.certain && Covers(later.region, write.region);
    };
    if (std::ranges::none_of(writes, replaces)) writes.push_back(write);
  }
  std::ranges::reverse(writes);
  return writes;
}

Interval Memory::JoinBlocks(const AbstractTensor& tensor, const Region& region) {
  std::vector<int64_t> places = {0};
  const std::vector<Span> spans = SpansOf(region, tensor.shape);
  for (size_t axis = 0; axis < spans.size(); ++axis) {
    const std::vector<int64_t>& splits = tensor.splits[axis];
    const int64_t first = std::ranges::upper_bound(splits, spans[axis].lo) - splits.begin() - 1;
    const int64_t end = std::ranges::upper_bound(splits, spans[axis].hi) - splits.begin();
    for (const int64_t outer : std::exchange(places, {})) {
      for (int64_t i = first; i < end; ++i) places.push_back(outer * std::ssize(splits) + i);
    }
  }
  work_.Spend(std::ssize(places) / 4);
  Interval all;
  for (const int64_t place : places) all = Join(all, tensor.blocks[place]);
  return all;
}

Memory::Found Memory::Find(WriteId now, const Region& region) {
  constexpr size_t kMostCovers = 8;
  Found found;
  std::vector<const Region*> covers;  // Each hides older writes from a part of the region.
  for (; now != kNoWrite; now = entries_[now].previous) {
    const Write& write = entries_[now].write;
    Charge(write.region, region);
    if (!MayOverlap(region, write.region)) continue;
    const auto hides = [&](const Region* cover) {
      Charge(*cover, write.region);
      return Covers(*cover, write.region);
    };
    if (std::ranges::any_of(covers, hides)) continue;
    if (write.certain && covers.size() < kMostCovers) covers.push_back(&write.region);
    found.newest = std::max(found.newest, now);
    found.values.push_back(
        write.blocks == nullptr ? write.value : Use{.bounds = JoinBlocks(*write.blocks, region)});
    if (write.certain && Covers(write.region, region)) break;
  }
  return found;
}

Interval Memory::BoundsOf(const Slot& array, const Region& region) {
  return JoinOf(Find(array.now, region).values);
}

ValueId Memory::Load(const Slot& array, const Region& region, Values::Key which) {
  Found found = Find(array.now, region);
  if (found.newest == kNoWrite) return values_.Add({array.dtype});
  const Write& newest = entries_[found.newest].write;
  if (newest.certain && newest.value.id != kNoValue && newest.region.IsOneCell() &&
      region.IsOneCell() && Covers(newest.region, region)) {
    return newest.value.id;
  }
  // No operation's key starts with a negative number.
  which.insert(which.begin(), {-1, found.newest, region.start, std::ssize(region.summands)});
  for (const Summand& summand : region.summands)
    which.insert(which.end(), {summand.symbol, summand.stride});
  return values_.Share(std::move(which),
                       {.dtype = array.dtype,
                        .bounds = JoinOf(found.values),
                        .operands = std::move(found.values),
                        .loaded_from = std::make_shared<const Cells>(Cells{found.newest, region})});
}

void Memory::Merge(Slot& array, ValueId condition, WriteId yes, WriteId no, ValueId inner) {
  constexpr size_t kMostCells = 8;
  const std::array sides = {Since(array.now, yes), Since(array.now, no)};
  std::vector<Region> cells;  // Each gets the choice between its values on the two sides.
  std::vector<Write> others;
  for (const int side : {0, 1}) {
    for (const Write& write : sides[side]) {
      // A side may have narrowed the symbols.
      const std::optional<Region> region = write.certain && !Mentions(write.region, inner)
                                               ? values_.Refresh(write.region)
                                               : std::nullopt;
      if (region && region->IsOneCell() && cells.size() < kMostCells) {
        if (std::ranges::find(cells, *region) == cells.end()) cells.push_back(*region);
        continue;
      }
      const auto covers = [&](const Write& other) {
        Charge(other.region, write.region);
        return other.certain && Covers(other.region, *region);
      };
      const bool certain = region && std::ranges::any_of(sides[1 - side], covers);
      others.push_back({certain ? *region : write.region, certain, write.value});
    }
  }
  AddInAnyOrder(array, others);
  for (const Region& cell : cells) {
    const auto after = [&](WriteId now) { return Load({true, array.dtype, 0, now}, cell, {}); };
    const ValueId value =
        values_.Apply(Op::kSelect, array.dtype, {{condition, after(yes), after(no)}});
    Add(array, {cell, true, values_.UseOf(value)});
  }
}

}  // namespace einloom::ranges::kernel
