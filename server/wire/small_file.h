// Reads the files that hold tokens, certificates and keys. A pipe will do, and an endless file is
// refused.
#ifndef SERVER_WIRE_SMALL_FILE_H_
#define SERVER_WIRE_SMALL_FILE_H_

#include <string>
#include <string_view>

namespace einloom::wire {

// The text, less any byte-order mark. Throws Error (kInvalidArgument), which names `flag`.
std::string ReadSmallFile(const std::string& path, std::string_view flag);

}  // namespace einloom::wire

#endif  // SERVER_WIRE_SMALL_FILE_H_
