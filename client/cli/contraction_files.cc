#include "client/cli/contraction_files.h"

#include <map>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/refuse.h"
#include "client/cli/naming_file.h"
#include "client/cli/plan_file.h"
#include "client/cli/timeout.h"
#include "client/cpp/arrays/npy.h"
#include "client/cpp/arrays/write_npz.h"

namespace einloom {
namespace {

size_t OperandCount(const EinsumArgs& args) {
  return args.shapes ? args.shapes->size() : args.inputs.size();
}

// For the gradients of `wrt`, or else of all `count` operands.
GradientRequest GradientsOf(const std::optional<std::vector<int64_t>>& wrt, size_t count) {
  GradientRequest gradients;
  if (!wrt) {
    gradients.wrt.resize(count);
    std::iota(gradients.wrt.begin(), gradients.wrt.end(), 0);
    return gradients;
  }
  if (wrt->empty()) Refuse("name at least one operand");
  std::vector<bool> is_named(count);
  for (const int64_t position : *wrt) {
    if (std::cmp_greater_equal(position, count))
      Refuse("there is no operand {}; they are counted from 0", position);
    if (is_named[position]) Refuse("operand {} is named twice", position);
    is_named[position] = true;
    gradients.wrt.push_back(static_cast<int>(position));
  }
  return gradients;
}

}  // namespace

int64_t AddExponents(int64_t first, int64_t second) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(first, second, &sum)) return sum;
  Refuse("the exponent overflows 64 bits");
}

void CheckEinsum(const EinsumArgs& args) {
  const size_t count = OperandCount(args);
  if (count == 0) Refuse("give the operands' files as inputs, or --shapes for random operands");
  for (const int64_t position : args.conjugated) {
    if (std::cmp_less(position, count)) continue;
    Refuse("--conjugate: there is no {} {}; they are numbered 0 to {}",
           args.shapes ? "operand" : "input", position, count - 1);
  }
  if (args.request.slices && !args.plan && !args.request.options.path)
    Refuse("--slices are those of one plan, so give --plan too, or --path and --sliced");
  if (args.gradients) NamingFile("--wrt", [&] { GradientsOf(args.wrt, count); });
}

ContractionFiles::ContractionFiles(Session& session, const PlanOptions& options,
                                   ArrayReader& reader, Progress& progress)
    : session_(session), client_(session.client()), reader_(reader), progress_(progress) {
  const int64_t limit = options.memory_limit_bytes;
  if (limit > 0 && limit < client_.budget().limit()) limit_.emplace(limit);
}

void ContractionFiles::OpenOutputs(const EinsumArgs& args) {
  if (args.output) OpenOutput(*args.output);
  if (!args.gradients) return;
  if (args.output && ResolveOutputPath(*args.output) == ResolveOutputPath(*args.gradients))
    Refuse("--output and --gradients name the same file");
  OpenGradients(*args.gradients);
}

ContractRequest ContractionFiles::ReadRequest(const EinsumArgs& args) {
  std::optional<PlanFile> plan;
  if (args.plan) plan.emplace(*args.plan);
  ContractRequest request = args.request;
  if (args.gradients) {
    request.gradients = GradientsOf(args.wrt, OperandCount(args));
    if (args.cotangent) request.gradients->cotangent = ReadCotangent(*args.cotangent);
  }
  if (args.shapes) {
    MakeOperands(*args.shapes, args.dtype, args.seed, request);
  } else {
    ReadOperands(args.inputs, request);
  }
  if (plan) plan->ApplyTo(request);
  for (const int64_t position : args.conjugated) request.operands[position].conjugate = true;
  if (args.add_to) {
    ReadOut(*args.add_to, request);
  } else {
    request.beta = 0;
  }
  return request;
}

void ContractionFiles::OpenOutput(const std::string& output) {
  if (output.ends_with(".npz") || output.find(".npz:") != std::string::npos) {
    Refuse("can't write " + output + ": the result is one array, so name an .npy file");
  }
  output_.emplace(output, progress_.context());
}

void ContractionFiles::OpenGradients(const std::string& archive) {
  if (archive.ends_with(".npy") || archive.find(".npz:") != std::string::npos)
    Refuse("can't write {}: the gradients go in one archive, so name an .npz file", archive);
  gradients_.emplace(archive, progress_.context());
}

void ContractionFiles::CheckResultFits(const ContractRequest& request,
                                       const std::vector<Shape>& shapes, DType promoted) {
  const Shape shape = ResultShape(request.subscripts, shapes);
  budget().Reserve(ByteSize(request.result_dtype.value_or(promoted), shape), "the result");
}

