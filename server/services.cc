#include "server/services.h"

#include <fmt/format.h>

#include <string>

#include "einloom/v1/cache.grpc.pb.h"
#include "einloom/v1/einsum.grpc.pb.h"
#include "einloom/v1/tensor.grpc.pb.h"
#include "engine/core/error.h"
#include "server/call.h"
#include "server/wire/messages.h"
#include "server/wire/tensors.h"

namespace einloom {
namespace {

using grpc::ServerContext;
using grpc::Status;

// At 16 bytes for a complex number, this many fill one chunk.
constexpr int64_t kMaxListedElements = 65'536;

[[noreturn]] void ThrowCallerLeft() {
  throw Error(ErrorCode::kCancelled, "the caller left before the transfer was complete");
}

v1::Tensor EncodeResult(const Tensor& tensor, v1::ResultForm form, const ServerContext& rpc,
                        HandleTable& handles) {
  if (form == v1::RESULT_FORM_UNSPECIFIED &&
      std::ssize(wire::BytesOf(tensor)) <= wire::kChunkBytes) {
    return wire::EncodeAsBytes(tensor);
  }
  if (form == v1::RESULT_FORM_VALUES && ElementCount(tensor.shape) <= kMaxListedElements) {
    return wire::EncodeAsValues(tensor);
  }
  // Nobody could release a handle that was never delivered.
  if (rpc.IsCancelled()) ThrowCallerLeft();
  return wire::EncodeAsHandle(tensor, handles.Add(tensor));
}

class EinsumHandlers final : public v1::EinsumService::Service {
 public:
  EinsumHandlers(Engine& engine, HandleTable& handles) : engine_(engine), handles_(handles) {}

  Status Plan(ServerContext* rpc, const v1::PlanRequest* request,
              v1::PlanResponse* response) override {
    return RunCall("Plan", *rpc, [&](const CallContext& context) {
      *response = wire::Encode(engine_.Plan(wire::Decode(*request), context));
    });
  }

  Status Contract(ServerContext* rpc, const v1::ContractRequest* request,
                  v1::ContractResponse* response) override {
    return RunCall("Contract", *rpc, [&](const CallContext& context) {
      const v1::ResultForm form = request->result_form();
      if (!v1::ResultForm_IsValid(form)) {
        throw Error(ErrorCode::kInvalidArgument,
                    fmt::format("unknown value {} of result_form", static_cast<int>(form)));
      }
      const auto find = [&](const std::string& handle) { return handles_.Find(handle); };
      const ContractResult result =
          engine_.Contract(wire::Decode(*request, find, engine_.budget()), context);
      *response->mutable_result() = EncodeResult(result.tensor, form, *rpc, handles_);
      response->set_cached(result.cached);
    });
  }

  Status Benchmark(ServerContext* rpc, const v1::BenchmarkRequest* request,
                   v1::BenchmarkResponse* response) override {
    return RunCall("Benchmark", *rpc, [&](const CallContext& context) {
      *response = wire::Encode(engine_.Benchmark(wire::Decode(*request), context));
    });
  }

 private:
  Engine& engine_;
  HandleTable& handles_;
};

class TensorHandlers final : public v1::TensorService::Service {
 public:
  TensorHandlers(MemoryBudget& budget, HandleTable& handles) : budget_(budget), handles_(handles) {}

  Status Upload(ServerContext* rpc, grpc::ServerReader<v1::UploadRequest>* stream,
                v1::UploadResponse* response) override {
    return RunCall("Upload", *rpc, [&](const CallContext&) {
      wire::TensorAssembler assembler(budget_);
      assembler.ReadChunks<v1::UploadRequest>(*stream);
      if (rpc->IsCancelled()) ThrowCallerLeft();
      const Tensor tensor = assembler.Finish();
      *response->mutable_tensor() = wire::EncodeAsHandle(tensor, handles_.Add(tensor));
    });
  }

  Status Download(ServerContext* rpc, const v1::DownloadRequest* request,
                  grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    return RunCall("Download", *rpc, [&](const CallContext&) {
      const Tensor tensor = handles_.Find(request->handle());
      if (!wire::WriteChunks<v1::DownloadResponse>(tensor, *stream)) ThrowCallerLeft();
    });
  }

  Status Release(ServerContext* rpc, const v1::ReleaseRequest* request,
                 v1::ReleaseResponse* response) override {
    return RunCall("Release", *rpc, [&](const CallContext&) {
      for (const std::string& handle : request->handles()) {
        if (handles_.Release(handle)) response->set_released(response->released() + 1);
      }
    });
  }

 private:
  MemoryBudget& budget_;
  HandleTable& handles_;
};

class CacheHandlers final : public v1::CacheService::Service {
 public:
  explicit CacheHandlers(Engine& engine) : engine_(engine) {}

  Status ListCache(ServerContext* rpc, const v1::ListCacheRequest* /*request*/,
                   grpc::ServerWriter<v1::ListCacheResponse>* stream) override {
    return RunCall("ListCache", *rpc, [&](const CallContext&) {
      const std::vector<CacheEntry> entries = engine_.ListCache();
      for (auto next = entries.begin(); next != entries.end();) {
        v1::ListCacheResponse part;
        for (size_t bytes = 0; next != entries.end() && bytes < wire::kChunkBytes; ++next) {
          bytes += (*part.add_entries() = wire::Encode(*next)).ByteSizeLong();
        }
        if (!stream->Write(part)) ThrowCallerLeft();
      }
    });
  }

  Status ClearCache(ServerContext* rpc, const v1::ClearCacheRequest* /*request*/,
                    v1::ClearCacheResponse* response) override {
    return RunCall("ClearCache", *rpc,
                   [&](const CallContext&) { response->set_removed(engine_.ClearCache()); });
  }

 private:
  Engine& engine_;
};

}  // namespace

std::vector<NamedService> MakeServices(Engine& engine, HandleTable& handles) {
  std::vector<NamedService> services;
  services.push_back(
      {v1::EinsumService::service_full_name(), std::make_unique<EinsumHandlers>(engine, handles)});
  services.push_back({v1::TensorService::service_full_name(),
                      std::make_unique<TensorHandlers>(engine.budget(), handles)});
  services.push_back(
      {v1::CacheService::service_full_name(), std::make_unique<CacheHandlers>(engine)});
  return services;
}

}  // namespace einloom
