// The Service that calls an einloomd. It hides how tensors travel: small ones go inside the
// request, and large ones are uploaded first and released afterwards, however the call ends. Work
// that takes the daemon's memory runs under a lease, and starts over if it is told to wait its
// turn.
#include <chrono>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "base/refuse.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/lease.h"
#include "einloom/v1/cache.grpc.pb.h"
#include "einloom/v1/compile.grpc.pb.h"
#include "einloom/v1/domain.grpc.pb.h"
#include "einloom/v1/einsum.grpc.pb.h"
#include "einloom/v1/model.grpc.pb.h"
#include "einloom/v1/ranges.grpc.pb.h"
#include "einloom/v1/server.grpc.pb.h"
#include "einloom/v1/tensor.grpc.pb.h"
#include "engine/contract/call_layout.h"
#include "wire/compile.h"
#include "wire/domains.h"
#include "wire/lease_headers.h"
#include "wire/messages.h"
#include "wire/models.h"
#include "wire/ranges.h"
#include "wire/tensors.h"

namespace einloom {
namespace {

constexpr std::chrono::seconds kReleaseTimeout{2};
// So that any daemon takes it. The other half of a request is for its subscripts, shapes and path.
constexpr int64_t kMaxInlineBytes = wire::kLeastMessageBytes / 2;

// It ignores the caller's deadline, which may be the reason that we are here. If it fails, the
// handles expire by themselves.
template <typename Stub>
void TryRelease(Stub& stub, const Connection& connection, const v1::ReleaseRequest& request) {
  // With no deadline it would take the connection's timeout, and Rpc throws if that has passed.
  CallContext unstoppable;
  unstoppable.deadline = std::chrono::steady_clock::time_point::max();
  Rpc call(connection, unstoppable);
  call.rpc()->set_deadline(std::chrono::system_clock::now() + kReleaseTimeout);
  v1::ReleaseResponse response;
  stub.Release(call.rpc(), request, &response);
}

// An older daemon ignores the fields that it doesn't know, and so answers another question.
void CheckUnderstood(bool has_semiring, bool has_gradients) {
  if (has_semiring && has_gradients) return;
  Refuse("the daemon is too old to have {}; upgrade it", has_semiring ? "gradients" : "semirings");
}

// One try at a piece of work, with the tensors that it sends and receives. It releases their
// handles when it ends.
class Transfer {
 public:
  Transfer(v1::TensorService::Stub& stub, const Connection& connection, const CallContext& context,
           MemoryBudget& budget, Lease& lease)
      : stub_(stub), connection_(connection), context_(context), budget_(budget), lease_(lease) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  ~Transfer() {
    if (!held_.handles().empty() && !lease_.aborted()) TryRelease(stub_, connection_, held_);
  }

  // Makes one RPC of the work. `run` is given its context, and returns its status.
  void Call(const std::function<grpc::Status(grpc::ClientContext*)>& run) {
    Rpc call(connection_, context_);
    lease_.Cover(call);
    const grpc::Status status = run(call.rpc());
    if (status.error_code() == grpc::ABORTED) lease_.Abort();
    call.Check(status);
  }

  template <typename Stub, typename Request, typename Response>
  Response Invoke(Stub& stub,
                  grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                  const Request& request) {
    Response response;
    Call([&](grpc::ClientContext* rpc) { return (stub.*method)(rpc, request, &response); });
    return response;
  }

  // Makes an RPC that takes `first` and then a model's files. `take` gets each answer.
  template <typename Stub, typename Request, typename Response>
  void Stream(Stub& stub,
              std::unique_ptr<grpc::ClientReaderWriter<Request, Response>> (Stub::*method)(
                  grpc::ClientContext*),
              const Request& first, std::span<const wire::ModelFile> files, const auto& take) {
    Call([&](grpc::ClientContext* rpc) {
      const auto stream = (stub.*method)(rpc);
      const auto write = [&](const Request& message) { return stream->Write(message); };
      // If the stream closes early, the status says why.
      if (write(first) && wire::WritePieces<Request>(files, write)) stream->WritesDone();
      for (Response part; stream->Read(&part);) take(part);
      return stream->Finish();
    });
  }

