// How a step is run, as plain data, for code that is compiled ahead of time. StepKernel::Export
// fills it in. It points into the kernel, which must outlive it.
#ifndef ENGINE_STEPS_STEP_EXPORTER_H_
#define ENGINE_STEPS_STEP_EXPORTER_H_

#include <cstddef>
#include <optional>
#include <variant>

#include "engine/core/size.h"
#include "engine/value/program.h"

namespace einloom {

struct Program;

// Generated code. It takes the step's arrays, then a range of units if it has tiles, and then an
// array of `sizes` if there are any.
struct ExportedKernel {
  struct Tiles {
    Sizes shifts;  // In bytes, to add to the address of each array.
    Size units;    // They may be computed in any order, on any threads.
    Sizes extents;
    double term_cycles = 0;  // For each point of those.
  };

  const value::Program* program = nullptr;
  std::optional<Sizes> sizes;
  Sizes zeroed;  // The bytes of its last arrays, which have to be cleared first.
  std::optional<Tiles> tiles;
};

// What is written to a step's one array.
struct TableContents {
  enum class Kind : uint8_t {
    kPositions,  // The int64s from 0 up to the one of `sizes`.
    kSizes,      // `sizes`, as `dtype`.
    kDraw,       // A number that is new in each run.
  };

  Kind kind = Kind::kDraw;
  DType dtype = DType::kInt64;
  Sizes sizes;
};

// A recurrence. Its arrays are the round's inputs, the stack of first states, and the last states.
struct ExportedRounds {
  const Program* round = nullptr;
  Size rounds;  // At least 1.
  size_t states = 0;
  size_t sliced = 0;
  Sizes bytes;  // Of each input of a round: the states, the slices, and what is shared.
};

class StepExporter {
 public:
  std::variant<ExportedKernel, TableContents, ExportedRounds> step;
};

}  // namespace einloom

#endif  // ENGINE_STEPS_STEP_EXPORTER_H_
