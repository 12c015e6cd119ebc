#include "server/services.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "einloom/v1/cache.grpc.pb.h"
#include "einloom/v1/compile.grpc.pb.h"
#include "einloom/v1/domain.grpc.pb.h"
#include "einloom/v1/einsum.grpc.pb.h"
#include "einloom/v1/lease.grpc.pb.h"
#include "einloom/v1/model.grpc.pb.h"
#include "einloom/v1/ranges.grpc.pb.h"
#include "einloom/v1/server.grpc.pb.h"
#include "einloom/v1/tensor.grpc.pb.h"
#include "server/results.h"
#include "server/transfers.h"
#include "wire/compile.h"
#include "wire/domains.h"
#include "wire/messages.h"
#include "wire/models.h"
#include "wire/ranges.h"
#include "wire/tensors.h"

namespace einloom {
namespace {

using grpc::ServerContext;
using grpc::Status;

wire::FindTensor FinderIn(HandleTable& handles, RunningCall& call) {
  return [&handles, &call](const std::string& handle) { return call.Find(handle, handles); };
}

struct Handlers {
  Engine& engine;
  HandleTable& handles;
  Leases& leases;
  Calls& calls;
  std::function<ServiceStatus()> status;

  // Inline tensors are copied into the budget, so they wait if running work has filled it. What can
  // never fit is left to a refusal that names it.
  auto DecodeInTurn(const auto& request, RunningCall& call) const {
    MemoryBudget& budget = engine.budget();
    const auto bytes = static_cast<int64_t>(request.ByteSizeLong());
    const Admission admission(budget, bytes <= budget.limit() ? bytes : 0, "the request",
                              call.context());
    return wire::Decode(request, FinderIn(handles, call), budget);
  }
};

v1::ReleaseResponse ReleaseAll(const v1::ReleaseRequest& request, HandleTable& handles) {
  v1::ReleaseResponse response;
  for (const std::string& handle : request.handles()) {
    if (handles.Release(handle)) response.set_released(response.released() + 1);
  }
  return response;
}

class EinsumHandlers final : public v1::EinsumService::Service, Handlers {
 public:
  explicit EinsumHandlers(const Handlers& shared) : Handlers(shared) {}

  Status Plan(ServerContext* rpc, const v1::PlanRequest* request,
              v1::PlanResponse* response) override {
    return calls.Run("Plan", rpc, [&](RunningCall& call) {
      const PlanRequest plan = wire::Decode(*request);
      call.Allow(plan.options.search_seconds);
      *response = wire::Encode(engine.Plan(plan, call.context()));
    });
  }

  Status Contract(ServerContext* rpc, const v1::ContractRequest* request,
                  v1::ContractResponse* response) override {
    return calls.Run("Contract", rpc, [&](RunningCall& call) {
      const auto send = SenderOfResults(request->result_form(), call, handles);
      const ContractRequest contraction = DecodeInTurn(*request, call);
      call.Allow(contraction.options.search_seconds);
      *response = wire::Encode(engine.Contract(contraction, call.context()), send);
      response->set_semiring(request->semiring());
    });
  }

  Status Benchmark(ServerContext* rpc, const v1::BenchmarkRequest* request,
                   v1::BenchmarkResponse* response) override {
    return calls.Run("Benchmark", rpc, [&](RunningCall& call) {
      const BenchmarkRequest benchmark = wire::Decode(*request);
      call.Allow(benchmark.options.search_seconds + benchmark.min_seconds);
      *response = wire::Encode(engine.Benchmark(benchmark, call.context()));
      response->set_semiring(request->semiring());
      response->set_gradients(request->gradients());
    });
  }
};

class DomainHandlers final : public v1::DomainService::Service, Handlers {
 public:
  explicit DomainHandlers(const Handlers& shared) : Handlers(shared) {}

  Status RegisterDomain(ServerContext* rpc, const v1::RegisterDomainRequest* request,
                        v1::RegisterDomainResponse* response) override {
    return calls.Run("RegisterDomain", rpc, [&](RunningCall& call) {
      *response = wire::Encode(request->check_only()
                                   ? engine.CheckDomain(request->spec(), call.context())
                                   : engine.RegisterDomain(request->spec(), call.context()));
    });
  }

