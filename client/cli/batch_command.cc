// einloom batch: a contraction for each line of a file. Jobs run in order, so one may read what an
// earlier one wrote.

#include <fmt/format.h>

#include <map>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/contraction_files.h"
#include "client/cli/job_loop.h"
#include "client/cli/json_line.h"
#include "engine/core/error.h"

namespace einloom {
namespace {

class Batch {
 public:
  Batch(const BatchArgs& args, Session& session) : args_(args), session_(session) {}

  void Run(const Job& job, const std::string& title) {
    const std::string output = job.Output();
    Claim& claim = ClaimOutput(job, output);
    const ContractResult result = Contract(job, output, title);
    claim.written = true;
    if (session_.json()) {
      PrintJsonLine({{"name", job.name()}, {"ok", true}, {"error", nullptr}});
    } else {
      PrintLine(fmt::format("{}: wrote {} ({} {})", job.name(), output,
                            FormatShape(result.tensor.shape), DTypeName(result.tensor.dtype)));
    }
  }

 private:
  struct Claim {
    const Job* job;
    bool written = false;
  };

  // The first job keeps its claim even if it fails, so mending it never changes who writes a file.
  Claim& ClaimOutput(const Job& job, const std::string& output) {
    const std::filesystem::path path = ResolveOutputPath(output);
    if (path == ResolveOutputPath(args_.jobs)) {
      throw Error(ErrorCode::kInvalidArgument, "the output is the file of jobs itself");
    }
    const auto [claim, is_new] = claims_.try_emplace(path, Claim{&job});
    if (!is_new) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("{} is already the output of '{}' at {}", output,
                              claim->second.job->name(), claim->second.job->location()));
    }
    return claim->second;
  }

  // Whatever lies at a failed job's output is left from an earlier run.
  void CheckNotStale(const Job& job, const std::string& input) const {
    const auto claim = claims_.find(ResolveOutputPath(input));
    if (claim == claims_.end() || claim->second.written || claim->second.job == &job) return;
    throw Error(ErrorCode::kInvalidArgument, fmt::format("{} is the output of '{}', which failed",
                                                         input, claim->second.job->name()));
  }

  ContractResult Contract(const Job& job, const std::string& output, const std::string& title) {
    ContractRequest request{.subscripts = job.Expression(), .options = args_.options};
    const std::vector<std::string> inputs = job.Inputs();
    for (const std::string& input : inputs) CheckNotStale(job, input);
    Progress progress(title);
    ContractionFiles files(session_, args_.options, output, progress);
    files.ReadOperands(inputs, request);
    return files.Contract(request);
  }

  const BatchArgs& args_;
  Session& session_;
  std::map<std::filesystem::path, Claim> claims_;
};

}  // namespace

ExitStatus RunBatch(const BatchArgs& args, Session& session) {
  Batch batch(args, session);
  return RunJobs(ReadJobFile(args.jobs), session, std::bind_front(&Batch::Run, &batch));
}

}  // namespace einloom
