#include "server/inference_messages.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "wire/codec.h"
#include "wire/tensors.h"

namespace einloom {
namespace {

using Contents = inference::InferTensorContents;
using Input = inference::ModelInferRequest::InferInputTensor;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

constexpr int64_t kOpenSize = -1;

struct Datatype {
  DType dtype;
  std::string_view name;
};

constexpr std::array<Datatype, 13> kDatatypes = {{
    {DType::kBool, "BOOL"},
    {DType::kInt8, "INT8"},
    {DType::kInt16, "INT16"},
    {DType::kInt32, "INT32"},
    {DType::kInt64, "INT64"},
    {DType::kUint8, "UINT8"},
    {DType::kUint16, "UINT16"},
    {DType::kUint32, "UINT32"},
    {DType::kUint64, "UINT64"},
    {DType::kFloat16, "FP16"},
    {DType::kBFloat16, "BF16"},
    {DType::kFloat32, "FP32"},
    {DType::kFloat64, "FP64"},
}};

std::string EncodeDatatype(DType dtype, const std::string& tensor) {
  const auto* const row = std::ranges::find(kDatatypes, dtype, &Datatype::dtype);
  if (row == kDatatypes.end()) {
    Refuse("the tensor {:?} is {}, for which the inference protocol has no datatype", tensor,
           DTypeName(dtype));
  }
  return std::string(row->name);
}

DType DecodeDatatype(const std::string& name) {
  const auto* const row = std::ranges::find(kDatatypes, name, &Datatype::name);
  if (row != kDatatypes.end()) return row->dtype;
  std::vector<std::string_view> names;
  for (const Datatype& known : kDatatypes) names.push_back(known.name);
  Refuse("the datatype {:?} is not one of {}", name, fmt::join(names, ", "));
}

void Describe(const graph::TensorInfo& info,
              inference::ModelMetadataResponse::TensorMetadata& message) {
  message.set_name(wire::CheckUtf8(info.name, "the tensor's name"));
  if (info.dtype) message.set_datatype(EncodeDatatype(*info.dtype, info.name));
  // The protocol can't say that a rank is unknown, and no sizes would mean a scalar.
  for (const graph::Dim& dim : info.dims.value_or(std::vector<graph::Dim>(1))) {
    const auto* const size = std::get_if<int64_t>(&dim);
    message.add_shape(size != nullptr && *size >= 0 ? *size : kOpenSize);
  }
}

// These extensions of Triton's change where a tensor is or what it holds, so they can't be ignored
// as other parameters are.
void CheckParameters(const Parameters& parameters) {
  for (const auto& [key, value] : parameters) {
    if (key.starts_with("shared_memory_"))
      Refuse("shared memory is not supported ({:?}); let the tensor travel in the message", key);
    if (key == "classification")
      Refuse("classification is not supported; ask for the tensor without a count of classes");
  }
}

int64_t CountElements(const Contents& contents) {
  return int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

Tensor FromBytes(const std::string& bytes, DType dtype, Shape shape, MemoryBudget& budget) {
  if (std::ssize(bytes) != ByteSize(dtype, shape)) {
    Refuse("{} of shape {} takes {} bytes, but its raw_input_contents has {}", DTypeName(dtype),
           FormatShape(shape), ByteSize(dtype, shape), bytes.size());
  }
  Tensor tensor = AllocateTensor(dtype, std::move(shape), &budget);
  auto* const to = static_cast<char*>(tensor.data);
  if (dtype == DType::kBool) {
    // Kernels count on a bool being 0 or 1.
    std::ranges::transform(bytes, to, [](char byte) { return static_cast<char>(byte != 0); });
  } else {
    std::ranges::copy(bytes, to);
  }
  return tensor;
}

Tensor FromContents(const Contents& contents, DType dtype, const Shape& shape,
                    MemoryBudget& budget) {
  const int64_t count = ElementCount(shape);
  const auto read = [&]<typename T>(T /*element*/, const auto& list, std::string_view field) {
    if (list.size() != CountElements(contents))
      Refuse("elements of {} belong in {} and in no other list", DTypeName(dtype), field);
    if (list.size() != count) {
      Refuse("the shape {} has {} elements, but {} has {}", FormatShape(shape), count, field,
             list.size());
    }
    Tensor tensor = AllocateTensor(dtype, shape, &budget);
    std::ranges::transform(list, static_cast<T*>(tensor.data), [&](auto number) {
      if constexpr (sizeof(T) < sizeof(number)) {
        if (!std::in_range<T>(number))
          Refuse("{} is outside the range of {}", number, DTypeName(dtype));
      }
      return static_cast<T>(number);
    });
    return tensor;
  };
  switch (dtype) {
    case DType::kBool:
      return read(bool{}, contents.bool_contents(), "bool_contents");
    case DType::kInt8:
      return read(int8_t{}, contents.int_contents(), "int_contents");
    case DType::kInt16:
      return read(int16_t{}, contents.int_contents(), "int_contents");
    case DType::kInt32:
      return read(int32_t{}, contents.int_contents(), "int_contents");
    case DType::kInt64:
      return read(int64_t{}, contents.int64_contents(), "int64_contents");
    case DType::kUint8:
      return read(uint8_t{}, contents.uint_contents(), "uint_contents");
    case DType::kUint16:
      return read(uint16_t{}, contents.uint_contents(), "uint_contents");
    case DType::kUint32:
      return read(uint32_t{}, contents.uint_contents(), "uint_contents");
    case DType::kUint64:
      return read(uint64_t{}, contents.uint64_contents(), "uint64_contents");
    case DType::kFloat32:
      return read(float{}, contents.fp32_contents(), "fp32_contents");
    case DType::kFloat64:
      return read(double{}, contents.fp64_contents(), "fp64_contents");
    default:
      Refuse("{} has no list in contents; use raw_input_contents", DTypeName(dtype));
  }
}

// `raw` is null if the request has no raw contents.
Tensor DecodeInput(const Input& input, const std::string* raw, MemoryBudget& budget) {
  const DType dtype = DecodeDatatype(input.datatype());
  CheckRank(input.shape_size(), [] { return "it"; });
  Shape shape(input.shape().begin(), input.shape().end());
  if (raw == nullptr) return FromContents(input.contents(), dtype, shape, budget);
  if (CountElements(input.contents()) > 0)
    Refuse("it has contents, but the request has raw_input_contents; use one or the other");
  return FromBytes(*raw, dtype, std::move(shape), budget);
}

// Calls `work`, and names the tensor in its failure.
template <typename Work>
auto Naming(std::string_view role, const std::string& name, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("the {} {:?}: {}", role, name, error.what()));
  }
}

}  // namespace

