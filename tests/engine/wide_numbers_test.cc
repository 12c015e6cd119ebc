// A separate exponent, where the elements of a tensor drift too far apart to share one.
#include <gmock/gmock.h>

#include <cmath>

#include "engine/api/engine.h"
#include "tests/engine/support/guarded_array.h"

namespace einloom::testing {
namespace {

// Powers of two that drift one way along the vector, and with a `sign` of -1 the other.
Operand Gauge(int64_t size, int sign) {
  const Tensor tensor = AllocateTensor(DType::kFloat32, {size});
  for (int64_t i = 0; i < size; ++i)
    static_cast<float*>(tensor.data)[i] = std::ldexp(1.0F, sign * 60 * static_cast<int>(i % 3));
  return {tensor};
}

// Each matrix takes in its own gauges before the two meet, so that those cancel only in the sum.
ContractRequest Gauged(const ContractRequest& plain) {
  constexpr int kGauges = 12;
  const int64_t depth = plain.operands[0].tensor.shape[2];
  ContractRequest request{.separate_exponent = true};
  std::string text = "bik,bkj";
  request.operands = plain.operands;
  for (const int sign : {1, -1}) {
    for (int i = 0; i < kGauges; ++i) {
      text += ",k";
      request.operands.push_back(Gauge(depth, sign));
    }
  }
  request.subscripts = text + "->jbi";
  Path path(2, {0});
  for (int i = 0; i < kGauges; ++i) {
    path[0].push_back(2 + i);
    path[1].push_back(1 + i);
  }
  path.push_back({0, 1});
  request.options.path = path;
  return request;
}

TEST(WideNumbersTest, GaugesThatCancelChangeNothing) {
  std::mt19937_64 random(1);
  for (const char* isa : {"scalar", ""}) {
    Engine engine({.max_isa = isa});
    for (int round = 0; round < 24; ++round) {
      SCOPED_TRACE(round);
      const DType dtype = std::array{DType::kFloat32, DType::kFloat64, DType::kComplex64,
                                     DType::kComplex128}[round % 4];
      // The last rounds have more than one block along an axis.
      const int64_t batch = Pick(random, 1, 2);
      const int64_t rows = round >= 20 ? 131 : Pick(random, 1, 20);
      const int64_t depth = round >= 16 ? 133 : Pick(random, 3, 20);
      const int64_t columns = round >= 16 ? 9 : Pick(random, 1, 20);
      ContractRequest plain{.subscripts = "bik,bkj->jbi"};
      for (const Shape& shape : {Shape{batch, rows, depth}, Shape{batch, depth, columns}}) {
        plain.operands.push_back(
            {GuardedTensor(dtype, shape, RandomStrides(shape, true, random), random),
             Pick(random, 0, 1) == 1});
      }
      ContractRequest request = Gauged(plain);
      if (round % 3 == 0) request.options.sliced = {{"j", 8}};
      if (round % 5 == 0) request.options.sliced.push_back({"k", 10});
      const ContractResult result = engine.Contract(request);
      std::vector<Number> found = ElementsOf(result.tensor);
      for (Number& number : found) number *= std::ldexp(1.0, static_cast<int>(result.exponent));
      EXPECT_EQ(found, ElementsOf(engine.Contract(plain).tensor));
    }
  }
}

}  // namespace
}  // namespace einloom::testing
