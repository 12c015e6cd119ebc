// einloom einsum: one contraction, of files or of random operands.

#include <fmt/format.h>

#include <utility>

#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/contraction_files.h"
#include "client/cli/json_line.h"
#include "client/cli/mantissas.h"
#include "client/cli/naming_file.h"
#include "client/cli/plan_file.h"
#include "client/cli/summary.h"
#include "client/cpp/arrays/read_array.h"

namespace einloom {
namespace {

size_t OperandCount(const EinsumArgs& args) {
  return args.shapes ? args.shapes->size() : args.inputs.size();
}

void CheckOperandCount(const EinsumArgs& args) {
  const size_t count = OperandCount(args);
  if (count == 0) Refuse("give the operands' files, or --shapes for random operands");
  for (const int64_t position : args.conjugated) {
    if (std::cmp_greater_equal(position, count)) {
      Refuse("--conjugate: there is no operand {}; they are numbered 0 to {}", position, count - 1);
    }
  }
}

ContractResult Contract(const EinsumArgs& args, Session& session) {
  std::optional<PlanFile> plan;
  if (args.plan) plan.emplace(*args.plan);
  Progress progress;
  ArrayReader reader;
  ContractionFiles files(session, args.request.options, reader, progress);
  if (args.output) files.OpenOutput(*args.output);
  ContractRequest request = args.request;
  if (args.gradients) {
    if (args.output && ResolveOutputPath(*args.output) == ResolveOutputPath(*args.gradients))
      Refuse("--output and --gradients name the same file");
    files.OpenGradients(*args.gradients);
    request.gradients =
        NamingFile("--wrt", [&] { return GradientsOf(args.wrt, OperandCount(args)); });
    if (args.cotangent) request.gradients->cotangent = files.ReadCotangent(*args.cotangent);
  }
  if (args.shapes) {
    files.MakeOperands(*args.shapes, args.dtype, args.seed, request);
  } else {
    files.ReadOperands(args.inputs, request);
  }
  if (plan) plan->ApplyTo(request);
  for (const int64_t position : args.conjugated) request.operands[position].conjugate = true;
  if (args.add_to) {
    files.ReadOut(*args.add_to, request);
  } else {
    request.beta = 0;
  }
  ContractResult result = ContractMantissas(request, files);
  files.Write(request, result);
  return result;
}

}  // namespace

ExitStatus RunEinsum(const EinsumArgs& args, Session& session) {
  CheckOperandCount(args);
  const ContractRequest& request = args.request;
  if (request.slices && !args.plan && !request.options.path) {
    Refuse("--slices are those of one plan, so give --plan, or --path and --sliced");
  }
  const auto [tensor, cached, exponent, dump, gradients] = Contract(args, session);
  if (session.json()) {
    std::vector<JsonField> fields = {
        {"shape", tensor.shape}, {"dtype", DTypeName(tensor.dtype)}, {"cached", cached}};
    if (request.separate_exponent) fields.emplace_back("exponent", exponent);
    if (request.dump != DumpStage::kNone) fields.emplace_back("dump", dump);
    PrintJsonLine(fields);
    return ExitStatus::kDone;
  }
  PrintDump(dump);
  if (!args.output) {
    PrintLines(Summarize(tensor));
    if (request.separate_exponent) PrintLine(fmt::format("times 2^{}", exponent));
  } else if (request.separate_exponent) {
    PrintLine(fmt::format("the result is {} times 2^{}", *args.output, exponent));
  }
  return ExitStatus::kDone;
}

}  // namespace einloom
