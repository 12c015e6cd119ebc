#include "wire/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <cctype>
#include <charconv>
#include <cstdint>

#include "base/refuse.h"

namespace einloom::wire {
namespace {

constexpr std::string_view kUnixScheme = "unix:";
constexpr size_t kMaxSocketPath = sizeof(sockaddr_un::sun_path) - 1;

[[noreturn]] void RefuseAddress(std::string_view text, std::string_view reason) {
  Refuse("the address {:?} {}; write HOST:PORT or unix:PATH", text, reason);
}

}  // namespace

Address ParseAddress(std::string_view text) {
  if (text.starts_with(kUnixScheme)) {
    std::string_view path = text.substr(kUnixScheme.size());
    while (path.starts_with("//")) path.remove_prefix(1);
    if (path.empty()) RefuseAddress(text, "has no path");
    if (path.size() > kMaxSocketPath) {
      RefuseAddress(text,
                    fmt::format("has a path longer than the {} bytes of a socket", kMaxSocketPath));
    }
    return {.socket_path = std::string(path)};
  }

  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) RefuseAddress(text, "has no port");
  uint16_t port = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data() + colon + 1, end, port);
  if (error != std::errc() || rest != end) RefuseAddress(text, "has no port from 0 to 65535");

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host.empty() || host.find_first_of(bracketed ? "/ " : ":/ ") != std::string_view::npos) {
    RefuseAddress(text, "has no valid host");
  }
  return {.host = std::string(host), .port = port};
}

std::string FormatAddress(const Address& address) {
  if (!address.socket_path.empty()) return fmt::format("{}{}", kUnixScheme, address.socket_path);
  if (address.host.find(':') != std::string::npos) {
    return fmt::format("[{}]:{}", address.host, address.port);
  }
  return fmt::format("{}:{}", address.host, address.port);
}

std::string GrpcAddress(const Address& address) {
  if (address.socket_path.empty()) return FormatAddress(address);
  std::string uri(kUnixScheme);
  for (const char c : address.socket_path) {
    const auto byte = static_cast<unsigned char>(c);
    uri += std::isalnum(byte) != 0 || c == '/' ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return uri;
}

bool IsLocal(const Address& address) {
  if (!address.socket_path.empty() || address.host == "localhost") return true;
  in_addr v4{};
  if (inet_pton(AF_INET, address.host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  in6_addr v6{};
  return inet_pton(AF_INET6, address.host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

}  // namespace einloom::wire
