#include "engine/contract/run_slices.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/call_scope.h"
#include "engine/core/memory_pool.h"
#include "engine/exec/rescale.h"

namespace einloom {
namespace {

constexpr double kCyclesOfSlice = 200;  // Beyond its steps. A slice may have next to no work.

// What underflows in a step is below the type's least number, as is what the result's one exponent
// drops in any case. Scaling the result up by so many bits costs only its very smallest elements
// as many. Two normalised factors alone may need 2.
constexpr int64_t kMostHarmlessShift = 4;

double CyclesOf(const SlicedProgram& program, IndexRange slices) {
  const SlicedProgram::Variant& first = program.variants.front();
  double cycles =
      program.scale.cycles + (static_cast<double>(slices.end - slices.begin) *
                              (kCyclesOfSlice + first.contract.cycles + first.add_term.cycles));
  for (const SlicedProgram::Subtree& subtree : program.subtrees) cycles += subtree.program.cycles;
  return cycles;
}

class SliceRunner {
 public:
  SliceRunner(const SlicedProgram& program, const CallData& data, std::byte* memory,
              WorkMeter& meter)
      : program_(program),
        data_(data),
        memory_(memory),
        meter_(meter),
        own_workers_(program.slots),
        workers_(data.workers != nullptr ? *data.workers : own_workers_),
        tensors_(data.inputs.begin(), data.inputs.end()) {}

  std::optional<int64_t> Run(IndexRange slices) {
    int64_t exponent = 0;
    for (const SlicedProgram::Subtree& subtree : program_.subtrees) {
      const std::span<std::byte> result = BytesOf(subtree.result);
      const TakenOut inner = Execute(subtree.program, Gather(subtree.inputs), result.data(), {});
      if (GivesUp(inner.is_spread)) return std::nullopt;
      const Magnitude own = program_.exponents == Exponents::kOfTensors
                                ? Normalize(program_.compute_dtype, result, meter_)
                                : Magnitude();
      if (GivesUp(own.is_spread)) return std::nullopt;
      has_spread_subtree_ = has_spread_subtree_ || inner.is_spread || own.is_spread;
      exponent += inner.exponent + own.exponent.value_or(0);
      tensors_.push_back(result.data());
    }
    if (program_.sum) {
      sum_ = BytesOf(*program_.sum);
      std::ranges::fill(sum_, std::byte{0});
    } else {
      Execute(program_.scale, {}, data_.outputs[0], {1, data_.scaling.beta});
    }
    for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
      if (!AddSlice(slice)) return std::nullopt;
    }
    if (!program_.sum) return 0;
    std::optional<int64_t> last;
    if (program_.exponents != Exponents::kNone)
      last = Normalize(program_.sum_dtype, sum_, meter_).exponent;
    if (last) *last += sum_exponent_.value_or(0);
    if (UnderflowMayMatter(last)) return std::nullopt;
    const void* const sum = sum_.data();
    Execute(program_.scale, {&sum, 1}, data_.outputs[0], data_.scaling);
    return last ? exponent + *last : 0;
  }

 private:
  // A later step could magnify what underflows. With no such step, the result shows if it matters.
  bool GivesUp(bool is_spread) const { return is_spread && !program_.is_one_step; }

  // `exponent` is the whole sum's. A factor that vanished makes a NaN of an infinity.
  bool UnderflowMayMatter(std::optional<int64_t> exponent) {
    return spread_exponent_ && (!exponent || *spread_exponent_ - *exponent > kMostHarmlessShift ||
                                !IsAllFinite(program_.sum_dtype, sum_, meter_));
  }

  std::span<std::byte> BytesOf(const SlicedProgram::Buffer& buffer) const {
    return {memory_ + buffer.offset, static_cast<size_t>(buffer.bytes)};
  }

  std::span<const void*> Gather(const std::vector<int>& inputs) {
    inputs_.clear();
    for (const int input : inputs) inputs_.push_back(tensors_[input]);
    return inputs_;
  }

  TakenOut Execute(const Program& program, std::span<const void* const> operands, void* result,
                   Scaling scaling) {
    return RunProgramIn(memory_ + program_.buffer_bytes, program,
                        {operands, {&result, 1}, scaling, &workers_}, meter_,
                        !program_.is_one_step);
  }

