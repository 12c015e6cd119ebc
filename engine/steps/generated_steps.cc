#include "engine/steps/generated_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/core/parallel.h"
#include "engine/steps/loops.h"
#include "engine/steps/point.h"
#include "engine/steps/step_exporter.h"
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

// Machine code, and the open sizes that it takes as its last array. For a target that is ahead,
// there is only the program.
struct Code {
  value::Program program;
  std::shared_ptr<std::optional<value::Kernel>> kernel;
  std::optional<Sizes> sizes;
};

Code Compile(const value::Program& program, const CodeOptions& options) {
  CurrentContext().ThrowIfStopped();
  if (options.may_split &&
      IsPast(&Limits::kernel_instructions, value::ir::UnrolledSize(program.module())))
    throw FusedTooMuch();
  Code code{program, std::make_shared<std::optional<value::Kernel>>()};
  if (options.target.ahead != nullptr) return code;
  auto compile = [program, kernel = code.kernel,
                  given = value::CompileOptions{options.target.kernels, options.budget}] {
    *kernel = value::Compile(program, given);
  };
  if (options.later != nullptr) {
    options.later->emplace_back(std::move(compile));
  } else {
    compile();
  }
  return code;
}

Code Write(const std::function<void(const Values&, KernelSizes&)>& write,
           std::vector<Parameter> parameters, bool is_open, const value::ContextOptions& context,
           const CodeOptions& options) {
  const auto count = std::ssize(parameters);
  if (is_open) parameters.push_back(KernelSizes::Parameter());
  Sizes asked;
  const auto definition = [&](const Values& arrays) {
    KernelSizes sizes = is_open ? KernelSizes(arrays.back()) : KernelSizes();
    write({arrays.begin(), arrays.begin() + count}, sizes);
    asked = sizes.asked();
  };
  Code code = Compile(value::Emit(definition, parameters, context), options);
  if (is_open) code.sizes = std::move(asked);
  return code;
}

CodeOptions Unsplit(CodeOptions options) {
  options.may_split = false;
  return options;
}

value::RunOptions LimitsOf(const StepCall& call, const WorkMeter& meter) {
  return {&meter.shared().context, call.budget, call.workers};
}

class Compiled : public StepKernel {
 public:
  // It first clears its last arrays, of `zeroed` bytes.
  Compiled(Code code, std::string description, Sizes zeroed = {})
      : code_(std::move(code)), description_(std::move(description)), zeroed_(std::move(zeroed)) {
    size_.starts_threads = true;
  }

  void RunTask(const StepCall& call, int64_t /*task*/, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    const std::span arrays(reinterpret_cast<void* const*>(call.arrays.data()), call.arrays.size());
    if (!code_.sizes) return kernel().RunOn(arrays, LimitsOf(call, meter));
    for (size_t i = 0; i < zeroed_.size(); ++i)
      std::memset(arrays.last(zeroed_.size())[i], 0, (*call.sizes)(zeroed_[i]));
    Shape sizes = (*call.sizes)(*code_.sizes);
    std::vector<void*> addresses(arrays.size() + 1, sizes.data());
    std::ranges::copy(arrays, addresses.begin());
    kernel().RunOn(addresses, LimitsOf(call, meter));
  }

  std::string Describe() const override { return description_; }
  void VisitCode(const CodeVisitor& visit) const override { visit(code_.program); }

  bool Export(StepExporter& exporter) const override {
    exporter.step = ExportedKernel{&code_.program, code_.sizes, zeroed_};
    return true;
  }

 protected:
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it is compiled before it is used.
  const value::Kernel& kernel() const { return **code_.kernel; }

  const Code code_;

 private:
  std::string description_;
  Sizes zeroed_;
};

// With open sizes it has one task, which shares out the work of each run.
class CompiledProduct final : public Compiled {
 public:
  CompiledProduct(Code code, std::string description, Sizes shifts, const TilePlan& plan,
                  CountTasks count_tasks, int threads)
      : Compiled(std::move(code), std::move(description)),
        shifts_(std::move(shifts)),
        units_(plan.units()),
        term_cycles_(plan.cycles / plan.likely_terms),
        count_tasks_(count_tasks),
        threads_(threads) {
    for (const Nest::Axis& axis : plan.nest.axes) extents_.push_back(axis.extent);
    if (code_.sizes) return;
    size_ = {.tasks = count_tasks(units_, plan.cycles, threads), .cycles = plan.cycles};
    size_.scratch_bytes = static_cast<int64_t>((shifts_.size() + 1) * sizeof(void*));
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
               WorkMeter& meter) const override {
    if (!code_.sizes) {
      const int64_t units = units_.example();
      return RunUnits(call, SizeValues(), {reinterpret_cast<void**>(scratch), shifts_.size() + 1},
                      PartOf(units, size_.tasks, task), size_.cycles / static_cast<double>(units),
                      meter);
    }
    const SizeValues& values = *call.sizes;
    Shape sizes = values(*code_.sizes);
    const int64_t units = values(units_);
    double cycles = term_cycles_;
    for (const Size& extent : extents_) cycles *= static_cast<double>(values(extent));
    const int64_t tasks = count_tasks_(units, cycles, threads_);
    call.workers->ParallelFor(tasks, [&](int64_t own, int /*slot*/) {
      WorkMeter own_meter(meter.shared());
      std::vector<void*> addresses(shifts_.size() + 2, sizes.data());
      RunUnits(call, values, addresses, PartOf(units, tasks, own),
               cycles / static_cast<double>(units), own_meter);
      own_meter.Flush();
    });
  }

  bool Export(StepExporter& exporter) const override {
    exporter.step = ExportedKernel{.program = &code_.program,
                                   .sizes = code_.sizes,
                                   .tiles = {{shifts_, units_, extents_, term_cycles_}}};
    return true;
  }

