#include "server/listener.h"

#include <fmt/format.h>
#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/server_interceptor.h>

#include <future>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/refuse.h"
#include "health.pb.h"
#include "server/socket_claim.h"
#include "wire/grpc_lifetime.h"

namespace einloom {
namespace {

namespace hooks = grpc::experimental;

constexpr int kPingAfterMs = 10'000;
// An idle client in gRPC's C core looks at its sockets only every 5 s.
constexpr int kPingTimeoutMs = 20'000;
constexpr int kShortestClientPingMs = 5'000;
constexpr int kHandshakeTimeoutMs = 10'000;
constexpr int kMaxHealthRequestBytes = 4096;

wire::Address ParseListenAddress(const std::string& text) {
  wire::Address address = wire::ParseAddress(text);
  // Given the name, gRPC would be content with one of its addresses, so a second daemon could start
  // on the other.
  if (address.host == "localhost") address.host = "127.0.0.1";
  return address;
}

std::optional<wire::Address> HealthAddressOf(const ServerOptions& options) {
  if (options.health_listen.empty()) return std::nullopt;
  return ParseListenAddress(options.health_listen);
}

std::optional<wire::TlsIdentity> IdentityOf(const ServerOptions& options) {
  if (options.tls_certificate_file.empty() != options.tls_key_file.empty()) {
    Refuse("TLS needs both --tls-cert and --tls-key");
  }
  if (options.tls_key_file.empty()) return std::nullopt;
  return wire::ReadTlsIdentity(options.tls_certificate_file, options.tls_key_file);
}

void CheckProtected(const std::string& address, bool has_tls, bool has_token) {
  if (has_tls && has_token) return;
  Refuse(
      "won't listen on {:?} without {}{}{}, since it is not on loopback or a "
      "Unix socket; if the network is protected by other means, give --insecure",
      address, has_tls ? "" : "TLS (--tls-cert and --tls-key)", has_tls || has_token ? "" : " and ",
      has_token ? "" : "a token (--token-file or EINLOOM_TOKEN)");
}

// Null if there is no identity.
std::shared_ptr<grpc::ServerCredentials> TlsCredentialsOf(
    const std::optional<wire::TlsIdentity>& identity) {
  if (!identity) return nullptr;
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({identity->key, identity->certificates});
  return grpc::SslServerCredentials(tls);
}

// Reflection tells nothing secret, but each of its streams holds a thread for as long as its caller
// likes. The handler is gRPC's, so the token is checked on the way to it.
class ReflectionGuard final : public hooks::ServerInterceptorFactoryInterface {
 public:
  explicit ReflectionGuard(const Tokens& tokens) : tokens_(tokens) {}

  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* call) override {
    const bool is_reflection = std::string_view(call->method()).starts_with("/grpc.reflection.");
    return is_reflection ? new Check(tokens_, *call->server_context()) : nullptr;
  }

 private:
  class Check final : public hooks::Interceptor {
   public:
    Check(const Tokens& tokens, grpc::ServerContextBase& rpc) : tokens_(tokens), rpc_(rpc) {}

    void Intercept(hooks::InterceptorBatchMethods* batch) override {
      if (batch->QueryInterceptionHookPoint(
              hooks::InterceptionHookPoints::POST_RECV_INITIAL_METADATA)) {
        try {
          tokens_.Check(rpc_);
        } catch (const Error& refusal) {
          // Unlike TryCancel, it tells the caller why.
          grpc_call_cancel_with_status(rpc_.c_call(), GRPC_STATUS_UNAUTHENTICATED, refusal.what(),
                                       nullptr);
        }
      }
      batch->Proceed();
    }

   private:
    const Tokens& tokens_;
    grpc::ServerContextBase& rpc_;
  };

  const Tokens& tokens_;
};

// Reflection is a plugin, which every builder of the process gets.
class WithoutPlugins final : public grpc::ServerBuilderOption {
 public:
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override {
    plugins->clear();
  }
};

// Null if it can't listen.
std::unique_ptr<grpc::Server> StartServer(grpc::ServerBuilder& builder,
                                          std::span<const NamedService> healthy) {
  // Two daemons that shared a port would each know only some of the handles.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A peer whose machine or network has gone closes nothing, and its calls would run on.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingAfterMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kShortestClientPingMs);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeTimeoutMs);
  // gRPC inflates a message in full before it looks at the size, and before we see the token.
  for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP}) {
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
  }
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) return nullptr;
  for (const NamedService& named : healthy) {
    server->GetHealthCheckService()->SetServingStatus(named.name, true);
  }
  return server;
}

