#include "engine/model/kernels.h"

#include <algorithm>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/model/loops.h"
#include "engine/einsum/layout.h"
#include "engine/exec/executor.h"
#include "engine/contract/lower_tree.h"
#include "engine/value/ir/size.h"
#include "engine/value/kernel.h"

namespace einloom::model {
namespace {

using value::Parameter;
using value::Value;
using Values = std::vector<Value>;

int VectorBytesOf(const Target& target) {
  return static_cast<int>(std::max<int64_t>(VectorBytes(target.isa), 16));
}

enum class Source : uint8_t { kNest, kOpaque };

// A nest's indices are right by construction, so only tests have them checked.
Executable::Function FunctionOf(const std::function<void(const Values&)>& definition,
                                const std::vector<Parameter>& parameters, Source source,
                                const KernelOptions& options) {
  const value::ContextOptions context{
      .name = "model",
      .checked = source == Source::kOpaque || options.services.checks_accesses,
      .vector_bytes = VectorBytesOf(options.services.target)};
  if (options.compiles()) {
    options.context.ThrowIfStopped();
    const value::Program program = value::Emit(definition, parameters, context);
    if (source == Source::kNest && options.most_fused > 1 &&
        IsPast(&Limits::kernel_instructions, value::ir::UnrolledSize(program.module())))
      throw FusedTooMuch();
    const value::Kernel kernel =
        Compile(program, {options.services.target.kernels, options.services.budget});
    return [kernel](std::span<void* const> addresses, const value::RunOptions& limits) {
      kernel.RunOn(addresses, limits);
    };
  }
  return [=](std::span<void* const> addresses, const value::RunOptions& limits) {
    Values arrays;
    for (const Parameter& parameter : parameters) {
      arrays.emplace_back(Tensor{parameter.dtype, parameter.layout.shape(),
                                 parameter.layout.strides(), addresses[arrays.size()]});
    }
    value::Compute(definition, arrays, context, limits);
  };
}

void AddParameters(const Nest& nest, std::vector<Parameter>& parameters) {
  for (int array = 0; array < std::ssize(nest.arrays); ++array)
    parameters.push_back(nest.ParameterOf(array));
}

}  // namespace

Tensor PackedWeights::Get(const Nest& nest, const TilePlan& plan, const Tensor& source,
                          MemoryBudget* budget) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() % 1024 == 1023)
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Entry>& known = entries_[{source.data, PackingKey(nest, plan)}];
  std::shared_ptr<Entry> entry = known.lock();
  if (!entry) {
    entry = std::make_shared<Entry>(
        Entry{source, AllocateTensor(source.dtype, PackedShape(nest, plan), budget)});
    Pack(nest, plan, source.data, entry->packed.data);
    known = entry;
  }
  Tensor packed = entry->packed;
  packed.owner = entry;
  return packed;
}

Executable::Function MakeLoops(std::vector<Nest> nests, const KernelOptions& options) {
  std::vector<LoopPlan> plans;
  std::vector<Parameter> parameters;
  for (Nest& nest : nests) {
    plans.push_back(
        PlanLoops(nest, options.compiles() ? VectorBytesOf(options.services.target) : 0));
    AddParameters(nest, parameters);
  }
  const auto definition = [nests = std::move(nests), plans](const Values& arrays) {
    std::span<const Value> left = arrays;
    for (size_t i = 0; i < nests.size(); ++i) {
      WriteLoops(nests[i], plans[i], left.first(nests[i].arrays.size()));
      left = left.subspan(nests[i].arrays.size());
    }
  };
  return FunctionOf(definition, parameters, Source::kNest, options);
}

Executable::Function MakeTiles(Nest nest, TilePlan plan, const KernelOptions& options) {
  MergeForTiles(nest, plan);
  std::vector<Parameter> parameters;
  AddParameters(nest, parameters);
  if (plan.packed) parameters[plan.shared].layout = PackedShape(nest, plan);
  const auto definition = [nest, plan, machine = options.services.target.machine](
                              const Values& arrays) { WriteTiles(nest, plan, machine, arrays); };
  return FunctionOf(definition, parameters, Source::kNest, options);
}

Executable::Function MakeContraction(const ops::Primitive& product,
                                     const std::vector<Strides>& strides,
                                     const KernelOptions& options) {
  const Expression& expression = product.expression;
  CallLayout layout{.compute_dtype = product.dtype,
                    .result_dtype = product.dtype,
                    .result_strides = strides.back()};
  for (size_t i = 0; i < product.inputs.size(); ++i)
    layout.operands.push_back({product.dtype, strides[i]});
  Plan plan;
  if (product.inputs.size() == 2) {
    plan.path = {{0, 1}};
  } else {
    plan = options.services.find_plan(expression, product.dtype, options.context);
  }
  // Its trials would compile a kernel at some later time, which a second start is not to do.
  Target target = options.services.target;
  target.kernels = nullptr;
  const auto program = std::make_shared<const Program>(LowerTree(
      expression, OptimizeLayout(BuildTree(expression, plan)), layout, target, options.context));
  return [program](std::span<void* const> addresses, const value::RunOptions& limits) {
    RunProgram(*program,
                {.operands = {addresses.data(), addresses.size() - 1},
                 .result = addresses.back(),
                 .workers = limits.workers},
                *limits.budget, {limits.call->deadline, limits.call->is_cancelled});
  };
}

Executable::Function MakeOpaque(const ops::Primitive& kernel, const KernelOptions& options) {
  std::vector<Parameter> parameters;
  parameters.reserve(kernel.inputs.size() + kernel.results.size());
  for (const ops::Term& input : kernel.inputs)
    parameters.push_back({"input", input.dtype(), input.shape()});
  for (const ops::TermType& type : kernel.results)
    parameters.push_back({"result", type.dtype, type.shape});
  const auto definition = [function = kernel.opaque,
                           count = std::ssize(kernel.inputs)](const Values& arrays) {
    const Values results = function({arrays.begin(), arrays.begin() + count});
    for (size_t i = count; i < arrays.size(); ++i) {
      const size_t result = i - count;
      if (result >= results.size() || results[result].Type() != arrays[i].Type() ||
          results[result].GetLayout().shape() != arrays[i].GetLayout().shape())
        throw Error(ErrorCode::kInternal, "a kernel's result is not of the type that it states");
      arrays[i].Assign(results[result]);
    }
  };
  return FunctionOf(definition, parameters, Source::kOpaque, options);
}

}  // namespace einloom::model
