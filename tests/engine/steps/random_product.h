// Random products in guarded memory, and what the tests of steps share.
#ifndef TESTS_ENGINE_STEPS_RANDOM_PRODUCT_H_
#define TESTS_ENGINE_STEPS_RANDOM_PRODUCT_H_

#include <array>
#include <string>
#include <vector>

#include "engine/steps/product_step.h"
#include "tests/engine/support/guarded_array.h"

namespace einloom::testing {

inline constexpr std::array kSimdTypes = {DType::kFloat32, DType::kFloat64, DType::kComplex64,
                                          DType::kComplex128};

// Those that this CPU has.
std::vector<Isa> SimdIsas();

// `usual` times $EINLOOM_TEST_EFFORT, if that is set.
int Seeds(int usual);

// Its caches make many blocks, with short ones at the edges, out of a small step.
Target TinyTarget(Isa isa, std::mt19937_64& random);

// All the memory from the first element to the last.
std::string BytesOf(const Tensor& tensor);
void SetBytes(const Tensor& tensor, const std::string& bytes);

// Numbers whose sums show the order in which they were added.
void FillWithFractions(const Tensor& tensor, std::mt19937_64& random);

// Every pattern of bits, NaNs too.
void FillWithBits(const Tensor& tensor, std::mt19937_64& random);

// A guarded tensor that starts at a cache line, or else doesn't.
Tensor TensorAtLine(bool aligned, DType dtype, const Shape& shape, const Strides& strides,
                    std::mt19937_64& random);

// Runs the tasks backwards, with litter in the scratch memory.
void RunStep(const StepKernel& step, const PerSide<Tensor>& tensors, const Scaling& scaling = {},
             const CallContext& context = {});

// Its tensors have every axis, of extent 1 where they don't vary.
struct RandomProduct {
  enum class Kind : uint8_t {
    kAny,
    kWholeLines,  // C is dense, and its innermost axis fills cache lines.
    kLongSum,
    kManyAxes,
  };

  RandomProduct(const PerSide<DType>& dtypes, std::mt19937_64& random, Kind kind);
  RandomProduct(DType dtype, std::mt19937_64& random, Kind kind = Kind::kAny)
      : RandomProduct({dtype, dtype, dtype}, random, kind) {}

  int64_t OriginOf(Side side) const;

  // All of C's memory, as the plain loop leaves it.
  std::vector<Number> Expected(const ProductOptions& options, const Scaling& scaling) const;

  Shape extents;
  PerSide<Tensor> tensors;
  Axes axes;
};

}  // namespace einloom::testing

#endif  // TESTS_ENGINE_STEPS_RANDOM_PRODUCT_H_
