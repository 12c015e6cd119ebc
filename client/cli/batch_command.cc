// einloom batch: a command for each line of a file. Jobs run in order, so one may use what an
// earlier one wrote or registered.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/contraction_files.h"
#include "client/cli/description.h"
#include "client/cli/job_loop.h"
#include "client/cli/job_state.h"
#include "client/cli/journal.h"
#include "client/cli/json_line.h"
#include "client/cli/mantissas.h"
#include "client/cli/output_claims.h"
#include "od/spec_io.h"

namespace einloom {
namespace {

// Empty where some part can't be known. Such a job is not recorded, and so is never skipped.
using Digest = std::optional<std::string>;

Digest Combine(const std::vector<Digest>& parts) {
  std::string text;
  for (const Digest& part : parts) {
    if (!part) return std::nullopt;
    text += fmt::format("{:?}", *part);
  }
  return HexDigest(text);
}

struct Outcome {
  JobRecord record;
  bool skipped = false;
  bool has_finding = false;  // Its command would exit with status 1.
};

std::vector<std::string> FilesOf(const Task& task, const JobRecord& record) {
  std::vector<std::string> files;
  for (const size_t position : record.written) {
    if (position < task.files.written.size()) files.push_back(task.files.written[position]);
  }
  return files;
}

// Without the blank lines and the padding of tables.
std::string OnOneLine(const std::vector<std::string>& lines) {
  std::string joined;
  for (std::string line : lines) {
    const auto are_spaces = [](char a, char b) { return a == ' ' && b == ' '; };
    line.erase(std::unique(line.begin(), line.end(), are_spaces), line.end());
    if (line.starts_with(' ')) line.erase(0, 1);
    if (!line.empty()) joined += (joined.empty() ? "" : " | ") + line;
  }
  return joined;
}

// `abstract` prints a line for each output, and the other commands print one.
JsonText ResultOf(const Task& task, const std::vector<std::string>& lines) {
  if (lines.size() == 1 && !std::holds_alternative<AbstractArgs>(*task.args)) return {lines[0]};
  return {fmt::format("[{}]", fmt::join(lines, ","))};
}

class Batch {
 public:
  Batch(const BatchArgs& args, std::span<const Task> tasks, Session& session)
      : args_(args), session_(session), claims_(args.jobs) {
    std::map<std::string, int> seen;
    std::set<std::string> keys;
    for (const Task& task : tasks) {
      tasks_[task.job] = &task;
      // Equal jobs may differ in the version of a domain that is registered between them.
      const std::string key = fmt::format("{} {}", seen[task.definition]++, task.definition);
      keys.insert(keys_[&task] = HexDigest(key));
    }
    // Also without --resume, since nobody knows beforehand that a run will be cut short.
    try {
      if (IsInFolder(args.jobs)) journal_.emplace(JournalFileOf(args.jobs), keys);
    } catch (const Error&) {
      if (args.resume) throw;
    }
  }

  void Run(const Job& job, const std::string& title) {
    const Task& task = *tasks_.at(&job);
    const JobScope scope(session_, title, task.timeout_seconds);
    claims_.Claim(task);
    if (const auto* domain = std::get_if<DomainArgs>(task.args.get())) {
      return Print(task, Register(task, *domain));
    }
    if (task.fault) Refuse(*task.fault);
    if (task.is_plain) return RunContraction(task, std::get<EinsumArgs>(*task.args));
    const Outcome outcome = RunCommand(task);
    claims_.Finish(task, FilesOf(task, outcome.record));
    Print(task, outcome);
  }

  bool has_finding() const { return has_finding_; }

 private:
  // It is resumed by its arrays and not by their files, so the rest of an archive doesn't count.
  void RunContraction(const Task& task, const EinsumArgs& args) {
    claims_.CheckNotStale(task, task.files.read);
    const auto [result, skipped] = Contract(args);
    claims_.Finish(task, task.files.written);
    const bool has_exponent = args.request.separate_exponent;
    if (session_.json()) {
      std::vector<JsonField> fields = {
          {"name", task.job->name()}, {"ok", true}, {"error", nullptr}};
      if (args_.resume) fields.emplace_back("skipped", skipped);
      if (has_exponent) fields.emplace_back("exponent", result.exponent);
      return PrintJsonLine(fields);
    }
    PrintLine(fmt::format(
        "{}: {} {} ({} {}){}", task.job->name(), skipped ? "skipped, kept" : "wrote",
        fmt::join(task.files.written, " and "), FormatShape(result.tensor.shape),
        DTypeName(result.tensor.dtype),
        has_exponent ? fmt::format("; the result is that times 2^{}", result.exponent) : ""));
  }

