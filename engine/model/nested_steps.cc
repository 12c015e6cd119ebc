#include "engine/model/nested_steps.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/shared_cache.h"
#include "engine/contract/prepared_call.h"
#include "engine/core/memory_pool.h"
#include "engine/einsum/parts.h"
#include "engine/exec/executor.h"
#include "engine/steps/step_exporter.h"

namespace einloom::model {
namespace {

using Kind = Program::Buffer::Kind;

class OpenContraction final : public StepKernel {
 public:
  OpenContraction(Contraction contraction, const Services& services)
      : contraction_(std::move(contraction)), services_(services) {
    size_.starts_threads = true;
  }

  void RunTask(const StepCall& call, int64_t /*task*/, std::byte* /*scratch*/,
               WorkMeter& /*meter*/) const override {
    Shape key = (*call.sizes)(contraction_.extents);
    for (const Sizes& strides : contraction_.strides)
      std::ranges::copy((*call.sizes)(strides), std::back_inserter(key));
    const auto program = programs_.Get(
        {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)}, [&] {
          auto made =
              std::make_shared<const Program>(ProgramOf(contraction_, *call.sizes, services_));
          int64_t bytes = kBytesOfProgram;
          for (const Step& step : made->steps) bytes += step.kernel->size().table_bytes;
          return std::pair(std::move(made), bytes);
        });
    const std::vector<const void*> inputs(call.arrays.begin(), call.arrays.end() - 1);
    void* const result = call.c();
    RunProgram(*program, {inputs, {&result, 1}, {}, call.workers, call.budget}, *call.budget);
  }

  std::string Describe() const override { return "a contraction, lowered for each run's sizes"; }

 private:
  static constexpr int64_t kBytesOfProgram = 8 << 10;
  static constexpr int64_t kMostBytes = 1 << 20;

  Contraction contraction_;
  const Services& services_;
  mutable SharedCache<Program> programs_{kMostBytes};
};

class Recurrence final : public StepKernel {
 public:
  Recurrence(const ops::Primitive& recurrence, LoweredTerms round)
      : round_(std::move(round)),
        rounds_(recurrence.results[0].shape[0]),
        states_(recurrence.round_outputs.size()),
        sliced_(recurrence.sliced) {
    for (const ops::Term& input : recurrence.round_inputs)
      bytes_.push_back(ByteSize(input.dtype(), input.shape()));
    for (const LoweredTerms::Result& result : round_.results) {
      if (round_.program.buffers[result.location.buffer].kind != Kind::kOutput)
        throw Error(ErrorCode::kInternal, "a round of a recurrence doesn't make its state anew");
    }
    size_.starts_threads = true;
  }

  // The first state goes straight into the stack. The others take turns in two places, of which the
  // last round has the result.
  void RunTask(const StepCall& call, int64_t /*task*/, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    const Shape bytes = (*call.sizes)(bytes_);
    const int64_t rounds = (*call.sizes)(rounds_);
    const Places places = PlacesFor(round_.program, *call.sizes);
    Shape spares = {RoundUp(places.bytes, kCacheLineBytes)};
    for (size_t i = 0; i < states_; ++i)
      spares.push_back(spares.back() + RoundUp(bytes[i], kCacheLineBytes));
    const Reservation reservation = call.budget->Reserve(spares.back(), "a recurrence's workspace");
    const PooledBuffer memory(spares.back());

    const std::span results = call.arrays.subspan(bytes.size());
    std::vector<const void*> inputs(call.arrays.begin(), call.arrays.begin() + std::ssize(bytes));
    std::vector<void*> outputs(states_);
    for (int64_t round = 0; round < rounds; ++round) {
      outputs[0] = results[0] + round * bytes[0];
      for (size_t i = 1; i < states_; ++i)
        outputs[i] = (rounds - round) % 2 == 1 ? results[1 + i] : memory.data() + spares[i];
      for (size_t i = states_; i < states_ + sliced_; ++i)
        inputs[i] = call.arrays[i] + round * bytes[i];
      RunProgramIn(memory.data(), round_.program,
                   {inputs, outputs, {}, call.workers, call.budget, nullptr, call.sizes, &places},
                   meter);
      std::ranges::copy(outputs, inputs.begin());
      meter.Add(kCyclesOfRound);
    }
    std::memcpy(results[1], outputs[0], bytes[0]);
  }

  std::string Describe() const override {
    return fmt::format("{} rounds of {} steps", rounds_.ToString(), round_.program.steps.size());
  }

  void VisitCode(const CodeVisitor& visit) const override {
    for (const Step& step : round_.program.steps) step.kernel->VisitCode(visit);
  }

  bool Export(StepExporter& exporter) const override {
    exporter.step = ExportedRounds{&round_.program, rounds_, states_, sliced_, bytes_};
    return true;
  }

 private:
  static constexpr double kCyclesOfRound = 1000;  // At the least.

  LoweredTerms round_;
  Size rounds_;
  size_t states_;
  size_t sliced_;
  Sizes bytes_;  // Of each input of a round.
};

}  // namespace

Program ProgramOf(const Contraction& contraction, const SizeValues& sizes,
                  const Services& services) {
  Expression expression = contraction.expression;
  expression.extents = sizes(contraction.extents);
  const size_t count = expression.inputs.size();
  if (count == 2) {
    CallLayout layout{.compute_dtype = contraction.result_type,
                      .result_dtype = contraction.result_type,
                      .result_strides = sizes(contraction.strides.back())};
    for (size_t i = 0; i < count; ++i)
      layout.operands.push_back({contraction.operand_types[i], sizes(contraction.strides[i])});
    return PrepareCall(expression, {{{0, 1}}}, layout, services.target).program;
  }

  ContractRequest request{.subscripts = SubscriptsOf(expression)};
  for (size_t i = 0; i < count; ++i) {
    request.operands.push_back(
        {{contraction.operand_types[i], ShapeOf(expression, expression.inputs[i]),
          sizes(contraction.strides[i])}});
  }
  PreparedCall call =
      PrepareCall(request, false, false, services.find_plan, services.target, *services.budget);
  if (!call.sliced) return std::move(call.program);
  Program program;
  Step step;
  for (int64_t i = 0; std::cmp_less(i, count); ++i)
    step.arrays.push_back(program.Add({.kind = Kind::kInput, .position = i}));
  step.arrays.push_back(program.Add({.bytes = call.sliced->bytes}));
  step.arrays.push_back(program.Add({.kind = Kind::kOutput}));
  step.kernel = MakeSlicesKernel(*std::move(call.sliced));
  program.steps.push_back(std::move(step));
  PlaceBuffers(program, services.target.threads);
  return program;
}

std::shared_ptr<TunedKernel> MakeOpenContraction(Contraction contraction,
                                                 const Services& services) {
  return std::make_shared<TunedKernel>(
      std::vector<Nest>(), std::make_unique<OpenContraction>(std::move(contraction), services));
}

std::shared_ptr<TunedKernel> MakeRecurrence(const ops::Primitive& recurrence, LoweredTerms round) {
  return std::make_shared<TunedKernel>(std::vector<Nest>(),
                                       std::make_unique<Recurrence>(recurrence, std::move(round)));
}

}  // namespace einloom::model
