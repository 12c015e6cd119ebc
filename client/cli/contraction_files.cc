#include "client/cli/contraction_files.h"

#include <map>

#include "base/error.h"
#include "base/refuse.h"
#include "client/cli/timeout.h"
#include "client/cpp/arrays/npy.h"

namespace einloom {

int64_t AddExponents(int64_t first, int64_t second) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(first, second, &sum)) return sum;
  Refuse("the exponent overflows 64 bits");
}

ContractionFiles::ContractionFiles(Session& session, const PlanOptions& options,
                                   ArrayReader& reader, Progress& progress)
    : session_(session), client_(session.client()), reader_(reader), progress_(progress) {
  const int64_t limit = options.memory_limit_bytes;
  if (limit > 0 && limit < client_.budget().limit()) limit_.emplace(limit);
}

void ContractionFiles::OpenOutput(const std::string& output) {
  if (output.ends_with(".npz") || output.find(".npz:") != std::string::npos) {
    Refuse("can't write " + output + ": the result is one array, so name an .npy file");
  }
  output_.emplace(output, progress_.context());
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
    request.operands.push_back({array.tensor});
    exponents_.operands = AddExponents(exponents_.operands, array.exponent);
  }
}

void ContractionFiles::ReadOut(const std::string& location, ContractRequest& request) {
  request.out = Read(location, exponents_.out);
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

void ContractionFiles::Write(const ContractResult& result) {
  if (!output_) return;
  WriteNpy(result.tensor, *output_, &client_.budget(), result.exponent);
  output_->Commit();
}

}  // namespace einloom