  // The same, but the answers that are pieces of a model are returned.
  wire::ModelAssembler StreamModel(auto& stub, auto method, const auto& first,
                                   std::span<const wire::ModelFile> files, const auto& take) {
    wire::ModelAssembler written(budget_);
    Stream(stub, method, first, files, [&](const auto& part) {
      if (part.has_piece()) {
        written.Add(part.piece());
      } else {
        take(part);
      }
    });
    return written;
  }

  wire::SendTensor sender() { return std::bind_front(&Transfer::Send, this); }
  wire::ReceiveTensor receiver() { return std::bind_front(&Transfer::Receive, this); }

  // All results are held before any is received, so that a failure releases them all.
  void Hold(const v1::Tensor& message) {
    if (!message.handle().empty()) held_.add_handles(message.handle());
  }

 private:
  Tensor Receive(const v1::Tensor& message) {
    if (message.handle().empty()) return wire::DecodeInline(message, budget_);
    v1::DownloadRequest request;
    request.set_handle(message.handle());
    lease_.Hold();
    wire::TensorAssembler assembler(budget_);
    Call([&](grpc::ClientContext* rpc) {
      const auto stream = stub_.Download(rpc, request);
      assembler.ReadChunks<v1::DownloadResponse>(*stream);
      return stream->Finish();
    });
    return assembler.Finish();
  }

  v1::Tensor Send(const Tensor& tensor) {
    CheckTensor(tensor, "a tensor");  // It is read here before the engine could refuse it.
    const int64_t bytes = ByteSize(tensor.dtype, tensor.shape);
    if (bytes <= wire::kChunkBytes && inline_bytes_ + bytes <= kMaxInlineBytes) {
      inline_bytes_ += bytes;
      return wire::EncodeAsBytes(ToRowMajor(tensor, &budget_));
    }
    for (const auto& [sent, message] : uploaded_) {
      if (sent.data == tensor.data && sent.dtype == tensor.dtype && sent.shape == tensor.shape &&
          sent.strides == tensor.strides) {
        return message;
      }
    }
    return uploaded_.emplace_back(tensor, Upload(ToRowMajor(tensor, &budget_))).second;
  }

  v1::Tensor Upload(const Tensor& tensor) {
    lease_.Hold();
    v1::UploadResponse response;
    Call([&](grpc::ClientContext* rpc) {
      const auto stream = stub_.Upload(rpc, &response);
      // If the stream closes early, the status says why.
      if (wire::WriteChunks<v1::UploadRequest>(tensor, *stream)) stream->WritesDone();
      return stream->Finish();
    });
    Hold(response.tensor());
    return response.tensor();
  }

  v1::TensorService::Stub& stub_;
  const Connection& connection_;
  const CallContext& context_;
  MemoryBudget& budget_;
  Lease& lease_;
  int64_t inline_bytes_ = 0;
  std::vector<std::pair<Tensor, v1::Tensor>> uploaded_;  // So that a repeated operand goes once.
  v1::ReleaseRequest held_;
};

// Notes, while it lives, the lease under which this thread makes all its calls to a client.
class Piece {
 public:
  Piece(const Service& client, Lease& lease)
      : client_(client), lease_(lease), outer_(std::exchange(innermost, this)) {}
  Piece(const Piece&) = delete;
  Piece& operator=(const Piece&) = delete;
  ~Piece() { innermost = outer_; }

  static Lease* LeaseOf(const Service& client) {
    const Piece* piece = innermost;
    while (piece != nullptr && &piece->client_ != &client) piece = piece->outer_;
    return piece == nullptr ? nullptr : &piece->lease_;
  }

 private:
  static inline thread_local const Piece* innermost = nullptr;

  const Service& client_;
  Lease& lease_;
  const Piece* const outer_;
};

class RemoteClient final : public Service {
  // Calls `work` with a Transfer, as a piece of work of its own or within a larger one.
  template <typename Work>
  auto InTurn(const CallContext& context, const Work& work) {
    std::invoke_result_t<Work, Transfer&> result;
    AsOnePiece(context, [&] {
      Transfer transfer(tensors_, connection_, context, budget_, *Piece::LeaseOf(*this));
      result = work(transfer);
    });
    return result;
  }

