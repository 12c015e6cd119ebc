#include "engine/exec/place_buffers.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/core/memory_pool.h"

namespace einloom {
namespace {

// The results of all branches are alive at once, so running them first can raise the peak.
constexpr int64_t kMostBranchBytes = int64_t{4} << 20;
constexpr int kMostGapsTried = 64;

// A subtree that is this much over a thread's share of the work still makes one branch.
constexpr double kUnevenShare = 1.2;

using Kind = Program::Buffer::Kind;

// For each step, the last ones before it that used its buffers, of those that can change.
std::vector<std::vector<int>> Predecessors(const Program& program) {
  std::vector<std::vector<int>> before(program.steps.size());
  std::vector<int> last_user(program.buffers.size(), -1);
  for (int i = 0; i < std::ssize(before); ++i) {
    for (const Location& array : program.steps[i].arrays) {
      const Kind kind = program.buffers[array.buffer].kind;
      if (kind == Kind::kInput || kind == Kind::kConstant) continue;
      const int last = std::exchange(last_user[array.buffer], i);
      if (last >= 0 && last != i && std::ranges::count(before[i], last) == 0)
        before[i].push_back(last);
    }
  }
  return before;
}

// For each step, the branch that it is in, or `count` for none. Branches are made of whole subtrees
// whose steps are each too small to share among threads. `before` has earlier steps of `sizes`.
std::vector<int> FindBranches(const std::vector<std::vector<int>>& before,
                              const std::vector<StepSize>& sizes, int count) {
  // Only its first follower may be in a step's branch. Any others run after all branches.
  std::vector<size_t> follower(before.size());
  for (size_t i = before.size(); i-- > 0;) {
    for (const int step : before[i]) follower[step] = i;
  }

  std::vector<double> cycles(before.size());
  std::vector<bool> serial(before.size());
  double serial_cycles = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    cycles[i] = sizes[i].cycles;
    serial[i] = sizes[i].tasks == 1 && !sizes[i].starts_threads;
    for (const int step : before[i]) {
      cycles[i] += cycles[step];
      serial[i] = serial[i] && serial[step] && follower[step] == i;
    }
    if (serial[i]) serial_cycles += sizes[i].cycles;
  }

