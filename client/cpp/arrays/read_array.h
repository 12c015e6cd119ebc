// Loads an array by the name that a user gives it: an .npy file or pipe, FILE.npz:NAME, or an .npz
// with only one array. The contents tell the format, not the file's extension.
#ifndef CLIENT_CPP_ARRAYS_READ_ARRAY_H_
#define CLIENT_CPP_ARRAYS_READ_ARRAY_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cpp/arrays/npy_header.h"
#include "engine/core/cancellation.h"
#include "engine/core/tensor.h"

namespace einloom {

// The tensor is charged to `budget`, if there is one. Throws an Error that names `location`.
Tensor ReadArray(const std::string& location, MemoryBudget* budget = nullptr,
                 const CallContext& context = {});

// The names of all the arrays in an .npz, and one of them, whatever characters its name holds.
std::vector<std::string> ListArrays(const std::string& path);
Tensor ReadNamedArray(const std::string& path, const std::string& name, MemoryBudget* budget,
                      const CallContext& context);

// The header alone. Absent unless the array is in a regular file, since a pipe is read only once.
std::optional<NpyHeader> PeekArray(const std::string& location);

}  // namespace einloom

#endif  // CLIENT_CPP_ARRAYS_READ_ARRAY_H_
