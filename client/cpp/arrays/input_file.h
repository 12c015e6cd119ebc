// A file or a pipe as a ByteSource. A wait on a pipe ends when a signal cancels the call.
#ifndef CLIENT_CPP_ARRAYS_INPUT_FILE_H_
#define CLIENT_CPP_ARRAYS_INPUT_FILE_H_

#include <string>

#include "base/cancellation.h"
#include "base/file_descriptor.h"
#include "client/cpp/arrays/byte_source.h"

namespace einloom {

class InputFile : public ByteSource {
 public:
  InputFile(const std::string& path, CallContext context);

  size_t Read(std::span<char> buffer) override;
  std::optional<int64_t> size() const override { return size_; }

  // As Read, but only of a regular file, whose position it leaves alone.
  size_t ReadAt(int64_t offset, std::span<char> buffer) const;

  // False for a pipe, whose bytes can't be looked at without taking them.
  bool IsZipArchive() const;
  bool IsSafetensors() const;

 private:
  CallContext context_;
  FileDescriptor file_;
  std::optional<int64_t> size_;
};

}  // namespace einloom

#endif  // CLIENT_CPP_ARRAYS_INPUT_FILE_H_
