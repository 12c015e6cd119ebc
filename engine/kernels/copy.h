// Copies one cache-sized block of elements between any two layouts, on one thread. It packs
// operands, writes tiles out, and permutes. The method is worked out once, as a program, and run on
// each block. Elements have 4, 8 or 16 bytes.
#ifndef ENGINE_KERNELS_COPY_H_
#define ENGINE_KERNELS_COPY_H_

#include <array>
#include <cstdint>
#include <vector>

#include "engine/kernels/isa.h"
#include "engine/kernels/lookahead.h"

namespace einloom {

struct CopyAxis {
  int64_t extent = 1;
  int64_t from = 0;  // Strides, in elements. Only `from` may be 0.
  int64_t to = 0;
};

struct CopySpec {
  std::vector<CopyAxis> axes;
  int64_t element_bytes = 4;
  Isa isa = Isa::kBaseline;
  // Walk the destination in order, rather than the source: for when it is the one out of cache.
  bool follow_destination = false;
  // Each contiguous run of the destination is followed by room up to a whole vector.
  bool padded = false;
  // The program will be given Panels, so each vector must be stored whole, at a multiple of its
  // size.
  bool whole_vectors = false;
  bool converts = false;  // Only kElements and kRuns can.
};

enum class CopyMethod : uint8_t {
  kElements,   // One at a time.
  kRuns,       // Both sides are contiguous along the same axes.
  kTranspose,  // Square tiles, transposed in registers.
  kWindows,    // Each vector is shuffled together from a few loads: for short or reversed axes.
};

// A destination that strides can't describe. The strides give a row, in the bits from `row_shift`
// up, and a place in the row. Each vector of a row has a start of its own. Offsets count 4-byte
// words.
struct Panels {
  std::vector<int64_t> starts;  // Empty if there are no panels.
  int row_shift = 0;
  int64_t row_words = 0;
};

// What a kernel that converts needs to know, beyond its types. Each of a word's elements `x`
// becomes (x ^ flip) - less, which extends a sign or adds an offset.
struct CastTerms {
  std::array<int64_t, 4> planes = {};  // Where those elements are from the first, in elements.
  uint32_t flip = 0;
  uint32_t less = 0;
  uint32_t one = 0;  // What true becomes.
};

// Offsets count 4-byte words. In one that converts, they are as if both sides had the wider type.
struct CopyProgram {
  struct Repeat {
    int64_t from = 0;
    int64_t to = 0;
  };
  struct Window {
    int64_t from = 0;
    int32_t pattern = 0;  // An offset into `patterns`.
    int16_t span = 0;     // The words to load.
    bool ends_vector = false;
  };

  CopyMethod method = CopyMethod::kElements;
  int64_t element_words = 1;
  bool follow_destination = false;
  bool fills_padding = false;   // With zeros or copies of elements.
  std::vector<Repeat> repeats;  // What follows is done at each of these.
  int64_t run = 1;              // The elements that one repeat writes in a row.
  Repeat step;                  // kElements: between them.
  // kTranspose: where each element of the run starts a contiguous row of the source, filled up to
  // whole tiles; and where each element of such a row starts a run of the destination.
  std::vector<int64_t> source_rows;
  std::vector<int64_t> destination_rows;
  // kWindows: a pattern gives each word of a vector its place in the window, or -1.
  std::vector<Window> windows;
  std::vector<int32_t> patterns;
  Panels panels;
  CastTerms cast;

  int64_t TableBytes() const;
};

CopyProgram CompileCopy(CopySpec spec);

// Whether each vector that it stores is a whole number of vectors from the start.
bool StoresWholeVectors(const CopyProgram& program, Isa isa);

// The cycles that the program would take with both sides in the first-level cache.
double EstimateCopyCycles(CopySpec spec);

// If it `streams`, whole vectors go past the caches. Each run of the destination must then be
// aligned to one, and the caller ends with FinishStreaming.
using CopyKernel = void (*)(const CopyProgram& program, const void* from, void* to, bool streams,
                            Lookahead& ahead);

// `isa` is one that the CPU has, and not kScalar.
CopyKernel FindCopyKernel(Isa isa);

}  // namespace einloom

#endif  // ENGINE_KERNELS_COPY_H_
