// The largest requests that an engine takes. The defaults are well above real use. Past one, the
// refusal (kResourceExhausted) comes before the work, and names the limit and the daemon's flag.
#ifndef BASE_LIMITS_H_
#define BASE_LIMITS_H_

#include <cstdint>

namespace einloom {

struct Limits {
  int64_t operands = 500'000;            // --max-operands, of an expression or a node.
  int64_t rank = 256;                    // --max-rank
  int64_t nodes = 1'000'000;             // --max-nodes, with subgraphs and inlined functions.
  int64_t nesting = 64;                  // --max-nesting, of subgraphs and of local functions.
  int64_t kernel_instructions = 50'000;  // --max-kernel-size, since LLVM can't be interrupted.
};

}  // namespace einloom

#endif  // BASE_LIMITS_H_
