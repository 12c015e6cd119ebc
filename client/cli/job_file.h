// Reads a file of jobs in JSON Lines. A bad line spoils only itself: its fault is kept, and thrown
// when the job is asked for a field. Only `batch` minds keys that it doesn't know.
#ifndef CLIENT_CLI_JOB_FILE_H_
#define CLIENT_CLI_JOB_FILE_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/plan_file.h"
#include "engine/contract/requests.h"
#include "engine/core/dtype.h"
#include "engine/core/shape.h"

namespace einloom {

// What a job of a batch asks for.
struct BatchJob {
  ContractRequest request;  // Without its tensors and options.
  std::vector<std::string> inputs;
  std::vector<size_t> conjugated;  // Positions in `inputs`.
  std::optional<std::string> add_to;
  std::optional<std::string> cotangent;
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
  std::string Output() const;
  std::optional<std::string> Gradients() const;  // The archive to write them to.
  // It refuses a key that is unknown or repeated, and keys that contradict each other.
  BatchJob ForBatch() const;
  std::optional<PlanFile> OwnPlan() const;

 private:
  struct Fields;

  std::string FileOf(const char* key) const;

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
