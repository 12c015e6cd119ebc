// einloom cache: lists or clears what the store can make again.

#include <fmt/format.h>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"

namespace einloom {
namespace {

std::string CountOfEntries(int64_t count) {
  return fmt::format("{} {}", count, count == 1 ? "entry" : "entries");
}

}  // namespace

ExitStatus RunCacheList(Session& session) {
  const std::vector<CacheEntry> entries = session.client().ListCache();
  double total = 0;
  for (const auto& [kind, key, description, bytes] : entries) {
    total += static_cast<double>(bytes);
    if (session.json()) {
      PrintJsonLine({{"kind", kind}, {"key", key}, {"description", description}, {"bytes", bytes}});
    } else {
      PrintLine(fmt::format("{}  {:.12}  {:>10}  {}", kind, key,
                            FormatBytes(static_cast<double>(bytes)), description));
    }
  }
  if (!session.json()) PrintLine(CountOfEntries(std::ssize(entries)) + ", " + FormatBytes(total));
  return ExitStatus::kDone;
}

ExitStatus RunCacheClear(Session& session) {
  const int64_t removed = session.client().ClearCache();
  if (session.json()) {
    PrintJsonLine({{"removed", removed}});
  } else {
    PrintLine("Removed " + CountOfEntries(removed));
  }
  return ExitStatus::kDone;
}

}  // namespace einloom
