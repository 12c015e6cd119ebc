// Runs jobs one after another. A job that fails is reported and the rest go on, unless the failure
// would be every job's: an interrupt, or a daemon that can't be reached.
#ifndef CLIENT_CLI_JOB_LOOP_H_
#define CLIENT_CLI_JOB_LOOP_H_

#include <functional>
#include <span>

#include "client/cli/commands.h"
#include "client/cli/job_file.h"

namespace einloom {

// To standard error.
void PrintFailure(const Job& job, std::string_view error);

// `run` prints its job's result, or throws Error. It is given a title for its progress bar.
ExitStatus RunJobs(std::span<const Job> jobs, const Session& session,
                   const std::function<void(const Job&, const std::string& title)>& run);

}  // namespace einloom

#endif  // CLIENT_CLI_JOB_LOOP_H_
