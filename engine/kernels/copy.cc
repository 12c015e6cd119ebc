// Runs a CopyProgram.
#include "engine/kernels/copy.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/copy.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd-inl.h"

#if EINLOOM_SIMD_TARGET
HWY_BEFORE_NAMESPACE();
namespace einloom::HWY_NAMESPACE {
namespace {

constexpr int kVectorsInLine = 64 / VectorBytes(kIsa);

template <int kElementWords, typename Destination>
void CopyElements(const CopyProgram& program, const Word* from, const Destination to,
                  Lookahead& ahead) {
  const CopyProgram::Repeat step = program.step;
  const int64_t run = program.run;
  const int64_t share = ahead.ShareOf(std::ssize(program.repeats));
  for (const CopyProgram::Repeat at : program.repeats) {
    ahead.Fetch(share);
    for (int64_t i = 0; i < run; ++i) {
      std::memcpy(to.At(at.to + i * step.to), from + at.from + i * step.from,
                  kElementWords * sizeof(Word));
    }
  }
}

template <typename Destination>
void CopyRuns(const CopyProgram& program, const Word* from, const Destination to,
              Lookahead& ahead) {
  const Tag<Word> d;
  const int64_t words = program.run * program.element_words;
  const int64_t whole = words / kWords * kWords;
  const LaneRange<Word> tail(0, static_cast<int>(words - whole));
  const bool fills_padding = program.fills_padding;
  const int64_t share = ahead.ShareOf(std::ssize(program.repeats));
  for (const CopyProgram::Repeat at : program.repeats) {
    ahead.Fetch(share);
    const Word* source = from + at.from;
    for (int64_t i = 0; i < whole; i += kWords) {
      Destination::Whole::Store(hn::LoadU(d, source + i), to.At(at.to + i));
    }
    if (whole == words) continue;
    if (fills_padding) {
      hn::StoreU(tail.Load(source + whole), d, to.At(at.to + whole));
    } else {
      tail.Store(tail.Load(source + whole), to.At(at.to + whole));
    }
  }
}

template <typename Destination>
void CopyWindows(const CopyProgram& program, const Word* from, const Destination to,
                 Lookahead& ahead) {
  const Tag<Word> d;
  const Tag<int32_t> di;
  const int64_t words = program.run * program.element_words;
  const int64_t whole = program.fills_padding ? words : words / kWords * kWords;
  const LaneRange<Word> tail(0, static_cast<int>(words % kWords));
  const int32_t* patterns = program.patterns.data();
  const int64_t share = ahead.ShareOf(std::ssize(program.repeats));
  for (const CopyProgram::Repeat at : program.repeats) {
    ahead.Fetch(share);
    const CopyProgram::Window* window = program.windows.data();
    for (int64_t done = 0; done < words; done += kWords) {
      Vec<Word> vector = hn::Zero(d);
      do {
        const Vec<Word> loaded =
            LaneRange<Word>(0, window->span).Load(from + at.from + window->from);
        const Vec<int32_t> pattern = hn::LoadU(di, patterns + window->pattern);
        const auto places = hn::IndicesFromVec(d, hn::And(pattern, hn::Set(di, kWords - 1)));
        const auto unused = hn::RebindMask(d, hn::Lt(pattern, hn::Zero(di)));
        vector = hn::IfThenElse(unused, vector, hn::TableLookupLanes(loaded, places));
      } while (!(window++)->ends_vector);
      if (done < whole) {
        Destination::Whole::Store(vector, to.At(at.to + done));
      } else {
        tail.Store(vector, to.At(at.to + done));
      }
    }
  }
}

template <typename T>
HWY_INLINE void TransposeTile(Vec<T> (&rows)[kLanes<T>]) {
  constexpr int kSize = kLanes<T>;
  const Tag<T> d;
  Vec<T> next[kSize];
  if constexpr (kIsa == Isa::kAvx2) {
    // Shuffles across the two halves are slow here, so only the last round has any.
    constexpr int kHalf = kSize / 2;
    EINLOOM_UNROLL
    for (int round = 1; round < kHalf; round *= 2) {
      EINLOOM_UNROLL
      for (int i = 0; i < kSize; i += 2) {
        const int first = i / kHalf * kHalf + i % kHalf / 2;
        next[i] = hn::InterleaveLower(d, rows[first], rows[first + kHalf / 2]);
        next[i + 1] = hn::InterleaveUpper(d, rows[first], rows[first + kHalf / 2]);
      }
      EINLOOM_UNROLL
      for (int i = 0; i < kSize; ++i) rows[i] = next[i];
    }
    EINLOOM_UNROLL
    for (int i = 0; i < kHalf; ++i) {
      rows[i] = hn::ConcatLowerLower(d, next[i + kHalf], next[i]);
      rows[i + kHalf] = hn::ConcatUpperUpper(d, next[i + kHalf], next[i]);
    }
  } else {
    // Each round rotates the bits of an element's index, row and lane together, by one.
    EINLOOM_UNROLL
    for (int round = 1; round < kSize; round *= 2) {
      EINLOOM_UNROLL
      for (int i = 0; i < kSize / 2; ++i) {
        next[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
        next[i + kSize / 2] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
      }
      EINLOOM_UNROLL
      for (int i = 0; i < kSize; ++i) rows[i] = next[i];
    }
  }
}

template <typename T, typename Loads, typename Destination, typename Stores>
HWY_INLINE void MoveTile(const Word* from, const int64_t* source_rows, const Loads& loads,
                         const Destination& to, int64_t start, const int64_t* destination_rows,
                         int stored, const Stores& stores) {
  Vec<T> rows[kLanes<T>];
  EINLOOM_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) {
    rows[i] = hn::BitCast(Tag<T>(), loads.Load(from + source_rows[i]));
  }
  TransposeTile<T>(rows);
  EINLOOM_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) {
    if (i < stored)
      stores.Store(hn::BitCast(Tag<Word>(), rows[i]), to.At(start + destination_rows[i]));
  }
}

// Enough tiles side by side to fill cache lines. A line that is streamed in pieces, with other
// stores in between, may go to memory in pieces.
template <typename T>
HWY_INLINE void StreamTiles(const Word* from, const int64_t* source_rows, Word* to,
                            const int64_t* destination_rows) {
  Vec<T> tiles[kVectorsInLine][kLanes<T>];
  EINLOOM_UNROLL
  for (Vec<T>(&rows)[kLanes<T>] : tiles) {
    EINLOOM_UNROLL
    for (Vec<T>& row : rows)
      row = hn::BitCast(Tag<T>(), hn::LoadU(Tag<Word>(), from + *source_rows++));
    TransposeTile<T>(rows);
  }
  EINLOOM_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) {
    Word* line = to + destination_rows[i];
    EINLOOM_UNROLL
    for (int part = 0; part < kVectorsInLine; ++part) {
      hn::Stream(hn::BitCast(Tag<Word>(), tiles[part][i]), Tag<Word>(), line + part * kWords);
    }
  }
}

