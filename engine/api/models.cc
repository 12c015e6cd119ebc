#include "engine/api/models.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <unordered_set>
#include <utility>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/api/default_timeout.h"
#include "engine/contract/call_layout.h"
#include "engine/graph/inline_functions.h"
#include "engine/graph/onnx_folder.h"
#include "engine/graph/rewrite_as_loops.h"
#include "engine/graph/widen_narrow_types.h"
#include "engine/model/infer_graph.h"
#include "engine/model/model.h"
#include "engine/rewrite/rewrite.h"
#include "engine/value/kernel_cache.h"

namespace einloom {
namespace {

using Clock = std::chrono::steady_clock;

// Roughly what is kept for each node, tensor and attribute of a loaded graph, besides its text.
constexpr int64_t kItemBytes = 256;

// Roughly what a graph takes besides its weights. A small file can hold a large one, since local
// functions multiply, and a daemon may be asked to keep any number of them.
class GraphBytes {
 public:
  int64_t operator()(const graph::Graph& graph) {
    int64_t bytes = kItemBytes * (std::ssize(graph.inputs) + std::ssize(graph.outputs) +
                                  std::ssize(graph.initializers) + std::ssize(graph.intermediates));
    for (const graph::Node& node : graph.nodes) {
      Poll();
      bytes += kItemBytes + (*this)(node.name) + (*this)(node.inputs) + (*this)(node.outputs);
      for (const auto& [name, value] : node.attributes) {
        bytes += kItemBytes + std::visit(*this, value);
      }
    }
    return bytes;
  }
  int64_t operator()(const graph::Subgraph& graph) {
    return graph && seen_.insert(graph.get()).second ? (*this)(*graph) : 0;
  }
  int64_t operator()(const std::string& text) { return std::ssize(text); }
  template <typename T>
  int64_t operator()(const std::vector<T>& items) {
    auto bytes = static_cast<int64_t>(items.size() * sizeof(T));
    for (const T& item : items) bytes += (*this)(item);
    return bytes;
  }
  int64_t operator()(const auto& /*number_or_tensor*/) { return 0; }

 private:
  std::unordered_set<const graph::Graph*> seen_;
};

// Replaces what the file says of its outputs by what can be inferred. Inference takes about as long
// as lowering, so a model that gives every size as a number is spared it.
void InferOutputs(graph::Graph& graph, const model::Services& services) {
  const auto is_fixed = [](const graph::TensorInfo& output) {
    return output.dtype && output.dims && std::ranges::all_of(*output.dims, [](const auto& dim) {
             return std::holds_alternative<int64_t>(dim);
           });
  };
  if (std::ranges::all_of(graph.outputs, is_fixed)) return;
  const model::GraphFacts facts =
      model::InferGraph(graph, services, {.defaults_are_constant = false});
  for (graph::TensorInfo& output : graph.outputs) {
    const model::TensorFacts& found = facts.tensors.at(output.name);
    if (!output.dtype) output.dtype = found.dtype;
    if (!found.dims) continue;
    if (!output.dims || output.dims->size() != found.dims->size()) output.dims = found.dims;
    for (size_t axis = 0; axis < found.dims->size(); ++axis) {
      if ((*found.dims)[axis] != graph::Dim()) (*output.dims)[axis] = (*found.dims)[axis];
    }
  }
}

class LocalModel final : public LoadedModel {
 public:
  LocalModel(graph::Graph graph, model::Services services, double default_timeout_seconds)
      : services_(std::move(services)),
        default_timeout_seconds_(default_timeout_seconds),
        reservation_(services_.budget->Reserve(GraphBytes()(graph), "the model's graph")),
        model_(std::move(graph), services_),
        signature_{model_.inputs(), model_.outputs()} {}

  const ModelSignature& signature() const override { return signature_; }

  RunResult Run(const RunRequest& request, const CallContext& context) const override {
    const CallScope scope(context, limits_);
    if (request.repeat < 0) Refuse("the number of repeats can't be negative");
    if (request.options.find_non_finite && request.options.compile) {
      Refuse("the first non-finite node is found only in compute mode (--mode compute)");
    }
    std::vector<NamedTensor> inputs;
    inputs.reserve(request.inputs.size());
    for (const auto& [name, tensor] : request.inputs) {
      CheckTensor(tensor, fmt::format("the input {:?}", name));
      CheckRank(tensor.shape.size(), [&] { return fmt::format("the input {:?}", name); });
      inputs.push_back({name, ToRowMajor(tensor, services_.budget)});
    }
    return WithinDefaultTimeout("the model", default_timeout_seconds_,
                                [&] { return Repeat(inputs, request); });
  }

