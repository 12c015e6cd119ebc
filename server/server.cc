#include "server/server.h"

#include <fmt/format.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <climits>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/core/error.h"
#include "server/handle_table.h"
#include "server/prepare_store.h"
#include "server/services.h"
#include "server/socket_claim.h"
#include "server/wire/address.h"
#include "server/wire/grpc_lifetime.h"
#include "server/wire/tensors.h"

namespace einloom {
namespace {

wire::Address ParseListenAddress(const std::string& text) {
  wire::Address address = wire::ParseAddress(text);
  if (!wire::IsLocal(address)) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("won't listen on {:?}, since calls are not authenticated; use a "
                            "loopback address, such as 127.0.0.1:{}, or unix:PATH",
                            text, address.port));
  }
  // Given the name, gRPC would be content with one of its addresses, so a second daemon could start
  // on the other.
  if (address.host == "localhost") address.host = "127.0.0.1";
  return address;
}

const ServerOptions& CheckNumbers(const ServerOptions& options) {
  const auto expect = [](std::string_view flag, auto value, bool holds, std::string_view wanted) {
    if (holds) return;
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("{} is {}, but must be {}", flag, value, wanted));
  };
  expect("--handle-ttl", options.handle_ttl_seconds, options.handle_ttl_seconds > 0,
         "more than 0 seconds");
  expect("--stall-timeout", options.stall_seconds, options.stall_seconds > 0,
         "more than 0 seconds");
  expect("--drain-timeout", options.drain_seconds, options.drain_seconds >= 0, "0 seconds or more");
  expect("--max-calls", options.max_calls, options.max_calls > 0, "1 or more");
  expect("--max-handles", options.max_handles, options.max_handles > 0, "1 or more");
  expect("--max-message-size", options.max_message_bytes,
         options.max_message_bytes >= 2 * wire::kChunkBytes && options.max_message_bytes <= INT_MAX,
         "at least 2 MiB and under 2 GiB");
  return options;
}

HandleLimits HandleLimitsOf(const ServerOptions& options, const MemoryBudget& budget) {
  return {std::chrono::duration<double>(options.handle_ttl_seconds), options.max_handles,
          options.max_handle_bytes > 0 ? options.max_handle_bytes : budget.limit() / 4 * 3};
}

}  // namespace

struct Server::Impl {
  explicit Impl(const ServerOptions& options)
      : drain_time(std::min<std::chrono::duration<double>>(
            std::chrono::duration<double>(options.drain_seconds), std::chrono::years(1))),
        engine(options.engine),
        handles(engine.budget(), HandleLimitsOf(options, engine.budget())),
        calls(options) {}

  const std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  const std::chrono::duration<double> drain_time;
  Engine engine;
  HandleTable handles;
  Calls calls;
  std::vector<NamedService> services = MakeServices(engine, handles, calls);
  std::unique_ptr<grpc::Server> server;
  std::string address;
  std::once_flag drained;
};

Server::Server(const ServerOptions& options) {
  wire::Address address = ParseListenAddress(options.listen);
  impl_ = std::make_unique<Impl>(CheckNumbers(options));
  PrepareStore(impl_->engine, options.domains_folder);

  wire::KeepGrpcRunning();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  // Two daemons that shared a port would each know only some of the handles.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(static_cast<int>(options.max_message_bytes));
  builder.AddListeningPort(wire::GrpcAddress(address), grpc::InsecureServerCredentials(),
                           &address.port);
  for (const NamedService& named : impl_->services) builder.RegisterService(named.service.get());

  std::optional<SocketClaim> claim;
  if (!address.socket_path.empty()) claim.emplace(address.socket_path);
  impl_->server = builder.BuildAndStart();
  if (!impl_->server) {
    throw Error(ErrorCode::kUnavailable,
                fmt::format("can't listen on {}: it is in use or not permitted; choose another "
                            "address with --listen",
                            options.listen));
  }
  for (const NamedService& named : impl_->services) {
    impl_->server->GetHealthCheckService()->SetServingStatus(named.name, true);
  }
  impl_->address = wire::FormatAddress(address);
}

Server::~Server() { Drain(); }

const std::string& Server::address() const { return impl_->address; }

ServiceStatus Server::Status() const {
  const std::chrono::duration<double> uptime = std::chrono::steady_clock::now() - impl_->start;
  return {impl_->engine.Status(), uptime.count(), impl_->calls.count(), impl_->handles.count(),
          impl_->handles.bytes()};
}

void Server::Sweep() {
  impl_->handles.Sweep();
  impl_->calls.CancelStalled();
}

void Server::Drain() {
  std::call_once(impl_->drained, [this] {
    using Clock = std::chrono::system_clock;
    impl_->server->GetHealthCheckService()->Shutdown();
    impl_->server->Shutdown(Clock::now() +
                            std::chrono::duration_cast<Clock::duration>(impl_->drain_time));
  });
}

void Server::CancelCalls() { impl_->calls.CancelAll(); }

}  // namespace einloom
