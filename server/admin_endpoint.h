// A small HTTP server for probes and scrapers, and the client that a container's health check
// uses. It answers one request on each connection, and bounds the time, the bytes and the
// connections that clients can take. It all runs on the one thread of its io_context.
#ifndef SERVER_ADMIN_ENDPOINT_H_
#define SERVER_ADMIN_ENDPOINT_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): the name is Boost's.
}  // namespace boost::asio

namespace einloom {

struct AdminPage {
  unsigned status = 200;
  std::string text;
};

// Takes a path, without its query.
using AdminPages = std::function<AdminPage(std::string_view)>;

class AdminEndpoint {
 public:
  // Throws Error (kUnavailable) if it can't listen. `io` must not run after this object has gone.
  AdminEndpoint(boost::asio::io_context& io, const std::string& address, AdminPages pages);
  AdminEndpoint(const AdminEndpoint&) = delete;
  AdminEndpoint& operator=(const AdminEndpoint&) = delete;
  ~AdminEndpoint();

  // With the port that it got.
  std::string address() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// An address of every interface, such as 0.0.0.0, means loopback. Throws Error (kUnavailable) if no
// answer comes within a few seconds.
AdminPage FetchAdminPage(const std::string& address, const std::string& path);

}  // namespace einloom

#endif  // SERVER_ADMIN_ENDPOINT_H_
