#include "client/cli/session.h"

#include <limits>

#include "base/refuse.h"
#include "client/cli/console.h"
#include "wire/token_file.h"

namespace einloom {
namespace {

void Warn(const std::string& message) { PrintDiagnostic("warning", message); }

std::string StorePathOf(const GlobalOptions& options) {
  if (options.store) return *options.store;
  std::string path = DefaultStorePath();
  if (path.empty()) Warn("there is no home folder, so no plan or domain is kept; give --store");
  return path;
}

ConnectOptions ConnectOptionsOf(const GlobalOptions& options) {
  // As from a variable that is not set. To the library, it would mean no TLS.
  if (options.tls_ca == "") Refuse("--tls-ca names no file");
  const std::vector<std::string> tokens = wire::ReadTokens(options.token_file);
  return {.tls = options.tls,
          .ca_file = options.tls_ca.value_or(""),
          .token = tokens.empty() ? "" : tokens.front(),
          .insecure = options.insecure,
          .timeout_seconds = options.timeout_seconds};
}

std::unique_ptr<Service> MakeClient(const GlobalOptions& options) {
  if (!options.server) {
    if (options.tls || options.tls_ca || options.token_file || options.insecure) {
      Warn("--tls, --tls-ca, --token-file and --insecure have no effect without --server");
    }
    // Ctrl-C ends what would run for ever, so only --timeout sets a limit.
    return MakeEmbeddedClient({.store_path = StorePathOf(options),
                               .threads = options.threads,
                               .on_warning = Warn,
                               .default_timeout_seconds = std::numeric_limits<double>::infinity()});
  }
  if (options.store) Warn("--store has no effect with --server; give it to einloomd");
  if (options.threads != 0) Warn("--threads has no effect with --server; give it to einloomd");
  return ConnectClient(*options.server, ConnectOptionsOf(options));
}

}  // namespace

void Session::PrintReport(const std::function<void()>& json, const std::function<void()>& text) {
  if (!job_) return options_.json ? json() : text();
  job_->report = {LinesPrintedBy(json), LinesPrintedBy(text)};
}

Service& Session::client() {
  if (!client_) client_ = MakeClient(options_);
  return *client_;
}

}  // namespace einloom
