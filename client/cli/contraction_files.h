// The files of one contraction, as `einsum` and `batch` both handle them.
#ifndef CLIENT_CLI_CONTRACTION_FILES_H_
#define CLIENT_CLI_CONTRACTION_FILES_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/output_file.h"
#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "client/cli/session.h"
#include "client/cpp/arrays/read_array.h"

namespace einloom {

// The powers of 2 that a request's arrays are to be multiplied by.
struct FileExponents {
  int64_t operands = 0;  // The sum of theirs.
  int64_t out = 0;

  bool operator==(const FileExponents&) const = default;
};

// Throws Error (kInvalidArgument) if the sum overflows.
int64_t AddExponents(int64_t first, int64_t second);

// Throws Error (kInvalidArgument) for what is wrong whatever the files hold.
void CheckEinsum(const EinsumArgs& args);

// What a gradient is called in its .npz: the position of its operand.
inline std::string NameOfGradient(int operand) { return std::to_string(operand); }

class ContractionFiles {
 public:
  ContractionFiles(Session& session, const PlanOptions& options, ArrayReader& reader,
                   Progress& progress);

  // Call it before long work, so that a path that can't be written is refused first.
  void OpenOutputs(const EinsumArgs& args);

  // What operands are charged to: the memory limit, or the client's budget if that is smaller.
  MemoryBudget& budget() { return limit_ ? *limit_ : client_.budget(); }

  // With its arrays and its plan. `args` have passed CheckEinsum.
  ContractRequest ReadRequest(const EinsumArgs& args);

  // Of the files that were read.
  const FileExponents& exponents() const { return exponents_; }

  ContractResult Contract(const ContractRequest& request);

  // Commits the result and the gradients to those of their files that were opened.
  void Write(const ContractRequest& request, const ContractResult& result);

 private:
  void OpenOutput(const std::string& output);
  void OpenGradients(const std::string& archive);
  // Both give `request` its operands, but first refuse it if their shapes alone show that it is
  // wrong or too large. A file that is named twice is read once.
  void ReadOperands(std::span<const std::string> locations, ContractRequest& request);
  void MakeOperands(const std::vector<Shape>& shapes, DType dtype, uint64_t seed,
                    ContractRequest& request);
  // Gives `request` the array to add to.
  void ReadOut(const std::string& location, ContractRequest& request);
  // Refuses a mantissa, as ReadOperands does for gradients.
  Tensor ReadCotangent(const std::string& location);
  Tensor Read(const std::string& location, int64_t& exponent);
  void CheckHeaders(std::span<const std::string> locations, const ContractRequest& request);
  void CheckResultFits(const ContractRequest& request, const std::vector<Shape>& shapes,
                       DType promoted);
  // If `error` is the memory limit's, throws it with the planner's word on what limit would do.
  void NameLeastLimit(const Error& error, const ContractRequest& request,
                      const std::vector<Shape>& shapes, DType dtype);

  const Session& session_;
  Service& client_;
  ArrayReader& reader_;
  Progress& progress_;
  std::optional<MemoryBudget> limit_;
  std::optional<OutputFile> output_;
  std::optional<OutputFile> gradients_;
  FileExponents exponents_;
};

}  // namespace einloom

#endif  // CLIENT_CLI_CONTRACTION_FILES_H_
