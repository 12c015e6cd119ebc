#include "client/cpp/arrays/read_array.h"

#include <sys/stat.h>

#include <filesystem>

#include "base/error.h"
#include "base/refuse.h"
#include "client/cpp/arrays/input_file.h"
#include "client/cpp/arrays/npy.h"
#include "client/cpp/arrays/npz.h"
#include "client/cpp/arrays/safetensors.h"

namespace einloom {
namespace {

// Each takes a descriptor, of which a process often has only 1,024.
constexpr size_t kMaxOpenArchives = 128;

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

// The extension counts too, so that a damaged file is refused as what it was meant to be.
bool IsArchive(const InputFile& file, const std::string& path) {
  return file.IsZipArchive() || file.IsSafetensors() ||
         (file.size() && path.ends_with(".safetensors"));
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

}  // namespace

Tensor ArrayReader::Read(const std::string& location, MemoryBudget* budget,
                         const CallContext& context, int64_t* exponent) {
  Tensor tensor;
  WithSource(location, context,
             [&](ByteSource& source) { tensor = ReadNpy(source, budget, context, exponent); });
  return tensor;
}

std::vector<std::string> ArrayReader::List(const std::string& path) {
  return Naming(path, [&] {
    if (IsArchive(InputFile(path, {}), path)) return Archive(path).names();
    Refuse("it is not an .npz or a .safetensors in a regular file");
  });
}

Tensor ArrayReader::ReadNamed(const std::string& path, const std::string& name,
                              MemoryBudget* budget, const CallContext& context) {
  return Naming(path + ":" + name,
                [&] { return ReadNpy(*Archive(path).Open(name), budget, context); });
}

std::optional<NpyHeader> ArrayReader::Peek(const std::string& location) {
  std::optional<NpyHeader> header;
  std::error_code ignored;
  if (std::filesystem::is_regular_file(Split(location).path, ignored)) {
    WithSource(location, {}, [&](ByteSource& source) { header = ReadHeaderOfWholeNpy(source); });
  }
  return header;
}

ArrayArchive& ArrayReader::Archive(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) throw FileError("");
  const Version version = {static_cast<int64_t>(file.st_dev), static_cast<int64_t>(file.st_ino),
                           file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
  if (archives_.size() >= kMaxOpenArchives && !archives_.contains(version)) archives_.clear();
  if (const auto found = archives_.find(version); found != archives_.end()) return *found->second;
  std::unique_ptr<ArrayArchive> archive;
  if (InputFile(path, {}).IsZipArchive()) {
    archive = std::make_unique<NpzArchive>(path);
  } else {
    archive = std::make_unique<SafetensorsFile>(path);
  }
  return *(archives_[version] = std::move(archive));
}

void ArrayReader::WithSource(const std::string& location, const CallContext& context,
                             const std::function<void(ByteSource&)>& read) {
  Naming(location, [&] {
    const auto [path, member] = Split(location);
    InputFile file(path, context);
    if (IsArchive(file, path)) return read(*Archive(path).Open(member));
    if (member) Refuse("only an .npz or a .safetensors has named arrays");
    read(file);
  });
}

Tensor ReadArray(const std::string& location, MemoryBudget* budget, const CallContext& context) {
  return ArrayReader().Read(location, budget, context);
}

}  // namespace einloom
