#include "engine/value/kernel.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>

#include "base/refuse.h"
#include "engine/core/float_mode.h"
#include "engine/core/tensor.h"
#include "engine/value/ir/ir.h"
#include "engine/value/llvm/backend.h"
#include "engine/value/task.h"

namespace einloom::value {

struct Kernel::State {
  explicit State(Program recorded) : program(std::move(recorded)) {}

  Program program;
  // So that a short kernel's run follows few pointers.
  const ir::Module& module = program.module();
  const size_t arrays = module.functions[0].parameters.size();
  internal::Entry entry = nullptr;
  std::shared_ptr<const internal::LoadedCode> code;
  std::vector<einloom::Tensor> variables;  // The globals that aren't constant.
  std::vector<void*> globals;
  std::mutex mutex;  // Guards the elements of `variables`.
};

namespace {

std::string Describe(DType dtype, const MemoryLayout& layout) {
  return fmt::format("{} {} with strides [{}]", DTypeName(dtype), FormatShape(layout.shape()),
                     fmt::join(layout.strides(), ", "));
}

std::vector<einloom::Tensor> Verify(const Program& program, const std::vector<Value>& arguments) {
  const std::vector<Parameter>& parameters = program.parameters();
  if (arguments.size() != parameters.size()) {
    Refuse("'{}' takes {} arguments, not {}", program.name(), parameters.size(), arguments.size());
  }
  std::vector<einloom::Tensor> tensors;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Value& argument = arguments[i];
    tensors.push_back(argument.ToTensor());
    if (argument.Type() != parameters[i].dtype || argument.GetLayout() != parameters[i].layout) {
      Refuse("argument {} ('{}') of '{}' must be {}, but is {}", i, parameters[i].name,
             program.name(), Describe(parameters[i].dtype, parameters[i].layout),
             Describe(argument.Type(), argument.GetLayout()));
    }
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!program.module().functions[0].writes[i]) continue;
    if (internal::ValueAccess::StorageOf(arguments[i])->read_only) {
      Refuse("'{}' writes to argument {} ('{}'), which is read-only", program.name(), i,
             parameters[i].name);
    }
    for (size_t other = 0; other < arguments.size(); ++other) {
      if (other == i || !MayOverlap(tensors[i], tensors[other])) continue;
      Refuse("'{}' writes to argument {} ('{}'), which overlaps argument {}; pass a copy",
             program.name(), i, parameters[i].name, other);
    }
  }
  return tensors;
}

}  // namespace

Program Emit(const Definition& definition, const std::vector<Parameter>& parameters,
             const ContextOptions& options) {
  EmitContext context(options);
  const ContextGuard guard(context);
  std::vector<Value> arguments;
  arguments.reserve(parameters.size());
  for (const Parameter& parameter : parameters)
    arguments.push_back(context.AddParameter(parameter));
  return context.Finish(definition(arguments));
}

std::vector<Value> Compute(const Definition& definition, const std::vector<Value>& arguments,
                           const ContextOptions& options, const RunOptions& limits) {
  if (limits.call != nullptr) limits.call->ThrowIfStopped();
  ComputeContext context(options, limits);
  const ContextGuard guard(context);
  return definition(arguments);
}

std::vector<Parameter> ParametersLike(const std::vector<Value>& arrays) {
  std::vector<Parameter> parameters;
  parameters.reserve(arrays.size());
  for (const Value& array : arrays)
    parameters.push_back({array.Name(), array.Type(), array.GetLayout()});
  return parameters;
}

const Program& Kernel::program() const { return state_->program; }

std::vector<Value> Kernel::Run(const std::vector<Value>& arguments,
                               const RunOptions& limits) const {
  std::vector<void*> addresses;
  for (const einloom::Tensor& tensor : Verify(program(), arguments))
    addresses.push_back(tensor.data);
  std::vector<Value> results;
  for (const Parameter& result : program().results()) {
    const einloom::Tensor tensor =
        AllocateTensor(result.dtype, result.layout.shape(), limits.budget);
    addresses.push_back(tensor.data);
    results.emplace_back(tensor);
  }
  RunOn(addresses, limits);
  return results;
}

void Kernel::RunOn(std::span<void* const> addresses, const RunOptions& limits) const {
  const ir::Module& module = state_->module;
  if (addresses.size() != state_->arrays)
    Refuse("'{}' takes {} addresses, not {}", module.name, state_->arrays, addresses.size());
  std::unique_lock lock(state_->mutex, std::defer_lock);
  if (!state_->variables.empty()) lock.lock();
  internal::RunEntry(state_->entry, addresses.data(), state_->globals.data(), module.complaints,
                     limits);
}

Kernel Compile(const Program& program, const CompileOptions& options) {
  const FloatModeScope standard_mode;  // The code is kept, with the constants that it was given.
  auto state = std::make_shared<Kernel::State>(program);
  for (const ir::Global& global : program.module().globals) {
    if (global.constant) {
      state->globals.push_back(const_cast<std::byte*>(global.initial.data()));
      continue;
    }
    auto* data = static_cast<std::byte*>(
        state->variables.emplace_back(AllocateTensor(global.dtype, {global.count}, options.budget))
            .data);
    std::fill(std::ranges::copy(global.initial, data).out,
              data + global.count * ElementSize(global.dtype), std::byte{0});
    state->globals.push_back(data);
  }
  state->code = options.cache != nullptr
                    ? options.cache->CodeFor(program)
                    : internal::Load(internal::CompileForHost(
                          program.module(), KernelCacheOptions().max_vector_bytes));
  state->entry = state->code->entry();
  return Kernel(std::move(state));
}

}  // namespace einloom::value