  Status ListDomains(ServerContext* rpc, const v1::ListDomainsRequest* /*request*/,
                     v1::ListDomainsResponse* response) override {
    return calls.Run("ListDomains", rpc, [&](RunningCall& /*call*/) {
      for (const DomainInfo& info : engine.ListDomains()) {
        *response->add_domains() = wire::Encode(info);
      }
    });
  }

  Status GetDomain(ServerContext* rpc, const v1::GetDomainRequest* request,
                   v1::GetDomainResponse* response) override {
    return calls.Run("GetDomain", rpc, [&](RunningCall& /*call*/) {
      *response = wire::Encode(engine.GetDomain(wire::Decode(request->domain())));
    });
  }

  Status RemoveDomain(ServerContext* rpc, const v1::RemoveDomainRequest* request,
                      v1::RemoveDomainResponse* response) override {
    return calls.Run("RemoveDomain", rpc, [&](RunningCall& /*call*/) {
      response->set_removed(engine.RemoveDomain(request->name()));
    });
  }

  Status ExportDomain(ServerContext* rpc, const v1::ExportDomainRequest* request,
                      v1::DomainExport* response) override {
    return calls.Run("ExportDomain", rpc, [&](RunningCall& /*call*/) {
      *response = wire::Encode(engine.ExportDomain(request->name()));
    });
  }

  Status ImportDomain(ServerContext* rpc, const v1::DomainExport* request,
                      v1::ImportDomainResponse* response) override {
    return calls.Run("ImportDomain", rpc, [&](RunningCall& call) {
      *response = wire::Encode(engine.ImportDomain(wire::Decode(*request), call.context()));
    });
  }

  Status Infer(ServerContext* rpc, const v1::InferRequest* request,
               v1::InferResponse* response) override {
    return calls.Run("Infer", rpc, [&](RunningCall& call) {
      *response = wire::Encode(engine.Infer(DecodeInTurn(*request, call), call.context()));
    });
  }

  Status Generate(ServerContext* rpc, const v1::GenerateRequest* request,
                  v1::GenerateResponse* response) override {
    return calls.Run("Generate", rpc, [&](RunningCall& call) {
      *response = wire::Encode(engine.Generate(wire::Decode(*request), call.context()));
    });
  }

  Status Call(ServerContext* rpc, const v1::CallRequest* request,
              v1::CallResponse* response) override {
    return calls.Run("Call", rpc, [&](RunningCall& call) {
      const auto send = SenderOfResults(request->result_form(), call, handles);
      const CallResult result = engine.Call(DecodeInTurn(*request, call), call.context());
      *response = wire::Encode(result, send);
    });
  }
};

class ModelHandlers final : public v1::ModelService::Service, Handlers {
 public:
  explicit ModelHandlers(const Handlers& shared) : Handlers(shared) {}

  Status Load(ServerContext* rpc, grpc::ServerReader<v1::LoadRequest>* stream,
              v1::LoadResponse* response) override {
    return calls.Run("Load", rpc, [&](RunningCall& call) {
      wire::ModelAssembler assembler(engine.budget());
      Transfers transfers(call, *stream, engine.budget());
      for (v1::LoadRequest chunk; transfers.Read(&chunk);) assembler.Add(chunk);
      const auto model = engine.LoadModel(assembler.Finish(), call.context());
      *response = wire::Encode(model->signature());
      call.ThrowIfCallerLeft();
      response->set_handle(call.Store(model, handles));
    });
  }

  Status Run(ServerContext* rpc, const v1::RunRequest* request,
             v1::RunResponse* response) override {
    return calls.Run("Run", rpc, [&](RunningCall& call) {
      const auto send = SenderOfResults(request->result_form(), call, handles);
      const auto model = call.FindModel(request->handle(), handles);
      const RunResult result = model->Run(DecodeInTurn(*request, call), call.context());
      *response = wire::Encode(result, send);
    });
  }

  Status Release(ServerContext* rpc, const v1::ReleaseRequest* request,
                 v1::ReleaseResponse* response) override {
    return calls.Run("ReleaseModel", rpc,
                     [&](RunningCall& /*call*/) { *response = ReleaseAll(*request, handles); });
  }

