// Loads an array by the name that a user gives it: an .npy file or pipe, FILE.npz:NAME,
// FILE.safetensors:NAME, or such a file with only one array. The contents tell the format, not the
// file's extension.
#ifndef CLIENT_CPP_ARRAYS_READ_ARRAY_H_
#define CLIENT_CPP_ARRAYS_READ_ARRAY_H_

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "client/cpp/arrays/array_archive.h"
#include "client/cpp/arrays/npy_header.h"
#include "engine/core/tensor.h"

namespace einloom {

// It keeps archives open, so reading many arrays of one takes time in proportion to their number.
// Each method throws an Error that names the location. Not thread-safe.
class ArrayReader {
 public:
  // The tensor is charged to `budget`, if there is one. Only a caller that takes the `exponent` can
  // read a mantissa.
  Tensor Read(const std::string& location, MemoryBudget* budget, const CallContext& context,
              int64_t* exponent = nullptr);

  // The names of all the arrays in an archive, and one of them, whatever characters its name holds.
  std::vector<std::string> List(const std::string& path);
  Tensor ReadNamed(const std::string& path, const std::string& name, MemoryBudget* budget,
                   const CallContext& context);

  // The header alone. Absent unless the array is in a regular file, since a pipe is read only once.
  std::optional<NpyHeader> Peek(const std::string& location);

 private:
  // A file's device, inode, size and time of change, so that one that is replaced is opened anew.
  using Version = std::array<int64_t, 5>;

  ArrayArchive& Archive(const std::string& path);
  void WithSource(const std::string& location, const CallContext& context,
                  const std::function<void(ByteSource&)>& read);

  std::map<Version, std::unique_ptr<ArrayArchive>> archives_;
};

// For a single array.
Tensor ReadArray(const std::string& location, MemoryBudget* budget = nullptr,
                 const CallContext& context = {});

}  // namespace einloom

#endif  // CLIENT_CPP_ARRAYS_READ_ARRAY_H_
