// einloom batch: a contraction for each line of a file. Jobs run in order, so one may read what an
// earlier one wrote.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "base/error.h"
#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/contraction_files.h"
#include "client/cli/job_loop.h"
#include "client/cli/journal.h"
#include "client/cli/json_line.h"
#include "client/cli/mantissas.h"
#include "client/cli/plan_file.h"

namespace einloom {
namespace {

std::vector<std::string> FilesReadBy(const BatchJob& job) {
  std::vector<std::string> files = job.inputs;
  if (job.add_to) files.push_back(*job.add_to);
  if (job.cotangent) files.push_back(*job.cotangent);
  return files;
}

std::vector<std::string> FilesWrittenBy(const Job& job) {
  std::vector<std::string> files = {job.Output()};
  if (const std::optional<std::string> gradients = job.Gradients()) files.push_back(*gradients);
  return files;
}

// An input may be a member of the archive in which an earlier job left its gradients.
std::filesystem::path FileOfInput(const std::string& location) {
  constexpr std::string_view kArchive = ".npz";
  const size_t at = location.rfind(std::string(kArchive) + ':');
  return ResolveOutputPath(at == std::string::npos ? location
                                                   : location.substr(0, at + kArchive.size()));
}

// A job whose input is overwritten, by itself or by a later job, would find it changed and run
// again on the wrong values.
void CheckResumable(const std::string& file, std::span<const Job> jobs) {
  if (!IsInFolder(file)) {
    Refuse("--resume keeps a journal beside the jobs, so they must be in a file, not a pipe");
  }
  std::map<std::filesystem::path, const Job*> readers;  // Of files that no earlier job writes.
  std::set<std::filesystem::path> outputs;
  for (const Job& job : jobs) {
    std::map<std::filesystem::path, std::string> written;
    try {
      for (const std::string& output : FilesWrittenBy(job))
        written.emplace(ResolveOutputPath(output), output);
      for (const std::string& input : FilesReadBy(job.ForBatch()))
        readers.emplace(FileOfInput(input), &job);
    } catch (const Error&) {
      continue;  // It fails in its turn, and writes nothing.
    }
    for (const auto& [output, name] : written) {
      if (!outputs.insert(output).second || !readers.contains(output)) continue;
      Refuse(
          "can't resume: '{}' at {} overwrites {}, an input of '{}'; give that "
          "output another name",
          job.name(), job.location(), name, readers[output]->name());
    }
  }
}

class Batch {
 public:
  Batch(const BatchArgs& args, Session& session) : args_(args), session_(session) {
    // Also without --resume, since nobody knows beforehand that a run will be cut short.
    try {
      if (IsInFolder(args.jobs)) journal_.emplace(JournalFile());
    } catch (const Error&) {
      if (args.resume) throw;
    }
  }

  void Run(const Job& job, const std::string& title) {
    const std::string output = job.Output();
    const std::vector<std::string> written = FilesWrittenBy(job);
    std::vector<Claim*> claims;
    claims.reserve(written.size());
    for (const std::string& file : written) claims.push_back(&ClaimOutput(job, file));
    const BatchJob asked = job.ForBatch();
    const bool has_exponent = asked.request.separate_exponent;
    const auto [result, skipped] = Complete(job, asked, output, title);
    for (Claim* const claim : claims) claim->written = true;
    if (session_.json()) {
      std::vector<JsonField> fields = {{"name", job.name()}, {"ok", true}, {"error", nullptr}};
      if (args_.resume) fields.emplace_back("skipped", skipped);
      if (has_exponent) fields.emplace_back("exponent", result.exponent);
      PrintJsonLine(fields);
    } else {
      PrintLine(fmt::format(
          "{}: {} {} ({} {}){}", job.name(), skipped ? "skipped, kept" : "wrote",
          fmt::join(written, " and "), FormatShape(result.tensor.shape),
          DTypeName(result.tensor.dtype),
          has_exponent ? fmt::format("; the result is that times 2^{}", result.exponent) : ""));
    }
  }