  Status Optimize(
      ServerContext* rpc,
      grpc::ServerReaderWriter<v1::OptimizeResponse, v1::OptimizeRequest>* stream) override {
    return calls.Run("Optimize", rpc, [&](RunningCall& call) {
      Transfers transfers(call, *stream, engine.budget());
      RewriteOptions options;
      std::string location;
      const ModelSource source = transfers.ReadModel<v1::OptimizeRequest>([&](const auto& given) {
        options = wire::Decode(given);
        location = wire::DecodeLocation(given.data_location());
      });
      const OptimizedModel result = engine.OptimizeModel(source, options, call.context());
      const std::vector<wire::ModelFile> files = wire::FilesOf(result, location);
      v1::OptimizeResponse message;
      for (const EinsumReport& report : result.nodes) {
        *message.mutable_node() = wire::Encode(report);
        if (!transfers.Write(message)) ThrowCallerLeft();
      }
      transfers.WriteModel<v1::OptimizeResponse>(files);
    });
  }
};

class RangesHandlers final : public v1::RangesService::Service, Handlers {
 public:
  explicit RangesHandlers(const Handlers& shared) : Handlers(shared) {}

  Status Abstract(ServerContext* rpc, const v1::AbstractRequest* request,
                  v1::AbstractResponse* response) override {
    return calls.Run("Abstract", rpc, [&](RunningCall& call) {
      *response = wire::Encode(engine.Abstract(DecodeInTurn(*request, call), call.context()));
    });
  }

  Status Analyse(
      ServerContext* rpc,
      grpc::ServerReaderWriter<v1::AnalyseResponse, v1::AnalyseRequest>* stream) override {
    return calls.Run("Analyse", rpc, [&](RunningCall& call) {
      Transfers transfers(call, *stream, engine.budget());
      RangesRequest request;
      std::string location;
      wire::SendTensors send;
      const ModelSource source = transfers.ReadModel<v1::AnalyseRequest>([&](const auto& given) {
        request = wire::Decode(given, FinderIn(handles, call), engine.budget());
        call.Allow(ExtraSecondsFor(request));
        location = wire::DecodeLocation(given.data_location());
        send = SenderOfResults(given.result_form(), call, handles);
      });
      const AnalysedModel analysed = engine.AnalyseRanges(source, request, call.context());
      std::vector<wire::ModelFile> files;
      if (analysed.converted) files = wire::FilesOf(*analysed.converted, location);
      v1::AnalyseResponse head;
      *head.mutable_result() = wire::Encode(analysed.result, send);
      try {
        if (!transfers.Write(head)) ThrowCallerLeft();
        transfers.WriteModel<v1::AnalyseResponse>(files);
      } catch (const Error&) {
        for (const v1::Tensor* array : wire::WitnessesOf(head.result()))
          handles.Release(array->handle());
        throw;
      }
    });
  }
};

class CompileHandlers final : public v1::CompileService::Service, Handlers {
 public:
  explicit CompileHandlers(const Handlers& shared) : Handlers(shared) {}

  Status Compile(
      ServerContext* rpc,
      grpc::ServerReaderWriter<v1::CompileResponse, v1::CompileRequest>* stream) override {
    return calls.Run("Compile", rpc, [&](RunningCall& call) {
      Transfers transfers(call, *stream, engine.budget());
      CompileRequest request;
      wire::ModelAssembler files = transfers.ReadFiles<v1::CompileRequest>([&](const auto& given) {
        request = wire::Decode(given, FinderIn(handles, call), engine.budget());
        if (request.einsum) call.Allow(request.einsum->options.search_seconds);
      });
      if (!files.empty()) request.model = files.Finish();
      const auto write = [&](const v1::CompileResponse& part) { return transfers.Write(part); };
      if (!wire::WriteCode(engine.Compile(request, call.context()), write)) ThrowCallerLeft();
    });
  }
};

class TensorHandlers final : public v1::TensorService::Service, Handlers {
 public:
  explicit TensorHandlers(const Handlers& shared) : Handlers(shared) {}

  Status Upload(ServerContext* rpc, grpc::ServerReader<v1::UploadRequest>* stream,
                v1::UploadResponse* response) override {
    return calls.Run("Upload", rpc, [&](RunningCall& call) {
      wire::TensorAssembler assembler(engine.budget());
      Transfers transfers(call, *stream, engine.budget());
      assembler.ReadChunks<v1::UploadRequest>(transfers);
      const Tensor tensor = assembler.Finish();
      *response->mutable_tensor() =
          wire::EncodeAsHandle(tensor, call.Store(tensor, /*keep=*/false, handles));
    });
  }