 public:
  RemoteClient(const std::string& address, const ConnectOptions& options)
      : connection_(address, options),
        einsum_(connection_.channel()),
        domains_(connection_.channel()),
        models_(connection_.channel()),
        ranges_(connection_.channel()),
        compiler_(connection_.channel()),
        tensors_(connection_.channel()),
        leases_(connection_.channel()),
        cache_(connection_.channel()),
        server_(connection_.channel()) {}

  PlanResult Plan(const PlanRequest& request, const CallContext& context) override {
    return wire::Decode(Invoke(einsum_, &EinsumStub::Plan, wire::Encode(request), context));
  }

  ContractResult Contract(const ContractRequest& request, const CallContext& context) override {
    if (request.out) {
      CheckTensor(*request.out, "`out`");
      CheckElementsApart(*request.out);
    }
    return InTurn(context, [&](Transfer& transfer) {
      const v1::ContractRequest sent = wire::Encode(request, transfer.sender());
      const v1::ContractResponse response = transfer.Invoke(einsum_, &EinsumStub::Contract, sent);
      transfer.Hold(response.result());
      for (const v1::Tensor& gradient : response.gradients()) transfer.Hold(gradient);
      CheckUnderstood(response.semiring() == sent.semiring(),
                      response.gradients_size() == sent.gradients().wrt_size());
      // The result arrives whole before `out` is touched, so a failed call leaves that as it was.
      ContractResult result = wire::Decode(response, transfer.receiver());
      if (!request.out) return result;
      if (result.tensor.dtype != request.out->dtype || result.tensor.shape != request.out->shape)
        throw Error(ErrorCode::kInternal, "the daemon's result has another type or shape than out");
      CopyElements(std::exchange(result.tensor, *request.out), *request.out);
      return result;
    });
  }

  BenchmarkResult Benchmark(const BenchmarkRequest& request, const CallContext& context) override {
    return InTurn(context, [&](Transfer& transfer) {
      const v1::BenchmarkRequest sent = wire::Encode(request);
      const v1::BenchmarkResponse response = transfer.Invoke(einsum_, &EinsumStub::Benchmark, sent);
      CheckUnderstood(response.semiring() == sent.semiring(),
                      response.gradients() == sent.gradients());
      return wire::Decode(response);
    });
  }

  Registration CheckDomain(const v1::DomainSpec& spec, const CallContext& context) override {
    return Register(spec, /*check_only=*/true, context);
  }

  Registration RegisterDomain(const v1::DomainSpec& spec, const CallContext& context) override {
    return Register(spec, /*check_only=*/false, context);
  }

  std::vector<DomainInfo> ListDomains() override {
    const v1::ListDomainsResponse response =
        Invoke(domains_, &DomainStub::ListDomains, v1::ListDomainsRequest(), {});
    std::vector<DomainInfo> domains;
    for (const v1::DomainInfo& info : response.domains()) domains.push_back(wire::Decode(info));
    return domains;
  }

  RegisteredDomain GetDomain(const DomainRef& domain) override {
    v1::GetDomainRequest request;
    *request.mutable_domain() = wire::Encode(domain);
    return wire::Decode(Invoke(domains_, &DomainStub::GetDomain, request, {}));
  }

  int64_t RemoveDomain(const std::string& name) override {
    v1::RemoveDomainRequest request;
    request.set_name(wire::CheckUtf8(name, "the domain"));
    return Invoke(domains_, &DomainStub::RemoveDomain, request, {}).removed();
  }

  DomainExport ExportDomain(const std::string& name) override {
    v1::ExportDomainRequest request;
    request.set_name(wire::CheckUtf8(name, "the domain"));
    return wire::Decode(Invoke(domains_, &DomainStub::ExportDomain, request, {}));
  }

  DomainImport ImportDomain(const DomainExport& domain, const CallContext& context) override {
    return wire::Decode(Invoke(domains_, &DomainStub::ImportDomain, wire::Encode(domain), context));
  }

