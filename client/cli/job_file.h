// Reads a file of jobs in JSON Lines. A bad line spoils only itself: its fault is kept, and thrown
// when the job is asked for a field. What its keys mean to `batch` is in task.h.
#ifndef CLIENT_CLI_JOB_FILE_H_
#define CLIENT_CLI_JOB_FILE_H_

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/value_form.h"
#include "engine/core/dtype.h"
#include "engine/core/shape.h"

namespace einloom {

// These choose a job's command or only describe it. So does any key that starts with "_".
inline constexpr auto kKeysOfEveryJob =
    std::to_array<std::string_view>({"command", "name", "note", "family", "source", "reference"});

inline bool IsKeyOfEveryJob(std::string_view key) {
  return key.starts_with('_') || std::ranges::count(kKeysOfEveryJob, key) > 0;
}

struct JobFiles {
  std::vector<std::string> read;  // Each is a file, or FILE:MEMBER.
  std::vector<std::string> models;
  std::vector<std::string> written;
};

struct JobValue {
  std::vector<std::string> texts;  // As on a command line. There are none for `false`.
  JobFiles files;
  std::string definition;  // The key and the texts, without the folder of the file.
};

class Job {
 public:
  Job(std::string_view text, const std::string& file, size_t line);

  // Its "name", or else "line N".
  const std::string& name() const { return name_; }
  // "FILE:LINE".
  const std::string& location() const { return location_; }

  // These throw Error (kInvalidArgument). Paths come back joined to the file's folder.
  std::string Expression() const;
  std::vector<Shape> Shapes() const;
  std::vector<Strides> OperandStrides() const;  // Empty if there are none.
  DType ElementType() const;                    // float32 if there is none.
  std::optional<std::string> Command() const;
  // All but the keys of every job. It refuses any key that is repeated.
  std::vector<std::string> OptionKeys() const;
  JobValue Value(const std::string& key, const ValueSyntax& syntax) const;

  bool Has(const std::string& key) const;
  bool IsNull(const std::string& key) const;

 private:
  struct Fields;

  std::string name_;
  std::string location_;
  std::filesystem::path folder_;
  std::shared_ptr<const Fields> fields_;
};

// False for a pipe and for standard input, which are in no folder that the user could mean.
bool IsInFolder(const std::string& path);

// The whole of a file or a pipe. Throws Error if it can't be read or isn't text.
std::string ReadJsonText(const std::string& path);

// Skips blank lines and byte-order marks. Throws Error if the file can't be read or isn't text.
std::vector<Job> ReadJobFile(const std::string& path);

}  // namespace einloom

#endif  // CLIENT_CLI_JOB_FILE_H_
