#include "od/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/file_descriptor.h"
#include "base/refuse.h"

namespace einloom::od {
namespace {

namespace fs = std::filesystem;

// Indented JSON is some twenty times the size of the largest spec that it may hold.
constexpr size_t kMaxFileBytes = 512 << 20;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void ThrowErrno(int number = errno) {
  throw std::system_error(number, std::generic_category());
}

void Write(const fs::path& path, const std::string& text) {
  const File file(std::fopen(path.c_str(), "wb"));
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0) {
    ThrowErrno();
  }
}

}  // namespace

std::string ReadFile(const fs::path& path) {
  const std::string failure = path.string() + ": can't read it: ";
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) throw FileError(failure);
  return ReadToEnd(file, kMaxFileBytes, failure);
}

void ReplaceFiles(const std::vector<FileText>& files) {
  std::vector<fs::path> targets;
  std::vector<fs::path> drafts;
  size_t i = 0;
  try {
    for (i = 0; i < files.size(); ++i) {
      const fs::path target = fs::weakly_canonical(fs::absolute(files[i].path));
      const fs::file_status old = fs::status(target);
      if (fs::exists(old) && !fs::is_regular_file(old)) {
        ThrowErrno(fs::is_directory(old) ? EISDIR : ENOTSUP);
      }
      fs::create_directories(target.parent_path());
      targets.push_back(target);
      drafts.emplace_back(fmt::format("{}.{}.tmp", target.string(), getpid()));
      Write(drafts[i], files[i].text);
      if (fs::exists(old)) fs::permissions(drafts[i], old.permissions());
    }
    for (i = 0; i < files.size(); ++i) fs::rename(drafts[i], targets[i]);
  } catch (const std::system_error& error) {
    std::error_code ignored;
    for (const fs::path& draft : drafts) fs::remove(draft, ignored);
    Refuse("{}: can't write it: {}", files[i].path.string(), error.code().message());
  }
}

}  // namespace einloom::od
