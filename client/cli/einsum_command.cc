// einloom einsum: one contraction, of files or of random operands.

#include <fmt/format.h>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/contraction_files.h"
#include "client/cli/json_line.h"
#include "client/cli/mantissas.h"
#include "client/cli/summary.h"
#include "client/cpp/arrays/read_array.h"

namespace einloom {
namespace {

ContractResult Contract(const EinsumArgs& args, Session& session) {
  Progress progress(session.title());
  ArrayReader reader;
  ContractionFiles files(session, args.request.options, reader, progress);
  files.OpenOutputs(args);
  const ContractRequest request = files.ReadRequest(args);
  ContractResult result = ContractMantissas(request, files);
  files.Write(request, result);
  return result;
}

void PrintJson(const ContractResult& result, const ContractRequest& request) {
  std::vector<JsonField> fields = {{"shape", result.tensor.shape},
                                   {"dtype", DTypeName(result.tensor.dtype)},
                                   {"cached", result.cached}};
  if (request.separate_exponent) fields.emplace_back("exponent", result.exponent);
  if (request.dump != DumpStage::kNone) fields.emplace_back("dump", result.dump);
  PrintJsonLine(fields);
}

void PrintText(const ContractResult& result, const EinsumArgs& args) {
  PrintDump(result.dump);
  if (!args.output) PrintLines(Summarize(result.tensor));
  if (!args.request.separate_exponent) return;
  PrintLine(args.output ? fmt::format("the result is {} times 2^{}", *args.output, result.exponent)
                        : fmt::format("times 2^{}", result.exponent));
}

}  // namespace

ExitStatus RunEinsum(const EinsumArgs& args, Session& session) {
  CheckEinsum(args);
  const ContractResult result = Contract(args, session);
  session.PrintReport([&] { PrintJson(result, args.request); }, [&] { PrintText(result, args); });
  return ExitStatus::kDone;
}

}  // namespace einloom
