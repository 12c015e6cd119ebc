// The messages of compiling ahead of time.
#ifndef WIRE_COMPILE_H_
#define WIRE_COMPILE_H_

#include <functional>
#include <span>

#include "einloom/v1/compile.pb.h"
#include "engine/api/compile_request.h"
#include "wire/domains.h"

namespace einloom::wire {

// It leaves the model's files to the caller.
EINLOOM_MESSAGE(CompileRequest, v1::CompileRequest::Options);

// Returns false as soon as `write` does.
bool WriteCode(const CompiledCode& code,
               const std::function<bool(const v1::CompileResponse&)>& write);

// Puts together what WriteCode wrote.
class CodeAssembler {
 public:
  explicit CodeAssembler(MemoryBudget& budget) : budget_(budget) {}

  void Add(const v1::CompileResponse& part);
  // Throws if bytes are missing.
  CompiledCode Finish();

 private:
  MemoryBudget& budget_;
  CompiledCode code_;
  std::span<char> code_left_;
  std::span<char> weights_left_;
};

}  // namespace einloom::wire

#endif  // WIRE_COMPILE_H_
