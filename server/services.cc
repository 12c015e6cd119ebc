#include "server/services.h"

#include <fmt/format.h>

#include <span>
#include <string>
#include <utility>

#include "einloom/v1/cache.grpc.pb.h"
#include "einloom/v1/domain.grpc.pb.h"
#include "einloom/v1/einsum.grpc.pb.h"
#include "einloom/v1/model.grpc.pb.h"
#include "einloom/v1/ranges.grpc.pb.h"
#include "einloom/v1/tensor.grpc.pb.h"
#include "engine/core/error.h"
#include "server/call.h"
#include "server/wire/domains.h"
#include "server/wire/messages.h"
#include "server/wire/models.h"
#include "server/wire/optimize.h"
#include "server/wire/ranges.h"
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

v1::ResultForm CheckForm(v1::ResultForm form) {
  if (v1::ResultForm_IsValid(form)) return form;
  throw Error(ErrorCode::kInvalidArgument,
              fmt::format("unknown value {} of result_form", static_cast<int>(form)));
}

wire::FindTensor FinderIn(HandleTable& handles) {
  return [&handles](const std::string& handle) { return handles.Find(handle); };
}

// The results share one response, and so one limit on what comes inline.
std::vector<v1::Tensor> EncodeResults(std::span<const Tensor> tensors, v1::ResultForm form,
                                      const ServerContext& rpc, HandleTable& handles) {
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
        if (rpc.IsCancelled()) ThrowCallerLeft();
        messages.push_back(wire::EncodeAsHandle(tensor, handles.Add(tensor)));
      }
    }
  } catch (...) {
    // Nobody could release a handle that was never delivered.
    for (const v1::Tensor& message : messages) handles.Release(message.handle());
    throw;
  }
  return messages;
}

