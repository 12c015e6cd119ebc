#include "server/inference_service.h"

#include <fmt/format.h>

#include <climits>
#include <memory>
#include <span>
#include <vector>

#include "base/error.h"
#include "inference.grpc.pb.h"
#include "server/inference_messages.h"

namespace einloom {
namespace {

using grpc::ServerContext;
using grpc::Status;

// Protobuf counts a message's bytes in an int. The rest is room for names and shapes.
constexpr int64_t kMostOutputBytes = INT_MAX - (int64_t{64} << 20);

class InferenceHandlers final : public inference::GRPCInferenceService::Service {
 public:
  InferenceHandlers(const NamedModels& models, MemoryBudget& budget, Calls& calls)
      : models_(models), budget_(budget), calls_(calls) {}

  Status ServerLive(ServerContext* rpc, const inference::ServerLiveRequest* /*request*/,
                    inference::ServerLiveResponse* response) override {
    return calls_.Run("ServerLive", rpc, [&](RunningCall& /*call*/) { response->set_live(true); });
  }

  // No call gets here before the models are compiled, or once the daemon drains.
  Status ServerReady(ServerContext* rpc, const inference::ServerReadyRequest* /*request*/,
                     inference::ServerReadyResponse* response) override {
    return calls_.Run("ServerReady", rpc,
                      [&](RunningCall& /*call*/) { response->set_ready(true); });
  }

  Status ModelReady(ServerContext* rpc, const inference::ModelReadyRequest* request,
                    inference::ModelReadyResponse* response) override {
    return calls_.Run("ModelReady", rpc, [&](RunningCall& /*call*/) {
      response->set_ready(models_.Find(request->name(), request->version()) != nullptr);
    });
  }

  Status ServerMetadata(ServerContext* rpc, const inference::ServerMetadataRequest* /*request*/,
                        inference::ServerMetadataResponse* response) override {
    return calls_.Run("ServerMetadata", rpc, [&](RunningCall& /*call*/) {
      response->set_name("einloom");
      response->set_version(Version());
    });
  }

  Status ModelMetadata(ServerContext* rpc, const inference::ModelMetadataRequest* request,
                       inference::ModelMetadataResponse* response) override {
    return calls_.Run("ModelMetadata", rpc, [&](RunningCall& /*call*/) {
      *response = EncodeMetadata(models_.Get(request->name(), request->version()));
    });
  }

  Status ModelInfer(ServerContext* rpc, const inference::ModelInferRequest* request,
                    inference::ModelInferResponse* response) override {
    return calls_.Run("ModelInfer", rpc, [&](RunningCall& call) {
      const NamedModel& named = models_.Get(request->model_name(), request->model_version());
      const std::vector<size_t> wanted = DecodeOutputs(*request, named.model->signature());
      // All outputs are computed, since that is the program which was compiled at the start.
      const RunResult result =
          named.model->Run({.inputs = DecodeInTurn(*request, call)}, call.context());
      EncodeInTurn(result.best.outputs, wanted, call, *response);
      response->set_model_name(named.name);
      response->set_model_version(named.version);
      response->set_id(request->id());
    });
  }

 private:
  // As for any request, inputs wait if running work has filled the budget.
  std::vector<NamedTensor> DecodeInTurn(const inference::ModelInferRequest& request,
                                        const RunningCall& call) const {
    const auto bytes = static_cast<int64_t>(request.ByteSizeLong());
    const Admission admission(budget_, bytes <= budget_.limit() ? bytes : 0, "the request",
                              call.context());
    return DecodeInputs(request, budget_);
  }

  // The protocol has no handles, so the response is a second copy of outputs of any size.
  void EncodeInTurn(std::span<const NamedTensor> outputs, std::span<const size_t> wanted,
                    const RunningCall& call, inference::ModelInferResponse& response) const {
    int64_t bytes = 0;
    for (const size_t i : wanted)
      bytes += ByteSize(outputs[i].tensor.dtype, outputs[i].tensor.shape);
    if (bytes > kMostOutputBytes) {
      throw Error(ErrorCode::kResourceExhausted,
                  fmt::format("the outputs take {}, which no message can hold; send a smaller "
                              "batch, or ask for fewer outputs",
                              FormatBytes(static_cast<double>(bytes))));
    }
    const Admission admission(budget_, bytes, "the response", call.context());
    for (const size_t i : wanted) AddOutput(outputs[i], response);
  }

  const NamedModels& models_;
  MemoryBudget& budget_;
  Calls& calls_;
};

}  // namespace

NamedService MakeInferenceService(const NamedModels& models, MemoryBudget& budget, Calls& calls) {
  return {inference::GRPCInferenceService::service_full_name(),
          std::make_unique<InferenceHandlers>(models, budget, calls)};
}

}  // namespace einloom
