#include "engine/ranges/kernel_bounds.h"

#include <numeric>
#include <optional>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/ranges/kernel/interpreter.h"
#include "engine/value/kernel.h"

namespace einloom::ranges {
namespace {

using value::ir::Module;

// The most blocks of an array that a kernel starts with, and the largest result that gets bounds
// for each of its elements.
constexpr int64_t kMostBlocks = 2048;

std::optional<value::Program> EmitKernel(const ops::Primitive& kernel) {
  std::vector<value::Parameter> parameters;
  parameters.reserve(kernel.inputs.size());
  for (const ops::Term& input : kernel.inputs)
    parameters.push_back({"input", input.dtype(), Shape(input.shape())});
  try {
    value::Program program = value::Emit(kernel.opaque, parameters);
    const auto same = [](const value::Parameter& given, const ops::TermType& stated) {
      return given.dtype == stated.dtype && given.layout.shape() == stated.shape;
    };
    if (std::ranges::equal(program.results(), kernel.results, same)) return program;
  } catch (const Error& error) {
    // A kernel that is refused may lie in a branch that the model never takes.
    if (error.code() != ErrorCode::kInvalidArgument) throw;
  }
  return std::nullopt;
}

// The IR has a complex number as two real ones.
AbstractTensor AnyArray(DType dtype, const Shape& shape) {
  const DType real = RealPartOf(dtype);
  return Uniform(real, {ElementCount(shape) * (IsComplex(dtype) ? 2 : 1)}, Anything(real));
}

// What the globals and the parameters hold at the start.
std::vector<AbstractTensor> InitialArrays(const Module& module,
                                          std::span<const AbstractTensor* const> inputs) {
  std::vector<AbstractTensor> arrays;
  for (const value::ir::Global& global : module.globals) {
    if (!global.constant) {
      // It keeps what earlier runs have left.
      arrays.push_back(AnyArray(global.dtype, {global.count}));
    } else if (global.initial.empty()) {
      arrays.push_back(Uniform(global.dtype, {global.count}, Point(0)));
    } else {
      auto* data = const_cast<std::byte*>(global.initial.data());
      arrays.push_back(Abstract(Tensor{global.dtype, {global.count}, {1}, data}, kMostBlocks));
    }
  }
  for (const AbstractTensor* input : inputs) {
    arrays.push_back(IsComplex(input->dtype) ? AnyArray(input->dtype, input->shape)
                                             : Compact(*input, kMostBlocks));
  }
  return arrays;
}

AbstractTensor UnknownResult(const ops::TermType& type) {
  AbstractTensor result = Uniform(type.dtype, type.shape, Anything(type.dtype));
  const int64_t count = ElementCount(type.shape);
  if (count == 0 || count > kMostBlocks || IsComplex(type.dtype)) return result;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    result.splits[axis].resize(type.shape[axis]);
    std::iota(result.splits[axis].begin(), result.splits[axis].end(), 0);
  }
  result.blocks.assign(count, Anything(type.dtype));
  return result;
}

// Narrows the results by one pass. Throws OutOfWork, and they are then still sound.
void Narrow(const Module& module, const std::vector<AbstractTensor>& arrays, bool unrolls,
            std::vector<AbstractTensor>& results) {
  kernel::State state;
  for (const AbstractTensor& array : arrays) {
    kernel::Slot slot{true, array.dtype, ElementCount(array.shape)};
    if (slot.count > 0) {
      state.memory.Add(slot, {kernel::FirstCells(slot.count),
                              true,
                              {.bounds = Hull(array)},
                              array.blocks.size() > 1 ? &array : nullptr});
    }
    state.slots.push_back(slot);
  }
  for (const AbstractTensor& result : results) {
    const AbstractTensor array = AnyArray(result.dtype, result.shape);
    state.slots.push_back({true, array.dtype, array.shape[0]});
  }
  if (!kernel::Interpreter(module, state, unrolls).RunKernel()) return;

  for (size_t i = 0; i < results.size(); ++i) {
    const kernel::Slot& slot = state.slots[arrays.size() + i];
    std::vector<Interval>& blocks = results[i].blocks;
    if (slot.count == 0 || IsComplex(results[i].dtype)) continue;
    for (int64_t block = 0; block < std::ssize(blocks); ++block) {
      const kernel::Region cells =
          blocks.size() == 1 ? kernel::FirstCells(slot.count) : kernel::Region{block};
      const Interval bounds = Meet(state.memory.BoundsOf(slot, cells), blocks[block]);
      // A cell that was never written holds whatever was in its memory.
      if (!bounds.IsEmpty()) blocks[block] = bounds;
    }
  }
}

bool IsWithinReach(const Module& module) {
  const auto modest = [](const value::Parameter& array) {
    return kernel::FirstCells(ElementCount(array.layout.shape())).IsModest();
  };
  return std::ranges::all_of(module.parameters, modest) &&
         std::ranges::all_of(module.results, modest);
}

}  // namespace

std::vector<AbstractTensor> BoundKernel(const ops::Primitive& kernel,
                                        std::span<const AbstractTensor* const> inputs,
                                        int64_t max_blocks) {
  CurrentContext().ThrowIfStopped();
  std::vector<AbstractTensor> results(kernel.results.size());
  std::ranges::transform(kernel.results, results.begin(), UnknownResult);
  const std::optional<value::Program> program = EmitKernel(kernel);
  if (program && IsWithinReach(program->module())) {
    const std::vector<AbstractTensor> arrays = InitialArrays(program->module(), inputs);
    // Summaries see what holds for whole rows, and unrolling sees each element. Both are sound.
    for (const bool unrolls : {false, true}) {
      try {
        Narrow(program->module(), arrays, unrolls, results);
      } catch (const kernel::OutOfWork&) {
        continue;
      }
    }
  }
  for (AbstractTensor& result : results) result = Compact(std::move(result), max_blocks);
  return results;
}

}  // namespace einloom::ranges
