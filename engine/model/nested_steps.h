// Steps that run programs of their own: a contraction that is lowered for each run's sizes, and the
// rounds of a recurrence.
#ifndef ENGINE_MODEL_NESTED_STEPS_H_
#define ENGINE_MODEL_NESTED_STEPS_H_

#include <memory>
#include <vector>

#include "engine/model/lower_terms.h"

namespace einloom::model {

struct Contraction {
  Expression expression;
  Sizes extents;  // In place of the expression's.
  std::vector<DType> operand_types;
  DType result_type = DType::kFloat32;
  std::vector<Sizes> strides;  // The operands', and then the result's.
};

// A result of three or more operands is row-major.
Program ProgramOf(const Contraction& contraction, const SizeValues& sizes,
                  const Services& services);

// It takes the operands and then the result. `services` must outlive it.
std::shared_ptr<TunedKernel> MakeOpenContraction(Contraction contraction, const Services& services);

// It takes the primitive's inputs and then its results, all row-major.
std::shared_ptr<TunedKernel> MakeRecurrence(const ops::Primitive& recurrence, LoweredTerms round);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_NESTED_STEPS_H_