 private:
  struct Outcome {
    ContractResult result;
    bool skipped = false;
  };

  struct Claim {
    const Job* job;
    bool written = false;
  };

  std::string JournalFile() const { return args_.jobs + ".journal"; }

  // The first job keeps its claim even if it fails, so mending it never changes who writes a file.
  Claim& ClaimOutput(const Job& job, const std::string& output) {
    const std::filesystem::path path = ResolveOutputPath(output);
    if (path == ResolveOutputPath(args_.jobs)) Refuse("the output is the file of jobs itself");
    if (path == ResolveOutputPath(JournalFile())) Refuse("the output is the batch's journal");
    const auto [claim, is_new] = claims_.try_emplace(path, Claim{&job});
    if (!is_new) {
      Refuse("{} is already the output of '{}' at {}", output, claim->second.job->name(),
             claim->second.job->location());
    }
    return claim->second;
  }

  // Whatever lies at a failed job's output is left from an earlier run.
  void CheckNotStale(const Job& job, const std::string& input) const {
    const auto claim = claims_.find(FileOfInput(input));
    if (claim == claims_.end() || claim->second.written || claim->second.job == &job) return;
    Refuse("{} is the output of '{}', which failed", input, claim->second.job->name());
  }

  Outcome Complete(const Job& job, const BatchJob& asked, const std::string& output,
                   const std::string& title) {
    for (const std::string& input : FilesReadBy(asked)) CheckNotStale(job, input);
    const std::optional<PlanFile> plan = job.OwnPlan();
    Progress progress(title);
    ContractionFiles files(session_, args_.options, reader_, progress);
    const std::optional<std::string> gradients = job.Gradients();
    const auto open = [&] {
      files.OpenOutput(output);
      if (gradients) files.OpenGradients(*gradients);
    };
    // The output of a job that is done need not be writable.
    if (!args_.resume) open();

    ContractRequest request = asked.request;
    request.options = args_.options;
    files.ReadOperands(asked.inputs, request);
    if (plan) plan->ApplyTo(request);
    for (const size_t position : asked.conjugated) request.operands[position].conjugate = true;
    if (asked.add_to) files.ReadOut(*asked.add_to, request);
    std::vector<int> wrt;
    if (request.gradients) {
      wrt = request.gradients->wrt;
      if (asked.cotangent) request.gradients->cotangent = files.ReadCotangent(*asked.cotangent);
    }

    // Before the contraction, which overwrites `out`.
    const std::string digest = journal_ ? DigestOfJob(request, files.exponents()) : "";
    if (args_.resume) {
      progress.Begin("checking");
      if (auto done = journal_ ? journal_->Find(digest, output, gradients, wrt, files.budget(),
                                                progress.context())
                               : std::nullopt) {
        return {*std::move(done), true};
      }
      open();
    }
    ContractResult result = ContractMantissas(request, files);
    files.Write(request, result);
    Record(digest, output, result);
    return {std::move(result)};
  }

  // The output is in place, so a journal that can't be written is no reason to fail the job.
  void Record(const std::string& digest, const std::string& output, const ContractResult& result) {
    try {
      if (journal_ && may_record_) journal_->Add(digest, output, result);
    } catch (const Error& error) {
      may_record_ = false;
      if (args_.resume)
        PrintDiagnostic(
            "warning",
            fmt::format("{}; the next --resume will repeat the jobs that run now", error.what()));
    }
  }

  const BatchArgs& args_;
  Session& session_;
  std::map<std::filesystem::path, Claim> claims_;
  ArrayReader reader_;
  std::optional<Journal> journal_;
  bool may_record_ = true;
};

}  // namespace

ExitStatus RunBatch(const BatchArgs& args, Session& session) {
  const std::vector<Job> jobs = ReadJobFile(args.jobs);
  if (args.resume) CheckResumable(args.jobs, jobs);
  Batch batch(args, session);
  return RunJobs(jobs, session, std::bind_front(&Batch::Run, &batch));
}

}  // namespace einloom