  // Returns false if it gave up.
  bool AddSlice(int64_t slice) {
    meter_.Add(kCyclesOfSlice);
    const std::span<const void*> inputs = Gather(program_.inputs);
    std::byte* sum = program_.sum ? sum_.data() : static_cast<std::byte*>(data_.outputs[0]);
    int index = 0;
    for (auto loop = program_.loops.rbegin(); loop != program_.loops.rend(); ++loop) {
      const int64_t block = slice % loop->blocks;
      slice /= loop->blocks;
      if (block + 1 == loop->blocks) index += loop->variant;
      for (const auto& [input, step] : loop->input_steps)
        inputs[input] = static_cast<const std::byte*>(inputs[input]) + (block * step);
      sum += block * loop->sum_step;
    }
    const SlicedProgram::Variant& variant = program_.variants[index];
    if (!program_.term) {
      Execute(variant.contract, inputs, sum, {program_.sum ? 1 : data_.scaling.alpha, 1});
      return true;
    }
    const std::span<std::byte> term = BytesOf({program_.term->offset, variant.term_bytes});
    const auto [exponent, is_spread] = Execute(variant.contract, inputs, term.data(), {});
    if (GivesUp(is_spread)) return false;
    if (is_spread || has_spread_subtree_)
      spread_exponent_ = std::max(spread_exponent_.value_or(exponent), exponent);
    if (program_.exponents != Exponents::kNone) Align(term, exponent);
    const void* const address = term.data();
    Execute(variant.add_term, {&address, 1}, sum, {1, 1});
    return true;
  }

  // Gives the term and the sum the larger of their exponents.
  void Align(std::span<std::byte> term, int64_t exponent) {
    const std::optional<int64_t> own =
        program_.exponents == Exponents::kOfElements
            ? ShareExponent(program_.compute_dtype, term, meter_)
            : Normalize(program_.compute_dtype, term, meter_).exponent;
    if (!own) return;  // Zeros have no exponent to speak of.
    exponent += *own;
    const int64_t before = sum_exponent_.value_or(exponent);
    const int64_t larger = std::max(before, exponent);
    Rescale(program_.compute_dtype, term, exponent - larger, meter_);
    Rescale(program_.sum_dtype, sum_, before - larger, meter_);
    sum_exponent_ = larger;
  }

  const SlicedProgram& program_;
  const CallData& data_;
  std::byte* memory_;
  WorkMeter& meter_;
  Workers own_workers_;
  Workers& workers_;
  std::vector<const void*> tensors_;  // The operands, then the subtrees' results.
  std::vector<const void*> inputs_;
  std::span<std::byte> sum_;
  std::optional<int64_t> sum_exponent_;
  bool has_spread_subtree_ = false;
  std::optional<int64_t> spread_exponent_;  // The largest of a slice that may have underflowed.
};

class SlicesKernel final : public StepKernel {
 public:
  explicit SlicesKernel(SlicedProgram program) : program_(std::move(program)) {
    size_ = {.cycles = CyclesOf(program_, {0, program_.slices}), .starts_threads = true};
  }

  void RunTask(const StepCall& call, int64_t /*task*/, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    const std::vector<const void*> inputs(call.arrays.begin(), call.arrays.end() - 2);
    void* const result = call.c();
    SliceRunner(program_, {inputs, {&result, 1}, {}, call.workers}, call.arrays[inputs.size()],
                meter)
        .Run({0, program_.slices});
  }

  std::string Describe() const override {
    return "a contraction in " + std::to_string(program_.slices) + " slices";
  }

 private:
  SlicedProgram program_;
};

}  // namespace

std::shared_ptr<TunedKernel> MakeSlicesKernel(SlicedProgram program) {
  return std::make_shared<TunedKernel>(std::vector<Nest>(),
                                       std::make_unique<SlicesKernel>(std::move(program)));
}

std::optional<int64_t> RunSlices(const SlicedProgram& program, IndexRange slices,
                                 const CallData& data, MemoryBudget& budget) {
  const CallContext& context = CurrentContext();
  context.ThrowIfStopped();
  const Reservation reservation =
      budget.Reserve(ChargedBytes(program.bytes), "the contraction's workspace");
  const PooledBuffer memory(program.bytes);
  WorkMeter::Shared progress{context, CyclesOf(program, slices)};
  WorkMeter meter(progress);
  return SliceRunner(program, data, memory.data(), meter).Run(slices);
}

}  // namespace einloom