void ContractionFiles::CheckHeaders(std::span<const std::string> locations,
                                    const ContractRequest& request) {
  std::vector<Shape> shapes;
  std::vector<DType> dtypes;
  for (const std::string& location : locations) {
    const std::optional<NpyHeader> header = reader_.Peek(location);
    if (!header) break;
    shapes.push_back(header->shape);
    dtypes.push_back(header->dtype);
  }
  const bool knows_all = !shapes.empty() && shapes.size() == locations.size();
  try {
    std::map<std::string, Reservation> reserved;
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (reserved.contains(locations[i])) continue;
      reserved[locations[i]] = budget().Reserve(ByteSize(dtypes[i], shapes[i]), locations[i]);
    }
    if (knows_all) CheckResultFits(request, shapes, PromoteTypes(dtypes));
  } catch (const Error& error) {
    if (knows_all) NameLeastLimit(error, request, shapes, PromoteTypes(dtypes));
    throw;
  }
}

void ContractionFiles::NameLeastLimit(const Error& error, const ContractRequest& request,
                                      const std::vector<Shape>& shapes, DType dtype) {
  if (!limit_ || error.code() != ErrorCode::kResourceExhausted) return;
  try {
    client_.Plan({request.subscripts, shapes, dtype, request.options}, progress_.context());
  } catch (const Error& refusal) {
    if (refusal.code() != ErrorCode::kResourceExhausted) throw;
    throw Error(error.code(), std::string(error.what()) + "; " + refusal.what());
  }
}

void ContractionFiles::ReadOperands(std::span<const std::string> locations,
                                    ContractRequest& request) {
  CheckHeaders(locations, request);
  struct Array {
    Tensor tensor;
    int64_t exponent = 0;
  };
  std::map<std::string, Array> loaded;
  for (const std::string& location : locations) {
    const auto [place, is_new] = loaded.try_emplace(location);
    Array& array = place->second;
    if (is_new) array.tensor = Read(location, array.exponent);
    if (array.exponent != 0 && request.semiring != Semiring::kPlusTimes) {
      Refuse("{} is a mantissa, which can't be used with the semiring {}", location,
             SemiringName(request.semiring));
    }
    if (array.exponent != 0 && request.gradients)
      Refuse("{} is a mantissa, which can't be used with gradients", location);
    request.operands.push_back({array.tensor});
    exponents_.operands = AddExponents(exponents_.operands, array.exponent);
  }
}

void ContractionFiles::ReadOut(const std::string& location, ContractRequest& request) {
  if (request.semiring != Semiring::kPlusTimes)
    Refuse("an array can't be added to with the semiring {}", SemiringName(request.semiring));
  request.out = Read(location, exponents_.out);
}

Tensor ContractionFiles::ReadCotangent(const std::string& location) {
  int64_t exponent = 0;
  Tensor cotangent = Read(location, exponent);
  if (exponent != 0) Refuse("{} is a mantissa, which can't be used with gradients", location);
  return cotangent;
}

void ContractionFiles::MakeOperands(const std::vector<Shape>& shapes, DType dtype, uint64_t seed,
                                    ContractRequest& request) {
  try {
    CheckResultFits(request, shapes, dtype);
    progress_.Begin("making operands");
    request.operands =
        RandomOperands(request.subscripts, shapes, dtype, seed, &budget(), progress_.context());
  } catch (const Error& error) {
    NameLeastLimit(error, request, shapes, dtype);
    throw;
  }
}

Tensor ContractionFiles::Read(const std::string& location, int64_t& exponent) {
  progress_.Begin("reading");
  return reader_.Read(location, &budget(), progress_.context(), &exponent);
}

ContractResult ContractionFiles::Contract(const ContractRequest& request) {
  progress_.Begin("contracting");
  return WithinTimeout(
      "the contraction", session_, progress_.context(),
      [&](const CallContext& context) { return client_.Contract(request, context); });
}

void ContractionFiles::Write(const ContractRequest& request, const ContractResult& result) {
  if (output_) WriteNpy(result.tensor, *output_, &client_.budget(), result.exponent);
  if (gradients_ && request.gradients) {
    std::vector<NamedArray> arrays;
    for (size_t i = 0; i < result.gradients.size(); ++i)
      arrays.push_back({NameOfGradient(request.gradients->wrt[i]), result.gradients[i]});
    WriteNpz(arrays, *gradients_, client_.budget());
    gradients_->Commit();
  }
  if (output_) output_->Commit();
}

}  // namespace einloom
