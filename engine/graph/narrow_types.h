// ONNX's element types that a model may store but that nothing computes with: floats of 8 bits or
// fewer, and integers of 4 or 2. Each is held in a carrier, a DType that has all its values.
#ifndef ENGINE_GRAPH_NARROW_TYPES_H_
#define ENGINE_GRAPH_NARROW_TYPES_H_

#include <cstdint>
#include <string_view>

#include "engine/core/dtype.h"

namespace einloom::graph {

struct NarrowType {
  // Which bits of a float stand for no number.
  enum class Special : uint8_t {
    kNone,
    kAllOnes,       // NaN has every bit but the sign.
    kNegativeZero,  // It is NaN.
    kIeee,          // The last exponent has the infinities and NaN.
  };

  int64_t code = 0;  // ONNX's number.
  DType carrier = DType::kBFloat16;
  int bits = 0;
  double least = 0;  // Of its finite values.
  double most = 0;
  int mantissa_bits = 0;
  int bias = 0;
  Special special = Special::kNone;

  bool IsFloat() const { return carrier == DType::kBFloat16; }
  bool IsPowerOfTwo() const { return least > 0; }  // It is an exponent alone.
  // What the low bits of `pattern` stand for.
  double Decode(unsigned pattern) const;
};

// Null if it is another type. The name is that of OnnxTypeName.
const NarrowType* FindNarrowType(int64_t code);
const NarrowType* FindNarrowType(std::string_view name);

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_NARROW_TYPES_H_
