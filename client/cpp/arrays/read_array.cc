#include "client/cpp/arrays/read_array.h"

#include <filesystem>

#include "client/cpp/arrays/input_file.h"
#include "client/cpp/arrays/npy.h"
#include "client/cpp/arrays/npz.h"
#include "engine/core/error.h"

namespace einloom {
namespace {

struct Location {
  std::string path;
  std::optional<std::string> member;
};

// Both files and arrays may have colons in their names, so the file system decides.
Location Split(const std::string& text) {
  std::error_code ignored;
  if (std::filesystem::exists(text, ignored)) return {text};
  for (size_t at = text.find(':'); at != std::string::npos; at = text.find(':', at + 1)) {
    if (std::filesystem::is_regular_file(text.substr(0, at), ignored)) {
      return {text.substr(0, at), text.substr(at + 1)};
    }
  }
  return {text};
}

template <typename Work>
auto Naming(const std::string& location, const Work& work) {
  CheckFileName(location);
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.code(), "can't read " + location + ": " + error.what());
  }
}

template <typename Read>
auto WithSource(const std::string& location, const CallContext& context, const Read& read) {
  return Naming(location, [&] {
    const auto [path, member] = Split(location);
    InputFile file(path, context);
    if (file.IsZipArchive()) return read(*OpenNpzMember(path, member));
    if (member) throw Error(ErrorCode::kInvalidArgument, "only an .npz has named arrays");
    return read(file);
  });
}

}  // namespace

Tensor ReadArray(const std::string& location, MemoryBudget* budget, const CallContext& context) {
  return WithSource(location, context,
                    [&](ByteSource& source) { return ReadNpy(source, budget, context); });
}

std::vector<std::string> ListArrays(const std::string& path) {
  return Naming(path, [&] {
    if (InputFile(path, {}).IsZipArchive()) return ListNpzMembers(path);
    throw Error(ErrorCode::kInvalidArgument, "it is not an .npz in a regular file");
  });
}

Tensor ReadNamedArray(const std::string& path, const std::string& name, MemoryBudget* budget,
                      const CallContext& context) {
  return Naming(path + ":" + name,
                [&] { return ReadNpy(*OpenNpzMember(path, name), budget, context); });
}

std::optional<NpyHeader> PeekArray(const std::string& location) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(Split(location).path, ignored)) return std::nullopt;
  return WithSource(location, {}, ReadHeaderOfWholeNpy);
}

}  // namespace einloom
