// The two ways to a Service. A daemon that can't be reached is an Error (kUnavailable).
#ifndef CLIENT_CPP_CLIENT_H_
#define CLIENT_CPP_CLIENT_H_

#include <memory>
#include <optional>
#include <string>

#include "engine/api/engine.h"

namespace einloom {

// Runs an engine in this process.
inline std::unique_ptr<Service> MakeEmbeddedClient(const EngineOptions& options) {
  return std::make_unique<Engine>(options);
}

// What errors call the settings of a connection. The defaults are the flags of `einloom`.
struct SettingNames {
  const char* address = "--server";
  const char* tls = "--tls";
  const char* ca_file = "--tls-ca";
  const char* ca_file_with_value = "--tls-ca FILE";
  const char* token = "--token-file FILE";
  const char* insecure = "--insecure";
};

struct ConnectOptions {
  bool tls = false;       // Trusting the system's authorities.
  std::string ca_file;    // Of the authorities to trust instead, in PEM. It implies `tls`.
  std::string token;      // Sent with every call, unless it is empty.
  bool insecure = false;  // Lets the token travel without TLS to an address that is not local.
  // For each call that has no deadline, in place of the daemon's default.
  std::optional<double> timeout_seconds;
  SettingNames names;
};

// `address` is HOST:PORT or unix:PATH. Models and large tensors are streamed. It throws Error
// (kInvalidArgument) for a wrong address or option, and connects only at the first call.
std::unique_ptr<Service> ConnectClient(const std::string& address,
                                       const ConnectOptions& options = {});

}  // namespace einloom

#endif  // CLIENT_CPP_CLIENT_H_
