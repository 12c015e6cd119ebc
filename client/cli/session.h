// What every command is given: the global options, and the service that they choose.
#ifndef CLIENT_CLI_SESSION_H_
#define CLIENT_CLI_SESSION_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/cpp/client.h"

namespace einloom {

struct GlobalOptions {
  std::optional<std::string> server;
  std::optional<std::string> store;
  int threads = 0;
  bool json = false;
  std::optional<double> timeout_seconds;
  bool tls = false;
  std::optional<std::string> tls_ca;
  std::optional<std::string> token_file;
  bool insecure = false;
};

// The lines that a command prints of its result, with --json and without.
struct Report {
  std::vector<std::string> json;
  std::vector<std::string> text;
};

class Session {
 public:
  explicit Session(GlobalOptions options) : options_(std::move(options)) {}

  bool json() const { return options_.json; }
  int threads() const { return options_.threads; }
  bool has_server() const { return options_.server.has_value(); }
  std::optional<double> timeout_seconds() const {
    return job_ && job_->timeout_seconds ? job_->timeout_seconds : options_.timeout_seconds;
  }
  // For a progress bar. Empty outside a batch.
  std::string title() const { return job_ ? job_->title : ""; }

  // Calls the one of the two that --json chooses. In a job it calls both and keeps what they print,
  // since the run that skips the job may ask for the other form.
  void PrintReport(const std::function<void()>& json, const std::function<void()>& text);
  Report job_report() const { return job_ ? job_->report : Report(); }

  // Made on first use, so that a mistake in the arguments opens no store.
  Service& client();

 private:
  friend class JobScope;

  struct RunningJob {
    std::string title;
    std::optional<double> timeout_seconds;
    Report report;
  };

  GlobalOptions options_;
  std::unique_ptr<Service> client_;
  std::optional<RunningJob> job_;
};

// While it lives, the session's command is a job of a batch.
class JobScope {
 public:
  JobScope(Session& session, std::string title, std::optional<double> timeout_seconds)
      : session_(session) {
    session_.job_ = {std::move(title), timeout_seconds};
  }
  JobScope(const JobScope&) = delete;
  ~JobScope() { session_.job_.reset(); }

 private:
  Session& session_;
};

}  // namespace einloom

#endif  // CLIENT_CLI_SESSION_H_
