// Reads an ONNX file, writes it back and reads that again. Then it loads the model, which inlines
// and infers, and runs it. Some inputs are also compiled, rewritten or bounded.
#include <string>
#include <variant>

#include "tests/fuzz/harness.h"

namespace einloom::fuzz {
namespace {

void CheckRoundTrip(const graph::Model& model) {
  const std::string written = graph::WriteOnnx(model, "data").file;
  std::string again;
  Require(Accepts([&] { again = graph::WriteOnnx(graph::ReadOnnx({written}), "data").file; }),
          "a model that was written can be read");
  Require(again == written, "a model that was written reads the same");
}

void Run(const LoadedModel& model, bool compile, MemoryBudget& budget) {
  RunRequest request{.options = {.compile = compile}};
  for (const graph::TensorInfo& input : model.signature().inputs) {
    Shape shape;
    for (const graph::Dim& dim : input.dims.value_or(std::vector<graph::Dim>(2))) {
      shape.push_back(std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : 2);
    }
    request.inputs.push_back(
        {input.name, FilledTensor(input.dtype.value_or(DType::kFloat32), shape, budget)});
  }
  model.Run(request, Briefly());
}

void Try(std::string_view bytes) {
  static Engine* const engine = new Engine(SmallEngine());
  // Every file of external data has the model's own bytes.
  const ModelSource source{{bytes}, [&](const std::string&) { return graph::Bytes{bytes}; }};
  graph::Model model;
  if (!Accepts([&] { model = ReadModel(source, &engine->budget()); })) return;
  CheckRoundTrip(model);
  const size_t dice = Dice(bytes);
  Accepts([&] { Run(*engine->LoadModel(source, Briefly()), dice % 31 == 0, engine->budget()); });
  if (bytes.find("Einsum") != std::string_view::npos) {
    const RewriteOptions options{.stage = static_cast<RewriteStage>(dice % 3)};
    Accepts([&] { CheckRoundTrip(engine->OptimizeModel(source, options, Briefly()).model); });
  }
  if (dice % 7 == 0) {
    Accepts([&] { engine->AnalyseRanges(source, {.search_seconds = 0}, Briefly()); });
  }
}

}  // namespace

FUZZ_HOOK int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Try({data, size});
  return 0;
}

}  // namespace einloom::fuzz
