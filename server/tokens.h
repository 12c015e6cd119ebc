// Checks the bearer token of a call. It keeps only the tokens' digests, which all have one size, so
// the time that a check takes tells nothing of their contents or their lengths.
#ifndef SERVER_TOKENS_H_
#define SERVER_TOKENS_H_

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace grpc {
class ServerContextBase;
}  // namespace grpc

namespace einloom {

class Tokens {
 public:
  // Throws Error (kInvalidArgument) for one that no header could carry.
  explicit Tokens(std::span<const std::string> tokens);

  bool empty() const { return digests_.empty(); }

  // Throws Error (kUnauthenticated) unless the call has one of them, or there are none.
  // Thread-safe.
  void Check(const grpc::ServerContextBase& rpc) const;

 private:
  using Digest = std::array<unsigned char, 32>;

  static Digest DigestOf(std::string_view token);

  std::vector<Digest> digests_;
};

}  // namespace einloom

#endif  // SERVER_TOKENS_H_
