#include "engine/graph/tensor_reader.h"

#include <fmt/format.h>

#include <charconv>
#include <cstring>

#include "base/refuse.h"
#include "engine/core/lasting_memory.h"

namespace einloom::graph {
namespace {

[[noreturn]] void RefuseTensor(const std::string& what, const std::string& problem) {
  Refuse("{} {}", what, problem);
}

const std::string* FindEntry(const pb::TensorProto& tensor, std::string_view key) {
  const std::string* value = nullptr;
  for (const pb::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == key) value = &entry.value();
  }
  return value;
}

std::optional<int64_t> CountAt(const pb::TensorProto& tensor, std::string_view key,
                               const std::string& what) {
  const std::string* text = FindEntry(tensor, key);
  if (text == nullptr) return std::nullopt;
  int64_t count = 0;
  const char* end = text->data() + text->size();
  const auto [stop, error] = std::from_chars(text->data(), end, count);
  if (error != std::errc() || stop != end || count < 0) {
    RefuseTensor(what,
                 fmt::format("gives '{}' as the {} of its external data, which is not a number of "
                             "bytes",
                             *text, key));
  }
  return count;
}

int64_t CheckedByteSize(DType dtype, const Shape& shape, const std::string& what) {
  try {
    return ByteSize(dtype, shape);
  } catch (const Error& error) {
    RefuseTensor(what, fmt::format("is impossible: {}", error.what()));
  }
}

// Calls `use` with the list in which ONNX keeps elements of this type.
template <typename Use>
void WithList(pb::TensorProto& tensor, DType dtype, const Use& use) {
  const DType part = RealPartOf(dtype);
  if (part == DType::kFloat32) {
    use(*tensor.mutable_float_data());
  } else if (part == DType::kFloat64) {
    use(*tensor.mutable_double_data());
  } else if (part == DType::kInt64) {
    use(*tensor.mutable_int64_data());
  } else if (part == DType::kUint32 || part == DType::kUint64) {
    use(*tensor.mutable_uint64_data());
  } else {
    use(*tensor.mutable_int32_data());
  }
}

Tensor TakeList(pb::TensorProto& tensor, DType dtype, const Shape& shape, const std::string& what,
                MemoryBudget* budget) {
  const int64_t size = ElementSize(RealPartOf(dtype));
  const int64_t count = ByteSize(dtype, shape) / size;
  Tensor result;
  WithList(tensor, dtype, [&](auto& list) {
    if (list.size() != count) {
      RefuseTensor(what, fmt::format("has {} numbers, but {} of shape {} needs {}", list.size(),
                                     DTypeName(dtype), FormatShape(shape), count));
    }
    result = AllocateLastingTensor(dtype, shape, budget);
    auto* to = static_cast<char*>(result.data);
    // A narrow element, even a float16, is the low bytes of its number.
    for (const auto& number : list) {
      if (dtype == DType::kBool) {
        *to = static_cast<char>(number != 0);
      } else {
        std::memcpy(to, &number, size);
      }
      to += size;
    }
    list.Clear();
  });
  return result;
}

Tensor TensorOver(const Bytes& bytes, DType dtype, const Shape& shape, MemoryBudget* budget) {
  const std::string_view data = bytes.view;
  const bool is_aligned =
      reinterpret_cast<uintptr_t>(data.data()) % ElementSize(RealPartOf(dtype)) == 0;
  // Kernels count on a bool being 0 or 1.
  const bool has_odd_bools = dtype == DType::kBool && std::ranges::any_of(data, [](char byte) {
                               return static_cast<uint8_t>(byte) > 1;
                             });
  if (bytes.owner && !data.empty() && is_aligned && !has_odd_bools)
    return {dtype, shape, RowMajorStrides(shape), const_cast<char*>(data.data()), bytes.owner};
  Tensor copy = AllocateLastingTensor(dtype, shape, budget);
  auto* to = static_cast<char*>(copy.data);
  if (has_odd_bools) {
    std::ranges::transform(data, to, [](char byte) { return static_cast<char>(byte != 0); });
  } else {
    std::ranges::copy(data, to);
  }
  return copy;
}

}  // namespace

std::string UnsupportedTypeOf(const pb::TensorProto& tensor) {
  if (tensor.has_segment()) return "segmented tensor";
  return DTypeOfOnnxCode(tensor.data_type()) ? "" : OnnxTypeName(tensor.data_type());
}

