#include "wire/tls_files.h"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/refuse.h"
#include "wire/small_file.h"

namespace einloom::wire {
namespace {

template <typename T, auto Free>
struct Deleter {
  void operator()(T* object) const { Free(object); }
};

template <typename T, auto Free>
using Owned = std::unique_ptr<T, Deleter<T, Free>>;
using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;

// Without it, OpenSSL would ask on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

class PemFile {
 public:
  PemFile(const std::string& path, std::string_view flag)
      : name_(fmt::format("{} {:?}", flag, path)) {
    // OpenSSL takes a blank line in a block for the end of its headers.
    for (const char c : ReadSmallFile(path, flag)) {
      const bool ends_line = c == '\n' || c == '\r';
      if (!ends_line || !text_.ends_with('\n')) text_ += ends_line ? '\n' : c;
    }
  }

  const std::string& name() const { return name_; }
  const std::string& text() const { return text_; }

  [[noreturn]] void RefuseFile(std::string_view reason) const {
    ERR_clear_error();  // Or this thread's next use of TLS would find our errors.
    Refuse("{} {}", name_, reason);
  }

  // At least one.
  std::vector<Certificate> Certificates() const {
    const auto stream = Open();
    std::vector<Certificate> found;
    while (Certificate next{PEM_read_bio_X509(stream.get(), nullptr, NoPassphrase, nullptr)}) {
      found.push_back(std::move(next));
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
      RefuseFile("has a damaged certificate");
    }
    if (found.empty()) RefuseFile("has no certificate in PEM, which opens with BEGIN CERTIFICATE");
    ERR_clear_error();
    return found;
  }

  Key PrivateKey() const {
    Key key(PEM_read_bio_PrivateKey(Open().get(), nullptr, NoPassphrase, nullptr));
    if (key) return key;
    RefuseFile(text_.find("ENCRYPTED") == std::string::npos
                   ? "has no valid private key in PEM"
                   : "needs a passphrase; remove that with `openssl pkey`");
  }

 private:
  Owned<BIO, BIO_free> Open() const {
    return Owned<BIO, BIO_free>(BIO_new_mem_buf(text_.data(), static_cast<int>(text_.size())));
  }

  const std::string name_;
  std::string text_;
};

}  // namespace

TlsIdentity ReadTlsIdentity(const std::string& certificate_file, const std::string& key_file) {
  const PemFile chain(certificate_file, "--tls-cert");
  const Certificate own = std::move(chain.Certificates().front());
  const PemFile key(key_file, "--tls-key");
  if (X509_check_private_key(own.get(), key.PrivateKey().get()) != 1) {
    key.RefuseFile("is not the key of the first certificate in " + chain.name());
  }
  if (X509_cmp_current_time(X509_get0_notAfter(own.get())) < 0) {
    chain.RefuseFile("has expired, so no client would accept it");
  }
  // The system's policy may forbid it, as for a short key.
  const Owned<SSL_CTX, SSL_CTX_free> trial(SSL_CTX_new(TLS_server_method()));
  if (!trial || SSL_CTX_use_certificate(trial.get(), own.get()) != 1) {
    const char* const reason = ERR_reason_error_string(ERR_peek_last_error());
    chain.RefuseFile(
        fmt::format("is refused by OpenSSL: {}", reason == nullptr ? "unusable" : reason));
  }
  return {chain.text(), key.text()};
}

std::string ReadAuthorities(const std::string& file, const std::string& flag) {
  const PemFile authorities(file, flag);
  authorities.Certificates();
  return authorities.text();
}

}  // namespace einloom::wire
