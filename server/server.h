// A running daemon: an engine and its handles, served over gRPC with health and reflection.
#ifndef SERVER_SERVER_H_
#define SERVER_SERVER_H_

#include <memory>
#include <string>

#include "engine/engine.h"

namespace einloom {

struct ServerOptions {
  // HOST:PORT on loopback, where port 0 picks a free one, or unix:PATH.
  std::string listen = "127.0.0.1:7461";
  double handle_ttl_seconds = 600;
  EngineOptions engine;
};

class Server {
 public:
  // It is serving when this returns. Throws Error: kInvalidArgument for a wrong option, and
  // kUnavailable if it can't listen.
  explicit Server(const ServerOptions& options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Gives running calls a moment to finish, then cancels them and waits until they have stopped.
  ~Server();

  // Where clients reach it.
  const std::string& address() const;

  // Frees the memory of expired handles. The owner calls it now and then.
  void SweepHandles();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace einloom

#endif  // SERVER_SERVER_H_
