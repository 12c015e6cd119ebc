#include "client/cli/job_loop.h"

#include <fmt/format.h>

#include <exception>
#include <new>

#include "base/error.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"
#include "client/cli/progress.h"

namespace einloom {
namespace {

bool IsEveryJobs(ErrorCode code, const Session& session) {
  return code == ErrorCode::kCancelled || code == ErrorCode::kUnauthenticated ||
         (code == ErrorCode::kUnavailable && session.has_server());
}

}  // namespace

void PrintFailure(const Job& job, std::string_view error) {
  PrintDiagnostic("error", fmt::format("{}: {}: {}", job.location(), job.name(), error));
}

ExitStatus RunJobs(std::span<const Job> jobs, const Session& session,
                   const std::function<void(const Job&, const std::string& title)>& run) {
  if (jobs.empty()) PrintDiagnostic("warning", "there are no jobs");
  ExitStatus status = ExitStatus::kDone;
  size_t number = 0;
  for (const Job& job : jobs) {
    InterruptibleContext().ThrowIfStopped();
    const auto fail = [&](const char* error) {
      InterruptibleContext().ThrowIfStopped();
      status = ExitStatus::kJobFailed;
      PrintFailure(job, error);
      if (session.json()) PrintJsonLine({{"name", job.name()}, {"ok", false}, {"error", error}});
    };
    try {
      run(job, fmt::format("{}/{} {}", ++number, jobs.size(), job.name()));
    } catch (const Error& error) {
      if (IsEveryJobs(error.code(), session)) throw;
      fail(error.what());
    } catch (const std::bad_alloc&) {
      fail("out of memory");
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }
  return status;
}

}  // namespace einloom
