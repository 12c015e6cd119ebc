// A file of arrays that have names. Its directory is read once, and each array is opened as the
// bytes of an .npy, so that its header can be refused before the rest costs anything.
#ifndef CLIENT_CPP_ARRAYS_ARRAY_ARCHIVE_H_
#define CLIENT_CPP_ARRAYS_ARRAY_ARCHIVE_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/arrays/byte_source.h"

namespace einloom {

class ArrayArchive {
 public:
  ArrayArchive() = default;
  ArrayArchive(const ArrayArchive&) = delete;
  ArrayArchive& operator=(const ArrayArchive&) = delete;
  virtual ~ArrayArchive() = default;

  virtual const std::vector<std::string>& names() const = 0;

  // If `name` is absent, there must be only one array. The result must not outlive the archive.
  virtual std::unique_ptr<ByteSource> Open(const std::optional<std::string>& name) = 0;

 protected:
  // Throws Error, saying what there is, for a name that chooses no array.
  [[noreturn]] void RefuseChoice(const std::optional<std::string>& name,
                                 std::string_view extension) const;
};

}  // namespace einloom

#endif  // CLIENT_CPP_ARRAYS_ARRAY_ARCHIVE_H_