  InferResult Infer(const InferRequest& request, const CallContext& context) override {
    return InTurn(context, [&](Transfer& transfer) {
      return wire::Decode(
          transfer.Invoke(domains_, &DomainStub::Infer, wire::Encode(request, transfer.sender())));
    });
  }

  GenerateResult Generate(const GenerateRequest& request, const CallContext& context) override {
    return wire::Decode(Invoke(domains_, &DomainStub::Generate, wire::Encode(request), context));
  }

  CallResult Call(const CallRequest& request, const CallContext& context) override {
    return InTurn(context, [&](Transfer& transfer) {
      const v1::CallResponse response =
          transfer.Invoke(domains_, &DomainStub::Call, wire::Encode(request, transfer.sender()));
      for (const v1::Tensor& message : response.results()) transfer.Hold(message);
      return wire::Decode(response, transfer.receiver());
    });
  }

  std::shared_ptr<const LoadedModel> LoadModel(const ModelSource& source,
                                               const CallContext& context) override {
    const std::vector<wire::ModelFile> files = wire::FilesOf(source);
    Lease* const owner = Piece::LeaseOf(*this);
    if (owner != nullptr) owner->Hold();
    return InTurn(context, [&](Transfer& transfer) {
      v1::LoadResponse response;
      transfer.Call([&](grpc::ClientContext* rpc) {
        if (owner == nullptr) rpc->AddMetadata(wire::kKeepHeader, "1");
        const auto stream = models_.Load(rpc, &response);
        const auto write = [&](const v1::LoadRequest& chunk) { return stream->Write(chunk); };
        if (wire::WriteChunks(files, write)) stream->WritesDone();
        return stream->Finish();
      });
      return std::make_shared<RemoteModel>(*this, response);
    });
  }

  OptimizedModel OptimizeModel(const ModelSource& source, const RewriteOptions& options,
                               const CallContext& context) override {
    const std::vector<wire::ModelFile> files = wire::FilesOf(source);
    v1::OptimizeRequest first;
    *first.mutable_options() = wire::Encode(options);
    return InTurn(context, [&](Transfer& transfer) {
      std::vector<EinsumReport> nodes;
      const auto take = [&](const v1::OptimizeResponse& part) {
        if (part.has_node()) nodes.push_back(wire::Decode(part.node()));
      };
      OptimizedModel result =
          transfer.StreamModel(models_, &ModelStub::Optimize, first, files, take).FinishWritten();
      result.nodes = std::move(nodes);
      return result;
    });
  }

  CompiledCode Compile(const CompileRequest& request, const CallContext& context) override {
    const auto files =
        request.model ? wire::FilesOf(*request.model) : std::vector<wire::ModelFile>();
    return InTurn(context, [&](Transfer& transfer) {
      v1::CompileRequest first;
      *first.mutable_options() = wire::Encode(request, transfer.sender());
      wire::CodeAssembler code(budget());
      transfer.Stream(compiler_, &CompileStub::Compile, first, files,
                      [&](const v1::CompileResponse& part) { code.Add(part); });
      return code.Finish();
    });
  }

  AbstractResult Abstract(const AbstractRequest& request, const CallContext& context) override {
    return InTurn(context, [&](Transfer& transfer) {
      return wire::Decode(transfer.Invoke(ranges_, &RangesStub::Abstract,
                                          wire::Encode(request, transfer.sender())));
    });
  }

  AnalysedModel AnalyseRanges(const ModelSource& source, const RangesRequest& request,
                              const CallContext& context) override {
    const std::vector<wire::ModelFile> files = wire::FilesOf(source);
    return InTurn(context, [&](Transfer& transfer) {
      v1::AnalyseRequest first;
      *first.mutable_options() = wire::Encode(request, transfer.sender());
      v1::RangesResult result;
      const auto take = [&](const v1::AnalyseResponse& part) {
        result.MergeFrom(part.result());
        for (const v1::Tensor* array : wire::WitnessesOf(part.result())) transfer.Hold(*array);
      };
      auto converted = transfer.StreamModel(ranges_, &RangesStub::Analyse, first, files, take);
      AnalysedModel analysed{wire::Decode(result, transfer.receiver())};
      if (request.convert) analysed.converted = converted.FinishWritten();
      return analysed;
    });
  }

