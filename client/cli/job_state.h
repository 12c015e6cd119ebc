// Finds what a job depends on besides its keys: the contents of files, and registered domains.
#ifndef CLIENT_CLI_JOB_STATE_H_
#define CLIENT_CLI_JOB_STATE_H_

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/task.h"

namespace einloom {

// Its device, inode, size and time of change, so a file that is replaced has another. Empty for all
// but a regular file.
using FileVersion = std::optional<std::array<int64_t, 5>>;
FileVersion VersionOf(const std::string& path);

// The file of FILE or FILE:MEMBER, as ResolveOutputPath gives it. It need not exist yet.
std::filesystem::path FileOfInput(const std::string& location);

// It reads a file once, however many jobs use it, unless the file changes.
class FileDigests {
 public:
  // Empty if it is no regular file or can't be read. A pipe is left for the job to read.
  std::optional<std::string> Of(const std::string& path, const CallContext& context);

 private:
  struct Known {
    FileVersion version;
    std::string digest;
  };

  std::map<std::string, Known> known_;
};

struct JobInputs {
  std::vector<std::string> files;  // With its models and their external data.
  std::vector<DomainRef> domains;  // Other than ONNX's own.
  bool are_known = true;           // Not if the file of a model or a query is wrong.
};

// Both throw only if the user interrupts. Any other fault is the command's to report.
std::vector<std::string> FindInputFiles(const Task& task);
JobInputs FindInputs(const Task& task, Session& session);

// A digest of its operators, which is the same in any store and for any version that has them.
// Empty if the registry can't tell.
std::optional<std::string> FormOfDomain(const DomainRef& domain, Session& session);

}  // namespace einloom

#endif  // CLIENT_CLI_JOB_STATE_H_