inference::ModelMetadataResponse EncodeMetadata(const NamedModel& named) {
  inference::ModelMetadataResponse message;
  message.set_name(wire::CheckUtf8(named.name, "the model's name"));
  message.add_versions(named.version);
  message.set_platform("onnx_onnxv1");
  const ModelSignature& signature = named.model->signature();
  for (const graph::TensorInfo& input : signature.inputs) Describe(input, *message.add_inputs());
  for (const graph::TensorInfo& it : signature.outputs) Describe(it, *message.add_outputs());
  return message;
}

std::vector<NamedTensor> DecodeInputs(const inference::ModelInferRequest& request,
                                      MemoryBudget& budget) {
  // First, since an input in shared memory has no contents, and the count would hide the cause.
  for (const Input& input : request.inputs())
    Naming("input", input.name(), [&] { CheckParameters(input.parameters()); });
  const auto& raws = request.raw_input_contents();
  if (!raws.empty() && raws.size() != request.inputs_size()) {
    Refuse("there are {} inputs, but {} entries in raw_input_contents; give one for each",
           request.inputs_size(), raws.size());
  }
  std::vector<NamedTensor> inputs;
  for (int i = 0; i < request.inputs_size(); ++i) {
    Poll();
    const Input& input = request.inputs(i);
    const auto decode = [&] {
      return DecodeInput(input, raws.empty() ? nullptr : &raws[i], budget);
    };
    inputs.push_back({input.name(), Naming("input", input.name(), decode)});
  }
  return inputs;
}

std::vector<size_t> DecodeOutputs(const inference::ModelInferRequest& request,
                                  const ModelSignature& signature) {
  std::vector<std::string_view> names;
  for (const graph::TensorInfo& output : signature.outputs) names.push_back(output.name);
  std::vector<size_t> positions(request.outputs().empty() ? names.size() : 0);
  std::iota(positions.begin(), positions.end(), 0);
  for (const auto& output : request.outputs()) {
    Naming("output", output.name(), [&] { CheckParameters(output.parameters()); });
    const size_t position = std::ranges::find(names, output.name()) - names.begin();
    if (position == names.size())
      Refuse("the model has no output {:?}; it has {:?}", output.name(), fmt::join(names, ", "));
    if (std::ranges::count(positions, position) > 0)
      Refuse("the output {:?} is asked for twice", output.name());
    positions.push_back(position);
  }
  return positions;
}

void AddOutput(const NamedTensor& output, inference::ModelInferResponse& response) {
  const auto& [name, tensor] = output;
  auto& message = *response.add_outputs();
  message.set_name(name);
  message.set_datatype(EncodeDatatype(tensor.dtype, name));
  message.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  response.add_raw_output_contents()->assign(wire::BytesOf(tensor));
}

}  // namespace einloom
