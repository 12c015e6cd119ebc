// Works out primitives on constants, by interpreting their kernels. That is how constants are
// folded and how compute mode runs.
#ifndef ENGINE_MODEL_FOLDER_H_
#define ENGINE_MODEL_FOLDER_H_

#include "engine/graph/graph.h"
#include "engine/model/lower_terms.h"

namespace einloom::model {

class Folder final : public ops::Evaluator {
 public:
  // `limits` has all its parts. It must outlive this.
  Folder(const Services& services, const value::RunOptions& limits);

  std::vector<Tensor> Evaluate(const ops::Terms& terms) override;
  Tensor Allocate(DType dtype, const Shape& shape) override;
  Reservation AdmitPrimitive() override;

 private:
  Services services_;  // For this machine, whatever CPU the model is compiled for.
  const value::RunOptions& limits_;
};

// Computes one node on constants, as compute mode does. `opset` is that of the node's domain. The
// results are row-major. Throws Error if the node is wrong, is unknown, or is an If or a Loop.
std::vector<Tensor> FoldNode(const graph::Node& node, int64_t opset,
                             const std::vector<std::optional<Tensor>>& inputs,
                             const Services& services);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_FOLDER_H_
