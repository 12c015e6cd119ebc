// A running daemon: an engine and its handles, served over gRPC with health and reflection.
#ifndef SERVER_SERVER_H_
#define SERVER_SERVER_H_

#include <memory>
#include <string>

#include "server/options.h"

namespace einloom {

class Server {
 public:
  // It is serving when this returns. Throws Error: kInvalidArgument for a wrong option or
  // model, and kUnavailable if it can't listen or its store can't be used.
  explicit Server(const ServerOptions& options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();  // Drains, unless that has been done.

  // Where clients reach it.
  const std::string& address() const;

  // The rest is thread-safe.
  ServiceStatus Status() const;

  // Frees expired handles, ends stalled transfers and gives free memory back. The owner calls it a
  // few times a second.
  void Sweep();

  // Takes no more calls, gives those that run `drain_seconds` to finish, then cancels them and
  // waits until they have stopped.
  void Drain();
  // Cuts a drain short.
  void CancelCalls();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace einloom

#endif  // SERVER_SERVER_H_