  // The result, and whether it is that of an earlier run.
  std::pair<ContractResult, bool> Contract(const EinsumArgs& args) {
    Progress progress(session_.title());
    ContractionFiles files(session_, args.request.options, reader_, progress);
    // The output of a job that is done need not be writable.
    if (!args_.resume) files.OpenOutputs(args);
    const ContractRequest request = files.ReadRequest(args);
    const std::string output = args.output.value_or("");
    // Before the contraction, which overwrites `out`.
    const std::string digest = journal_ ? DigestOfJob(request, files.exponents()) : "";
    if (args_.resume && journal_) {
      progress.Begin("checking");
      const std::vector<int> wrt = request.gradients ? request.gradients->wrt : std::vector<int>();
      if (auto done = journal_->Find(digest, output, args.gradients, wrt, files.budget(),
                                     progress.context())) {
        return {*std::move(done), true};
      }
      files.OpenOutputs(args);
    }
    ContractResult result = ContractMantissas(request, files);
    files.Write(request, result);
    Record([&](Journal& journal) { journal.Add(digest, output, result); });
    return {std::move(result), false};
  }

  Outcome RunCommand(const Task& task) {
    const JobInputs inputs = FindInputs(task, session_);
    claims_.CheckNotStale(task, inputs.files);
    claims_.CheckNotBarred(inputs.domains);
    const auto state = [&] {
      std::vector<Digest> parts = {inputs.are_known ? Digest("") : std::nullopt};
      for (const std::string& input : inputs.files) parts.push_back(DigestOf(FileOfInput(input)));
      for (const DomainRef& it : inputs.domains) parts.push_back(FormOfDomain(it, session_));
      return Combine(parts);
    };
    return Complete(task, "", state, [&] { return task.command->run(*task.args, session_); });
  }

  // Even a job that is done runs its description, since nothing else tells all that it reads.
  Outcome Register(const Task& task, const DomainArgs& args) {
    // A description that is broken may no longer say which domain it is.
    const std::string last = journal_ ? journal_->DomainOf(keys_.at(&task)) : "";
    if (!last.empty()) claims_.Bar(last, *task.job);
    if (task.fault) Refuse(*task.fault);
    const Description description = Describe(args.subject);
    claims_.Bar(description.name, *task.job);
    const auto state = [&]() -> Digest {
      if (!description.faults.empty()) return std::nullopt;
      std::vector<Digest> parts;
      for (const auto& source : description.sources) parts.push_back(DigestOf(source));
      std::ranges::sort(parts);  // Their order goes by their folders, which may have moved.
      parts.emplace_back(od::SpecToJson(*description.spec));
      return Combine(parts);
    };
    Outcome outcome = Complete(task, description.name, state, [&] {
      const std::vector<std::string> faults = RegisterDescription(description, session_);
      if (!faults.empty()) Refuse("{}", fmt::join(faults, "; "));
      return ExitStatus::kDone;
    });
    claims_.Admit(last);
    claims_.Admit(description.name);
    return outcome;
  }

  Description Describe(const std::string& file) const {
    try {
      return ReadDescriptionFile(file, session_);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnavailable) throw;
      Refuse(error.what());  // It is Python that failed, and not the service.
    }
  }

  // `state` digests all that the job reads. `domain` is the one that it registers, if any.
  Outcome Complete(const Task& task, const std::string& domain,
                   const std::function<Digest()>& state, const std::function<ExitStatus()>& run) {
    const std::string& key = keys_.at(&task);
    const Digest before = journal_ ? state() : std::nullopt;
    const auto products = [&](const JobRecord& record) { return ProductsOf(task, record); };
    if (args_.resume && journal_ && before) {
      if (auto done = journal_->Find(key, *before, products)) return {*std::move(done), true};
    }
    Outcome outcome = Execute(task, run);
    outcome.record.domain = domain;
    // What changed while the job ran may have been read in either state.
    if (outcome.has_finding || !before || state() != before) return outcome;
    if (const Digest made = products(outcome.record))
      Record([&](Journal& journal) { journal.Add(key, *before, *made, outcome.record); });
    return outcome;
  }

