// How a daemon is set up. Each member has a flag of einloomd.
#ifndef SERVER_OPTIONS_H_
#define SERVER_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/api/engine.h"

namespace einloom {

// A call that has ended. It holds no token and no handle.
struct CallRecord {
  std::string_view method;  // Such as "Contract".
  std::string_view code;    // gRPC's name for its status, such as "OK".
  double seconds = 0;
  std::string peer;
  std::string_view message;  // Of a failure. It may hold users' text.
};

struct ServerOptions {
  // HOST:PORT, where port 0 picks a free one, or unix:PATH. An address that is not local needs TLS
  // and a token, or else `insecure`. With neither of those two, only this user and root are served.
  std::string listen = "127.0.0.1:7461";
  bool insecure = false;
  std::string tls_certificate_file;
  std::string tls_key_file;
  std::vector<std::string> tokens;  // If there are any, each call but a health check needs one.
  // If set, this address answers gRPC health checks alone, without TLS, for probes that have none.
  std::string health_listen;
  std::string domains_folder;  // Of exported domains, to be imported before it serves.
  std::string models_folder;   // Of ONNX models, to be compiled before it serves them by name.

  int64_t max_calls = 256;  // In progress at once.
  int64_t max_message_bytes = int64_t{16} << 20;
  double stall_seconds = 30;  // That a stream may wait for its caller.
  double drain_seconds = 20;
  double handle_ttl_seconds = 600;
  int64_t max_handles = 100'000;
  int64_t max_handle_bytes = 0;  // 0 means three quarters of the memory budget.

  EngineOptions engine;
  std::function<void(const CallRecord&)> on_call;  // From any thread.
  // Asked from any thread while the models are compiled. True ends the start with kCancelled.
  std::function<bool()> is_start_cancelled;
};

}  // namespace einloom

#endif  // SERVER_OPTIONS_H_
