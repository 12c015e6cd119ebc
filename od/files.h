// Reads and replaces whole files. Failures are Errors that name the file and the cause.
#ifndef OD_FILES_H_
#define OD_FILES_H_

#include <filesystem>
#include <string>
#include <vector>

namespace einloom::od {

std::string ReadFile(const std::filesystem::path& path);

struct FileText {
  std::filesystem::path path;
  std::string text;
};

// Writes every file aside, making its folder if need be, and only then renames each into place, in
// order. A symbolic link is followed, and an existing file keeps its permissions.
void ReplaceFiles(const std::vector<FileText>& files);

}  // namespace einloom::od

#endif  // OD_FILES_H_
