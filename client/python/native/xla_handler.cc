#include "client/python/native/xla_handler.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <new>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/refuse.h"
#include "client/python/native/xla_abi.h"

namespace einloom::python {
namespace {

// XLA's number for each of kAllDTypes.
constexpr std::array<int32_t, kAllDTypes.size()> kTypeNumbers = {1, 2,  6,  3,  7,  4,  8, 5,
                                                                 9, 10, 16, 11, 12, 15, 18};

// XLA may still be running a program while the process exits, so nothing frees this.
std::atomic<const std::shared_ptr<Engine>*> held_engine = nullptr;

DType TypeOf(int32_t number) {
  const auto* const found = std::ranges::find(kTypeNumbers, number);
  if (found == kTypeNumbers.end()) Refuse("einloom has no type for XLA's number {}", number);
  return kAllDTypes[found - kTypeNumbers.begin()];
}

std::vector<Tensor> TensorsOf(const xla::Buffers& buffers) {
  std::vector<Tensor> tensors;
  for (const xla::Buffer* it : std::span(buffers.items, buffers.count))
    tensors.push_back(BorrowTensor(TypeOf(it->type), {it->sizes, it->sizes + it->rank}, it->data));
  return tensors;
}

const void* Find(const xla::Attributes& attributes, std::string_view name, int32_t kind) {
  for (int64_t i = 0; i < attributes.count; ++i) {
    const xla::Text& key = *attributes.names[i];
    if (std::string_view(key.data, key.size) == name && attributes.kinds[i] == kind)
      return attributes.values[i];
  }
  Refuse("einloom's custom call needs the attribute '{}'", name);
}

std::string EquationOf(const xla::Attributes& attributes) {
  const auto* text =
      static_cast<const xla::Text*>(Find(attributes, "equation", xla::kTextAttribute));
  return {text->data, text->size};
}

std::vector<int> WrtOf(const xla::Attributes& attributes) {
  const auto* array = static_cast<const xla::Array*>(Find(attributes, "wrt", xla::kArrayAttribute));
  if (TypeOf(array->type) != DType::kInt32) Refuse("the attribute 'wrt' must be of int32");
  const auto* const first = static_cast<const int32_t*>(array->data);
  return {first, first + array->size};
}

void Run(const xla::Call& call) {
  ContractRequest request{EquationOf(call.attributes)};
  const std::vector<int> wrt = WrtOf(call.attributes);
  std::vector<Tensor> inputs = TensorsOf(call.inputs);
  const std::vector<Tensor> outputs = TensorsOf(call.outputs);
  if (inputs.empty() || outputs.size() != std::max<size_t>(wrt.size(), 1))
    Refuse("einloom's custom call needs inputs, and an output for the value or for each gradient");
  if (wrt.empty()) {
    request.out = outputs.front();
  } else {
    request.gradients = {.wrt = wrt, .cotangent = inputs.back(), .needs_value = false};
    inputs.pop_back();
  }
  for (Tensor& input : inputs) request.operands.push_back({std::move(input)});

  const ContractResult result = (*held_engine.load())->Contract(request, {});
  for (size_t i = 0; i < wrt.size(); ++i) {
    const Tensor& gradient = result.gradients[i];
    if (gradient.dtype != outputs[i].dtype || gradient.shape != outputs[i].shape)
      Refuse("output {} must have the type and shape of its operand", i);
    CopyElements(gradient, outputs[i]);
  }
}

int32_t NumberOf(ErrorCode code) {
  if (code == ErrorCode::kInvalidArgument) return xla::kInvalidArgument;
  return code == ErrorCode::kResourceExhausted ? xla::kResourceExhausted : xla::kInternal;
}

// Returns null, or an error that XLA has made and will free.
void* Handle(const xla::Call* call) noexcept {
  const xla::Extension* const extension = call->head.extensions;
  if (extension != nullptr && extension->kind == xla::kDescribeYourself) {
    extension->description->version = {
        {sizeof(xla::Version), nullptr}, xla::kMajorVersion, xla::kMinorVersion};
    extension->description->traits = 0;
    return nullptr;
  }
  const auto fail = [&](int32_t code, const char* message) {
    xla::Failure failure{{sizeof(xla::Failure), nullptr}, message, code};
    return call->runtime->make_error(&failure);
  };
  try {
    Run(*call);
    return nullptr;
  } catch (const Error& error) {
    return fail(NumberOf(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return fail(xla::kResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    return fail(xla::kInternal, error.what());
  }
}

}  // namespace

void* XlaHandler(std::shared_ptr<Engine> engine) {
  held_engine = new std::shared_ptr<Engine>(std::move(engine));
  return reinterpret_cast<void*>(Handle);
}

}  // namespace einloom::python
