#include "engine/steps/generated_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/steps/loops.h"
#include "engine/steps/point.h"
#include "engine/steps/tile_writer.h"
#include "engine/value/ir/size.h"
#include "engine/value/kernel.h"

namespace einloom {
namespace {

using value::Parameter;
using value::Value;
using Values = std::vector<Value>;

value::ContextOptions ContextFor(std::string name, bool checked, const CodeOptions& options) {
  return {
      .name = std::move(name),
      .checked = checked || options.checks_accesses,
      .vector_bytes = static_cast<int>(VectorBytes(std::max(options.target.isa, Isa::kBaseline)))};
}

value::Kernel Compile(const value::Program& code, const CodeOptions& options) {
  CurrentContext().ThrowIfStopped();
  if (options.may_split &&
      IsPast(&Limits::kernel_instructions, value::ir::UnrolledSize(code.module())))
    throw FusedTooMuch();
  return value::Compile(code, {options.target.kernels, options.budget});
}

value::RunOptions LimitsOf(const StepCall& call, const WorkMeter& meter) {
  return {&meter.shared().context, call.budget, call.workers};
}

class Compiled : public StepKernel {
 public:
  Compiled(value::Kernel code, std::string description)
      : code_(std::move(code)), description_(std::move(description)) {
    size_.starts_threads = true;
  }

  void RunTask(const StepCall& call, int64_t /*task*/, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    code_.RunOn({reinterpret_cast<void* const*>(call.arrays.data()), call.arrays.size()},
                LimitsOf(call, meter));
  }

  std::string Describe() const override { return description_; }
  void VisitCode(const CodeVisitor& visit) const override { visit(code_.program()); }

 protected:
  value::Kernel code_;

 private:
  std::string description_;
};

class CompiledProduct final : public Compiled {
 public:
  CompiledProduct(value::Kernel code, std::string description, std::vector<int64_t> shifts,
                  int64_t units, const StepSize& size)
      : Compiled(std::move(code), std::move(description)),
        shifts_(std::move(shifts)),
        units_(units),
        unit_cycles_(size.cycles / static_cast<double>(units)),
        units_at_once_(1 +
                       static_cast<int64_t>(kCyclesBetweenPolls / std::max(unit_cycles_, 1.0))) {
    size_ = size;
    size_.scratch_bytes =
        static_cast<int64_t>(sizeof(IndexRange) + (shifts_.size() + 1) * sizeof(void*));
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
               WorkMeter& meter) const override {
    auto& units = *new (scratch) IndexRange;
    const std::span addresses(reinterpret_cast<void**>(scratch + sizeof units), shifts_.size() + 1);
    for (size_t i = 0; i < shifts_.size(); ++i) addresses[i] = call.arrays[i] + shifts_[i];
    addresses.back() = &units;
    const IndexRange mine = PartOf(units_, size_.tasks, task);
    for (int64_t unit = mine.begin; unit < mine.end; unit += units_at_once_) {
      units = {unit, std::min(unit + units_at_once_, mine.end)};
      // The meter polls often enough, unless one unit is long.
      code_.RunOn(addresses, units_at_once_ == 1 ? LimitsOf(call, meter) : value::RunOptions());
      meter.Add(unit_cycles_ * static_cast<double>(units.end - units.begin));
    }
  }

 private:
  std::vector<int64_t> shifts_;
  int64_t units_;
  double unit_cycles_;
  int64_t units_at_once_;
};

class Interpreted final : public StepKernel {
 public:
  Interpreted(value::Definition definition, std::vector<Parameter> parameters,
              value::ContextOptions context)
      : definition_(std::move(definition)),
        parameters_(std::move(parameters)),
        context_(std::move(context)) {
    size_.starts_threads = true;
  }

  void RunTask(const StepCall& call, int64_t /*task*/, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    Values arrays;
    for (const Parameter& parameter : parameters_) {
      arrays.emplace_back(Tensor{parameter.dtype, parameter.layout.shape(),
                                 parameter.layout.strides(), call.arrays[arrays.size()]});
    }
    value::Compute(definition_, arrays, context_, LimitsOf(call, meter));
  }

