#include "einloom/client.h"

#include <cstdio>
#include <limits>
#include <utility>

#include "base/refuse.h"
#include "client/cpp/api/finish_at_exit.h"
#include "client/cpp/api/tensors.h"
#include "client/cpp/client.h"
#include "wire/token_file.h"

namespace einloom {
namespace {

constexpr SettingNames kSettingNames = {.address = "Connect",
                                        .tls = "DaemonOptions::tls",
                                        .ca_file = "DaemonOptions::tls_ca",
                                        .ca_file_with_value = "DaemonOptions::tls_ca",
                                        .token = "DaemonOptions::token",
                                        .insecure = "DaemonOptions::insecure"};

void PrintWarning(const std::string& message) {
  std::fprintf(stderr, "einloom: warning: %s\n", message.c_str());
}

std::string TokenOf(const DaemonOptions& options) {
  if (options.token) {
    wire::CheckToken(*options.token, kSettingNames.token);
    return *options.token;
  }
  const std::vector<std::string> tokens = wire::ReadTokens(std::nullopt);
  return tokens.empty() ? "" : tokens.front();
}

ContractRequest RequestOf(const Subscripts& subscripts, const std::vector<TensorView>& operands,
                          const EinsumOptions& options) {
  if (options.dtype) CheckDType(*options.dtype);
  ContractRequest request{.subscripts = subscripts,
                          .result_dtype = options.dtype,
                          .alpha = options.alpha,
                          .beta = options.beta,
                          .options = {.memory_limit_bytes = options.memory_limit_bytes}};
  request.operands.reserve(operands.size());
  for (const TensorView& operand : operands) request.operands.push_back({TensorOf(operand)});
  for (const int position : options.conjugate) {
    if (position < 0 || position >= std::ssize(operands)) {
      Refuse("einsum: `conjugate` names operand {}, but there are {}, counted from 0", position,
             operands.size());
    }
    request.operands[position].conjugate = true;
  }
  if (options.order) {
    request.options.path = options.order->path;
    for (const auto& [label, block] : options.order->sliced) {
      request.options.sliced.push_back({label, block});
    }
  }
  return request;
}

// A loaded model must not outlive its service, so the pointer that is returned owns both.
std::shared_ptr<const LoadedModel> Load(const std::shared_ptr<Service>& service,
                                        const ModelSource& source, const CallContext& context) {
  struct Both {
    std::shared_ptr<Service> service;
    std::shared_ptr<const LoadedModel> model;  // Last, so that it goes first.
  };
  const auto both = std::make_shared<Both>(Both{service, service->LoadModel(source, context)});
  return {both, both->model.get()};
}

}  // namespace

Client::Client(std::shared_ptr<Service> service) : service_(std::move(service)) {}

Client Client::Local(const LocalOptions& options) {
  if (options.memory_budget_bytes < 0) {
    Refuse("the memory budget is {} bytes; give a positive number, or 0 for the default",
           options.memory_budget_bytes);
  }
  // The caller gives deadlines, so there is no call for a default one.
  auto engine = std::make_shared<Engine>(
      EngineOptions{.store_path = options.store.value_or(DefaultStorePath()),
                    .threads = options.threads,
                    .memory_budget_bytes = options.memory_budget_bytes,
                    .on_warning = options.on_warning ? options.on_warning : PrintWarning,
                    .default_timeout_seconds = std::numeric_limits<double>::infinity(),
                    .keeps_quick_plans = false});
  FinishAtExit(engine);
  return Client(std::move(engine));
}

Client Client::Connect(const std::string& address, const DaemonOptions& options) {
  // As from a variable that is not set. To ConnectClient, it would mean no TLS.
  if (options.tls_ca == "") Refuse("{} names no file", kSettingNames.ca_file);
  return Client(ConnectClient(address, {.tls = options.tls,
                                        .ca_file = options.tls_ca.value_or(""),
                                        .token = TokenOf(options),
                                        .insecure = options.insecure,
                                        .names = kSettingNames}));
}

OwnedTensor Client::Contract(const Subscripts& subscripts, const std::vector<TensorView>& operands,
                             const EinsumOptions& options, const CallContext& context) const {
  if (options.beta != 0.0) Refuse("einsum: beta scales `out`, so it needs ContractInto");
  return OwnResult(service_->Contract(RequestOf(subscripts, operands, options), context).tensor);
}

void Client::ContractInto(const MutableTensorView& out, const Subscripts& subscripts,
                          const std::vector<TensorView>& operands, const EinsumOptions& options,
                          const CallContext& context) const {
  ContractRequest request = RequestOf(subscripts, operands, options);
  request.out = TensorOf(out);
  service_->Contract(request, context);
}

EinsumPlan Client::Plan(const Subscripts& subscripts, const std::vector<Shape>& shapes,
                        const PlanningOptions& options, const CallContext& context) const {
  CheckDType(options.dtype);
  const PlanRequest request{.subscripts = subscripts,
                            .shapes = shapes,
                            .dtype = options.dtype,
                            .options = {.search_seconds = options.search_seconds,
                                        .memory_limit_bytes = options.memory_limit_bytes},
                            .format = options.describe ? PlanFormat::kText : PlanFormat::kNone};
  PlanResult found = service_->Plan(request, context);
  EinsumPlan plan{.order = {.path = std::move(found.path)},
                  .shape = std::move(found.shape),
                  .multiply_adds = found.multiply_adds,
                  .peak_bytes = found.peak_bytes,
                  .slices = found.slices,
                  .description = std::move(found.drawing)};
  for (const auto& [label, block] : found.sliced) plan.order.sliced.push_back({label, block});
  return plan;
}

OnnxModel Client::LoadModel(const std::string& path, const CallContext& context) const {
  const ModelSource source = OpenModel(path);
  try {
    return OnnxModel(Load(service_, source, context));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    Refuse("{}: {}", path, error.what());
  }
}

OnnxModel Client::LoadModel(std::span<const std::byte> bytes, const CallContext& context) const {
  const auto copy =
      std::make_shared<std::string>(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return OnnxModel(Load(service_, {.file = {*copy, copy}}, context));
}

}  // namespace einloom