v1::ReleaseResponse ReleaseAll(const v1::ReleaseRequest& request, HandleTable& handles) {
  v1::ReleaseResponse response;
  for (const std::string& handle : request.handles()) {
    if (handles.Release(handle)) response.set_released(response.released() + 1);
  }
  return response;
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
      const v1::ResultForm form = CheckForm(request->result_form());
      const ContractResult result =
          engine_.Contract(wire::Decode(*request, FinderIn(handles_), engine_.budget()), context);
      *response->mutable_result() =
          std::move(EncodeResults({&result.tensor, 1}, form, *rpc, handles_).front());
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

class DomainHandlers final : public v1::DomainService::Service {
 public:
  DomainHandlers(Engine& engine, HandleTable& handles) : engine_(engine), handles_(handles) {}

  Status RegisterDomain(ServerContext* rpc, const v1::RegisterDomainRequest* request,
                        v1::RegisterDomainResponse* response) override {
    return RunCall("RegisterDomain", *rpc, [&](const CallContext& context) {
      *response =
          wire::Encode(request->check_only() ? engine_.CheckDomain(request->spec(), context)
                                             : engine_.RegisterDomain(request->spec(), context));
    });
  }

  Status ListDomains(ServerContext* rpc, const v1::ListDomainsRequest* /*request*/,
                     v1::ListDomainsResponse* response) override {
    return RunCall("ListDomains", *rpc, [&](const CallContext&) {
      for (const DomainInfo& info : engine_.ListDomains()) {
        *response->add_domains() = wire::Encode(info);
      }
    });
  }

  Status GetDomain(ServerContext* rpc, const v1::GetDomainRequest* request,
                   v1::GetDomainResponse* response) override {
    return RunCall("GetDomain", *rpc, [&](const CallContext&) {
      *response = wire::Encode(engine_.GetDomain(wire::Decode(request->domain())));
    });
  }

  Status RemoveDomain(ServerContext* rpc, const v1::RemoveDomainRequest* request,
                      v1::RemoveDomainResponse* response) override {
    return RunCall("RemoveDomain", *rpc, [&](const CallContext&) {
      response->set_removed(engine_.RemoveDomain(request->name()));
    });
  }

  Status Infer(ServerContext* rpc, const v1::InferRequest* request,
               v1::InferResponse* response) override {
    return RunCall("Infer", *rpc, [&](const CallContext& context) {
      *response = wire::Encode(
          engine_.Infer(wire::Decode(*request, FinderIn(handles_), engine_.budget()), context));
    });
  }

  Status Generate(ServerContext* rpc, const v1::GenerateRequest* request,
                  v1::GenerateResponse* response) override {
    return RunCall("Generate", *rpc, [&](const CallContext&) {
      *response = wire::Encode(engine_.Generate(wire::Decode(*request)));
    });
  }

  Status Call(ServerContext* rpc, const v1::CallRequest* request,
              v1::CallResponse* response) override {
    return RunCall("Call", *rpc, [&](const CallContext& context) {
      const v1::ResultForm form = CheckForm(request->result_form());
      const CallResult result =
          engine_.Call(wire::Decode(*request, FinderIn(handles_), engine_.budget()), context);
      for (v1::Tensor& message : EncodeResults(result.results, form, *rpc, handles_)) {
        *response->add_results() = std::move(message);
      }
      response->set_seconds(result.seconds);
    });
  }

 private:
  Engine& engine_;
  HandleTable& handles_;
};

class ModelHandlers final : public v1::ModelService::Service {
 public:
  ModelHandlers(Engine& engine, HandleTable& handles) : engine_(engine), handles_(handles) {}

  Status Load(ServerContext* rpc, grpc::ServerReader<v1::LoadRequest>* stream,
              v1::LoadResponse* response) override {
    return RunCall("Load", *rpc, [&](const CallContext& context) {
      wire::ModelAssembler assembler(engine_.budget());
      for (v1::LoadRequest chunk; stream->Read(&chunk);) assembler.Add(chunk);
      if (rpc->IsCancelled()) ThrowCallerLeft();
      const auto model = engine_.LoadModel(assembler.Finish(), context);
      *response = wire::Encode(model->signature());
      if (rpc->IsCancelled()) ThrowCallerLeft();
      response->set_handle(handles_.Add(model));
    });
  }

  Status Run(ServerContext* rpc, const v1::RunRequest* request,
             v1::RunResponse* response) override {
    return RunCall("Run", *rpc, [&](const CallContext& context) {
      const v1::ResultForm form = CheckForm(request->result_form());
      const auto model = handles_.FindModel(request->handle());
      const RunResult result =
          model->Run(wire::Decode(*request, FinderIn(handles_), engine_.budget()), context);
      *response = wire::Encode(result, [&](std::span<const Tensor> outputs) {
        return EncodeResults(outputs, form, *rpc, handles_);
      });
    });
  }

  Status Release(ServerContext* rpc, const v1::ReleaseRequest* request,
                 v1::ReleaseResponse* response) override {
    return RunCall("ReleaseModel", *rpc,
                   [&](const CallContext&) { *response = ReleaseAll(*request, handles_); });
  }

  Status Optimize(
      ServerContext* rpc,
      grpc::ServerReaderWriter<v1::OptimizeResponse, v1::OptimizeRequest>* stream) override {
    return RunCall("Optimize", *rpc, [&](const CallContext& context) {
      const wire::OptimizeCall call = wire::ReadOptimizeRequests(
          [&](v1::OptimizeRequest& message) { return stream->Read(&message); }, engine_.budget());
      if (rpc->IsCancelled()) ThrowCallerLeft();
      const OptimizedModel result = engine_.OptimizeModel(call.source, call.options, context);
      const auto write = [&](const auto& message) { return stream->Write(message); };
      if (!wire::WriteOptimizeResponses(result, call.data_location, write)) ThrowCallerLeft();
    });
  }

 private:
  Engine& engine_;
  HandleTable& handles_;
};

class RangesHandlers final : public v1::RangesService::Service {
 public:
  RangesHandlers(Engine& engine, HandleTable& handles) : engine_(engine), handles_(handles) {}

  Status Abstract(ServerContext* rpc, const v1::AbstractRequest* request,
                  v1::AbstractResponse* response) override {
    return RunCall("Abstract", *rpc, [&](const CallContext& context) {
      *response = wire::Encode(
          engine_.Abstract(wire::Decode(*request, FinderIn(handles_), engine_.budget()), context));
    });
  }

  Status Analyse(
      ServerContext* rpc,
      grpc::ServerReaderWriter<v1::AnalyseResponse, v1::AnalyseRequest>* stream) override {
    return RunCall("Analyse", *rpc, [&](const CallContext& context) {
      const wire::AnalyseCall call = wire::ReadAnalyseRequests(
          [&](v1::AnalyseRequest& message) { return stream->Read(&message); }, FinderIn(handles_),
          engine_.budget());
      if (rpc->IsCancelled()) ThrowCallerLeft();
      const v1::ResultForm form = CheckForm(call.result_form);
      const AnalysedModel analysed = engine_.AnalyseRanges(call.source, call.request, context);
      std::vector<wire::ModelFile> files;
      if (analysed.converted) files = wire::FilesOf(*analysed.converted, call.data_location);
      v1::AnalyseResponse head;
      *head.mutable_result() = wire::Encode(analysed.result, [&](std::span<const Tensor> arrays) {
        return EncodeResults(arrays, form, *rpc, handles_);
      });
      const auto write = [&](const auto& message) { return stream->Write(message); };
      if (write(head) && wire::WritePieces<v1::AnalyseResponse>(files, write)) return;
      for (const v1::Tensor* array : wire::WitnessesOf(head.result())) {
        handles_.Release(array->handle());
      }
      ThrowCallerLeft();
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
    return RunCall("Release", *rpc,
                   [&](const CallContext&) { *response = ReleaseAll(*request, handles_); });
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
  services.push_back(
      {v1::DomainService::service_full_name(), std::make_unique<DomainHandlers>(engine, handles)});
  services.push_back(
      {v1::ModelService::service_full_name(), std::make_unique<ModelHandlers>(engine, handles)});
  services.push_back(
      {v1::RangesService::service_full_name(), std::make_unique<RangesHandlers>(engine, handles)});
  services.push_back({v1::TensorService::service_full_name(),
                      std::make_unique<TensorHandlers>(engine.budget(), handles)});
  services.push_back(
      {v1::CacheService::service_full_name(), std::make_unique<CacheHandlers>(engine)});
  return services;
}

}  // namespace einloom
