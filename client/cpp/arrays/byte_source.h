// Bytes that are read once from start to end: a file, a pipe or a member of an archive. Failures
// are Errors that don't name the source, since the caller knows what the user called it.
#ifndef CLIENT_CPP_ARRAYS_BYTE_SOURCE_H_
#define CLIENT_CPP_ARRAYS_BYTE_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace einloom {

class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  // Returns how many bytes it read, which is fewer than asked only at the end.
  virtual size_t Read(std::span<char> buffer) = 0;

  // From the start. A pipe has none.
  virtual std::optional<int64_t> size() const = 0;

  // Called after the last read, for a source that has a checksum to verify.
  virtual void Finish() {}
};

}  // namespace einloom

#endif  // CLIENT_CPP_ARRAYS_BYTE_SOURCE_H_
