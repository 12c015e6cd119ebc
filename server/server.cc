#include "server/server.h"

#include <fmt/format.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <optional>
#include <vector>

#include "engine/core/error.h"
#include "server/handle_table.h"
#include "server/services.h"
#include "server/socket_claim.h"
#include "server/wire/address.h"
#include "server/wire/grpc_lifetime.h"
#include "server/wire/tensors.h"

namespace einloom {
namespace {

constexpr std::chrono::seconds kShutdownGrace{1};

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

std::chrono::duration<double> CheckTtl(double seconds) {
  if (seconds > 0) return std::chrono::duration<double>(seconds);
  throw Error(ErrorCode::kInvalidArgument,
              fmt::format("--handle-ttl is {}, but must be more than 0 seconds", seconds));
}

}  // namespace

struct Server::Impl {
  explicit Impl(const ServerOptions& options)
      : engine(options.engine), handles(engine.budget(), CheckTtl(options.handle_ttl_seconds)) {}

  Engine engine;
  HandleTable handles;
  std::vector<NamedService> services = MakeServices(engine, handles);
  std::unique_ptr<grpc::Server> server;
  std::string address;
};

Server::Server(const ServerOptions& options) {
  wire::Address address = ParseListenAddress(options.listen);
  impl_ = std::make_unique<Impl>(options);

  wire::KeepGrpcRunning();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  // Two daemons that shared a port would each know only some of the handles.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(wire::kMaxRequestBytes);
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

Server::~Server() {
  impl_->server->GetHealthCheckService()->Shutdown();
  impl_->server->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
}

const std::string& Server::address() const { return impl_->address; }

void Server::Sweep() { impl_->handles.Sweep(); }

}  // namespace einloom
