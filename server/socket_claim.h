// Makes it safe to bind a Unix socket through gRPC, which on its own would replace a socket that
// another daemon is listening on, and let the umask decide who may connect.
#ifndef SERVER_SOCKET_CLAIM_H_
#define SERVER_SOCKET_CLAIM_H_

#include <sys/types.h>

#include <string>

namespace einloom {

// Bind while it lives. It changes the umask, which the whole process shares.
class SocketClaim {
 public:
  // Throws Error (kUnavailable) unless `path` is free or is a socket that nothing listens on.
  explicit SocketClaim(const std::string& path);
  SocketClaim(const SocketClaim&) = delete;
  SocketClaim& operator=(const SocketClaim&) = delete;
  ~SocketClaim();

 private:
  int folder_;
  mode_t old_umask_ = 0;
};

}  // namespace einloom

#endif  // SERVER_SOCKET_CLAIM_H_
