// Checks a request to contract, and finds the types that it is computed and returned in.
#ifndef ENGINE_CONTRACT_CALL_LAYOUT_H_
#define ENGINE_CONTRACT_CALL_LAYOUT_H_

#include <string>
#include <string_view>

#include "base/export.h"
#include "engine/contract/requests.h"
#include "engine/einsum/expression.h"

namespace einloom {

struct CallLayout;

// These throw Error (kInvalidArgument) for what is wrong with a tensor in itself. A daemon never
// sees its client's strides, so the client checks those.
EINLOOM_EXPORT void CheckTensor(const Tensor& tensor, std::string_view name);
EINLOOM_EXPORT void CheckElementsApart(const Tensor& out);
void CheckTensors(const ContractRequest& request);

// Throws Error (kInvalidArgument) if the result's type, shape or strides don't suit.
CallLayout LayoutOfCall(const ContractRequest& request, const Expression& expr);

// Throws Error (kInvalidArgument) unless alpha and beta are values of the result's kind.
void CheckFactors(const ContractRequest& request, DType result_dtype);

// Appends bytes that are equal for two requests only if one program serves both.
void AppendCallKey(const ContractRequest& request, std::string& key);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_CALL_LAYOUT_H_
