// Convolutions written once, which can be computed or compiled.
#ifndef EXAMPLES_CONVOLUTION_H_
#define EXAMPLES_CONVOLUTION_H_

#include "einloom/value.h"

namespace einloom::examples {

// The result has one element for each place where the whole filter fits.
value::Vector Convolve1D(const value::Vector& signal, const value::Vector& filter);

// The axes are row, column and channel. `filters` holds `count` filters, each below the last. If
// they have fewer channels than the signal, they take turns over its groups of channels.
value::Tensor Convolve2D(const value::Tensor& signal, const value::Tensor& filters, int count,
                         int stride);

}  // namespace einloom::examples

#endif  // EXAMPLES_CONVOLUTION_H_