  std::string Describe() const override { return "interpreted"; }

 private:
  value::Definition definition_;
  std::vector<Parameter> parameters_;
  value::ContextOptions context_;
};

}  // namespace

std::unique_ptr<StepKernel> MakeCompiledProduct(const TilePlan& plan, int64_t tasks,
                                                const CodeOptions& options) {
  TileParameters parameters = ParametersOf(plan);
  const value::Program code = value::Emit([&](const Values& arrays) { WriteTiles(plan, arrays); },
                                          parameters.list, ContextFor("product", false, options));
  int64_t vectors = 1;
  for (const TilePlan::Dimension& dimension : plan.dimensions) vectors *= dimension.vectors;
  return std::make_unique<CompiledProduct>(
      Compile(code, options),
      fmt::format("compiled kernel; {} vectors of {} elements{}", vectors, plan.width(),
                  plan.packed >= 0 ? "; weights packed once" : ""),
      std::move(parameters.shifts), plan.units(), StepSize{.tasks = tasks, .cycles = plan.cycles});
}

std::shared_ptr<TunedKernel> MakeLoops(std::vector<Nest> nests, const CodeOptions& options) {
  value::ContextOptions context = ContextFor("loops", false, options);
  std::vector<LoopPlan> plans;
  std::vector<Parameter> parameters;
  for (Nest& nest : nests) {
    plans.push_back(PlanLoops(nest, options.compiles ? context.vector_bytes : 0));
    for (int array = 0; array < std::ssize(nest.arrays); ++array)
      parameters.push_back(ParameterOf(nest, array));
  }
  const auto definition = [nests, plans](const Values& arrays) {
    std::span<const Value> left = arrays;
    for (size_t i = 0; i < nests.size(); ++i) {
      WriteLoops(nests[i], plans[i], left.first(nests[i].arrays.size()));
      left = left.subspan(nests[i].arrays.size());
    }
  };
  std::unique_ptr<StepKernel> kernel;
  if (options.compiles) {
    kernel = std::make_unique<Compiled>(
        Compile(value::Emit(definition, parameters, context), options), "compiled loops");
  } else {
    kernel = std::make_unique<Interpreted>(definition, std::move(parameters), std::move(context));
  }
  return std::make_shared<TunedKernel>(std::move(nests), std::move(kernel));
}

std::shared_ptr<TunedKernel> MakeOpaque(std::string name, value::Definition definition,
                                        const std::vector<Parameter>& inputs,
                                        const std::vector<Parameter>& results,
                                        const CodeOptions& options) {
  const auto checked = [definition = std::move(definition), results](const Values& arrays) {
    Values made = definition(arrays);
    if (!std::ranges::equal(made, results, [](const Value& array, const Parameter& stated) {
          return array.Type() == stated.dtype && array.GetLayout().shape() == stated.layout.shape();
        }))
      throw Error(ErrorCode::kInternal, "a kernel's result is not of the type that it states");
    return made;
  };
  value::ContextOptions context = ContextFor(std::move(name), true, options);
  std::unique_ptr<StepKernel> kernel;
  if (options.compiles) {
    kernel = std::make_unique<Compiled>(
        Compile(value::Emit(checked, inputs, context), {options.target, options.budget}),
        "compiled body");
  } else {
    std::vector<Parameter> all = inputs;
    all.insert(all.end(), results.begin(), results.end());
    const auto store = [checked, count = std::ssize(inputs)](const Values& arrays) {
      const Values made = checked({arrays.begin(), arrays.begin() + count});
      for (size_t i = 0; i < made.size(); ++i) arrays[count + i].Assign(made[i]);
    };
    kernel = std::make_unique<Interpreted>(store, std::move(all), std::move(context));
  }
  return std::make_shared<TunedKernel>(std::vector<Nest>(), std::move(kernel));
}

}  // namespace einloom
