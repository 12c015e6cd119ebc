#include "client/cli/output_claims.h"

#include <algorithm>
#include <set>

#include "base/output_file.h"
#include "base/refuse.h"
#include "client/cli/job_state.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

// A device, such as /dev/null, is not replaced, so any number of jobs may write to it.
bool IsDevice(const fs::path& path) {
  std::error_code ignored;
  return fs::is_character_file(path, ignored);
}

}  // namespace

void CheckResumable(const std::string& file, std::span<const Task> tasks) {
  if (!IsInFolder(file)) {
    Refuse("--resume keeps a journal beside the jobs, so they must be in a file, not a pipe");
  }
  std::map<fs::path, const Job*> readers;  // Of files that no earlier job writes.
  std::set<fs::path> outputs;
  for (const Task& task : tasks) {
    if (task.fault) continue;  // It fails in its turn, and writes nothing.
    for (const std::string& input : FindInputFiles(task))
      readers.emplace(FileOfInput(input), task.job);
    for (const std::string& name : task.files.written) {
      const fs::path output = ResolveOutputPath(name);
      if (!outputs.insert(output).second || !readers.contains(output) || IsDevice(output)) continue;
      Refuse(
          "can't resume: '{}' at {} overwrites {}, an input of '{}'; give that "
          "output another name",
          task.job->name(), task.job->location(), name, readers[output]->name());
    }
  }
}

void OutputClaims::Claim(const Task& task) {
  std::vector<std::string> faults;
  for (const std::string& output : task.files.written) {
    const fs::path path = ResolveOutputPath(output);
    if (IsDevice(path)) continue;
    if (path == ResolveOutputPath(jobs_)) {
      faults.emplace_back("the output is the file of jobs itself");
    } else if (path == ResolveOutputPath(JournalFileOf(jobs_))) {
      faults.emplace_back("the output is the batch's journal");
    } else if (const auto [entry, is_new] = owners_.try_emplace(path, Owner{task.job}); !is_new) {
      const Job& first = *entry->second.job;
      faults.push_back(fmt::format("{} is already the output of '{}' at {}", output, first.name(),
                                   first.location()));
    }
  }
  if (!faults.empty()) Refuse(faults[0]);
}

void OutputClaims::Finish(const Task& task, std::span<const std::string> written) {
  for (const std::string& output : task.files.written) {
    const auto entry = owners_.find(ResolveOutputPath(output));
    if (entry == owners_.end()) continue;
    entry->second.finished = true;
    entry->second.wrote = std::ranges::count(written, output) > 0;
  }
}

void OutputClaims::CheckNotStale(const Task& task, std::span<const std::string> inputs) const {
  for (const std::string& input : inputs) {
    const auto entry = owners_.find(FileOfInput(input));
    if (entry == owners_.end() || entry->second.wrote || entry->second.job == task.job) continue;
    Refuse("{} is the output of '{}', which {}", input, entry->second.job->name(),
           entry->second.finished ? "had none to write" : "failed");
  }
}

void OutputClaims::CheckNotBarred(std::span<const DomainRef> domains) const {
  for (const auto& [name, version] : domains) {
    const auto entry = barred_.find(name);
    if (entry == barred_.end() || version != 0) continue;
    Refuse("the domain {} is registered by '{}', which failed", name, entry->second->name());
  }
}

}  // namespace einloom
