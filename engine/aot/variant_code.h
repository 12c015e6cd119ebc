// Writes the two functions of each variant: one that tells whether it serves some sizes and what
// they come to, and one that runs its steps.
#ifndef ENGINE_AOT_VARIANT_CODE_H_
#define ENGINE_AOT_VARIANT_CODE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/aot/kernel_code.h"
#include "engine/aot/variant.h"
#include "engine/aot/weights.h"

namespace einloom::aot {

// Where a variant puts what it works out, in an array of int64s.
struct Facts {
  // The workspace has the buffers, then the caller's scratch, and then that of each thread.
  static constexpr int64_t kBufferBytes = 0;
  static constexpr int64_t kScratchBytes = 1;
  static constexpr int64_t kScratchBytesOfThread = 2;
  static constexpr int64_t kArrayBytes = 3;  // One for each input, and then for each output.

  // The rank of an output, which its sizes follow.
  int64_t ShapeAt(int64_t output) const { return kArrayBytes + arrays + output * (1 + max_rank); }
  int64_t count() const { return ShapeAt(outputs); }

  int64_t arrays = 0;
  int64_t outputs = 0;
  int64_t max_rank = 0;
};

struct VariantCode {
  int64_t pattern = 0;
  // i1 (sizes, facts), for sizes of that pattern.
  llvm::Function* measure = nullptr;
  // i32 (task, sizes, arrays, workspace, weights), for sizes that it serves. It returns a Status.
  llvm::Function* run = nullptr;
};

// What the variants of one module share.
struct SharedCode {
  llvm::Module& module;
  Facts facts;
  KernelTable kernels;
  Weights weights;
  // The text of each status from kFailedCheck up, and where each kernel's list of them starts.
  std::vector<std::string> failures;
  std::map<std::vector<std::string>, int64_t> first_failures;
};

// Throws Error (kInvalidArgument), naming the node, for a step that needs the engine.
VariantCode WriteVariant(const Variant& variant, SharedCode& shared);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_VARIANT_CODE_H_