 private:
  // It fills in the addresses of the arrays and of the units.
  void RunUnits(const StepCall& call, const SizeValues& values, std::span<void*> addresses,
                IndexRange mine, double unit_cycles, WorkMeter& meter) const {
    IndexRange units;
    for (size_t i = 0; i < shifts_.size(); ++i) addresses[i] = call.arrays[i] + values(shifts_[i]);
    addresses[shifts_.size()] = &units;
    const auto at_once = 1 + static_cast<int64_t>(kCyclesBetweenPolls / std::max(unit_cycles, 1.0));
    for (int64_t unit = mine.begin; unit < mine.end; unit += at_once) {
      units = {unit, std::min(unit + at_once, mine.end)};
      // The meter polls often enough, unless one unit is long.
      kernel().RunOn(addresses, at_once == 1 ? LimitsOf(call, meter) : value::RunOptions());
      meter.Add(unit_cycles * static_cast<double>(units.end - units.begin));
    }
  }

  Sizes shifts_;
  Size units_;
  Sizes extents_;
  double term_cycles_;  // For each point of those.
  CountTasks count_tasks_;
  int threads_;
};

class Fill final : public StepKernel {
 public:
  Fill(std::function<void(void*, const SizeValues&)> fill, TableContents contents)
      : fill_(std::move(fill)), contents_(std::move(contents)) {}

  void RunTask(const StepCall& call, int64_t /*task*/, std::byte* /*scratch*/,
               WorkMeter& /*meter*/) const override {
    fill_(call.c(), *call.sizes);
  }

  std::string Describe() const override { return "filled in for each run"; }

  bool Export(StepExporter& exporter) const override {
    exporter.step = contents_;
    return true;
  }

 private:
  std::function<void(void*, const SizeValues&)> fill_;
  TableContents contents_;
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

std::unique_ptr<StepKernel> MakeCompiledProduct(const TilePlan& plan, CountTasks count_tasks,
                                                const CodeOptions& options) {
  TileParameters parameters = ParametersOf(plan);
  Code code =
      Write([&](const Values& arrays, KernelSizes& sizes) { WriteTiles(plan, arrays, sizes); },
            parameters.list, !plan.nest.IsFixed(), ContextFor("product", false, options), options);
  int64_t vectors = 1;
  for (const TilePlan::Dimension& dimension : plan.dimensions) vectors *= dimension.vectors;
  return std::make_unique<CompiledProduct>(
      std::move(code),
      fmt::format("compiled kernel; {} vectors of {} elements{}", vectors, plan.width(),
                  plan.packed >= 0 ? "; weights packed once" : ""),
      std::move(parameters.shifts), plan, count_tasks, options.target.threads);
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
  const auto definition = [nests, plans](const Values& arrays, KernelSizes& sizes) {
    std::span<const Value> left = arrays;
    for (size_t i = 0; i < nests.size(); ++i) {
      WriteLoops(nests[i], plans[i], left.first(nests[i].arrays.size()), sizes);
      left = left.subspan(nests[i].arrays.size());
    }
  };
  std::unique_ptr<StepKernel> kernel;
  if (options.compiles) {
    kernel = std::make_unique<Compiled>(
        Write(definition, parameters, !std::ranges::all_of(nests, &Nest::IsFixed), context,
              options),
        "compiled loops");
  } else {
    const auto fixed = [definition](const Values& arrays) {
      KernelSizes none;
      definition(arrays, none);
    };
    kernel = std::make_unique<Interpreted>(fixed, std::move(parameters), std::move(context));
  }
  return std::make_shared<TunedKernel>(std::move(nests), std::move(kernel));
}

std::shared_ptr<TunedKernel> MakeWritten(
    std::string description, const std::function<void(const Values&, KernelSizes&)>& write,
    std::vector<Parameter> parameters, bool is_open, const CodeOptions& options) {
  Code code = Write(write, std::move(parameters), is_open, ContextFor("blocks", false, options),
                    Unsplit(options));
  return std::make_shared<TunedKernel>(
      std::vector<Nest>(), std::make_unique<Compiled>(std::move(code), std::move(description)));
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
        Compile(value::Emit(checked, inputs, context), Unsplit(options)), "compiled body");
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

std::shared_ptr<TunedKernel> MakeOpenOpaque(std::string name,
                                            const std::function<void(const Values&)>& fill,
                                            const std::vector<OpenArray>& arrays, size_t zeroed,
                                            const CodeOptions& options) {
  std::vector<Parameter> parameters;
  Sizes bytes;
  for (const auto& [dtype, shape] : arrays) {
    parameters.push_back(KernelSizes::ParameterOf("array", dtype, shape, RowMajorStrides(shape)));
    if (parameters.size() + zeroed > arrays.size()) bytes.push_back(ByteSize(dtype, shape));
  }
  const auto write = [&](Values views, KernelSizes& sizes) {
    for (size_t i = 0; i < views.size(); ++i)
      views[i] = sizes.Open(views[i], arrays[i].shape, RowMajorStrides(arrays[i].shape));
    fill(views);
  };
  Code code =
      Write(write, parameters, true, ContextFor(std::move(name), true, options), Unsplit(options));
  return std::make_shared<TunedKernel>(
      std::vector<Nest>(), std::make_unique<Compiled>(std::move(code), "compiled body", bytes));
}

std::shared_ptr<TunedKernel> MakeFill(std::function<void(void*, const SizeValues&)> fill,
                                      TableContents contents) {
  return std::make_shared<TunedKernel>(
      std::vector<Nest>(), std::make_unique<Fill>(std::move(fill), std::move(contents)));
}

}  // namespace einloom
