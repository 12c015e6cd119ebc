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

using Steps = std::vector<Step>;

std::vector<int> InputsOf(const Step& step) {
  std::vector<int> inputs;
  for (const Place& place : step.inputs) {
    if (place.kind == Place::Kind::kWorkspace) inputs.push_back(place.index);
  }
  return inputs;
}

// For each step, the branch that it is in, or `count` for none. Branches are made of whole subtrees
// whose steps are each too small to share among threads.
std::vector<int> FindBranches(const Steps& steps, int count) {
  std::vector<double> cycles(steps.size());
  std::vector<bool> serial(steps.size());
  double serial_cycles = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    cycles[i] = steps[i].step->size().cycles;
    serial[i] = steps[i].step->size().tasks == 1;
    for (const int input : InputsOf(steps[i])) {
      cycles[i] += cycles[input];
      serial[i] = serial[i] && serial[input];
    }
    if (serial[i]) serial_cycles += steps[i].step->size().cycles;
  }
  std::vector<int> branch(steps.size(), count);
  std::vector<double> loads(count);
  for (size_t i = steps.size(); i-- > 0;) {
    if (branch[i] == count && serial[i] && cycles[i] <= 1.2 * serial_cycles / count) {
      branch[i] = static_cast<int>(std::ranges::min_element(loads) - loads.begin());
      loads[branch[i]] += cycles[i];
    }
    for (const int input : InputsOf(steps[i])) branch[input] = branch[i];
  }
  const double saved = std::accumulate(loads.begin(), loads.end(), 0.0) - std::ranges::max(loads);
  if (saved < kParallelCycles / 2) std::ranges::fill(branch, count);
  return branch;
}

struct Placement {
  std::vector<int> order;
  std::vector<int64_t> offsets;  // By step.
  int64_t bytes = 0;
};

// Branches run at once, so each starts above all that the earlier ones ever use.
Placement PlaceInOrder(const Steps& steps, const std::vector<int>& branch, int count) {
  Placement placement{std::vector<int>(steps.size()), std::vector<int64_t>(steps.size())};
  std::iota(placement.order.begin(), placement.order.end(), 0);
  std::ranges::stable_sort(placement.order, {}, [&](int step) { return branch[step]; });
  FirstFit memory;
  int current = 0;
  int64_t floor = 0;
  for (const int step : placement.order) {
    if (branch[step] != current) floor = branch[step] == count ? 0 : memory.bytes();
    current = branch[step];
    placement.offsets[step] = memory.Take(steps[step].workspace_bytes, floor);
    for (const int input : InputsOf(steps[step])) memory.Free(placement.offsets[input]);
  }
  placement.bytes = memory.bytes();
  return placement;
}

}  // namespace

int64_t FirstFit::Take(int64_t bytes, int64_t floor) {
  Poll();
  if (bytes == 0) return 0;
  if (bytes > INT64_MAX / 2 - bytes_) {
    throw Error(ErrorCode::kResourceExhausted, "the intermediates' size overflows 64 bits");
  }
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

void PlaceIntermediates(Program& program, int threads) {
  Steps steps = std::move(program.steps);
  const std::vector<int> no_branches(steps.size(), threads);
  std::vector<int> branch = FindBranches(steps, threads);
  Placement placement = PlaceInOrder(steps, no_branches, threads);
  if (branch != no_branches) {
    Placement branched = PlaceInOrder(steps, branch, threads);
    if (branched.bytes <= placement.bytes + kMostBranchBytes) {
      placement = std::move(branched);
    } else {
      branch = no_branches;
    }
  }

  program = {.workspace_bytes = placement.bytes};
  int current = -1;
  for (const int index : placement.order) {
    const int64_t position = std::ssize(program.steps);
    if (branch[index] < threads) {
      if (branch[index] != current) program.branches.push_back({position, position});
      current = branch[index];
      ++program.branches.back().end;
    }
    Step& step = program.steps.emplace_back(std::move(steps[index]));
    step.output.offset = placement.offsets[index];
    for (Place& place : step.inputs) {
      if (place.kind == Place::Kind::kWorkspace) place.offset = placement.offsets[place.index];
    }
    const StepSize& size = step.step->size();
    program.scratch_bytes =
        std::max(program.scratch_bytes, RoundUp(size.scratch_bytes, kCacheLineBytes));
    program.cycles += size.cycles;
    if (size.tasks > 1 || !program.branches.empty()) program.slots = threads;
  }
}

}  // namespace einloom
