#include "engine/contract/lower_tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/call_scope.h"
#include "engine/contract/passes.h"
#include "engine/exec/place_buffers.h"
#include "engine/exec/wide_number.h"
#include "engine/steps/wide_steps.h"

namespace einloom {
namespace {

constexpr double kCyclesOfSearch = 300e3;    // Of a rough one, for one product.
constexpr double kCyclesOfFullSearch = 1e6;  // For one whose sum is fixed.
// A first run that takes so long hides the searches.
constexpr double kLongRunCycles = 150e6;
// With so many steps the path took about as long to find, and fixed sums would rule out many
// layouts.
constexpr size_t kManySteps = 32;

double CyclesOf(const Operations& operations, const Shape& extents, const Target& target) {
  double cycles = 0;
  for (const Operation& operation : operations) cycles += LeastCycles(operation, extents, target);
  return cycles;
}

// A pass may take some milliseconds, and a third of the least time of a run.
int64_t SearchesFor(double cycles) {
  return static_cast<int64_t>(std::min(100 + cycles / 3 / kCyclesOfSearch, 5000.0));
}

// Of searching for layouts and chains. 0 if there is nothing to gain.
double CyclesOfSearching(const Operations& operations, const Shape& extents, const Target& target) {
  constexpr double kSearchesOfStep = 12;
  const auto large =
      static_cast<double>(std::ranges::count_if(operations, [&](const Operation& it) {
        return LeastCycles(it, extents, target) >= kLeastCyclesOfLayout / 2;
      }));
  if (large == 0) return 0;
  const auto allowed = static_cast<double>(SearchesFor(CyclesOf(operations, extents, target)));
  return (std::min(kSearchesOfStep * large, allowed) + static_cast<double>(operations.size()) / 2) *
             kCyclesOfSearch +
         large * kCyclesOfFullSearch;
}

// Whether the searches can't wait for a second lowering: since even the first run repays them, or
// since they may change the order of a sum.
bool SearchesAtOnce(const Operations& operations, const Shape& extents, const Target& target) {
  if (operations.size() >= kManySteps) return true;
  double fresh_bytes = 0;
  for (const Operation& operation : operations)
    fresh_bytes = std::max(fresh_bytes, static_cast<double>(operation.views[kSideC].bytes));
  return CyclesOf(operations, extents, target) + fresh_bytes * kFirstTouchCycles > kLongRunCycles ||
         MayCutASum(operations, extents, target);
}

void FixSums(Operations& operations, const Shape& extents, const Target& target) {
  for (Operation& operation : operations) {
    Poll();
    if (!operation.IsProduct()) continue;
    // Integers and bools come to the same in any order.
    if (KindOf(operation.views[kSideC].dtype) >= DTypeKind::kFloat)
      operation.fixed_sum = std::make_shared<FixedSum>(SumOf(operation, extents, target));
    if (!operation.fixed_sum || operation.fixed_sum->key.empty())
      operation.runs = std::numeric_limits<double>::infinity();
  }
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
        return std::make_shared<TunedKernel>(
            std::vector{NestOfProduct(axes, form.dtype, {form.dtype, form.dtype, form.dtype})},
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
  if (call.shares_operand && call.is_plain() && operations.size() == 1 &&
      operations[0].kind == Operation::Kind::kMultiply)
    operations[0].views[kSideB].place = operations[0].views[kSideA].place;
  bool searches = operations.size() > 1 && call.semiring != Semiring::kLog &&
                  HasSimdKernels(call.compute_dtype, target.isa);
  double search_cycles = 0;
  if (call.lowering != Lowering::kThorough &&
      !(searches && SearchesAtOnce(operations, expr.extents, target))) {
    for (Operation& operation : operations) operation.runs = 1;
    if (call.lowering == Lowering::kAgain) {
      FixSums(operations, expr.extents, target);
    } else if (std::exchange(searches, false)) {
      search_cycles = CyclesOfSearching(operations, expr.extents, target);
    }
  }
  const int64_t allowance = searches ? SearchesFor(CyclesOf(operations, expr.extents, target)) : 0;
  // Layouts come first, since chunks keep them.
  estimator.Allow(allowance);
  if (searches && call.optimize_layout) ChooseLayouts(operations, expr.extents, estimator);
  // Chunks that are normalised one by one would each have an exponent of their own.
  // Gradients read the intermediates again.
  estimator.Allow(call.keeps_exponent() || call.gradients ? 0 : allowance);
  const std::vector<Chain> chains = FindFusions(operations, expr.extents, estimator);
  Program program = BuildSteps(operations, chains, expr.extents, target);
  program.spreads = call.gradients.has_value();
  PlaceBuffers(program, target.threads);
  program.search_cycles = search_cycles;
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
