#include "engine/api/domains.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/api/default_timeout.h"
#include "engine/api/request_limits.h"
#include "engine/contract/call_layout.h"
#include "engine/model/live.h"
#include "engine/model/model.h"
#include "engine/ops/arrays/evaluate.h"
#include "engine/registry/onnx_domain.h"
#include "od/validate.h"

namespace einloom {
namespace {

using Clock = std::chrono::steady_clock;
using registry::TensorType;

// An argument of up to this many elements is a constant to the rule. Shapes, axes and pads are far
// smaller, and a rule that reads whatever has a value stays far from its limit of steps.
constexpr int64_t kSmallArgument = 1024;

std::string FullName(const OperatorUse& op) { return op.domain.name + "." + op.name; }

double CheckTimeout(double seconds) {
  if (seconds > 0) return seconds;
  Refuse("the default timeout is {}, but must be more than 0 seconds", seconds);
}

void CheckUse(const OperatorUse& op) {
  if (op.opset < 0 || op.result_count < 0) {
    Refuse("neither the opset nor the number of results can be negative");
  }
  for (const auto& [name, value] : op.attributes) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      CheckTensor(*tensor, fmt::format("the attribute {:?}", name));
    }
  }
}

std::vector<std::optional<TensorType>> TypesOf(const std::vector<std::optional<Tensor>>& arguments,
                                               int64_t most_visible) {
  std::vector<std::optional<TensorType>> types;
  for (const std::optional<Tensor>& tensor : arguments) {
    std::optional<TensorType>& type = types.emplace_back();
    if (!tensor) continue;
    type = {.dtype = tensor->dtype,
            .dims = std::vector<graph::Dim>(tensor->shape.begin(), tensor->shape.end()),
            .value = ElementCount(tensor->shape) <= most_visible ? tensor : std::nullopt};
  }
  return types;
}

bool GiveSameResults(const registry::Inference& a, const registry::Inference& b) {
  return IsSettled(a) &&
         std::ranges::equal(a.results, b.results, [](const TensorType& x, const TensorType& y) {
           return x.dtype == y.dtype && x.dims == y.dims;
         });
}

// Only loops fix the order of their sums. That of an einsum or of a body on whole arrays may depend
// on which sizes are open.
bool HasLoops(const registry::Domain& domain, const OperatorUse& use) {
  const v1::OperatorSpec& op = domain.GetOperator(use.name, use.opset);
  return op.einsum().empty() && ops::arrays::ArrayBodyOf(*domain.spec(), op) == nullptr;
}

// The results are new and row-major. `open` has an item for each argument, or none.
CallResult RunAsModel(const CallRequest& request, const registry::Inference& inference,
                      const std::vector<model::AxisSet>& open, DumpStage dump,
                      const model::Services& services) {
  graph::Graph graph = GraphOfUse(request.op);
  graph::Node& node = graph.nodes[0];
  const bool is_onnx = node.domain.empty();
  std::vector<NamedTensor> inputs;
  for (const std::optional<Tensor>& argument : request.arguments) {
    node.inputs.push_back(argument ? "argument " + std::to_string(node.inputs.size()) : "");
    if (!argument) continue;
    std::vector<graph::Dim> dims(argument->shape.begin(), argument->shape.end());
    for (size_t axis = 0; axis < dims.size() && !open.empty(); ++axis) {
      if ((open[node.inputs.size() - 1] & model::AxisBit(axis)) != 0) dims[axis] = {};
    }
    graph.inputs.push_back({node.inputs.back(), argument->dtype, std::move(dims)});
    inputs.push_back({node.inputs.back(), *argument});
  }
  for (size_t i = 0; i < inference.results.size(); ++i)
    graph.outputs.push_back({node.outputs.emplace_back("result " + std::to_string(i))});

  // Some shapes of ONNX's operators come out only in the running, so those are inferred again.
  ModelResult run =
      model::Model(std::move(graph), services, is_onnx || !open.empty() ? nullptr : &inference)
          .Run(inputs, {.compile = request.mode == CallMode::kCompile, .dump = dump});
  CallResult result{.dump = std::move(run.dump)};
  // An operator that only reshapes, or that passes an operand or an attribute on, gives its memory.
  for (auto& [name, tensor] : run.outputs)
    result.results.push_back(tensor.owner.use_count() == 1 ? std::move(tensor)
                                                           : CopyTensor(tensor, services.budget));
  return result;
}

GenerateResult GenerateUnregistered(const GenerateRequest& request) {
  od::RefuseIfAny(od::Validate(*request.spec));
  CurrentContext().ThrowIfStopped();
  std::optional<od::MasterFile> frozen;
  if (!request.master.empty()) frozen = od::ParseMasterFile(request.master, "master");
  const od::MasterFile master = od::UpdateMasterFile(frozen, *request.spec);
  return {od::Generate(*request.spec, master, request.options),
          frozen ? od::ExtendMasterFile(request.master, master) : od::FormatMasterFile(master)};
}

}  // namespace

graph::Graph GraphOfUse(const OperatorUse& use) {
  graph::Graph graph;
  const std::string domain = registry::IsOnnxDomain(use.domain.name) ? "" : use.domain.name;
  const int64_t newest = domain.empty() ? registry::kNewestOnnxOpset : INT64_MAX;
  graph.opsets[domain] = use.opset > 0 ? use.opset : newest;
  graph.nodes.push_back(
      {.domain = domain, .op_type = use.name, .name = use.name, .attributes = use.attributes});
  return graph;
}

Domains::Domains(const EngineOptions& options)
    : default_timeout_seconds_(CheckTimeout(options.default_timeout_seconds)),
      registry_(options.store_path) {}

