#include "client/cpp/arrays/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace einloom {

InputFile::InputFile(const std::string& path, CallContext context) : context_(std::move(context)) {
  CheckFileName(path);
  while (!file_.is_open()) {
    context_.ThrowIfStopped();
    file_ = FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file_.is_open() && errno != EINTR) throw FileError("");
  }
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) throw FileError("");
  if (S_ISREG(status.st_mode)) size_ = status.st_size;
}

size_t InputFile::Read(std::span<char> buffer) {
  size_t done = 0;
  while (done < buffer.size()) {
    context_.ThrowIfStopped();
    const ssize_t count = read(file_.get(), buffer.data() + done, buffer.size() - done);
    if (count == 0) break;
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      throw FileError("");
    }
  }
  return done;
}

bool InputFile::IsZipArchive() const {
  std::string start(4, '\0');
  if (pread(file_.get(), start.data(), start.size(), 0) < 0) return false;
  return start == "PK\3\4" || start == "PK\5\6";  // A first member, or the end of an empty archive.
}

size_t InputFile::ReadAt(int64_t offset, std::span<char> buffer) const {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = pread(file_.get(), buffer.data() + done, buffer.size() - done,
                                offset + static_cast<int64_t>(done));
    if (count == 0) break;
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      throw FileError("");
    }
  }
  return done;
}

bool InputFile::IsSafetensors() const {
  // It has no magic. The high half of its header's length is 0, and the header opens an object.
  constexpr std::string_view kMark("\0\0\0\0{", 5);
  std::string start(kMark.size(), '\0');
  return size_ && ReadAt(sizeof(uint32_t), start) == start.size() && start == kMark;
}

}  // namespace einloom
