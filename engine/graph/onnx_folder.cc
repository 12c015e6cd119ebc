#include "engine/graph/onnx_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "engine/core/file_descriptor.h"
#include "engine/core/output_file.h"

namespace einloom::graph {
namespace {

namespace fs = std::filesystem;

Bytes ReadToEnd(const FileDescriptor& file, const std::string& failure) {
  auto text = std::make_shared<std::string>();
  std::array<char, 1 << 16> buffer{};
  // A device may have no end.
  while (text->size() <= INT_MAX) {
    const ssize_t count = read(file.get(), buffer.data(), buffer.size());
    if (count < 0) throw FileError(failure);
    if (count == 0) return {*text, text};
    text->append(buffer.data(), count);
  }
  throw FileError(failure, EFBIG);
}

// `failure` opens the message of an error.
Bytes Load(const fs::path& path, const std::string& failure) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file.is_open() || fstat(file.get(), &status) != 0) throw FileError(failure);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return ReadToEnd(file, failure);
  const auto size = static_cast<size_t>(status.st_size);
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) throw FileError(failure);
  return {{static_cast<const char*>(data), size},
          std::shared_ptr<void>(data, [size](void* mapped) { munmap(mapped, size); })};
}

Bytes LoadInside(const fs::path& folder, const std::string& location) {
  const auto refuse = [&](std::string_view problem) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("the external data '{}' {}", location, problem));
  };
  CheckFileName(location);
  const fs::path relative(location);
  if (relative.is_absolute())
    refuse("has an absolute path, and may not lie outside the model's folder");
  if (std::ranges::count(relative, fs::path("..")) > 0)
    refuse("has '..' in its path, and may not lie outside the model's folder");

  const std::string failure = fmt::format("can't read the external data '{}': ", location);
  std::error_code error;
  const fs::path root = fs::canonical(folder, error);
  const fs::path target = error ? root : fs::canonical(root / relative, error);
  if (error) throw FileError(failure, error.value());
  if (std::ranges::mismatch(root, target).in1 != root.end())
    refuse("leads outside the model's folder through a symbolic link; copy the file there");
  if (!fs::is_regular_file(target, error)) refuse("is not a regular file");
  return Load(target, failure);
}

void WritePieces(const std::string& path, const std::vector<Bytes>& pieces) {
  OutputFile file(path);
  for (const Bytes& piece : pieces) file.Write(piece.view);
  file.Commit();
}

bool IsTaken(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0;
}

std::string NameOf(const std::string& path) { return fs::path(path).filename(); }

}  // namespace

Bytes LoadFile(const std::string& path) {
  CheckFileName(path);
  return Load(path, fmt::format("can't read {}: ", path));
}

ExternalData ExternalDataBeside(const std::string& path) {
  const fs::path folder = fs::path(path).has_parent_path() ? fs::path(path).parent_path() : ".";
  return [folder](const std::string& location) { return LoadInside(folder, location); };
}

Model ReadOnnxFile(const std::string& path, MemoryBudget* budget) {
  const Bytes file = LoadFile(path);
  try {
    return ReadOnnx(file, ExternalDataBeside(path), budget);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", path, error.what()));
  }
}

// Two files can't be replaced in one step. So while the old model may need the data's name, the new
// data has a spare one, and the model is written twice. That is cheap, as its tensors are outside.
void WriteOnnxFile(const Model& model, const std::string& path, const WriteOptions& options) {
  OutputFile file(path);
  const std::string data = path + ".data";
  std::string spare = data;
  for (int number = 1; IsTaken(spare); ++number) spare = fmt::format("{}.{}", data, number);

  const OnnxBytes bytes = WriteOnnx(model, NameOf(spare), options);
  if (bytes.external.empty()) {
    file.Write(bytes.file);
    file.Commit();
    return;
  }
  if (std::error_code error; fs::is_other(path, error)) {
    throw Error(
        ErrorCode::kInvalidArgument,
        fmt::format("can't write {}: a model with external data needs a regular file", path));
  }
  file.Write(bytes.file);
  WritePieces(spare, bytes.external);
  try {
    file.Commit();
  } catch (const Error&) {
    unlink(spare.c_str());
    throw;
  }
  // Where the name can't be taken over, the model is whole as it is.
  if (spare == data || unlink(data.c_str()) != 0 || link(spare.c_str(), data.c_str()) != 0) return;
  WritePieces(path, {{WriteOnnx(model, NameOf(data), options).file}});
  unlink(spare.c_str());
}

}  // namespace einloom::graph
