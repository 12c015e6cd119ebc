// Remembers which jobs of a batch are done, in a text file with a line for each output. A line is
// added once its output is in place, and holds a digest of the request, the operands' contents and
// the result. It counts only while all of these still give that digest, so a line that is lost,
// torn or stale can cause a job to run again, but never to be skipped. Contents are compared
// because sizes and times miss a quick rewrite, and don't survive a copy of the folder.
#ifndef CLIENT_CLI_JOURNAL_H_
#define CLIENT_CLI_JOURNAL_H_

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/cancellation.h"
#include "base/file_descriptor.h"
#include "client/cli/contraction_files.h"
#include "engine/contract/requests.h"

namespace einloom {

// Of all that decides a job's result. Tensors must be dense, as they are when read from files.
std::string DigestOfJob(const ContractRequest& request, const FileExponents& exponents);

class Journal {
 public:
  // Reads the file, if there is one. Throws Error if that can't be read or is not a journal.
  explicit Journal(std::string file);

  // The result of the job with that digest, if `output` still holds what it wrote there, and the
  // archive `gradients` those of `wrt`. All that is read into `budget`.
  std::optional<ContractResult> Find(const std::string& digest, const std::string& output,
                                     const std::optional<std::string>& gradients,
                                     std::span<const int> wrt, MemoryBudget& budget,
                                     const CallContext& context) const;

  // Throws Error if the file can't be written.
  void Add(const std::string& digest, const std::string& output, const ContractResult& result);

 private:
  struct Entry {
    std::string request;  // A digest, as is `result`.
    int64_t exponent = 0;
    std::string result;
  };

  static std::string LineOf(const std::string& key, const Entry& entry);
  std::string KeyOf(const std::string& output) const;
  void OpenToAppend();

  std::string file_;
  std::filesystem::path folder_;
  std::map<std::string, Entry> entries_;  // As they were read, by the output's key.
  bool is_tidy_ = false;                  // The file holds just those.
  FileDescriptor appender_;
};

}  // namespace einloom

#endif  // CLIENT_CLI_JOURNAL_H_
