// The numbers of the one model of time, by which kernels, blocks, tiles and layouts are chosen and
// work is shared among threads. They count the cycles of one core.
#ifndef ENGINE_STEPS_RATES_H_
#define ENGINE_STEPS_RATES_H_

#include <algorithm>
#include <cstdint>

namespace einloom {

// What the cores that we serve have in common.
inline constexpr double kMultiplyAddsPerCycle = 2;  // Of vectors.
inline constexpr double kLoadsPerCycle = 2;
inline constexpr double kMultiplyAddLatency = 4;
inline constexpr int64_t kFirstLevelWayBytes =
    4096;  // A page, so that no address is translated first.

// A sum of no more terms overlaps with the next tile's, which hides its latency.
inline constexpr double kShortSum = 8;

// One term of each of a tile's sums is bound by the multiply-adds, the loads or the latency.
constexpr double TermCycles(double multiply_adds, double loads, bool is_long) {
  return std::max({multiply_adds / kMultiplyAddsPerCycle, loads / kLoadsPerCycle,
                   is_long ? kMultiplyAddLatency : 0});
}

// Of the prebuilt product kernels: cycles, unless they are plain factors. tools/fit_rates.cc fits
// them to the times of many blockings of random products.
struct Rates {
  double block = 410;    // Finding it, and calling its copies and its kernel.
  double tile = 22;      // Clearing its sums and entering its loop.
  double issue = 0.025;  // Each instruction, beside the multiply-adds' own limit.
  double stored_vector = 1.4;
  double part_of_vector = 4.4;      // More, for a store with a mask.
  double near_line = 0.46;          // From the second-level cache, in a broadcast tile.
  double near_stretch = 1.5;        // A jump between such lines, in lines.
  double straight = 0.3;            // The factor on those of a panel, which the hardware follows.
  double table = 6.1;               // Looking up a term's offsets, in loads.
  double panel_vector = 1.9;        // More, for packing a vector into a panel.
  double unpanelled_lanes = 1.6;    // The factor on the next where there are no panels.
  double near_line_of_lanes = 1.1;  // As `near_line`, in the other two forms.
  double near_line_of_copy = 1.2;   // And in a copy.
  double lane_step = 2.6;           // Moving a dot kernel to its next vector.
  double lane_tile = 12;            // Starting a vector of a lanewise tile.
  double dot_result = 8.7;          // Adding up the lanes of one sum.
  double copy = 1.5;                // The factor on a copy's own count of instructions.
  double copy_of_c = 1.3;           // The same for the result.
  double crowded_copy = 0.23;  // Each line that a copy loses to conflicts in the first-level cache.
  double last_cache_line = 1.9;
  double memory_line = 15;
  double several_streams = 0.66;   // The factor on lines that are read side by side.
  double written = 1.3;            // The factor on lines that are written back too.
  double streamed_line = 11;       // Written past the caches.
  double crowded_stream = 10;      // More, where such lines share a bank of memory.
  double prefetched_stretch = 24;  // Starting a run of lines that we prefetch.
  double stretch = 23;             // Lost until the hardware follows a new one.
  double prefetch = 6.3;           // Asking for one line.
  double overlap = 0.17;           // How much of the shorter of two overlapping times still shows.
  double hardware_overlap = 0.96;  // The same where only the hardware prefetches.
  double roomy = 0.59;             // The part of the second-level cache that can be counted on.
  double near = 0.67;              // Likewise of the first.
  double evicted_line = 0.68;      // Fetching again what left the second-level cache.
};
inline constexpr Rates kRates;

// Of compiled tiles. These count instructions, and only rank tiles against each other.
inline constexpr double kUnhiddenLoad = 0.05;  // What a load costs even beside multiply-adds.
inline constexpr double kLoadsOfWindow = 3;    // A load and its two shuffles.
inline constexpr double kLoadsOfFarLane = 2;   // A load and an insertion.
inline constexpr double kLoopCycles = 0.2;     // Of a term, in a loop that is unrolled.
inline constexpr double kRowCycles = 3;        // Finding a row among several axes, by division.
inline constexpr double kTileCycles = 4;       // Moving to the next tile.
inline constexpr double kEpilogueCycles = 6;   // More, for the loops of the maps that follow.
inline constexpr double kGatherCycles = 2;     // Copying one element so that lanes are neighbours.

// Of passes over memory.
inline constexpr double kBytesReadPerCycle = 16;     // At best, from the second-level cache.
inline constexpr double kBytesPermutedPerCycle = 4;  // As a rule.
inline constexpr double kPlainElementCycles = 0.5;   // In a run that the compiler has vectorised.
inline constexpr double kStridedElementCycles = 2;   // More, for each array that is not contiguous.
inline constexpr double kRunCycles = 30;             // Finding and calling a plain loop.
inline constexpr double kFirstTouchCycles =
    2;  // For each byte, while the system supplies its page.

// Of starting things.
inline constexpr double kCopyCallCycles = 20;
inline constexpr double kPermuteCycles = 50;
inline constexpr double kStepCycles = 2000;  // One more step, with threads to wait for.
inline constexpr double kPackedProductCycles =
    3000;  // With its tables cold, as they are in a model.

}  // namespace einloom

#endif  // ENGINE_STEPS_RATES_H_
