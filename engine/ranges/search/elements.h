// Reads the elements of a row-major tensor of any type as doubles.
#ifndef ENGINE_RANGES_SEARCH_ELEMENTS_H_
#define ENGINE_RANGES_SEARCH_ELEMENTS_H_

#include <cmath>
#include <cstdint>

#include "engine/core/element.h"
#include "engine/core/tensor.h"

namespace einloom::ranges {

// A complex number counts by its magnitude.
template <typename T>
double ValueOf(T element) {
  if constexpr (kIsComplex<T>) {
    return std::abs(std::complex<double>(element));
  } else {
    return ConvertElement<double>(element);
  }
}

inline double ElementAt(const Tensor& tensor, int64_t index) {
  return VisitDType(tensor.dtype, [&]<typename T>(T) {
    return ValueOf(static_cast<const T*>(tensor.data)[index]);
  });
}

// Calls `visit` with each position and value.
template <typename Visitor>
void ForEachElement(const Tensor& tensor, const Visitor& visit) {
  const int64_t count = ElementCount(tensor.shape);
  VisitDType(tensor.dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < count; ++i) visit(i, ValueOf(static_cast<const T*>(tensor.data)[i]));
  });
}

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_ELEMENTS_H_