  std::vector<CacheEntry> ListCache() override {
    const CallContext context;
    Rpc call(connection_, context);
    const auto stream = cache_.ListCache(call.rpc(), {});
    std::vector<CacheEntry> entries;
    for (v1::ListCacheResponse part; stream->Read(&part);) {
      for (const v1::CacheEntry& entry : part.entries()) entries.push_back(wire::Decode(entry));
    }
    call.Check(stream->Finish());
    return entries;
  }

  int64_t ClearCache() override {
    return Invoke(cache_, &CacheStub::ClearCache, v1::ClearCacheRequest(), {}).removed();
  }

  ServiceStatus Status() override {
    return wire::Decode(Invoke(server_, &ServerStub::Status, v1::StatusRequest(), {}));
  }

  void AsOnePiece(const CallContext& context, const std::function<void()>& work) override {
    if (Piece::LeaseOf(*this) != nullptr) return work();
    Lease lease(leases_, connection_, context);
    const Piece piece(*this, lease);
    lease.Run(work);
  }

  MemoryBudget& budget() override { return budget_; }

 private:
  using EinsumStub = v1::EinsumService::Stub;
  using DomainStub = v1::DomainService::Stub;
  using ModelStub = v1::ModelService::Stub;
  using CompileStub = v1::CompileService::Stub;
  using RangesStub = v1::RangesService::Stub;
  using CacheStub = v1::CacheService::Stub;
  using ServerStub = v1::ServerService::Stub;

  // A handle, which it releases when it ends.
  class RemoteModel final : public LoadedModel {
   public:
    RemoteModel(RemoteClient& client, const v1::LoadResponse& loaded)
        : client_(client), signature_(wire::Decode(loaded)) {
      held_.add_handles(loaded.handle());
    }
    RemoteModel(const RemoteModel&) = delete;
    RemoteModel& operator=(const RemoteModel&) = delete;
    ~RemoteModel() override { TryRelease(client_.models_, client_.connection_, held_); }

    const ModelSignature& signature() const override { return signature_; }
    RunResult Run(const RunRequest& request, const CallContext& context) const override {
      return client_.Run(held_.handles(0), request, context);
    }

   private:
    RemoteClient& client_;
    const ModelSignature signature_;
    v1::ReleaseRequest held_;
  };

  RunResult Run(const std::string& handle, const RunRequest& request, const CallContext& context) {
    return InTurn(context, [&](Transfer& transfer) {
      v1::RunRequest message = wire::Encode(request, transfer.sender());
      message.set_handle(handle);
      const v1::RunResponse response = transfer.Invoke(models_, &ModelStub::Run, message);
      for (const v1::NamedTensor& output : response.outputs()) transfer.Hold(output.tensor());
      return wire::Decode(response, transfer.receiver());
    });
  }

  Registration Register(const v1::DomainSpec& spec, bool check_only, const CallContext& context) {
    v1::RegisterDomainRequest request;
    *request.mutable_spec() = spec;
    request.set_check_only(check_only);
    return wire::Decode(Invoke(domains_, &DomainStub::RegisterDomain, request, context));
  }

  template <typename Stub, typename Request, typename Response>
  Response Invoke(Stub& stub,
                  grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                  const Request& request, const CallContext& context) {
    Rpc call(connection_, context);
    Response response;
    call.Check((stub.*method)(call.rpc(), request, &response));
    return response;
  }

  const Connection connection_;
  EinsumStub einsum_;
  DomainStub domains_;
  ModelStub models_;
  RangesStub ranges_;
  CompileStub compiler_;
  v1::TensorService::Stub tensors_;
  v1::LeaseService::Stub leases_;
  CacheStub cache_;
  ServerStub server_;
  MemoryBudget budget_;
};

}  // namespace

std::unique_ptr<Service> ConnectClient(const std::string& address, const ConnectOptions& options) {
  return std::make_unique<RemoteClient>(address, options);
}

}  // namespace einloom
