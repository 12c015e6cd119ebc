// Opens one array of an .npz, which is a zip archive of .npy files. It is unpacked as it is read,
// so its header can be refused before the rest costs anything.
#ifndef CLIENT_CPP_ARRAYS_NPZ_H_
#define CLIENT_CPP_ARRAYS_NPZ_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/arrays/byte_source.h"

namespace einloom {

// The arrays' names, without ".npy".
std::vector<std::string> ListNpzMembers(const std::string& path);

// `name` is the array's, with or without ".npy". If it is absent, there must be only one array.
std::unique_ptr<ByteSource> OpenNpzMember(const std::string& path,
                                          const std::optional<std::string>& name);

}  // namespace einloom

#endif  // CLIENT_CPP_ARRAYS_NPZ_H_