  Status Download(ServerContext* rpc, const v1::DownloadRequest* request,
                  grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    return calls.Run("Download", rpc, [&](RunningCall& call) {
      const Tensor tensor = call.Find(request->handle(), handles);
      Transfers transfers(call, *stream, engine.budget());
      if (!wire::WriteChunks<v1::DownloadResponse>(tensor, transfers)) ThrowCallerLeft();
    });
  }

  Status Release(ServerContext* rpc, const v1::ReleaseRequest* request,
                 v1::ReleaseResponse* response) override {
    return calls.Run("Release", rpc,
                     [&](RunningCall& /*call*/) { *response = ReleaseAll(*request, handles); });
  }
};

class LeaseHandlers final : public v1::LeaseService::Service, Handlers {
 public:
  explicit LeaseHandlers(const Handlers& shared) : Handlers(shared) {}

  // It has no default deadline: each call that it waits for has one.
  Status Hold(ServerContext* rpc, const v1::HoldRequest* request,
              grpc::ServerWriter<v1::HoldResponse>* stream) override {
    return calls.Run("Hold", rpc, [&](RunningCall& call) {
      leases.Hold(
          request->lease(), request->wait_seconds(), [&] { return !call.CallerLeft(); },
          [&] { stream->Write({}); });
    });
  }
};

class CacheHandlers final : public v1::CacheService::Service, Handlers {
 public:
  explicit CacheHandlers(const Handlers& shared) : Handlers(shared) {}

  Status ListCache(ServerContext* rpc, const v1::ListCacheRequest* /*request*/,
                   grpc::ServerWriter<v1::ListCacheResponse>* stream) override {
    return calls.Run("ListCache", rpc, [&](RunningCall& call) {
      const std::vector<CacheEntry> entries = engine.ListCache();
      for (auto next = entries.begin(); next != entries.end();) {
        v1::ListCacheResponse part;
        for (size_t bytes = 0; next != entries.end() && bytes < wire::kChunkBytes; ++next) {
          bytes += (*part.add_entries() = wire::Encode(*next)).ByteSizeLong();
        }
        if (!call.Write(*stream, part)) ThrowCallerLeft();
      }
    });
  }

  Status ClearCache(ServerContext* rpc, const v1::ClearCacheRequest* /*request*/,
                    v1::ClearCacheResponse* response) override {
    return calls.Run("ClearCache", rpc,
                     [&](RunningCall& /*call*/) { response->set_removed(engine.ClearCache()); });
  }
};

class ServerHandlers final : public v1::ServerService::Service, Handlers {
 public:
  explicit ServerHandlers(const Handlers& shared) : Handlers(shared) {}

  grpc::Status Status(ServerContext* rpc, const v1::StatusRequest* /*request*/,
                      v1::StatusResponse* response) override {
    return calls.Run("Status", rpc,
                     [&](RunningCall& /*call*/) { *response = wire::Encode(status()); });
  }
};

template <typename Service, typename Implementation>
NamedService Make(const Handlers& shared) {
  return {Service::service_full_name(), std::make_unique<Implementation>(shared)};
}

}  // namespace

std::vector<NamedService> MakeServices(Engine& engine, HandleTable& handles, Leases& leases,
                                       Calls& calls, std::function<ServiceStatus()> status) {
  const Handlers shared{engine, handles, leases, calls, std::move(status)};
  std::vector<NamedService> services;
  services.push_back(Make<v1::EinsumService, EinsumHandlers>(shared));
  services.push_back(Make<v1::DomainService, DomainHandlers>(shared));
  services.push_back(Make<v1::ModelService, ModelHandlers>(shared));
  services.push_back(Make<v1::RangesService, RangesHandlers>(shared));
  services.push_back(Make<v1::CompileService, CompileHandlers>(shared));
  services.push_back(Make<v1::TensorService, TensorHandlers>(shared));
  services.push_back(Make<v1::LeaseService, LeaseHandlers>(shared));
  services.push_back(Make<v1::CacheService, CacheHandlers>(shared));
  services.push_back(Make<v1::ServerService, ServerHandlers>(shared));
  return services;
}

}  // namespace einloom
