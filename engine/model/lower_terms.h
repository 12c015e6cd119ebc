// From Terms to a Program: fuses them, lays out each tensor, and makes steps of each group.
#ifndef ENGINE_MODEL_LOWER_TERMS_H_
#define ENGINE_MODEL_LOWER_TERMS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/exec/place_buffers.h"
#include "engine/model/services.h"
#include "engine/model/shared_constants.h"
#include "engine/ops/primitive.h"
#include "engine/value/context.h"

namespace einloom::model {

// The stage that a run was asked to show, and its text so far.
struct Dump {
  DumpStage stage = DumpStage::kNone;
  std::string text;
};

struct LowerOptions {
  const Services& services;
  SharedConstants* constants = nullptr;  // Null if kernels are interpreted.
  Dump* dump = nullptr;
  size_t most_fused = 64;  // Primitives in one kernel. It bounds LLVM's time.

  bool compiles() const { return constants != nullptr; }
};

struct LoweredTerms {
  // Row-major. It is one of the program's outputs, or else a part of an input or of a constant.
  struct Result {
    Location location;
    ops::TermType type;
  };

  // The workspace and the outputs.
  int64_t ChargedBytes(const SizeValues& sizes, const Places& places) const;

  // The inputs are row-major, and `limits` has all its parts.
  std::vector<Tensor> Run(std::span<const Tensor> inputs, const SizeValues& sizes,
                          const Places& places, const value::RunOptions& limits,
                          std::vector<ProfileEntry>* profile = nullptr) const;

  Program program;
  std::vector<Result> results;
  int64_t constant_bytes = 0;  // Of those that it was the first to use.
};

// `inputs` are made by ops::Input, and are all that `outputs` depend on but constants.
LoweredTerms LowerTerms(const ops::Terms& inputs, const ops::Terms& outputs,
                        const LowerOptions& options);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_LOWER_TERMS_H_
