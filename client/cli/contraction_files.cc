#include "client/cli/contraction_files.h"

#include <map>

#include "client/cpp/arrays/npy.h"
#include "client/cpp/arrays/read_array.h"
#include "engine/core/error.h"

namespace einloom {

ContractionFiles::ContractionFiles(Client& client, const PlanOptions& options,
                                   const std::optional<std::string>& output, Progress& progress)
    : client_(client), progress_(progress) {
  const int64_t limit = options.memory_limit_bytes;
  if (limit > 0 && limit < client.budget().limit()) limit_.emplace(limit);
  if (!output) return;
  if (output->ends_with(".npz") || output->find(".npz:") != std::string::npos) {
    throw Error(ErrorCode::kInvalidArgument,
                "can't write " + *output + ": the result is one array, so name an .npy file");
  }
  output_.emplace(*output, progress.context());
}

std::vector<Operand> ContractionFiles::ReadOperands(std::span<const std::string> locations) {
  std::map<std::string, Tensor> loaded;
  std::vector<Operand> operands;
  for (const std::string& location : locations) {
    if (!loaded.contains(location)) {
      progress_.Begin("reading");
      loaded[location] = ReadArray(location, &budget(), progress_.context());
    }
    operands.push_back({loaded[location]});
  }
  return operands;
}

ContractResult ContractionFiles::Contract(const ContractRequest& request) {
  progress_.Begin("contracting");
  ContractResult result = client_.Contract(request, progress_.context());
  if (output_) {
    WriteNpy(result.tensor, *output_, &client_.budget());
    output_->Commit();
  }
  return result;
}

}  // namespace einloom
