#include "server/results.h"

#include "base/refuse.h"
#include "wire/tensors.h"

namespace einloom {
namespace {

// At 16 bytes for a complex number, this many fill one chunk.
constexpr int64_t kMaxListedElements = 65'536;

std::vector<v1::Tensor> EncodeResults(std::span<const Tensor> tensors, v1::ResultForm form,
                                      RunningCall& call, HandleTable& handles) {
  const bool as_values = form == v1::RESULT_FORM_VALUES;
  int64_t room = as_values ? kMaxListedElements : wire::kChunkBytes;
  std::vector<v1::Tensor> messages;
  try {
    for (const Tensor& tensor : tensors) {
      const int64_t size =
          as_values ? ElementCount(tensor.shape) : std::ssize(wire::BytesOf(tensor));
      if (form != v1::RESULT_FORM_HANDLE && size <= room) {
        room -= size;
        messages.push_back(as_values ? wire::EncodeAsValues(tensor) : wire::EncodeAsBytes(tensor));
      } else {
        call.ThrowIfCallerLeft();
        const bool keep = form == v1::RESULT_FORM_HANDLE;
        messages.push_back(wire::EncodeAsHandle(tensor, call.Store(tensor, keep, handles)));
      }
    }
  } catch (...) {
    // Nobody could release a handle that was never delivered.
    for (const v1::Tensor& message : messages) handles.Release(message.handle());
    throw;
  }
  return messages;
}

}  // namespace

wire::SendTensors SenderOfResults(v1::ResultForm form, RunningCall& call, HandleTable& handles) {
  if (!v1::ResultForm_IsValid(form))
    Refuse("unknown value {} of result_form", static_cast<int>(form));
  return
      [form, &call, &handles](auto tensors) { return EncodeResults(tensors, form, call, handles); };
}

}  // namespace einloom
