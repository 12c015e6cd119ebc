// Puts generated files on disk, and keeps the master file there up to date. It is what the command
// `gen` does once it has a valid spec.
#ifndef OD_WRITE_FILES_H_
#define OD_WRITE_FILES_H_

#include <filesystem>
#include <vector>

#include "od/generate.h"
#include "od/master_file.h"
#include "od/spec_fwd.h"

namespace einloom::od {

// The opcodes of a valid spec under the master file at `path`, which may be empty or not exist yet.
// Writes nothing. Throws Error.
MasterFile CheckAgainstMasterFile(const v1::DomainSpec& spec, const std::filesystem::path& path);

// Throws Error if there is a file at `path` that the generator didn't write.
void CheckReplaceable(const std::filesystem::path& path);

// Generates into `folder`, which is made if need be, and creates or extends the master file unless
// its path is empty. Each file is replaced atomically, and none before all have been written aside.
// Returns the paths of the generated files. Throws Error, also for a file that can't be written
// or is someone else's.
std::vector<std::filesystem::path> WriteGenerated(const v1::DomainSpec& spec,
                                                  const std::filesystem::path& folder,
                                                  const std::filesystem::path& master_path,
                                                  const GenerateOptions& options = {});

}  // namespace einloom::od

#endif  // OD_WRITE_FILES_H_