std::shared_ptr<const registry::Domain> Domains::Find(std::string_view name) {
  try {
    return registry_.Get(name);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    return nullptr;
  }
}

RegisteredDomain Domains::Get(const DomainRef& ref) {
  const auto domain = registry_.Get(ref.name, ref.version);
  RegisteredDomain found{.info = domain->info(),
                         .spec = domain->spec(),
                         .master = od::FormatMasterFile(domain->master())};
  for (const v1::OperatorSpec& op : found.spec->operators()) {
    if (const auto opcode = od::OpcodeOf(domain->master(), op.name())) {
      found.opcodes[op.name()] = *opcode;
    }
  }
  return found;
}

InferResult Domains::Infer(const InferRequest& request) {
  const OperatorUse& use = request.op;
  CheckUse(use);
  CheckSize(request);
  for (size_t i = 0; i < request.arguments.size(); ++i) {
    const std::optional<TensorType>& type = request.arguments[i];
    if (type && type->value) CheckTensor(*type->value, fmt::format("argument {}", i));
  }
  const auto domain = registry_.Get(use.domain.name, use.domain.version);
  InferResult result =
      domain->rules().Infer(domain->GetOperator(use.name, use.opset), request.arguments,
                            use.attributes, use.result_count, CurrentContext());
  CheckSize(result);
  return result;
}

GenerateResult Domains::Generate(const GenerateRequest& request) {
  if (!request.spec && (request.domain.name.empty() || !request.master.empty())) {
    Refuse("give either a registered domain, or a spec with its master file");
  }
  if (request.spec) return GenerateUnregistered(request);
  const auto domain = registry_.Get(request.domain.name, request.domain.version);
  return {od::Generate(*domain->spec(), domain->master(), request.options),
          od::FormatMasterFile(domain->master())};
}

CallResult Domains::Call(const CallRequest& request, const model::Services& services) {
  CheckUse(request.op);
  CheckSize(request);
  if (request.repeat < 0) Refuse("the number of repeats can't be negative");
  for (size_t i = 0; i < request.arguments.size(); ++i) {
    const std::optional<Tensor>& tensor = request.arguments[i];
    if (tensor) CheckTensor(*tensor, fmt::format("argument {}", i));
  }
  return WithinDefaultTimeout(FullName(request.op), default_timeout_seconds_,
                              [&] { return Repeat(request, services); });
}

CallResult Domains::Repeat(const CallRequest& request, const model::Services& services) {
  CallResult result;
  for (int64_t run = 0;; ++run) {
    CurrentContext().ThrowIfStopped();
    result.results.clear();  // So that repeating needs no more memory.
    const Clock::time_point start = Clock::now();
    CallResult made = Run(request, run == 0 ? request.dump : DumpStage::kNone, services);
    result.results = std::move(made.results);
    result.dump += made.dump;
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    result.seconds = run <= 1 ? seconds : std::min(result.seconds, seconds);
    if (run == request.repeat) return result;
  }
}

CallResult Domains::Run(const CallRequest& request, DumpStage dump, model::Services services) {
  const OperatorUse& use = request.op;
  auto domain = registry_.Get(use.domain.name, use.domain.version);
  const auto infer = [&](int64_t most_visible) {
    return domain->rules().Infer(domain->GetOperator(use.name, use.opset),
                                 TypesOf(request.arguments, most_visible), use.attributes,
                                 use.result_count, CurrentContext());
  };
  registry::Inference inference = infer(kSmallArgument);
  // The rule needs the elements of a large argument, and no assertion may go unchecked.
  if (domain != registry::OnnxDomain() && !IsSettled(inference)) inference = infer(INT64_MAX);
  CheckSize(inference);

  // A compiled model waits for its own memory. The interpreter makes each result and then copies
  // it.
  std::optional<Admission> admission;
  if (request.mode == CallMode::kCompute) {
    int64_t bytes = 0;
    for (const TensorType& type : inference.results) {
      if (const std::optional<Shape> shape = ShapeOf(type); shape && type.dtype)
        bytes += std::min(ByteSize(*type.dtype, *shape), INT64_MAX - bytes);
    }
    const int64_t copy = std::clamp<int64_t>(services.budget->limit() - bytes, 0, bytes);
    admission.emplace(*services.budget, bytes + copy, "the operator's result", CurrentContext());
  }
  services.find_domain = [domain](std::string_view /*name*/) { return domain; };
  std::vector<model::AxisSet> open;
  if (domain != registry::OnnxDomain() && request.mode == CallMode::kCompile &&
      HasLoops(*domain, use))
    open = OpenAxes(request);
  // The model's rule won't see the arguments' elements.
  if (!open.empty() && !GiveSameResults(infer(-1), inference)) open.clear();
  return RunAsModel(request, inference, open, dump, services);
}

// This may go by the earlier calls, since a body with loops gives the same bits whichever of its
// sizes are open.
std::vector<model::AxisSet> Domains::OpenAxes(const CallRequest& request) {
  std::string key = FullName(request.op);
  std::vector<Shape> shapes;
  for (const std::optional<Tensor>& argument : request.arguments) {
    shapes.push_back(argument ? argument->shape : Shape());
    key += fmt::format(" {}", shapes.back().size());
  }
  const std::lock_guard lock(mutex_);
  const Met* before = met_.Find(key);
  std::vector<model::AxisSet> open(shapes.size());
  for (size_t i = 0; i < shapes.size() && before != nullptr; ++i)
    open[i] = before->open[i] | model::AxesThatDiffer(before->shapes[i], shapes[i]);
  met_.Put(key, {std::move(shapes), open});
  if (std::ranges::all_of(open, std::logical_not())) open.clear();
  return open;
}

}  // namespace einloom
