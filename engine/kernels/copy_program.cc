// Chooses the method of a copy, and builds its tables.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <map>
#include <span>
#include <utility>

#include "base/capacity.h"
#include "engine/core/shape.h"
#include "engine/kernels/copy.h"

namespace einloom {
namespace {

using Axes = std::vector<CopyAxis>;

constexpr int kMostLanes = 16;
// A longer run gains nothing from more axes, and its tables grow.
constexpr int64_t kLongRunVectors = 16;

// A method, and the axes that it handles within one repeat.
struct Choice {
  CopyMethod method = CopyMethod::kElements;
  size_t run_axes = 0;    // The first so many: they are contiguous in the destination.
  uint64_t row_axes = 0;  // kTranspose: a set of others, which are contiguous in the source.
  double cycles = 0;
};

// Sorts by the destination's strides, and joins axes that are one on both sides.
void Normalise(Axes& axes) {
  std::erase_if(axes, [](const CopyAxis& axis) { return axis.extent == 1; });
  if (axes.empty()) axes.push_back({1, 1, 1});
  std::ranges::sort(axes, {}, [](const CopyAxis& axis) { return std::abs(axis.to); });
  size_t last = 0;
  for (size_t i = 1; i < axes.size(); ++i) {
    if (axes[i].from == axes[last].from * axes[last].extent &&
        axes[i].to == axes[last].to * axes[last].extent) {
      axes[last].extent *= axes[i].extent;
    } else {
      axes[++last] = axes[i];
    }
  }
  axes.resize(last + 1);
}

int64_t CountOf(std::span<const CopyAxis> axes) {
  int64_t count = 1;
  for (const CopyAxis& axis : axes) count *= axis.extent;
  return count;
}

int64_t SourceOffset(std::span<const CopyAxis> axes, int64_t index) {
  int64_t offset = 0;
  for (size_t i = 0; index != 0; ++i) {
    offset += index % axes[i].extent * axes[i].from;
    index /= axes[i].extent;
  }
  return offset;
}

// With the first axis varying fastest.
std::vector<CopyProgram::Repeat> Enumerate(std::span<const CopyAxis> axes, int64_t words) {
  std::vector<CopyProgram::Repeat> offsets(CountOf(axes));
  int64_t done = 1;
  for (const CopyAxis& axis : axes) {
    for (int64_t i = done; i < done * axis.extent; ++i) {
      offsets[i] = {offsets[i - done].from + axis.from * words,
                    offsets[i - done].to + axis.to * words};
    }
    done *= axis.extent;
  }
  return offsets;
}

// Calls visit(low, high) for each of the fewest windows of `lanes` elements that hold `offsets`.
template <typename Visit>
void CoverWithWindows(std::span<const int64_t> offsets, int64_t lanes, const Visit& visit) {
  std::array<int64_t, kMostLanes> sorted{};
  std::ranges::copy(offsets, sorted.begin());
  std::ranges::sort(std::span(sorted).first(offsets.size()));
  for (size_t first = 0, last = 0; first < offsets.size(); first = ++last) {
    while (last + 1 < offsets.size() && sorted[last + 1] < sorted[first] + lanes) ++last;
    visit(sorted[first], sorted[last]);
  }
}

double CyclesOfWindows(std::span<const CopyAxis> run_axes, int64_t lanes) {
  const int64_t run = CountOf(run_axes);
  const int64_t count = std::min(run, lanes);
  std::array<int64_t, kMostLanes> offsets{};
  for (int64_t i = 0; i < count; ++i) offsets[i] = SourceOffset(run_axes, i);
  double windows = run_axes[0].extent % lanes == 0 || lanes % run_axes[0].extent == 0 ? 0 : 0.5;
  CoverWithWindows(std::span(offsets).first(count), lanes, [&](int64_t, int64_t) { ++windows; });
  return 4 + static_cast<double>(CeilDiv(run, lanes)) * (1.5 + 2.5 * windows);
}

// Finds the axes past `run_axes` that make a contiguous row of the source, and returns its length.
int64_t FindSourceRow(const Axes& axes, size_t run_axes, int64_t lanes, uint64_t& row_axes) {
  int64_t length = 1;
  while (length < kLongRunVectors * lanes) {
    const auto next = std::ranges::find(axes.begin() + static_cast<ptrdiff_t>(run_axes), axes.end(),
                                        length, &CopyAxis::from);
    if (next == axes.end()) break;
    row_axes |= uint64_t{1} << (next - axes.begin());
    length *= next->extent;
  }
  return length;
}

// The cycle counts are tuned on the tccg and network benchmarks.
Choice Choose(const CopySpec& spec) {
  const Axes& axes = spec.axes;
  const int64_t lanes = VectorBytes(spec.isa) / spec.element_bytes;
  const auto total = static_cast<double>(CountOf(axes));
  Choice best{CopyMethod::kElements, 1, 0,
              total * ((spec.converts ? 2.5 : 1.25) + 5.0 / static_cast<double>(axes[0].extent))};
  const auto consider = [&](Choice choice, int64_t elements) {
    choice.cycles *= total / static_cast<double>(elements);
    if (choice.cycles < best.cycles) best = choice;
  };
  int64_t run = 1;
  for (size_t used = 1; used <= axes.size() && axes[used - 1].to == run; ++used) {
    run *= axes[used - 1].extent;
    const auto vectors = static_cast<double>(CeilDiv(run, lanes));
    const bool ends_run = used == axes.size() || axes[used].to != run;
    if (spec.converts && used > 1) break;
    if (spec.whole_vectors && run % lanes != 0 && !(ends_run && spec.padded)) continue;
    if (used == 1 && axes[0].from == 1) {
      const double ragged = run % lanes == 0 ? 0 : 6;
      consider(
          {CopyMethod::kRuns, 1, 0, 2 + (spec.converts ? 2 * vectors + ragged : 1.25 * vectors)},
          run);
    }
    if (lanes == 1 || spec.converts) break;
    consider({CopyMethod::kWindows, used, 0, CyclesOfWindows(std::span(axes).first(used), lanes)},
             run);
    uint64_t row_axes = 0;
    const int64_t row = FindSourceRow(axes, used, lanes, row_axes);
    if (row > 1 && spec.element_bytes <= 8) {
      const auto tile = static_cast<double>(lanes * std::bit_width<uint64_t>(lanes) + 6);
      consider({CopyMethod::kTranspose, used, row_axes,
                4 + vectors * static_cast<double>(CeilDiv(row, lanes)) * tile},
               run * row);
    }
    if (run >= kLongRunVectors * lanes) break;
  }
  return best;
}

void BuildWindows(std::span<const CopyAxis> run_axes, int64_t lanes, CopyProgram& program) {
  const int64_t words = program.element_words;
  std::vector<int64_t> sources;
  for (const CopyProgram::Repeat& at : Enumerate(run_axes, 1)) sources.push_back(at.from);
  std::map<std::array<int32_t, kMostLanes>, int32_t> known;
  for (int64_t start = 0; start < program.run; start += lanes) {
    const auto offsets = std::span(sources).subspan(start, std::min(lanes, program.run - start));
    CoverWithWindows(offsets, lanes, [&](int64_t low, int64_t high) {
      std::array<int32_t, kMostLanes> pattern{};
      pattern.fill(-1);
      for (int64_t word = 0; word < std::ssize(offsets) * words; ++word) {
        const int64_t offset = offsets[word / words];
        if (offset < low || offset > high) continue;
        pattern[word] = static_cast<int32_t>((offset - low) * words + word % words);
      }
      const auto [entry, is_new] = known.try_emplace(pattern, program.patterns.size());
      if (is_new) program.patterns.insert(program.patterns.end(), pattern.begin(), pattern.end());
      program.windows.push_back(
          {low * words, entry->second, static_cast<int16_t>((high - low + 1) * words)});
    });
    program.windows.back().ends_vector = true;
  }
}

}  // namespace

int64_t CopyProgram::TableBytes() const {
  return CapacityBytes(repeats, source_rows, destination_rows, windows, patterns, panels.starts);
}

double EstimateCopyCycles(CopySpec spec) {
  Normalise(spec.axes);
  return Choose(spec).cycles;
}

bool StoresWholeVectors(const CopyProgram& program, Isa isa) {
  int64_t offsets = program.run * program.element_words;
  for (const CopyProgram::Repeat& at : program.repeats) offsets |= at.to;
  for (const int64_t row : program.destination_rows) offsets |= row;
  return program.method != CopyMethod::kElements && offsets % (VectorBytes(isa) / 4) == 0;
}

CopyProgram CompileCopy(CopySpec spec) {
  Normalise(spec.axes);
  const Choice choice = Choose(spec);
  const int64_t lanes = VectorBytes(spec.isa) / spec.element_bytes;
  const int64_t words = spec.element_bytes / 4;
  const auto run_axes = std::span(spec.axes).first(choice.run_axes);

  CopyProgram program;
  program.method = choice.method;
  program.element_words = words;
  program.follow_destination = spec.follow_destination;
  program.run = CountOf(run_axes);
  program.step = {spec.axes[0].from * words, spec.axes[0].to * words};
  const bool run_is_whole =
      choice.run_axes == spec.axes.size() || spec.axes[choice.run_axes].to != program.run;
  program.fills_padding = spec.padded && run_is_whole && choice.method != CopyMethod::kElements;

  Axes row_axes;
  Axes repeated;
  for (size_t i = choice.run_axes; i < spec.axes.size(); ++i) {
    ((choice.row_axes >> i & 1) != 0 ? row_axes : repeated).push_back(spec.axes[i]);
  }
  const auto source_stride = [](const CopyAxis& axis) { return std::abs(axis.from); };
  if (!spec.follow_destination) std::ranges::stable_sort(repeated, {}, source_stride);
  program.repeats = Enumerate(repeated, words);

  if (choice.method == CopyMethod::kWindows) BuildWindows(run_axes, lanes, program);
  if (choice.method == CopyMethod::kTranspose) {
    std::ranges::sort(row_axes, {}, source_stride);
    for (const auto& at : Enumerate(run_axes, words)) program.source_rows.push_back(at.from);
    program.source_rows.resize(RoundUp(program.run, lanes), program.source_rows.back());
    for (const auto& at : Enumerate(row_axes, words)) program.destination_rows.push_back(at.to);
  }
  return program;
}

}  // namespace einloom
