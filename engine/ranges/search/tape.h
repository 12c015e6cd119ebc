// Reverse-mode differentiation of a Term by the model's inputs. It has one rule for each kind of
// primitive, and so covers every operator that is made of them. No slope passes through an opaque
// kernel or the indices of a gather. It works in float64, but for products of float32, so its
// values go on where the model's overflow or vanish. An Evaluator must be serving this thread.
#ifndef ENGINE_RANGES_SEARCH_TAPE_H_
#define ENGINE_RANGES_SEARCH_TAPE_H_

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "engine/ops/primitive.h"
#include "engine/ranges/terms/map_code.h"

namespace einloom::ranges {

class Tape {
 public:
  // `inputs` are all that `output` depends on but constants. All sizes are fixed.
  Tape(ops::Terms inputs, ops::Term output, MemoryBudget* budget);

  // Whether a slope can reach any input.
  bool HasSlopes() const { return IsSloped(output_); }
  // Those that it holds at once.
  double CountElements() const;
  // The contractions that a slope passes through, in the order of running.
  std::vector<const ops::Primitive*> Products() const;

  // The output for these inputs, in its own type.
  ops::Term Evaluate(const std::vector<Tensor>& inputs);
  // The derivatives of one element of the output, as a row-major tensor of float64 for each input.
  std::vector<Tensor> Gradient(const std::vector<Tensor>& inputs, int64_t element);

 private:
  struct Step {
    const ops::Primitive* primitive = nullptr;
    MapCode code;
    bool sloped = false;
    Tensor value;    // Row-major and of float64, as is the next.
    Tensor adjoint;  // It has no data until something is added to it.
  };

  bool IsSloped(const ops::Term& term) const;
  Tensor ValueOf(const ops::Term& term) const;
  Tensor AdjointOf(const ops::Term& term);
  ops::Term ConstantOf(const ops::Term& term) const;
  ops::Term FactorOf(const ops::Term& term, DType dtype) const;
  std::vector<Tensor> DenseInputs(const ops::Primitive& primitive, size_t first = 0) const;
  // For each element of a gather, its offset in `source`.
  template <typename Visitor>
  void ForEachGathered(const ops::Primitive& gather, const Tensor& source,
                       const Visitor& visit) const;

  void Forward(const std::vector<Tensor>& inputs);
  Tensor Compute(const Step& step) const;
  Tensor ComputeReduction(const ops::Primitive& reduction) const;
  void PassBack(const Step& step);
  void PassBackMap(const Step& step);
  void PassBackReduction(const Step& step);
  void PassBackProduct(const Step& step, size_t operand);

  const ops::Terms inputs_;
  const ops::Term output_;
  MemoryBudget* budget_;
  std::vector<Step> steps_;  // In the order of running. Constants and strided views have none.
  std::unordered_map<const ops::Primitive*, size_t> positions_;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_TAPE_H_
