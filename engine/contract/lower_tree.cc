#include "engine/contract/lower_tree.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/call_scope.h"
#include "engine/contract/passes.h"
#include "engine/exec/place_buffers.h"
#include "engine/exec/wide_number.h"
#include "engine/steps/wide_steps.h"

namespace einloom {
namespace {

// A pass may take some milliseconds, and a third of the least time of a run.
int64_t SearchesFor(const Operations& operations, const Shape& extents, const Target& target) {
  constexpr double kCyclesOfSearch = 300e3;
  double cycles = 0;
  for (const Operation& operation : operations) cycles += LeastCycles(operation, extents, target);
  return static_cast<int64_t>(std::min(100 + cycles / 3 / kCyclesOfSearch, 5000.0));
}

// One step for each operation, in the layouts of the tree.
Program WideProgram(const Operations& operations, const Shape& extents, const CallLayout& call,
                    const Target& target) {
  std::vector<Chain> chains(operations.size());
  for (int i = 0; i < std::ssize(chains); ++i) chains[i].operations = {i};
  Program program =
      BuildSteps(operations, chains, extents, target, [&](const Operation& operation) {
        const auto& [a, b, c] = operation.views;
        WideForm form{.dtype = call.compute_dtype,
                      .has_b = operation.kind == Operation::Kind::kMultiply,
                      .conjugate_a = a.conjugate,
                      .conjugate_b = b.conjugate};
        if (a.place.kind == Place::Kind::kOperand && !call.operands[a.place.index].is_normalized)
          form.plain_a = a.dtype;
        const Axes axes = AxesOf(operation, extents);
        return std::make_shared<TunedKernel>(std::vector{NestOfProduct(axes, form.dtype)},
                                             MakeWideStep(axes, form, target));
      });
  PlaceBuffers(program, target.threads);
  return program;
}

}  // namespace

int64_t IntermediateBytes(const CallLayout& call, const Shape& shape) {
  if (!call.is_wide()) return ByteSize(call.compute_dtype, shape);
  return ByteSize(DType::kUint8, Shape{ElementCount(shape), WideSize(call.compute_dtype)});
}

Program LowerTree(const Expression& expr, const EinsumTree& tree, const CallLayout& call,
                  const Target& target) {
  Operations operations = ListOperations(expr, tree, call, target);
  if (call.is_wide()) return WideProgram(operations, expr.extents, call, target);
  Estimator estimator(target);
  const bool searches = operations.size() > 1 && HasSimdKernels(call.compute_dtype, target.isa);
  const int64_t allowance = searches ? SearchesFor(operations, expr.extents, target) : 0;
  // Layouts come first, since chunks keep them.
  estimator.Allow(allowance);
  if (searches && call.optimize_layout) ChooseLayouts(operations, expr.extents, estimator);
  // Chunks that are normalised one by one would each have an exponent of their own.
  estimator.Allow(call.keeps_exponent() ? 0 : allowance);
  const std::vector<Chain> chains = FindFusions(operations, expr.extents, estimator);
  Program program = BuildSteps(operations, chains, expr.extents, target);
  PlaceBuffers(program, target.threads);
  if (call.keeps_exponent()) program.normalized = call.compute_dtype;
  return program;
}

std::string DescribeKernelsOf(const Program& program, int operands) {
  std::string text;
  for (const Step& step : program.steps) {
    text += fmt::format("  step {}: {}\n", step.nodes.back() - operands,
                        step.kernel->best().Describe());
  }
  return text;
}

}  // namespace einloom
