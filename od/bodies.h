// Tells the two kinds of body apart.
#ifndef OD_BODIES_H_
#define OD_BODIES_H_

#include <cstdint>

#include "einloom/v1/domain_spec.pb.h"

namespace einloom::od {

// A body on whole arrays has no parameters for its results, since it returns them.
inline bool ReturnsItsResults(const v1::OperatorSpec& op, const v1::FunctionSpec& body) {
  const bool has_results = op.variadic_results() || !op.has_res_num() || op.res_num() > 0;
  return has_results && body.parameters_size() == int64_t{op.arg_num()};
}

}  // namespace einloom::od

#endif  // OD_BODIES_H_
