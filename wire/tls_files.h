// Reads certificates and keys in PEM. gRPC would answer any fault in them with a failure to listen
// or to connect, so they are checked here first. Both functions throw Error (kInvalidArgument),
// which names the flag and the file.
#ifndef WIRE_TLS_FILES_H_
#define WIRE_TLS_FILES_H_

#include <string>

namespace einloom::wire {

// What a daemon proves itself with.
struct TlsIdentity {
  std::string certificates;  // Its own, and then those between it and an authority.
  std::string key;
};

TlsIdentity ReadTlsIdentity(const std::string& certificate_file, const std::string& key_file);

// The certificates that a client trusts.
std::string ReadAuthorities(const std::string& file, const std::string& flag = "--tls-ca");

}  // namespace einloom::wire

#endif  // WIRE_TLS_FILES_H_