template <typename T, typename Destination>
void CopyTransposed(const CopyProgram& program, const Word* from, const Destination to,
                    Lookahead& ahead) {
  constexpr int64_t kSize = kLanes<T>;
  constexpr int kElementWords = sizeof(T) / sizeof(Word);
  const int64_t run = program.fills_padding ? std::ssize(program.source_rows) : program.run;
  const int64_t row = std::ssize(program.destination_rows);
  const bool along_runs = program.follow_destination;
  const int64_t share = ahead.ShareOf(std::ssize(program.repeats) * ((run + kSize - 1) / kSize) *
                                      ((row + kSize - 1) / kSize));
  for (const CopyProgram::Repeat at : program.repeats) {
    for (int64_t outer = 0; outer < (along_runs ? row : run); outer += kSize) {
      for (int64_t inner = 0; inner < (along_runs ? run : row); inner += kSize) {
        ahead.Fetch(share);
        const int64_t in_run = along_runs ? inner : outer;
        const int64_t in_row = along_runs ? outer : inner;
        const Word* source = from + at.from + in_row * kElementWords;
        const int64_t start = at.to + in_run * kElementWords;
        const int64_t* source_rows = &program.source_rows[in_run];
        const int64_t* destination_rows = &program.destination_rows[in_row];
        const auto width = static_cast<int>(std::min(kSize, run - in_run));
        const auto height = static_cast<int>(std::min(kSize, row - in_row));
        if constexpr (std::is_same_v<typename Destination::Whole, StreamedLanes<Word>>) {
          if (along_runs && height == kSize && in_run + kVectorsInLine * kSize <= run) {
            ahead.Fetch((kVectorsInLine - 1) * share);
            StreamTiles<T>(source, source_rows, to.At(start), destination_rows);
            inner += (kVectorsInLine - 1) * kSize;
            continue;
          }
        }
        const LaneRange<Word> loads(0, height * kElementWords);
        if (width == kSize && height == kSize) {
          MoveTile<T>(source, source_rows, AllLanes<Word>(), to, start, destination_rows, kSize,
                      typename Destination::Whole());
        } else if (width == kSize) {
          MoveTile<T>(source, source_rows, loads, to, start, destination_rows, height,
                      typename Destination::Whole());
        } else {
          MoveTile<T>(source, source_rows, loads, to, start, destination_rows, height,
                      LaneRange<Word>(0, width * kElementWords));
        }
      }
    }
  }
}

template <typename Destination>
void Copy(const CopyProgram& program, const Word* from, const Destination to, Lookahead& ahead) {
  const int64_t words = program.element_words;
  switch (program.method) {
    case CopyMethod::kRuns:
      return CopyRuns(program, from, to, ahead);
    case CopyMethod::kWindows:
      return CopyWindows(program, from, to, ahead);
    case CopyMethod::kTranspose:
      return (words == 1 ? CopyTransposed<float, Destination>
                         : CopyTransposed<double, Destination>)(program, from, to, ahead);
    case CopyMethod::kElements:
      if (words == 4) return CopyElements<4>(program, from, to, ahead);
      return (words == 1 ? CopyElements<1, Destination>
                         : CopyElements<2, Destination>)(program, from, to, ahead);
  }
}

}  // namespace

void RunCopy(const CopyProgram& program, const void* from, void* to, bool streams,
             Lookahead& ahead) {
  const auto* source = static_cast<const Word*>(from);
  auto* first = static_cast<Word*>(to);
  if (const Panels& panels = program.panels; !panels.starts.empty()) {
    Copy(program, source, InPanels(first, panels), ahead);
  } else if (streams) {
    Copy(program, source, Strided<StreamedLanes<Word>>{first}, ahead);
  } else {
    Copy(program, source, Strided<AllLanes<Word>>{first}, ahead);
  }
}

}  // namespace einloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // EINLOOM_SIMD_TARGET

#if HWY_ONCE
namespace einloom {

CopyKernel FindCopyKernel(Isa isa) { return EINLOOM_FOR_ISA(isa, RunCopy); }

}  // namespace einloom
#endif
