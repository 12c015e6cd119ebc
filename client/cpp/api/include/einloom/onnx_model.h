// An ONNX model that a Client has loaded.
#ifndef CLIENT_CPP_API_INCLUDE_EINLOOM_ONNX_MODEL_H_
#define CLIENT_CPP_API_INCLUDE_EINLOOM_ONNX_MODEL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "base/export.h"
#include "einloom/tensor_view.h"

namespace einloom {

class LoadedModel;

// What is known of a model's input or output before it runs.
struct TensorSpec {
  // An axis has a fixed size, a name such as "batch", or neither.
  struct Axis {
    std::optional<int64_t> size;
    std::string name;
  };

  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Axis>> axes;  // Absent if even the rank is unknown.
};

// Thread-safe. Its copies share one model, which keeps its engine or its connection alive.
class EINLOOM_EXPORT OnnxModel {
 public:
  // Moving copies too, so that no OnnxModel is ever empty.
  OnnxModel(const OnnxModel&) = default;
  OnnxModel& operator=(const OnnxModel&) = default;

  std::vector<TensorSpec> inputs() const;  // Those that have no default.
  std::vector<TensorSpec> outputs() const;

  // Returns every output, by name. An input that is not row-major is copied first.
  std::map<std::string, OwnedTensor> Run(const std::map<std::string, TensorView>& inputs,
                                         const CallContext& context = {}) const;

 private:
  friend class Client;

  explicit OnnxModel(std::shared_ptr<const LoadedModel> model);

  std::shared_ptr<const LoadedModel> model_;
};

}  // namespace einloom

#endif  // CLIENT_CPP_API_INCLUDE_EINLOOM_ONNX_MODEL_H_
