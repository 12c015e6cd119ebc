// What every command is given: the global options, and the service that they choose.
#ifndef CLIENT_CLI_SESSION_H_
#define CLIENT_CLI_SESSION_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "client/cpp/client.h"

namespace einloom {

struct GlobalOptions {
  std::optional<std::string> server;
  std::optional<std::string> store;
  int threads = 0;
  bool json = false;
  std::optional<double> timeout_seconds;
  bool tls = false;
  std::optional<std::string> tls_ca;
  std::optional<std::string> token_file;
  bool insecure = false;
};

class Session {
 public:
  explicit Session(GlobalOptions options) : options_(std::move(options)) {}

  bool json() const { return options_.json; }
  int threads() const { return options_.threads; }
  bool has_server() const { return options_.server.has_value(); }
  std::optional<double> timeout_seconds() const { return options_.timeout_seconds; }

  // Made on first use, so that a mistake in the arguments opens no store.
  Service& client();

 private:
  GlobalOptions options_;
  std::unique_ptr<Service> client_;
};

}  // namespace einloom

#endif  // CLIENT_CLI_SESSION_H_
