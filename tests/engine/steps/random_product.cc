#include "tests/engine/steps/random_product.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "engine/core/memory_pool.h"

namespace einloom::testing {

std::vector<Isa> SimdIsas() {
  std::vector<Isa> isas = SupportedIsas();
  std::erase(isas, Isa::kScalar);
  return isas;
}

int Seeds(int usual) {
  const char* effort =
      std::getenv("EINLOOM_TEST_EFFORT");  // NOLINT(concurrency-mt-unsafe): we never set one.
  return effort == nullptr ? usual : usual * std::stoi(effort);
}

Target TinyTarget(Isa isa, std::mt19937_64& random) {
  const int64_t l1 = int64_t{1024} << Pick(random, 0, 4);
  return {isa, static_cast<int>(Pick(random, 1, 3)), {.l1_bytes = l1, .l2_bytes = 8 * l1}};
}

std::string BytesOf(const Tensor& tensor) {
  const Tensor span = WholeSpanOf(tensor);
  return {static_cast<const char*>(span.data),
          static_cast<size_t>(ByteSize(span.dtype, span.shape))};
}

void SetBytes(const Tensor& tensor, const std::string& bytes) {
  std::ranges::copy(bytes, static_cast<char*>(WholeSpanOf(tensor).data));
}

void FillWithFractions(const Tensor& tensor, std::mt19937_64& random) {
  const Tensor span = WholeSpanOf(tensor);
  std::uniform_real_distribution<double> fraction(-1, 1);
  for (int64_t i = 0; i < span.shape[0] * (IsComplex(span.dtype) ? 2 : 1); ++i) {
    if (RealPartOf(span.dtype) == DType::kFloat32) {
      static_cast<float*>(span.data)[i] = static_cast<float>(fraction(random));
    } else {
      static_cast<double*>(span.data)[i] = fraction(random);
    }
  }
}

void FillWithBits(const Tensor& tensor, std::mt19937_64& random) {
  std::string bytes = BytesOf(tensor);
  for (char& byte : bytes) byte = static_cast<char>(random());
  SetBytes(tensor, bytes);
}

Tensor TensorAtLine(bool aligned, DType dtype, const Shape& shape, const Strides& strides,
                    std::mt19937_64& random) {
  const int64_t line = kCacheLineBytes / ElementSize(dtype);
  const int64_t shift = aligned ? 0 : Pick(random, 1, line - 1);
  const Tensor all =
      GuardedTensor(dtype, {RoundUp(ElementCount(shape) + shift, line)}, {1}, random);
  return {dtype, shape, strides, static_cast<std::byte*>(all.data) + shift * ElementSize(dtype),
          all.owner};
}

void RunStep(const StepKernel& step, const PerSide<Tensor>& tensors, const Scaling& scaling,
             const CallContext& context) {
  WorkMeter::Shared shared{context, 1};
  WorkMeter meter(shared);
  std::mt19937_64 random(step.size().scratch_bytes);
  const int64_t bytes = RoundUp(step.size().scratch_bytes + 1, kCacheLineBytes);
  const Tensor scratch = GuardedTensor(DType::kFloat64, {bytes / 8}, {1}, random);
  // NaNs, which would spoil any sum that they reached.
  std::memset(scratch.data, 0xff, bytes);
  const std::array arrays = {static_cast<std::byte*>(tensors[kSideA].data),
                             static_cast<std::byte*>(tensors[kSideB].data),
                             static_cast<std::byte*>(tensors[kSideC].data)};
  const StepCall call{arrays, scaling};
  for (int64_t task = step.size().tasks; task-- > 0;)
    step.RunTask(call, task, static_cast<std::byte*>(scratch.data), meter);
}

RandomProduct::RandomProduct(const PerSide<DType>& dtypes, std::mt19937_64& random, Kind kind) {
  extents.resize(kind == Kind::kManyAxes ? Pick(random, 8, 14)
                                         : Pick(random, kind == Kind::kAny ? 0 : 2, 5));
  PerSide<Shape> shapes;
  int64_t room = kind == Kind::kLongSum ? 400000 : 60000;
  for (size_t i = 0; i < extents.size(); ++i) {
    int64_t extent = Pick(random, 2,
                          kind == Kind::kManyAxes   ? 3
                          : Pick(random, 0, 2) == 0 ? 6
                                                    : 70);
    int64_t absent = Pick(random, 0, 3);
    if (i == 0 && kind == Kind::kWholeLines) {
      extent = 16 * Pick(random, 1, 6);
      absent = absent == kSideC ? 0 : absent;
    } else if (i == 0 && kind == Kind::kLongSum) {
      extent = Pick(random, 300, 6000);
      absent = kSideC;
    }
    extents[i] = std::min(room, extent);
    room /= extents[i];
    for (const Side side : kSides) shapes[side].push_back(side == absent ? 1 : extents[i]);
  }
  for (const Side side : kSides) {
    const DType dtype = dtypes[side];
    const bool dense = side == kSideC && kind == Kind::kWholeLines;
    Strides strides = RandomStrides(shapes[side], side != kSideC, random);
    for (size_t i = 0; dense && i < extents.size(); ++i)
      strides[i] = i == 0 ? 1 : strides[i - 1] * shapes[side][i - 1];
    for (size_t i = 0; i < extents.size(); ++i) strides[i] *= shapes[side][i] > 1 ? 1 : 0;
    tensors[side] = dense
                        ? TensorAtLine(Pick(random, 0, 3) > 0, dtype, shapes[side], strides, random)
                        : GuardedTensor(dtype, shapes[side], strides, random);
  }
  for (size_t i = 0; i < extents.size(); ++i) {
    axes.push_back(
        {extents[i], {tensors[0].strides[i], tensors[1].strides[i], tensors[2].strides[i]}});
  }
  axes = Simplify(axes);
}

int64_t RandomProduct::OriginOf(Side side) const {
  const Tensor& tensor = tensors[side];
  return (static_cast<std::byte*>(tensor.data) -
          static_cast<std::byte*>(WholeSpanOf(tensor).data)) /
         ElementSize(tensor.dtype);
}

std::vector<Number> RandomProduct::Expected(const ProductOptions& options,
                                            const Scaling& scaling) const {
  PerSide<std::vector<Number>> values;
  for (const Side side : kSides) values[side] = ElementsOf(WholeSpanOf(tensors[side]));
  for (Number& a : values[kSideA]) a = scaling.alpha * (options.conjugate_a ? std::conj(a) : a);
  for (Number& b : values[kSideB]) b = options.conjugate_b ? std::conj(b) : b;
  std::vector<Number> sums = values[kSideC];
  for (Number& c : values[kSideC]) c *= scaling.beta - 1.0;
  const auto factor = [&](Side side) {
    return StridedNumbers{values[side], tensors[side].strides, OriginOf(side)};
  };
  const Tensor& c = tensors[kSideC];
  AddProducts(c.shape, {factor(kSideC)}, c.strides, OriginOf(kSideC), sums);
  AddProducts(extents, {factor(kSideA), factor(kSideB)}, c.strides, OriginOf(kSideC), sums);
  return sums;
}

}  // namespace einloom::testing
