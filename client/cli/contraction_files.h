// The files of one contraction, as `einsum` and `batch` both handle them.
#ifndef CLIENT_CLI_CONTRACTION_FILES_H_
#define CLIENT_CLI_CONTRACTION_FILES_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/cli/progress.h"
#include "client/cpp/arrays/output_file.h"
#include "client/cpp/client.h"

namespace einloom {

class ContractionFiles {
 public:
  // Opens the output, if there is one, so that a path that can't be written is refused first.
  ContractionFiles(Client& client, const PlanOptions& options,
                   const std::optional<std::string>& output, Progress& progress);

  // What operands are charged to: the memory limit, or the client's budget if that is smaller.
  MemoryBudget& budget() { return limit_ ? *limit_ : client_.budget(); }

  // A file that is named twice is read once.
  std::vector<Operand> ReadOperands(std::span<const std::string> locations);

  // Runs the request, and commits its result to the output if there is one.
  ContractResult Contract(const ContractRequest& request);

 private:
  Client& client_;
  Progress& progress_;
  std::optional<MemoryBudget> limit_;
  std::optional<OutputFile> output_;
};

}  // namespace einloom

#endif  // CLIENT_CLI_CONTRACTION_FILES_H_
