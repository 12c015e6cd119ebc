// einloom status: the version, load and caches of a daemon, or of the engine in this process.

#include <fmt/format.h>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"

namespace einloom {
namespace {

void PrintJson(const ServiceStatus& status) {
  const EngineStatus& engine = status.engine;
  PrintJsonLine({{"version", engine.version},
                 {"isa", engine.isa},
                 {"threads", int64_t{engine.threads}},
                 {"uptime_seconds", status.uptime_seconds},
                 {"calls", status.calls},
                 {"queued", engine.queued},
                 {"memory_used_bytes", engine.memory_used_bytes},
                 {"memory_budget_bytes", engine.memory_budget_bytes},
                 {"handles", status.handles},
                 {"handle_bytes", status.handle_bytes},
                 {"plans_made", engine.plans_made},
                 {"kernels_compiled", engine.kernels_compiled},
                 {"kernels_loaded", engine.kernels_loaded},
                 {"plans_cached", engine.plans_cached},
                 {"code_bytes", engine.code_bytes},
                 {"store_bytes", engine.store_bytes}});
}

std::string Bytes(int64_t count) { return FormatBytes(static_cast<double>(count)); }

std::string FormatUptime(double seconds) {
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
  const EngineStatus& engine = status.engine;
  PrintRow("Version", engine.version);
  PrintRow("Instruction set", engine.isa);
  PrintRow("Threads", std::to_string(engine.threads));
  PrintRow("Memory", Bytes(engine.memory_used_bytes) + " of " + Bytes(engine.memory_budget_bytes));
  if (is_daemon) {
    PrintRow("Up for", FormatUptime(status.uptime_seconds));
    PrintRow("Calls", fmt::format("{} in progress, {} queued", status.calls, engine.queued));
    PrintRow("Handles", fmt::format("{}, holding {}", status.handles, Bytes(status.handle_bytes)));
    PrintRow("Plans", fmt::format("{} in memory, {} made", engine.plans_cached, engine.plans_made));
    PrintRow("Kernels",
             fmt::format("{} in memory, {} compiled, {} loaded", Bytes(engine.code_bytes),
                         engine.kernels_compiled, engine.kernels_loaded));
  }
  PrintRow("Store", Bytes(engine.store_bytes));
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