  void Prepare(const CallContext& context) const override {
    const CallScope scope(context, limits_);
    WithinDefaultTimeout("the model", default_timeout_seconds_, [&] { model_.Prepare(); });
  }

 private:
  RunResult Repeat(const std::vector<NamedTensor>& inputs, const RunRequest& request) const {
    const CallContext& context = CurrentContext();
    const value::KernelCacheStats before = services_.target.kernels->stats();
    RunResult result;
    ModelOptions options = request.options;
    std::string dump;
    for (int64_t run = 0;; ++run) {
      context.ThrowIfStopped();
      result.best.outputs.clear();  // So that repeating needs no more memory.
      const Clock::time_point start = Clock::now();
      ModelResult latest = model_.Run(inputs, options);
      const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      if (run == 0) result.first_seconds = seconds;
      if (std::exchange(options.dump, DumpStage::kNone) != DumpStage::kNone) dump = latest.dump;
      if (run <= 1 || seconds < result.seconds) {
        result.seconds = seconds;
        result.best = std::move(latest);
      } else {
        result.best.outputs = std::move(latest.outputs);
      }
      if (run == request.repeat) break;
    }
    result.best.dump = std::move(dump);
    const value::KernelCacheStats after = services_.target.kernels->stats();
    result.kernels_compiled = after.compiled - before.compiled;
    result.kernels_loaded = after.loaded - before.loaded;
    return result;
  }

  const Limits limits_ = CurrentLimits();
  const model::Services services_;
  const double default_timeout_seconds_;
  const Reservation reservation_;
  const model::Model model_;
  const ModelSignature signature_;
};

graph::WriteOptions WriteOptionsFor(const OptimizedModel& optimized) {
  return optimized.external_data ? graph::WriteOptions{.max_inline_bytes = 0}
                                 : graph::WriteOptions{};
}

}  // namespace

KeptModel PrepareModel(const ModelSource& source, const model::Services& services,
                       double default_timeout_seconds) {
  graph::Model read = ReadModel(source, services.budget);
  graph::Graph graph = WidenNarrowTypes(RewriteAsLoops(InlineFunctions(read)), services.budget);
  CurrentContext().ThrowIfStopped();
  WithinDefaultTimeout("the model", default_timeout_seconds,
                       [&] { InferOutputs(graph, services); });
  return {std::make_shared<LocalModel>(std::move(graph), services, default_timeout_seconds),
          std::move(read)};
}

OptimizedModel RewriteModel(const ModelSource& source, const RewriteOptions& options,
                            const model::Services& services, double default_timeout_seconds) {
  for (const auto& [name, size] : options.dims) {
    if (size < 1) Refuse("the size of {:?} must be 1 or more, not {}", name, size);
  }
  OptimizedModel result{.model = ReadModel(source, services.budget),
                        .external_data = !ExternalFilesOf(source).empty()};
  result.nodes = WithinDefaultTimeout("the rewriting", default_timeout_seconds, [&] {
    return rewrite::RewriteEinsums(result.model, options, services);
  });
  return result;
}

graph::OnnxBytes SerializeModel(const OptimizedModel& optimized, const std::string& location) {
  return graph::WriteOnnx(optimized.model, location, WriteOptionsFor(optimized));
}

void SaveModel(const OptimizedModel& optimized, const std::string& path) {
  graph::WriteOnnxFile(optimized.model, path, WriteOptionsFor(optimized));
}

graph::Model ReadModel(const ModelSource& source, MemoryBudget* budget) {
  return graph::ReadOnnx(source.file, source.external, budget);
}

ModelSource OpenModel(const std::string& path) {
  return {graph::LoadFile(path), graph::ExternalDataBeside(path)};
}

std::vector<std::string> ExternalFilesOf(const ModelSource& source) {
  return graph::ExternalFilesOf(source.file.view);
}

}  // namespace einloom