  Outcome Execute(const Task& task, const std::function<ExitStatus()>& run) {
    const std::vector<std::string>& outputs = task.files.written;
    std::vector<FileVersion> old(outputs.size());
    std::ranges::transform(outputs, old.begin(), VersionOf);
    Outcome outcome{.has_finding = run() != ExitStatus::kDone};
    outcome.record.report = session_.job_report();
    // Some outputs, such as a witness, are written only if there is one.
    for (size_t i = 0; i < outputs.size(); ++i) {
      const FileVersion now = VersionOf(outputs[i]);
      std::error_code ignored;
      if (now ? now != old[i] : std::filesystem::exists(outputs[i], ignored))
        outcome.record.written.push_back(i);
    }
    return outcome;
  }

  Digest ProductsOf(const Task& task, const JobRecord& record) {
    std::vector<Digest> parts;
    for (const std::string& file : FilesOf(task, record))
      parts.push_back(DigestOf(ResolveOutputPath(file)));
    if (!record.domain.empty()) parts.push_back(FormOfDomain({record.domain}, session_));
    return Combine(parts);
  }

  Digest DigestOf(const std::string& file) { return digests_.Of(file, InterruptibleContext()); }

  // The output is in place, so a journal that can't be written is no reason to fail the job.
  void Record(const std::function<void(Journal&)>& add) {
    try {
      if (journal_ && may_record_) add(*journal_);
    } catch (const Error& error) {
      may_record_ = false;
      if (args_.resume)
        PrintDiagnostic(
            "warning",
            fmt::format("{}; the next --resume will repeat the jobs that run now", error.what()));
    }
  }

  void Print(const Task& task, const Outcome& outcome) {
    const std::string error = outcome.has_finding ? "its check did not pass (status 1)" : "";
    if (outcome.has_finding) PrintFailure(*task.job, error);
    has_finding_ = has_finding_ || outcome.has_finding;
    const Report& report = outcome.record.report;
    if (session_.json()) {
      std::vector<JsonField> fields = {
          {"name", task.job->name()}, {"ok", error.empty()}, {"error", TextOrNull(error)}};
      if (args_.resume) fields.emplace_back("skipped", outcome.skipped);
      fields.emplace_back("result", ResultOf(task, report.json));
      return PrintJsonLine(fields);
    }
    std::vector<std::string> head;
    if (outcome.skipped) head.emplace_back("skipped");
    if (outcome.has_finding) head.emplace_back("failed");
    if (const std::vector<std::string> files = FilesOf(task, outcome.record); !files.empty()) {
      head.push_back(
          fmt::format("{} {}", outcome.skipped ? "kept" : "wrote", fmt::join(files, " and ")));
    }
    const std::string text = OnOneLine(report.text);
    PrintLine(fmt::format("{}: {}{}{}", task.job->name(), fmt::join(head, ", "),
                          head.empty() || text.empty() ? "" : ": ", text));
  }

  const BatchArgs& args_;
  Session& session_;
  std::map<const Job*, const Task*> tasks_;
  std::map<const Task*, std::string> keys_;  // In the journal.
  OutputClaims claims_;
  ArrayReader reader_;
  FileDigests digests_;
  std::optional<Journal> journal_;
  bool may_record_ = true;
  bool has_finding_ = false;
};

}  // namespace

ExitStatus RunBatch(const BatchArgs& args, Session& session) {
  const std::vector<Job> jobs = ReadJobFile(args.jobs);
  std::vector<Task> tasks;
  tasks.reserve(jobs.size());
  for (const Job& job : jobs) {
    InterruptibleContext().ThrowIfStopped();
    tasks.push_back(ReadTask(job, args));
  }
  if (args.resume) CheckResumable(args.jobs, tasks);
  Batch batch(args, tasks, session);
  const ExitStatus status = RunJobs(jobs, session, std::bind_front(&Batch::Run, &batch));
  return batch.has_finding() ? ExitStatus::kJobFailed : status;
}

}  // namespace einloom
