#include "client/cli/session.h"

#include "client/cli/console.h"

namespace einloom {
namespace {

void Warn(const std::string& message) { PrintDiagnostic("warning", message); }

std::string StorePathOf(const GlobalOptions& options) {
  if (options.store) return *options.store;
  std::string path = DefaultStorePath();
  if (path.empty()) Warn("there is no home folder, so no plan or domain is kept; give --store");
  return path;
}

std::unique_ptr<Client> MakeClient(const GlobalOptions& options) {
  if (!options.server) {
    return MakeEmbeddedClient(
        {.store_path = StorePathOf(options), .threads = options.threads, .on_warning = Warn});
  }
  if (options.store) Warn("--store has no effect with --server; give it to einloomd");
  if (options.threads != 0) Warn("--threads has no effect with --server; give it to einloomd");
  return ConnectClient(*options.server);
}

}  // namespace

Client& Session::client() {
  if (!client_) client_ = MakeClient(options_);
  return *client_;
}

}  // namespace einloom
