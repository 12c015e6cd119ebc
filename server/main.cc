// einloomd: reads its settings, serves until SIGINT or SIGTERM, and exits as the CLI does: 0 when
// done, 2 for a wrong setting and 3 if it can't serve. A failed --check-health gives 1.
#include <cstdio>
#include <exception>
#include <optional>
#include <string>

#include "base/error.h"
#include "server/admin_endpoint.h"
#include "server/daemon.h"
#include "server/heap_trimmer.h"
#include "server/log.h"
#include "server/settings.h"

namespace einloom {
namespace {

constexpr int kExitNotReady = 1;
constexpr int kExitBadInput = 2;
constexpr int kExitFailed = 3;

int CheckHealth(const std::string& address) {
  try {
    const unsigned status = FetchAdminPage(address, "/readyz").status;
    if (status == 200) {
      std::puts("ready");
      return 0;
    }
    std::fprintf(stderr, "einloomd: not ready: /readyz has the status %u\n", status);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnavailable) throw;
    std::fprintf(stderr, "einloomd: %s\n", error.what());
  }
  return kExitNotReady;
}

int Main(int argc, char** argv) {
  const std::optional<Settings> settings = ReadSettings(argc, argv);
  if (!settings) return 0;
  if (settings->check_health) return CheckHealth(*settings->check_health);
  LimitHeaps();
  CaptureGrpcLog();
  RunDaemon(*settings);
  FlushLog();
  return 0;
}

}  // namespace
}  // namespace einloom

int main(int argc, char** argv) {
  try {
    return einloom::Main(argc, argv);
  } catch (const std::exception& error) {
    einloom::FlushLog();
    std::fprintf(stderr, "einloomd: %s\n", error.what());
    const auto* const ours = dynamic_cast<const einloom::Error*>(&error);
    const bool bad_input = ours != nullptr && ours->code() == einloom::ErrorCode::kInvalidArgument;
    return bad_input ? einloom::kExitBadInput : einloom::kExitFailed;
  }
}
