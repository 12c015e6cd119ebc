// Finds all that is wrong with a DomainSpec, in time linear in its size. In a spec with no faults,
// every name resolves and every node of a syntax tree has the operands of its kind, so whatever
// reads it may trust its shape. The types of values are known only when a function runs, and a
// variable that is assigned somewhere may still be read before that. docs/how-to/domain-builds.md
// lists the checks.
#ifndef OD_VALIDATE_H_
#define OD_VALIDATE_H_

#include <cstdint>

#include "od/faults.h"
#include "od/spec_fwd.h"

namespace einloom::od {

inline constexpr uint32_t kFirstBuiltInId = 48;
inline constexpr uint32_t kMaxDomainId = 63;

// How deep statements, expressions and constants may nest within a function, counted in messages.
// Protobuf refuses to parse past 100, and a request needs some of those to wrap the function.
inline constexpr int kMaxNesting = 90;

struct ValidateOptions {
  bool built_in = false;  // Admits the ids from kFirstBuiltInId, and names that start "ai.onnx".
};

// Empty if the spec is valid. Thread-safe. Past 100 faults, a last line counts the rest.
Faults Validate(const v1::DomainSpec& spec, const ValidateOptions& options = {});

}  // namespace einloom::od

#endif  // OD_VALIDATE_H_
