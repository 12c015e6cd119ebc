// Evaluates a body on whole arrays into nodes of ONNX's operators. All that follows from fixed
// sizes and attributes is worked out, and an open size is read by a Shape node. What becomes of the
// nodes is up to the caller: the compiler lowers each at once, and the rewriter adds it to a graph.
#ifndef ENGINE_OPS_ARRAYS_EVALUATE_H_
#define ENGINE_OPS_ARRAYS_EVALUATE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/ops/call.h"

namespace einloom::ops::arrays {

// NumPy's functions become nodes of this opset. A body names that of the operators that it calls.
inline constexpr int64_t kOpset = 18;

inline constexpr int64_t kOpen = -1;

// A tensor that a NodeSink has.
struct Wire {
  int id = -1;  // Or -1 for an input that is left out.
  DType dtype = DType::kFloat32;
  Shape shape;  // With kOpen for a size that may differ between runs.
};

struct OnnxNode {
  std::string op_type;
  std::vector<Wire> inputs;
  graph::Attributes attributes;
  int64_t opset = kOpset;
  size_t outputs = 1;
};

// The body can't go on without the value of an open size.
class NeedsSize : public Error {
 public:
  explicit NeedsSize(const std::string& message) : Error(ErrorCode::kInvalidArgument, message) {}
};

class NodeSink {
 public:
  virtual ~NodeSink() = default;

  virtual Wire Constant(Tensor tensor) = 0;
  // Throws Error (kInvalidArgument) if the node is wrong, or if the sink can't take it.
  virtual std::vector<Wire> Add(const OnnxNode& node) = 0;
  // Its row-major elements, if they are the same in all the runs that the sink serves. A sink may
  // serve fewer runs to make that so.
  virtual std::optional<Tensor> Settle(const Wire& wire) = 0;
  // The description of one of ONNX's operators. Throws Error (kInvalidArgument) if there is none.
  virtual const v1::OperatorSpec& Find(const std::string& op_type, int64_t opset) = 0;
  // The newest opset whose operators it takes.
  virtual int64_t opset() const = 0;
  // If not, an assertion about open sizes is passed over.
  virtual bool ChecksSizes() const = 0;
};

// The operator's body, if that is on whole arrays, which it shows by returning its results.
const v1::FunctionSpec* ArrayBodyOf(const v1::DomainSpec& domain, const v1::OperatorSpec& op);

// Of `call`, only the operator, the attributes and the types of the results are read. `arguments`
// are in the order of its own. The results get their types, but their shapes are the caller's to
// check. An operator with an einsum may stand in for one with such a body. Throws Error, with the
// body's file and line.
std::vector<Wire> Evaluate(const OperatorCall& call, const std::vector<Wire>& arguments,
                           NodeSink& sink);

}  // namespace einloom::ops::arrays

#endif  // ENGINE_OPS_ARRAYS_EVALUATE_H_
