#include "engine/contract/run_gradients.h"

#include <algorithm>
#include <complex>
#include <cstring>
#include <vector>

namespace einloom {
namespace {

bool HasDiagonal(const Labels& labels) {
  return std::ranges::any_of(labels, [&](Label label) {
    return label != kBroadcastAxis && std::ranges::count(labels, label) > 1;
  });
}

}  // namespace

void RunGradients(const PreparedCall& call, const ContractRequest& request, IndexRange slices,
                  ContractResult& result, MemoryBudget& budget) {
  // NOLINTBEGIN(bugprone-unchecked-optional-access): it has them.
  const CallLayout::Gradients& layout = *call.gradients;
  const std::optional<Tensor>& cotangent = request.gradients->cotangent;
  // NOLINTEND(bugprone-unchecked-optional-access)
  std::vector<const void*> inputs;
  inputs.reserve(request.operands.size() + 1);
  for (const Operand& operand : request.operands) inputs.push_back(operand.tensor.data);
  const double number = 1;
  std::complex<double> one;  // Room for any type.
  FindConvertKernel(DType::kFloat64, layout.cotangent.dtype)(1, {&number}, {&one});
  inputs.push_back(cotangent ? cotangent->data : &one);

  const bool has_no_terms = std::ranges::count(call.expr.extents, 0) > 0;
  std::vector<void*> outputs = {layout.needs_value ? result.tensor.data : nullptr};
  for (const auto& [operand, dtype, shape] : layout.wanted) {
    outputs.push_back(result.gradients.emplace_back(AllocateTensor(dtype, shape, &budget)).data);
    if (ElementCount(shape) > 0 && (has_no_terms || HasDiagonal(call.expr.inputs[operand])))
      std::memset(outputs.back(), 0, ByteSize(dtype, shape));
  }
  if (call.loop) return RunSliceLoop(*call.loop, slices, {inputs, outputs}, budget);
  RunProgram(call.program, {inputs, outputs}, budget);
}

}  // namespace einloom
