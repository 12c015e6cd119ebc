// Works out primitives on constants, by interpreting their kernels. That is how constants are
// folded and how compute mode runs.
#ifndef ENGINE_MODEL_FOLDER_H_
#define ENGINE_MODEL_FOLDER_H_

#include "engine/model/lower_terms.h"

namespace einloom::model {

class Folder final : public ops::Evaluator {
 public:
  // `limits` has all its parts. Both must outlive this.
  Folder(const Services& services, const value::RunOptions& limits)
      : options_{services}, limits_(limits) {}

  std::vector<Tensor> Evaluate(const ops::Terms& terms) override;
  Tensor Allocate(DType dtype, const Shape& shape) override;
  Reservation AdmitPrimitive() override;

 private:
  LowerOptions options_;
  const value::RunOptions& limits_;
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_FOLDER_H_
