// This user's own folder on a local disk, for what can't be kept on a network file system. It lies
// in a place such as /var/tmp, where others may have taken its name, and it may be wiped at any
// time. Failures throw Error, with the codes that Database uses.
#ifndef ENGINE_STORE_LOCAL_FOLDER_H_
#define ENGINE_STORE_LOCAL_FOLDER_H_

#include <filesystem>

#include "base/file_descriptor.h"

namespace einloom {

// Finds or makes it. The path is to be used at once: after a wipe, someone else may own it.
std::filesystem::path LocalFolder();

// Keeps out every other holder on this host, and gives a name for a temporary database. Since that
// is always the same, the next holder deletes what a killed one left.
class LocalFolderLock {
 public:
  explicit LocalFolderLock(const std::filesystem::path& folder);
  LocalFolderLock(const LocalFolderLock&) = delete;
  LocalFolderLock& operator=(const LocalFolderLock&) = delete;
  ~LocalFolderLock();

  const std::filesystem::path& scratch() const { return scratch_; }

 private:
  const FileDescriptor folder_;
  const std::filesystem::path scratch_;
};

}  // namespace einloom

#endif  // ENGINE_STORE_LOCAL_FOLDER_H_