  std::vector<int> branch(before.size(), count);
  std::vector<double> loads(count);
  for (size_t i = before.size(); i-- > 0;) {
    if (branch[i] == count && serial[i] && cycles[i] <= kUnevenShare * serial_cycles / count) {
      branch[i] = static_cast<int>(std::ranges::min_element(loads) - loads.begin());
      loads[branch[i]] += cycles[i];
    }
    for (const int step : before[i]) branch[step] = branch[i];
  }
  const double saved = std::accumulate(loads.begin(), loads.end(), 0.0) - std::ranges::max(loads);
  if (saved < kParallelCycles / 2) std::ranges::fill(branch, count);
  return branch;
}

std::vector<StepSize> SizesOf(const Program& program) {
  std::vector<StepSize> sizes;
  sizes.reserve(program.steps.size());
  for (const Step& step : program.steps) sizes.push_back(step.kernel->size());
  return sizes;
}

// The steps that make gradients spread out as the others gather, so from the end they are subtrees
// too. Their branches are numbered from `count` + 1. Each step writes only its last array.
std::vector<int> WithLastBranches(const Program& program, std::vector<int> branch, int count) {
  const int last = static_cast<int>(branch.size()) - 1;
  std::vector<std::vector<int>> readers(branch.size());
  std::vector<int> writer(program.buffers.size(), -1);
  std::vector<StepSize> sizes = SizesOf(program);
  for (int i = 0; i <= last; ++i) {
    for (const Location& array : program.steps[i].arrays) {
      if (writer[array.buffer] >= 0) readers[last - writer[array.buffer]].push_back(last - i);
    }
    writer[program.steps[i].arrays.back().buffer] = i;
    if (branch[i] != count) sizes[i].starts_threads = true;
  }
  std::ranges::reverse(sizes);
  const std::vector<int> found = FindBranches(readers, sizes, count);
  for (int i = 0; i <= last; ++i) {
    if (found[last - i] != count) branch[i] = count + 1 + found[last - i];
  }
  return branch;
}

struct Placement {
  std::vector<int> order;        // Of the steps.
  std::vector<int64_t> offsets;  // By buffer, and -1 for one that needs no room in the workspace.
  int64_t bytes = 0;
};

std::vector<int64_t> UsesOf(const Program& program) {
  std::vector<int64_t> uses(program.buffers.size());
  for (const Step& step : program.steps) {
    for (const Location& array : step.arrays) ++uses[array.buffer];
  }
  return uses;
}

// Branches run at once, so each starts above all that the earlier ones ever use.
Placement PlaceInOrder(const Program& program, const std::vector<int>& branch, int count) {
  Placement placement{std::vector<int>(program.steps.size()),
                      std::vector<int64_t>(program.buffers.size(), -1)};
  std::iota(placement.order.begin(), placement.order.end(), 0);
  std::ranges::stable_sort(placement.order, {}, [&](int step) { return branch[step]; });
  std::vector<int64_t> uses_left = UsesOf(program);

  FirstFit memory;
  int current = 0;
  int64_t floor = 0;
  for (const int step : placement.order) {
    if (branch[step] != current) floor = branch[step] == count ? 0 : memory.bytes();
    current = branch[step];
    for (const Location& array : program.steps[step].arrays) {
      const Program::Buffer& buffer = program.buffers[array.buffer];
      int64_t& offset = placement.offsets[array.buffer];
      if (buffer.kind == Kind::kWorkspace && buffer.bytes.example() > 0 && offset < 0)
        offset = memory.Take(buffer.bytes.example(), floor);
    }
    for (const Location& array : program.steps[step].arrays) {
      if (--uses_left[array.buffer] == 0) memory.Free(placement.offsets[array.buffer]);
    }
  }
  placement.bytes = memory.bytes();
  return placement;
}

bool HasOpenWorkspace(const Program& program) {
  return std::ranges::any_of(program.buffers, [](const Program::Buffer& buffer) {
    return buffer.kind == Kind::kWorkspace && !buffer.bytes.IsFixed();
  });
}

// Buffers that are alive together keep the order that they have in the example.
void Stack(Program& program, const std::vector<int64_t>& offsets) {
  std::vector<int64_t> uses_left = UsesOf(program);
  std::vector<std::vector<int>> below(offsets.size());
  std::set<int> alive;
  for (const Step& step : program.steps) {
    Poll();
    for (const Location& array : step.arrays) {
      const int buffer = array.buffer;
      if (offsets[buffer] < 0 || alive.contains(buffer)) continue;
      for (const int other : alive) {
        const bool is_lower = offsets[other] < offsets[buffer];
        below[is_lower ? buffer : other].push_back(is_lower ? other : buffer);
      }
      alive.insert(buffer);
    }
    for (const Location& array : step.arrays) {
      if (--uses_left[array.buffer] == 0) alive.erase(array.buffer);
    }
  }
  for (int buffer = 0; buffer < std::ssize(offsets); ++buffer) {
    if (offsets[buffer] >= 0) program.stack.emplace_back(buffer, std::move(below[buffer]));
  }
  std::ranges::sort(program.stack, {}, [&](const auto& item) { return offsets[item.first]; });
}

[[noreturn]] void RefuseOverflow() {
  throw Error(ErrorCode::kResourceExhausted, "the intermediates' size overflows 64 bits");
}

}  // namespace

