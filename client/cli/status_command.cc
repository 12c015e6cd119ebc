// einloom status: the version, load and caches of a daemon, or of the engine in this process.

#include <fmt/format.h>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"

namespace einloom {
namespace {

void PrintJson(const ServiceStatus& status) {
  PrintJsonLine({{"version", status.version},
                 {"isa", status.isa},
                 {"threads", int64_t{status.threads}},
                 {"uptime_seconds", status.uptime_seconds},
                 {"calls", status.calls},
                 {"queued", status.queued},
                 {"memory_used_bytes", status.memory_used_bytes},
                 {"memory_budget_bytes", status.memory_budget_bytes},
                 {"handles", status.handles},
                 {"handle_bytes", status.handle_bytes},
                 {"plans_made", status.plans_made},
                 {"kernels_compiled", status.kernels_compiled},
                 {"kernels_loaded", status.kernels_loaded},
                 {"plans_cached", status.plans_cached},
                 {"code_bytes", status.code_bytes},
                 {"store_bytes", status.store_bytes}});
}

std::string Bytes(int64_t count) { return FormatBytes(static_cast<double>(count)); }

std::string FormatUptime(double seconds) {
  if (seconds > 0.5 && seconds < 1.5) return "1 second";
  if (seconds < 120) return fmt::format("{:.0f} seconds", seconds);
  if (seconds < 2 * 3600) return fmt::format("{:.0f} minutes", seconds / 60);
  if (seconds < 48 * 3600) return fmt::format("{:.1f} hours", seconds / 3600);
  return fmt::format("{:.1f} days", seconds / (24 * 3600));
}

void PrintRow(std::string_view label, std::string_view text) {
  PrintLine(fmt::format("{:<17}{}", label, text));
}

// An engine that has just started in this process has no load to show.
void PrintText(const ServiceStatus& status, bool is_daemon) {
  PrintRow("Version", status.version);
  PrintRow("Instruction set", status.isa);
  PrintRow("Threads", std::to_string(status.threads));
  PrintRow("Memory", Bytes(status.memory_used_bytes) + " of " + Bytes(status.memory_budget_bytes));
  if (is_daemon) {
    PrintRow("Up for", FormatUptime(status.uptime_seconds));
    PrintRow("Calls", fmt::format("{} in progress, {} queued", status.calls, status.queued));
    PrintRow("Handles", fmt::format("{}, holding {}", status.handles, Bytes(status.handle_bytes)));
    PrintRow("Plans", fmt::format("{} in memory, {} made", status.plans_cached, status.plans_made));
    PrintRow("Kernels",
             fmt::format("{} in memory, {} compiled, {} loaded", Bytes(status.code_bytes),
                         status.kernels_compiled, status.kernels_loaded));
  }
  PrintRow("Store", Bytes(status.store_bytes));
}

}  // namespace

ExitStatus RunStatus(Session& session) {
  const ServiceStatus status = session.client().Status();
  if (session.json()) {
    PrintJson(status);
  } else {
    PrintText(status, session.has_server());
  }
  return ExitStatus::kDone;
}

}  // namespace einloom
