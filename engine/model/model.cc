#include "engine/model/model.h"

#include <algorithm>
#include <set>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/model/folder.h"
#include "engine/model/runner.h"
#include "engine/registry/domain.h"

namespace einloom::model {
namespace {

using graph::TensorInfo;

// Some exporters write an open size as -1.
std::optional<int64_t> SizeOf(const graph::Dim& dim) {
  const auto* size = std::get_if<int64_t>(&dim);
  return size != nullptr && *size >= 0 ? std::optional(*size) : std::nullopt;
}

std::string Expected(const TensorInfo& info) {
  const std::string_view type = info.dtype ? DTypeName(*info.dtype) : "any type";
  if (!info.dims) return fmt::format("{} of any shape", type);
  std::vector<std::string> sizes;
  for (const graph::Dim& dim : *info.dims) {
    const auto* name = std::get_if<std::string>(&dim);
    const std::optional<int64_t> size = SizeOf(dim);
    sizes.push_back(size ? std::to_string(*size) : name != nullptr ? *name : "?");
  }
  return fmt::format("{} [{}]", type, fmt::join(sizes, ", "));
}

// Names of sizes are not held against each other, since exporters reuse them freely.
bool Suits(const Tensor& tensor, const TensorInfo& info) {
  const auto fits = [](int64_t size, const graph::Dim& dim) {
    return SizeOf(dim).value_or(size) == size;
  };
  return info.dtype.value_or(tensor.dtype) == tensor.dtype &&
         (!info.dims || std::ranges::equal(tensor.shape, *info.dims, fits));
}

}  // namespace

struct Model::Impl {
  Impl(graph::Graph given, Services given_services)
      : graph(std::move(given)),
        services(std::move(given_services)),
        body(Wire(graph, services.find_domain)),
        runner(body, {}) {
    for (const TensorInfo& input : graph.inputs) declared[input.name] = &input;
    std::set<std::string_view> defaults;
    for (const graph::Initializer& initializer : graph.initializers)
      defaults.insert(initializer.name);
    std::ranges::copy_if(graph.inputs, std::back_inserter(required),
                         [&](const TensorInfo& input) { return !defaults.contains(input.name); });
  }

  std::string ListRequired() const {
    std::vector<std::string_view> names;
    names.reserve(required.size());
    for (const TensorInfo& input : required) names.push_back(input.name);
    return registry::ListNames(names);
  }

  Tensors Bind(const std::vector<NamedTensor>& inputs) const {
    Tensors bound;
    std::vector<std::string> faults;
    std::string needs;
    for (const auto& [name, tensor] : inputs) {
      Poll();
      const auto info = declared.find(name);
      if (info == declared.end()) {
        if (needs.empty()) needs = ListRequired();
        faults.push_back(fmt::format("the model has no input '{}'; it needs {}", name, needs));
      } else if (!bound.emplace(body.names.at(name), ToRowMajor(tensor, services.budget)).second) {
        faults.push_back(fmt::format("the input '{}' is given twice", name));
      } else if (!Suits(tensor, *info->second)) {
        faults.push_back(fmt::format("the input '{}' must be {}, but is {} [{}]", name,
                                     Expected(*info->second), DTypeName(tensor.dtype),
                                     fmt::join(tensor.shape, ", ")));
      }
    }
    for (const TensorInfo& input : required) {
      if (!bound.contains(body.names.at(input.name)))
        faults.push_back(
            fmt::format("the input '{}' is missing; it is {}", input.name, Expected(input)));
    }
    if (!faults.empty()) Refuse("{}", fmt::join(faults, "; "));
    return bound;
  }

  std::vector<Tensor> Compute(const Tensors& inputs, const std::vector<TensorId>& wanted,
                              const Session& session) const {
    std::map<TensorId, ops::Term> values;
    for (const auto& [id, tensor] : inputs) values[id] = ops::Constant(tensor);
    Walk walk(body, std::move(values), {wanted.begin(), wanted.end()});
    walk.Advance(session);
    ops::Terms outputs;
    for (const TensorId id : wanted) outputs.push_back(walk.values.at(id));
    return ops::Evaluator::Current().Evaluate(outputs);
  }

  const graph::Graph graph;
  const Services services;
  Body body;
  std::map<std::string_view, const TensorInfo*> declared;  // The inputs.
  std::vector<TensorInfo> required;
  PackedWeights weights;
  Runner runner;
};

Model::Model(graph::Graph graph, const Services& services, const registry::Inference* inference)
    : impl_(std::make_unique<Impl>(std::move(graph), services)) {
  if (inference != nullptr) impl_->body.ops.at(0).what.inference = inference;
}

Model::~Model() = default;

std::vector<TensorInfo> Model::inputs() const { return impl_->required; }

std::vector<TensorInfo> Model::outputs() const { return impl_->graph.outputs; }

ModelResult Model::Run(const std::vector<NamedTensor>& inputs, const ModelOptions& options) const {
  if (options.find_non_finite && options.compile)
    Refuse("only compute mode can find the first node that is not finite");
  const bool dumps = options.dump != DumpStage::kNone;
  if (dumps && !options.compile) Refuse("only compile mode has stages to dump");
  std::vector<std::string> names = options.outputs;
  if (names.empty()) {
    for (const TensorInfo& output : impl_->graph.outputs) names.push_back(output.name);
  }
  std::vector<TensorId> wanted;
  for (const std::string& name : names) {
    const auto found = impl_->body.names.find(name);
    if (found == impl_->body.names.end()) Refuse("the model has no tensor '{}'", name);
    wanted.push_back(found->second);
  }

  ModelResult result;
  Workers workers(impl_->services.target.threads);
  Dump dump{options.dump};
  const Session session{impl_->services,
                        {&CurrentContext(), impl_->services.budget, &workers},
                        impl_->weights,
                        options.profile ? &result.profile : nullptr,
                        options.find_non_finite ? &result.first_non_finite : nullptr,
                        dumps ? &dump : nullptr};
  const Folder folder(session.services, session.limits);
  Tensors bound = impl_->Bind(inputs);
  // Only a stage that is being built can be dumped.
  std::optional<Runner> fresh;
  Runner& runner =
      dumps ? fresh.emplace(impl_->body, std::map<TensorId, ops::Term>()) : impl_->runner;
  std::vector<Tensor> tensors = options.compile ? runner.Run(std::move(bound), wanted, session)
                                                : impl_->Compute(bound, wanted, session);
  result.dump = std::move(dump.text);
  for (size_t i = 0; i < names.size(); ++i)
    result.outputs.push_back({std::move(names[i]), std::move(tensors[i])});
  return result;
}

}  // namespace einloom::model
