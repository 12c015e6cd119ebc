#include "server/server.h"

#include <grpcpp/impl/service_type.h>

#include <chrono>
#include <climits>
#include <mutex>
#include <vector>

#include "base/refuse.h"
#include "server/handle_table.h"
#include "server/heap_trimmer.h"
#include "server/inference_service.h"
#include "server/listener.h"
#include "server/named_models.h"
#include "server/prepare_store.h"
#include "server/services.h"
#include "wire/tensors.h"

namespace einloom {
namespace {

const ServerOptions& CheckNumbers(const ServerOptions& options) {
  const auto expect = [](std::string_view flag, auto value, bool holds, std::string_view wanted) {
    if (holds) return;
    Refuse("{} is {}, but must be {}", flag, value, wanted);
  };
  expect("--handle-ttl", options.handle_ttl_seconds, options.handle_ttl_seconds > 0,
         "more than 0 seconds");
  expect("--stall-timeout", options.stall_seconds, options.stall_seconds > 0,
         "more than 0 seconds");
  expect("--drain-timeout", options.drain_seconds, options.drain_seconds >= 0, "0 seconds or more");
  expect("--max-calls", options.max_calls, options.max_calls > 0, "1 or more");
  expect("--max-handles", options.max_handles, options.max_handles > 0, "1 or more");
  expect(
      "--max-message-size", options.max_message_bytes,
      options.max_message_bytes >= wire::kLeastMessageBytes && options.max_message_bytes <= INT_MAX,
      "at least 2 MiB and under 2 GiB");
  return options;
}

HandleLimits HandleLimitsOf(const ServerOptions& options, const MemoryBudget& budget) {
  return {std::chrono::duration<double>(options.handle_ttl_seconds), options.max_handles,
          options.max_handle_bytes > 0 ? options.max_handle_bytes : budget.limit() / 4 * 3};
}

std::vector<ModelPath> ModelsOf(const ServerOptions& options) {
  if (options.models_folder.empty()) return {};
  std::vector<ModelPath> models = ListModels(options.models_folder);
  if (models.empty() && options.engine.on_warning) {
    options.engine.on_warning(options.models_folder +
                              " has no NAME.onnx, nor NAME/VERSION/model.onnx, to serve");
  }
  return models;
}

}  // namespace

struct Server::Impl {
  explicit Impl(const ServerOptions& options)
      : drain_time(std::min<std::chrono::duration<double>>(
            std::chrono::duration<double>(options.drain_seconds), std::chrono::years(1))),
        engine(options.engine),
        handles(engine.budget(), HandleLimitsOf(options, engine.budget())),
        leases(engine.budget(), handles,
               {options.max_calls, options.engine.max_queued,
                std::chrono::duration<double>(options.stall_seconds)}),
        calls(options, engine.budget(), handles, leases) {}

  const std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  const std::chrono::duration<double> drain_time;
  Engine engine;
  HeapTrimmer trimmer{engine.budget()};
  NamedModels models;
  HandleTable handles;
  Leases leases;
  Calls calls;
  std::vector<NamedService> services;
  std::unique_ptr<Listener> listener;
  std::once_flag drained;
};

Server::Server(const ServerOptions& options) {
  // Before the engine, so that a wrong address or certificate leaves the store alone.
  auto listener = std::make_unique<Listener>(CheckNumbers(options));
  const std::vector<ModelPath> models = ModelsOf(options);
  impl_ = std::make_unique<Impl>(options);
  PrepareStore(impl_->engine, options.domains_folder);
  // After the domains, whose operators they may use.
  impl_->models = NamedModels(models, impl_->engine, {.is_cancelled = options.is_start_cancelled});
  impl_->calls.NoteLastingMemory();
  impl_->services = MakeServices(impl_->engine, impl_->handles, impl_->leases, impl_->calls,
                                 [this] { return Status(); });
  impl_->services.push_back(
      MakeInferenceService(impl_->models, impl_->engine.budget(), impl_->calls));
  impl_->listener = std::move(listener);
  impl_->listener->Start(impl_->services);
}

Server::~Server() { Drain(); }

const std::string& Server::address() const { return impl_->listener->address(); }

ServiceStatus Server::Status() const {
  const std::chrono::duration<double> uptime = std::chrono::steady_clock::now() - impl_->start;
  ServiceStatus status = impl_->engine.Status();
  const int64_t waiting = impl_->leases.queued();
  status.queued += waiting;
  status.uptime_seconds = uptime.count();
  status.calls = impl_->calls.count() + waiting;
  status.handles = impl_->handles.count();
  status.handle_bytes = impl_->handles.bytes();
  return status;
}

void Server::Sweep() {
  impl_->handles.Sweep();
  impl_->leases.Sweep();
  impl_->calls.CancelStalled();
  impl_->trimmer.Sweep();
}

void Server::Drain() {
  std::call_once(impl_->drained, [this] {
    using Clock = std::chrono::system_clock;
    impl_->listener->Stop(
        Clock::now() + std::chrono::duration_cast<Clock::duration>(impl_->drain_time),
        [this] { return impl_->calls.count() > 0; });
  });
}

void Server::CancelCalls() { impl_->calls.CancelAll(); }

}  // namespace einloom
