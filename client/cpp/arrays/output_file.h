// A file that is written whole or not at all. Bytes go to a temporary file beside the destination,
// which takes its place on Commit; until then any old file is intact. Opening checks that this can
// work, so open before long work. A pipe or a device can't be replaced, and is written directly.
#ifndef CLIENT_CPP_ARRAYS_OUTPUT_FILE_H_
#define CLIENT_CPP_ARRAYS_OUTPUT_FILE_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "client/cpp/arrays/file_descriptor.h"
#include "engine/core/cancellation.h"

namespace einloom {

// The file that writing to `path` would replace, however it is spelled. It need not exist.
std::filesystem::path ResolveOutputPath(const std::string& path);

// Every method throws an Error that names the path.
class OutputFile {
 public:
  explicit OutputFile(std::string path, CallContext context = {});
  ~OutputFile();

  void Write(std::string_view bytes);
  void Commit();

 private:
  void OpenTemporary();
  [[noreturn]] void Fail(int number = errno) const;

  std::string path_;
  CallContext context_;
  FileDescriptor file_;
  std::filesystem::path destination_;  // Empty for a pipe or a device.
  std::filesystem::path temporary_;    // Empty while the file has no name.
};

}  // namespace einloom

#endif  // CLIENT_CPP_ARRAYS_OUTPUT_FILE_H_
