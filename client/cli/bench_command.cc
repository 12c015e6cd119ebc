// einloom bench: times each job on random operands, inside the engine.

#include <fmt/format.h>
#include <regex.h>

#include <algorithm>

#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/job_loop.h"
#include "client/cli/json_line.h"
#include "client/cli/progress.h"
#include "client/cli/timeout.h"

namespace einloom {
namespace {

constexpr size_t kMaxNameWidth = 48;

// POSIX's regular expressions, because std::regex overflows the stack on a long name.
void KeepMatching(const std::string& pattern, std::vector<Job>& jobs) {
  regex_t regex;
  if (const int code = regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_NOSUB)) {
    char reason[128];
    regerror(code, &regex, reason, sizeof reason);
    Refuse("--only '{}': {}", pattern, reason);
  }
  std::erase_if(jobs, [&](const Job& job) {
    return regexec(&regex, job.name().c_str(), 0, nullptr, 0) != 0;
  });
  regfree(&regex);
  if (jobs.empty()) Refuse("--only '{}' matches no job", pattern);
}

std::string FormatSeconds(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s ", seconds);
  if (seconds >= 1e-3) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.2f} us", seconds * 1e6);
}

BenchmarkResult Time(const BenchmarkRequest& request, const std::string& title, Session& session) {
  Progress progress(title);
  progress.Begin("timing");
  Service& client = session.client();
  // Reports from inside the runs would be timed with them.
  return WithinTimeout(
      "the timing", session, InterruptibleContext(),
      [&](const CallContext& context) { return client.Benchmark(request, context); });
}

}  // namespace

ExitStatus RunBench(const BenchArgs& args, Session& session) {
  std::vector<Job> jobs;
  for (const std::string& path : args.jobs) {
    for (Job& job : ReadJobFile(path)) jobs.push_back(std::move(job));
  }
  if (args.only) KeepMatching(*args.only, jobs);

  size_t width = 4;
  for (const Job& job : jobs) width = std::clamp(job.name().size(), width, kMaxNameWidth);
  constexpr std::string_view kRow = "{:<{}} {:>11} {:>11} {:>11} {:>9.1f}";
  if (!session.json()) {
    PrintLine(fmt::format("{:<{}} {:>11} {:>11} {:>11} {:>9}", "name", width, "best", "cold",
                          "plan", "GFLOP/s"));
  }
  return RunJobs(jobs, session, [&](const Job& job, const std::string& title) {
    const BenchmarkRequest request{job.Expression(), job.Shapes(),     job.ElementType(),
                                   args.options,     args.min_seconds, job.OperandStrides(),
                                   args.semiring,    args.gradients};
    const BenchmarkResult result = Time(request, title, session);
    if (session.json()) {
      return PrintJsonLine({{"name", job.name()},
                            {"seconds", result.seconds},
                            {"plan_seconds", result.plan_seconds},
                            {"cold_seconds", result.cold_seconds},
                            {"multiply_adds", result.multiply_adds},
                            {"runs", result.runs}});
    }
    const double flops = result.multiply_adds * (IsComplex(request.dtype) ? 8 : 2);
    PrintLine(fmt::format(kRow, job.name(), width, FormatSeconds(result.seconds),
                          FormatSeconds(result.cold_seconds), FormatSeconds(result.plan_seconds),
                          flops / result.seconds / 1e9));
  });
}

}  // namespace einloom
