// Turns the value of a job's key into the texts that its option would have on a command line. Only
// the reader of job files includes it, since it brings in the JSON library.
#ifndef CLIENT_CLI_JOB_VALUES_H_
#define CLIENT_CLI_JOB_VALUES_H_

#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "client/cli/job_file.h"
#include "client/cli/value_form.h"

namespace einloom {

// `names` are those of an object, in the order of the file. Paths come back joined to `folder`.
// Throws Error (kInvalidArgument) with what `key` must be.
JobValue ReadJobValue(const std::string& key, const nlohmann::json& value,
                      std::span<const std::string> names, const ValueSyntax& syntax,
                      const std::filesystem::path& folder);

}  // namespace einloom

#endif  // CLIENT_CLI_JOB_VALUES_H_
