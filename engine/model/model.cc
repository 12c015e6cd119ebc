#include "engine/model/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/model/folder.h"
#include "engine/model/non_finite.h"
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

[[noreturn]] void RefuseSequence() {
  Refuse("an output is a sequence, and only tensors can be returned; end with ConcatFromSequence");
}

}  // namespace

struct Model::Impl {
  Impl(graph::Graph given, Services given_services)
      : graph(std::move(given)),
        services(std::move(given_services)),
        body(Wire(graph, services.find_domain)),
        constants(std::ranges::any_of(
            graph.inputs, [](const TensorInfo& input) { return OpenAxesOf(input.dims) != 0; })),
        runner(body, {}, *services.budget) {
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

  Lives Bind(const std::vector<NamedTensor>& inputs) const {
    Lives bound;
    std::vector<std::string> faults;
    std::string needs;
    for (const auto& [name, tensor] : inputs) {
      Poll();
      const auto info = declared.find(name);
      if (info == declared.end()) {
        if (needs.empty()) needs = ListRequired();
        faults.push_back(fmt::format("the model has no input '{}'; it needs {}", name, needs));
      } else if (!bound
                      .emplace(body.names.at(name), Live{ToRowMajor(tensor, services.budget),
                                                         OpenAxesOf(info->second->dims)})
                      .second) {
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

  std::vector<Live> Compute(const Lives& inputs, const std::vector<TensorId>& wanted,
                            Session session, std::optional<NonFinite>* first_non_finite) const {
    std::map<TensorId, ops::Term> values;
    for (const auto& [id, live] : inputs) values[id] = ConstantOf(live);
    std::optional<NonFiniteFinder> finder;
    if (first_non_finite != nullptr) session.non_finite = &finder.emplace(body, values);
    Walk walk(body, std::move(values), {wanted.begin(), wanted.end()});
    walk.Advance(session);
    if (finder) *first_non_finite = finder->first();
    ops::Terms outputs;
    for (const TensorId id : wanted) outputs.push_back(walk.values.at(id));
    if (std::ranges::any_of(outputs, &ops::Term::IsSequence)) RefuseSequence();
    std::vector<Live> results;
    for (Tensor& tensor : ops::Evaluator::Current().Evaluate(outputs))
      results.push_back({std::move(tensor)});
    return results;
  }

  const graph::Graph graph;
  const Services services;
  Body body;
  std::map<std::string_view, const TensorInfo*> declared;  // The inputs.
  std::vector<TensorInfo> required;
  SharedConstants constants;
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
  const Session session{impl_->services,  {&CurrentContext(), impl_->services.budget, &workers},
                        impl_->constants, options.profile ? &result.profile : nullptr,
                        nullptr,          dumps ? &dump : nullptr};
  Folder folder(session.services, session.limits);
  folder.compiles = options.compile;
  Lives bound = impl_->Bind(inputs);
  // Only a stage that is being built can be dumped.
  std::optional<Runner> fresh;
  Runner& runner =
      dumps ? fresh.emplace(impl_->body, std::map<TensorId, ops::Term>(), *session.limits.budget)
            : impl_->runner;
  auto* first_non_finite = options.find_non_finite ? &result.first_non_finite : nullptr;
  std::vector<Live> lives = options.compile
                                ? runner.Run(std::move(bound), wanted, session)
                                : impl_->Compute(bound, wanted, session, first_non_finite);
  result.dump = std::move(dump.text);
  for (size_t i = 0; i < names.size(); ++i) {
    if (lives[i].items) RefuseSequence();
    result.outputs.push_back({std::move(names[i]), std::move(lives[i].tensor)});
  }
  return result;
}

void Model::Prepare() const {
  constexpr int64_t kUsualSize = 32;
  std::vector<TensorId> wanted;
  for (const TensorInfo& output : impl_->graph.outputs)
    wanted.push_back(impl_->body.names.at(output.name));
  Workers workers(impl_->services.target.threads);
  const Session session{
      impl_->services, {&CurrentContext(), impl_->services.budget, &workers}, impl_->constants};
  Folder folder(session.services, session.limits);
  folder.compiles = true;
  for (const int64_t batch : {1, 2}) {
    Lives inputs;
    bool is_open = false;
    for (const TensorInfo& input : impl_->required) {
      if (!input.dtype || !input.dims) return;
      Live& live =
          inputs[impl_->body.names.at(input.name)] = {{*input.dtype}, OpenAxesOf(input.dims)};
      for (const graph::Dim& dim : *input.dims)
        live.tensor.shape.push_back(
            SizeOf(dim).value_or(live.tensor.shape.empty() ? batch : kUsualSize));
      is_open |= live.open != 0;
    }
    try {
      impl_->runner.Prepare(inputs, wanted, session);
    } catch (const Error& error) {
      // The sizes were a guess.
      if (!is_open || error.code() != ErrorCode::kInvalidArgument) throw;
    }
  }
}

}  // namespace einloom::model
