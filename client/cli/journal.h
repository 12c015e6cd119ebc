// Remembers which jobs of a batch are done, in a text file with a line for each. A line is added
// once the job's outputs are in place, and holds digests of all that the job read and made. It
// counts only while these still give those digests, so a line that is lost, torn or stale can cause
// a job to run again, but never to be skipped. Contents are compared because sizes and times miss a
// quick rewrite, and don't survive a copy of the folder.
#ifndef CLIENT_CLI_JOURNAL_H_
#define CLIENT_CLI_JOURNAL_H_

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "base/cancellation.h"
#include "base/file_descriptor.h"
#include "client/cli/contraction_files.h"
#include "engine/contract/requests.h"

namespace einloom {

std::string HexDigest(std::string_view bytes);

// The options that steer the search for a plan, as a line.
std::string DescribeSearch(const PlanOptions& options);

// What is kept of a command that ran as a job.
struct JobRecord {
  Report report;
  std::vector<size_t> written;  // Positions among its outputs.
  std::string domain;           // The one that it registered, if any.
};

// Of all that decides a contraction's result. Tensors must be dense, as they are when read from
// files.
std::string DigestOfJob(const ContractRequest& request, const FileExponents& exponents);

class Journal {
 public:
  // Reads the file, if there is one. Throws Error if that can't be read or is not a journal.
  // Records that have none of the `keys` are of jobs that are gone, and are dropped.
  Journal(std::string file, const std::set<std::string>& keys);

  // The result of the contraction with that digest, if `output` still holds what it wrote there,
  // and the archive `gradients` those of `wrt`. All that is read into `budget`.
  std::optional<ContractResult> Find(const std::string& digest, const std::string& output,
                                     const std::optional<std::string>& gradients,
                                     std::span<const int> wrt, MemoryBudget& budget,
                                     const CallContext& context) const;

  // The record of the job with that key, if it read what has the digest `inputs`, and `products`
  // still gives the same digest of what it made.
  std::optional<JobRecord> Find(
      const std::string& key, const std::string& inputs,
      const std::function<std::optional<std::string>(const JobRecord&)>& products) const;

  // The domain that the job registered when it last succeeded, or nothing.
  std::string DomainOf(const std::string& key) const;

  // Both throw Error if the file can't be written.
  void Add(const std::string& key, const std::string& inputs, const std::string& products,
           const JobRecord& record);
  void Add(const std::string& digest, const std::string& output, const ContractResult& result);

 private:
  struct Entry {
    std::string request;  // A digest, as is `result`.
    int64_t exponent = 0;
    std::string result;
    std::string record;  // As JSON. A contraction that is known by its output has none.
  };

  static std::string LineOf(const std::string& key, const Entry& entry);
  std::string KeyOf(const std::string& output) const;
  void Append(const std::string& key, const Entry& entry);
  void OpenToAppend();

  std::string file_;
  std::filesystem::path folder_;
  std::map<std::string, Entry> entries_;  // As they were read, by key.
  bool is_tidy_ = false;                  // The file holds just those.
  FileDescriptor appender_;
};

}  // namespace einloom

#endif  // CLIENT_CLI_JOURNAL_H_