int64_t FirstFit::Take(int64_t bytes, int64_t floor) {
  Poll();
  if (bytes == 0) return 0;
  if (bytes > INT64_MAX / 2 - bytes_) RefuseOverflow();
  bytes = RoundUp(bytes, kCacheLineBytes);
  const auto fits = [&](auto gap) { return gap->second - std::max(gap->first, floor) >= bytes; };
  auto gap = gaps_.upper_bound(floor);
  if (gap != gaps_.begin()) --gap;
  for (int tried = 0; tried < kMostGapsTried && !fits(gap); ++tried) ++gap;
  if (!fits(gap)) gap = gaps_.find(by_size_.lower_bound({bytes, 0})->second);
  if (!fits(gap)) gap = std::prev(gaps_.end());
  const int64_t start = gap->first;
  const int64_t offset = std::max(start, floor);
  const int64_t end = RemoveGap(start);
  AddGap(start, offset);
  AddGap(offset + bytes, end);
  alive_[offset] = offset + bytes;
  bytes_ = std::max(bytes_, offset + bytes);
  return offset;
}

void FirstFit::Free(int64_t offset) {
  const auto buffer = alive_.extract(offset);
  if (!buffer) return;
  const int64_t end =
      gaps_.contains(buffer.mapped()) ? RemoveGap(buffer.mapped()) : buffer.mapped();
  if (auto gap = gaps_.lower_bound(offset); gap != gaps_.begin() && (--gap)->second == offset) {
    offset = gap->first;
    RemoveGap(offset);
  }
  AddGap(offset, end);
}

void FirstFit::AddGap(int64_t start, int64_t end) {
  if (start == end) return;
  gaps_[start] = end;
  by_size_.emplace(end - start, start);
}

int64_t FirstFit::RemoveGap(int64_t start) {
  const int64_t end = gaps_.extract(start).mapped();
  by_size_.erase({end - start, start});
  return end;
}

void PlaceBuffers(Program& program, int threads) {
  const std::vector<int> no_branches(program.steps.size(), threads);
  const bool is_open = HasOpenWorkspace(program);
  std::vector<int> branch = no_branches;
  Placement placement = PlaceInOrder(program, no_branches, threads);
  if (is_open) Stack(program, placement.offsets);
  const int64_t most_bytes = placement.bytes + kMostBranchBytes;
  const auto try_branches = [&](std::vector<int> tried) {
    if (tried == branch) return;
    Placement branched = PlaceInOrder(program, tried, threads);
    if (branched.bytes > most_bytes) return;
    placement = std::move(branched);
    branch = std::move(tried);
  };
  if (!is_open) try_branches(FindBranches(Predecessors(program), SizesOf(program), threads));
  if (program.spreads) try_branches(WithLastBranches(program, branch, threads));

  program.workspace_bytes = placement.bytes;
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    if (placement.offsets[i] >= 0) program.buffers[i].position = placement.offsets[i];
  }
  std::vector<Step> steps = std::exchange(program.steps, {});
  int current = -1;
  for (const int index : placement.order) {
    const int64_t position = std::ssize(program.steps);
    if (branch[index] != threads) {
      auto& ranges = branch[index] < threads ? program.branches : program.last_branches;
      if (branch[index] != current) ranges.push_back({position, position});
      current = branch[index];
      ++ranges.back().end;
    }
    const StepSize& size = program.steps.emplace_back(std::move(steps[index])).kernel->size();
    program.scratch_bytes =
        std::max(program.scratch_bytes, RoundUp(size.scratch_bytes, kCacheLineBytes));
    program.cycles += size.cycles;
    if (size.tasks > 1 || branch[index] != threads) program.slots = threads;
  }
}

Places PlacesFor(const Program& program, const SizeValues& sizes) {
  if (program.stack.empty()) return {{}, program.workspace_bytes, program.bytes()};
  Places places{std::vector<int64_t>(program.buffers.size())};
  std::vector<int64_t> ends(program.buffers.size());
  for (const auto& [buffer, below] : program.stack) {
    int64_t& start = places.positions[buffer];
    for (const int lower : below) start = std::max(start, ends[lower]);
    const int64_t bytes = sizes(program.buffers[buffer].bytes);
    if (bytes > INT64_MAX / 2 - start) RefuseOverflow();
    ends[buffer] = start + RoundUp(bytes, kCacheLineBytes);
    places.workspace_bytes = std::max(places.workspace_bytes, ends[buffer]);
  }
  places.bytes = places.workspace_bytes + program.slots * program.scratch_bytes;
  return places;
}

}  // namespace einloom
