#include "engine/graph/onnx_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "base/file_descriptor.h"
#include "base/output_file.h"
#include "base/refuse.h"
#include "engine/core/machine.h"
#include "engine/core/memory_pool.h"
#include "engine/graph/wire.h"

namespace einloom::graph {
namespace {

namespace fs = std::filesystem;

// `failure` opens the message of an error. A mapping would be quicker, but its pages would follow
// the file when that is saved again, and vanish when it is cut short.
Bytes Load(const fs::path& path, const std::string& failure) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file.is_open() || fstat(file.get(), &status) != 0) throw FileError(failure);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    const auto text = std::make_shared<std::string>(ReadToEnd(file, INT_MAX, failure));
    return {*text, text};
  }
  if (status.st_size > ThisMachine().memory_bytes) {
    throw Error(ErrorCode::kResourceExhausted,
                fmt::format("{}it has {}, which is more than this machine's memory", failure,
                            FormatBytes(static_cast<double>(status.st_size))));
  }
  const auto buffer = std::make_shared<PooledBuffer>(status.st_size);
  int64_t filled = 0;
  while (filled < status.st_size) {
    const ssize_t count = read(file.get(), buffer->data() + filled, status.st_size - filled);
    if (count < 0) throw FileError(failure);
    if (count == 0) break;
    filled += count;
  }
  return {{reinterpret_cast<const char*>(buffer->data()), static_cast<size_t>(filled)}, buffer};
}

Bytes LoadBeside(const fs::path& model, const std::string& location) {
  const auto refuse = [&](std::string_view problem) {
    Refuse("the external data '{}' {}", location, problem);
  };
  CheckFileName(location);
  const fs::path relative(location);
  if (relative.is_absolute())
    refuse("has an absolute path, and may not lie outside the model's folder");
  if (std::ranges::count(relative, fs::path("..")) > 0)
    refuse("has '..' in its path, and may not lie outside the model's folder");

  const std::string failure = fmt::format("can't read the external data '{}': ", location);
  std::error_code error;
  const fs::path root = fs::canonical(model.has_parent_path() ? model.parent_path() : ".", error);
  const fs::path target = error ? root : fs::canonical(root / relative, error);
  if (error) throw FileError(failure, error.value());
  // A download cache links a model and its data into one folder of blobs. That opens nothing new,
  // since the model could name such a file if it were read from where it really lies.
  const bool is_with_model = target.parent_path() == fs::canonical(model, error).parent_path();
  if (!is_with_model && std::ranges::mismatch(root, target).in1 != root.end())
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
  // Said before the reading, which would take a while.
  std::error_code error;
  if (const uintmax_t size = fs::file_size(path, error); !error) CheckModelSize(size, path + ": ");
  return Load(path, fmt::format("can't read {}: ", path));
}

ExternalData ExternalDataBeside(const std::string& path) {
  return [path](const std::string& location) { return LoadBeside(path, location); };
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
    Refuse("can't write {}: a model with external data needs a regular file", path);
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
