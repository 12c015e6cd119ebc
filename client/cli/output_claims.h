// Which job of a batch owns each output and each domain. It keeps a job from destroying what
// another wrote, and from using what an earlier run left where a job of this run has failed.
#ifndef CLIENT_CLI_OUTPUT_CLAIMS_H_
#define CLIENT_CLI_OUTPUT_CLAIMS_H_

#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "client/cli/task.h"

namespace einloom {

inline std::string JournalFileOf(const std::string& jobs) { return jobs + ".journal"; }

// A job whose input is overwritten, by itself or by a later job, would find it changed and run
// again on the wrong values. Throws Error (kInvalidArgument) for such a batch.
void CheckResumable(const std::string& file, std::span<const Task> tasks);

// Its methods throw Error (kInvalidArgument), which fails one job.
class OutputClaims {
 public:
  explicit OutputClaims(std::string jobs) : jobs_(std::move(jobs)) {}

  // The first job keeps its claim even if it fails, so mending it never changes who writes a file.
  void Claim(const Task& task);
  // Of its outputs, it wrote or kept these.
  void Finish(const Task& task, std::span<const std::string> written);
  void CheckNotStale(const Task& task, std::span<const std::string> inputs) const;

  // From its start until it succeeds, a job that registers a domain bars the others from it.
  void Bar(const std::string& domain, const Job& job) { barred_[domain] = &job; }
  void Admit(const std::string& domain) { barred_.erase(domain); }
  void CheckNotBarred(std::span<const DomainRef> domains) const;

 private:
  struct Owner {
    const Job* job;
    bool finished = false;
    bool wrote = false;
  };

  std::string jobs_;
  std::map<std::filesystem::path, Owner> owners_;
  std::map<std::string, const Job*> barred_;
};

}  // namespace einloom

#endif  // CLIENT_CLI_OUTPUT_CLAIMS_H_
