// The interpreter of type rules: from what is known of an operator's arguments, what is known of
// its results. It shares its run-time library with generated C++, so the two agree. A rule is
// limited in steps and depth, so no domain can make a call slow or large.
#ifndef ENGINE_REGISTRY_INFER_H_
#define ENGINE_REGISTRY_INFER_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "engine/core/dtype.h"
#include "engine/core/tensor.h"
#include "engine/graph/attribute.h"
#include "engine/graph/graph.h"
#include "od/spec_fwd.h"

namespace einloom::registry {

class SizeTracer;

struct TensorType {
  std::optional<DType> dtype;
  std::optional<std::vector<graph::Dim>> dims;  // Absent if even the rank is unknown.
  // The elements of a constant argument, which are read only if a rule asks for them. Its type and
  // shape replace `dtype` and `dims`. A result never has one.
  std::optional<Tensor> value;
  std::string type_name;  // Of a record, a pointer or a signature. Empty for a tensor.
};

// Its shape, if it is a tensor and every size is known.
std::optional<Shape> ShapeOf(const TensorType& type);

// An assertion, a branch or a check of an argument that waits for something unknown.
struct PendingCheck {
  std::string file;
  uint32_t line = 0;
  std::string text;
};

struct Inference {
  std::vector<TensorType> results;
  std::vector<PendingCheck> pending;  // Each once, in the order in which they were met.
};

// Whether every result is a tensor of known type and shape, and no assertion is left.
inline bool IsSettled(const Inference& inference) {
  return inference.pending.empty() &&
         std::ranges::all_of(inference.results,
                             [](const TensorType& type) { return type.dtype && ShapeOf(type); });
}

// The rules of one domain, each prepared when it is first used. Thread-safe.
class Rules {
 public:
  // `domain` has been validated.
  explicit Rules(std::shared_ptr<const v1::DomainSpec> domain);
  ~Rules();

  // `op` is an element of the domain's `operators`, not a copy. An optional argument is left out
  // by an empty item, or by ending `arguments` before it. `attributes` are checked and completed
  // as by CompleteAttributes. `num_results` is 0 for the declared number.
  //
  // Throws Error (kInvalidArgument) if the call doesn't suit the declaration or the rule fails,
  // with the assertion's message, file, line, text and values.
  Inference Infer(const v1::OperatorSpec& op, std::span<const std::optional<TensorType>> arguments,
                  const graph::Attributes& attributes, int num_results = 0,
                  const CallContext& context = {}, SizeTracer* tracer = nullptr) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_INFER_H_
