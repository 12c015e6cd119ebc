// A kernel with explicit vectors.
#ifndef EXAMPLES_SOFTMAX_H_
#define EXAMPLES_SOFTMAX_H_

#include "einloom/value.h"

namespace einloom::examples {

// The softmax of each row.
value::Matrix Softmax(const value::Matrix& logits);

}  // namespace einloom::examples

#endif  // EXAMPLES_SOFTMAX_H_
