#include "einloom/onnx_model.h"

#include <utility>
#include <variant>

#include "client/cpp/api/tensors.h"
#include "engine/api/loaded_model.h"

namespace einloom {
namespace {

std::vector<TensorSpec> SpecsOf(const std::vector<graph::TensorInfo>& tensors) {
  std::vector<TensorSpec> specs;
  for (const graph::TensorInfo& tensor : tensors) {
    specs.push_back({tensor.name, tensor.dtype});
    if (!tensor.dims) continue;
    std::vector<TensorSpec::Axis>& axes = specs.back().axes.emplace();
    for (const graph::Dim& dim : *tensor.dims) {
      TensorSpec::Axis& axis = axes.emplace_back();
      if (const auto* size = std::get_if<int64_t>(&dim)) axis.size = *size;
      if (const auto* name = std::get_if<std::string>(&dim)) axis.name = *name;
    }
  }
  return specs;
}

}  // namespace

OnnxModel::OnnxModel(std::shared_ptr<const LoadedModel> model) : model_(std::move(model)) {}

std::vector<TensorSpec> OnnxModel::inputs() const { return SpecsOf(model_->signature().inputs); }

std::vector<TensorSpec> OnnxModel::outputs() const { return SpecsOf(model_->signature().outputs); }

std::map<std::string, OwnedTensor> OnnxModel::Run(const std::map<std::string, TensorView>& inputs,
                                                  const CallContext& context) const {
  RunRequest request;
  for (const auto& [name, view] : inputs) request.inputs.push_back({name, TensorOf(view)});
  RunResult result = model_->Run(request, context);
  std::map<std::string, OwnedTensor> outputs;
  for (auto& [name, tensor] : result.best.outputs) {
    outputs.emplace(std::move(name), OwnResult(std::move(tensor)));
  }
  return outputs;
}

}  // namespace einloom
