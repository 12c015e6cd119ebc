#include "client/cpp/arrays/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/refuse.h"

namespace einloom {
namespace {

static_assert(std::endian::native == std::endian::little);

// Small enough to be swapped while it is in the cache, and a multiple of every element's size.
constexpr int64_t kChunkBytes = 1 << 20;

template <int kWidth>
void ReverseEach(std::span<char> bytes) {
  for (auto word = bytes.begin(); word != bytes.end(); word += kWidth) {
    std::reverse(word, word + kWidth);
  }
}

void SwapByteOrder(DType dtype, std::span<char> bytes) {
  const int64_t width = ElementSize(RealPartOf(dtype));
  if (width == 2) ReverseEach<2>(bytes);
  if (width == 4) ReverseEach<4>(bytes);
  if (width == 8) ReverseEach<8>(bytes);
}

Tensor Transposed(Tensor tensor) {
  std::ranges::reverse(tensor.shape);
  std::ranges::reverse(tensor.strides);
  return tensor;
}

Error CutOff(const NpyHeader& header, int64_t present) {
  return {ErrorCode::kInvalidArgument,
          fmt::format("it is cut off: {} {} takes {} bytes, but only {} are there",
                      FormatShape(header.shape), DTypeName(header.dtype),
                      ByteSize(header.dtype, header.shape), present)};
}

}  // namespace

NpyHeader ReadHeaderOfWholeNpy(ByteSource& source) {
  NpyHeader header = ReadNpyHeader(source);
  const int64_t bytes = ByteSize(header.dtype, header.shape);
  if (const auto size = source.size(); size && *size - header.data_offset < bytes) {
    throw CutOff(header, *size - header.data_offset);
  }
  return header;
}

Tensor ReadNpy(ByteSource& source, MemoryBudget* budget, const CallContext& context,
               int64_t* exponent) {
  const NpyHeader header = ReadHeaderOfWholeNpy(source);
  if (exponent != nullptr) {
    *exponent = header.exponent;
  } else if (header.exponent != 0) {
    Refuse(
        "it is a mantissa, whose value is that times 2^{}; write the whole "
        "value with: einloom einsum '...->...' FILE -o WHOLE.npy",
        header.exponent);
  }
  const int64_t bytes = ByteSize(header.dtype, header.shape);
  Shape stored_shape = header.shape;
  if (header.fortran_order) std::ranges::reverse(stored_shape);
  const Tensor stored = AllocateTensor(header.dtype, stored_shape, budget);
  for (int64_t done = 0; done < bytes; done += kChunkBytes) {
    context.ThrowIfStopped();
    context.ReportProgress("reading", static_cast<double>(done) / static_cast<double>(bytes));
    const std::span chunk(static_cast<char*>(stored.data) + done,
                          std::min(kChunkBytes, bytes - done));
    const size_t count = source.Read(chunk);
    if (count < chunk.size()) throw CutOff(header, done + static_cast<int64_t>(count));
    if (header.big_endian) SwapByteOrder(header.dtype, chunk);
  }
  source.Finish();
  return header.fortran_order ? Transposed(stored) : stored;
}

void WriteNpy(const Tensor& tensor, OutputFile& file, MemoryBudget* budget, int64_t exponent) {
  const bool fortran_order = !IsRowMajor(tensor) && IsRowMajor(Transposed(tensor));
  const Tensor dense = fortran_order ? tensor : ToRowMajor(tensor, budget);
  file.Write(FormatNpyHeader({.dtype = dense.dtype,
                              .shape = dense.shape,
                              .fortran_order = fortran_order,
                              .exponent = exponent}));
  const auto bytes = static_cast<size_t>(ByteSize(dense.dtype, dense.shape));
  file.Write({static_cast<const char*>(dense.data), bytes});
}

}  // namespace einloom