// To whoever can reach the address. It sets the address's port to the one that it took.
std::unique_ptr<grpc::Server> Serve(grpc::ServerBuilder& builder, std::string_view flag,
                                    wire::Address& address,
                                    const std::optional<wire::TlsIdentity>& identity,
                                    std::span<const NamedService> healthy) {
  const std::string asked = wire::FormatAddress(address);
  builder.AddListeningPort(
      wire::GrpcAddress(address),
      identity ? TlsCredentialsOf(identity) : grpc::InsecureServerCredentials(), &address.port);
  std::optional<SocketClaim> claim;
  if (!address.socket_path.empty()) claim.emplace(address.socket_path);
  if (std::unique_ptr<grpc::Server> server = StartServer(builder, healthy)) return server;
  throw Error(ErrorCode::kUnavailable,
              fmt::format("can't listen on {}: it is in use or not permitted; choose another "
                          "address with {}",
                          asked, flag));
}

}  // namespace

Listener::Listener(const ServerOptions& options)
    : address_(ParseListenAddress(options.listen)),
      health_address_(HealthAddressOf(options)),
      identity_(IdentityOf(options)),
      tokens_(options.tokens),
      is_private_(tokens_.empty() && !options.insecure),
      max_message_bytes_(static_cast<int>(options.max_message_bytes)),
      on_call_(options.on_call) {
  if (!wire::IsLocal(address_) && !options.insecure) {
    CheckProtected(options.listen, identity_.has_value(), !tokens_.empty());
  }
}

Listener::~Listener() {
  gate_.reset();
  // Without a deadline, it would wait for ever on a caller that watches the health.
  for (grpc::Server* const server : {server_.get(), health_server_.get()}) {
    if (server != nullptr) server->Shutdown(std::chrono::system_clock::now());
  }
}

void Listener::Start(std::span<const NamedService> services) {
  wire::KeepGrpcRunning();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  // Links it in, for reflection to find.
  static_cast<void>(grpc::health::v1::HealthCheckRequest::descriptor());

  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(max_message_bytes_);
  for (const NamedService& named : services) builder.RegisterService(named.service.get());
  if (!tokens_.empty()) {
    std::vector<std::unique_ptr<hooks::ServerInterceptorFactoryInterface>> guards;
    guards.push_back(std::make_unique<ReflectionGuard>(tokens_));
    builder.experimental().SetInterceptorCreators(std::move(guards));
  }
  wire::Address address = address_;
  if (is_private_) {
    OwnerGate& gate = gate_.emplace(address);
    gate.Attach(builder, [this] { return TlsCredentialsOf(identity_); }, on_call_);
    server_ = StartServer(builder, services);
    if (!server_) throw Error(ErrorCode::kUnavailable, "gRPC could not start a server");
    gate.Open();
    address = gate.address();
  } else {
    server_ = Serve(builder, "--listen", address, identity_, services);
  }
  bound_address_ = wire::FormatAddress(address);
  if (!health_address_) return;

  grpc::ServerBuilder health;
  health.SetOption(std::make_unique<WithoutPlugins>());
  health.SetMaxReceiveMessageSize(kMaxHealthRequestBytes);
  // gRPC starts no server that has only the health service. This one answers UNIMPLEMENTED.
  no_service_ = std::make_unique<grpc::CallbackGenericService>();
  health.RegisterCallbackGenericService(no_service_.get());
  address = *health_address_;
  health_server_ = Serve(health, "--health-listen", address, std::nullopt, services);
}

void Listener::Stop(std::chrono::system_clock::time_point deadline,
                    const std::function<bool()>& busy) {
  if (health_server_) health_server_->GetHealthCheckService()->Shutdown();
  server_->GetHealthCheckService()->Shutdown();
  gate_.reset();
  // Shutdown also waits for connections that have no call but don't answer, and for those that
  // watch the health. So once the calls have ended, their last responses get a moment, and all are
  // cut.
  constexpr std::chrono::milliseconds kStep{50};
  constexpr int kIdleSteps = 20;
  const auto stopped = std::async(std::launch::async, [&] { server_->Shutdown(deadline); });
  for (int idle = 0; stopped.wait_for(kStep) == std::future_status::timeout;) {
    idle = busy() ? 0 : idle + 1;
    if (idle >= kIdleSteps) grpc_server_cancel_all_calls(server_->c_server());
  }
}

}  // namespace einloom
