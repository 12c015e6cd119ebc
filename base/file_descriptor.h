// What code that calls POSIX needs: an owned descriptor, and errno as an Error.
#ifndef BASE_FILE_DESCRIPTOR_H_
#define BASE_FILE_DESCRIPTOR_H_

#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace einloom {

class FileDescriptor {
 public:
  // Takes the result of a call such as open, which is negative for a failure.
  explicit FileDescriptor(int value = -1) : value_(value) {}
  FileDescriptor(FileDescriptor&& other) noexcept : value_(std::exchange(other.value_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~FileDescriptor() {
    if (is_open()) close(value_);
  }

  bool is_open() const { return value_ >= 0; }
  int get() const { return value_; }

 private:
  int value_;
};

// The user chose the file, so its failures count as bad input.
inline Error FileError(const std::string& prefix, int number = errno) {
  ErrorCode code = ErrorCode::kInvalidArgument;
  if (number == ENOENT) code = ErrorCode::kNotFound;
  if (number == ENOSPC || number == EDQUOT || number == EFBIG) code = ErrorCode::kResourceExhausted;
  return {code, prefix + std::generic_category().message(number)};
}

// A device may have no end, so more than `most_bytes` is a failure too. Throws FileError.
inline std::string ReadToEnd(const FileDescriptor& file, size_t most_bytes,
                             const std::string& prefix) {
  std::string text;
  std::array<char, 1 << 16> buffer{};
  while (text.size() <= most_bytes) {
    const ssize_t count = read(file.get(), buffer.data(), buffer.size());
    if (count < 0) throw FileError(prefix);
    if (count == 0) return text;
    text.append(buffer.data(), count);
  }
  throw FileError(prefix, EFBIG);
}

// The system would stop at a NUL, and so use another file than the one that was named.
inline void CheckFileName(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    throw Error(ErrorCode::kInvalidArgument, "a file's name can't be empty or hold a NUL");
  }
}

}  // namespace einloom

#endif  // BASE_FILE_DESCRIPTOR_H_