std::optional<std::string> LocationOf(const pb::TensorProto& tensor) {
  if (tensor.data_location() != kExternalLocation) return std::nullopt;
  const std::string* location = FindEntry(tensor, "location");
  if (location == nullptr || location->empty()) {
    RefuseTensor(fmt::format("the tensor '{}'", tensor.name()),
                 "has external data with no location");
  }
  return *location;
}

Tensor TensorReader::TakeTensor(pb::TensorProto& tensor, const std::string& what) {
  const DType dtype = DTypeOfOnnxCode(tensor.data_type()).value_or(DType::kUint8);
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  const int64_t size = CheckedByteSize(dtype, shape, what);
  tensor.clear_dims();
  tensor.clear_data_type();
  const std::optional<Bytes> bytes = FindBytes(tensor, what, size);
  if (!bytes) return TakeList(tensor, dtype, shape, what, budget_);
  if (std::ssize(bytes->view) != size) {
    RefuseTensor(what, fmt::format("has {} bytes, but {} of shape {} needs {}", bytes->view.size(),
                                   DTypeName(dtype), FormatShape(shape), size));
  }
  return TensorOver(*bytes, dtype, shape, budget_);
}

Bytes TensorReader::TakeBytes(pb::TensorProto& tensor, const std::string& what) {
  CheckedByteSize(DType::kUint8, {tensor.dims().begin(), tensor.dims().end()}, what);
  const std::optional<Bytes> bytes = FindBytes(tensor, what, std::nullopt);
  if (!bytes) return {};
  const Tensor kept = TensorOver(*bytes, DType::kUint8, {std::ssize(bytes->view)}, budget_);
  return {{static_cast<const char*>(kept.data), bytes->view.size()}, kept.owner};
}

std::string TensorReader::SelfContained(const google::protobuf::MessageLite& message,
                                        Message kind) {
  return MapTensors(message.SerializeAsString(), kind, [&](std::string_view lifted) {
    pb::TensorProto tensor;
    ParseInto(lifted, tensor);
    const std::string what = fmt::format("the tensor '{}'", tensor.name());
    if (const std::optional<Bytes> bytes = FindBytes(tensor, what, std::nullopt)) {
      if (bytes->view.size() > INT_MAX / 2)
        RefuseTensor(what,
                     "is too large to keep, for a tensor that is sparse or part of an attribute");
      // Many tensors may name the same external bytes, so the file's size is no bound.
      if (budget_ != nullptr)
        reservations_.push_back(budget_->Reserve(2 * std::ssize(bytes->view), what));
      tensor.set_raw_data(bytes->view.data(), bytes->view.size());
    }
    return tensor.SerializeAsString();
  });
}

std::optional<Bytes> TensorReader::FindBytes(pb::TensorProto& tensor, const std::string& what,
                                             std::optional<int64_t> expected) {
  std::optional<Bytes> bytes;
  if (tensor.data_location() == kExternalLocation) {
    bytes = FindExternal(tensor, what, expected);
    tensor.clear_data_location();
    tensor.clear_external_data();
  } else if (tensor.has_raw_data()) {
    // Most of a file's tensors are not aligned and must be copied. The others would keep it whole.
    bytes = {RawDataOf(tensor.raw_data(), file_.view)};
  }
  tensor.clear_raw_data();
  return bytes;
}

Bytes TensorReader::FindExternal(const pb::TensorProto& tensor, const std::string& what,
                                 std::optional<int64_t> expected) {
  const std::string location = LocationOf(tensor).value_or("");
  auto found = external_files_.find(location);
  if (found == external_files_.end()) {
    if (!external_)
      RefuseTensor(what,
                   fmt::format("is in the external data '{}', which was not given", location));
    found = external_files_.emplace(location, external_(location)).first;
  }
  const Bytes& file = found->second;
  const int64_t size = std::ssize(file.view);
  const int64_t offset = CountAt(tensor, "offset", what).value_or(0);
  const int64_t to_end = std::max<int64_t>(size - offset, 0);
  const int64_t length = CountAt(tensor, "length", what).value_or(expected.value_or(to_end));
  if (offset > size || length > to_end) {
    RefuseTensor(what,
                 fmt::format("needs {} bytes at offset {} of the external data '{}', which is too "
                             "short: it has {} bytes",
                             length, offset, location, size));
  }
  return {file.view.substr(offset, length), file.owner};
}

}  // namespace einloom::graph
