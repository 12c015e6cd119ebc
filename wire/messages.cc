#include "wire/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string_view>
#include <utility>

#include "base/refuse.h"
#include "wire/tensors.h"

namespace einloom::wire {
// Inline, so that the templates of codec.h find these too.
inline namespace {

void CheckNotNegative(const Codec& codec, auto number) {
  if (!codec.encodes && (number < 0 || !std::isfinite(number)))
    Refuse("{} is {}, but must be finite and 0 or more", codec.field, number);
}

void Carry(Codec& codec, Objective& ours, v1::Objective& theirs) {
  constexpr std::array kObjectives = {std::pair(Objective::kTime, v1::OBJECTIVE_TIME),
                                      std::pair(Objective::kTime, v1::OBJECTIVE_UNSPECIFIED),
                                      std::pair(Objective::kFlops, v1::OBJECTIVE_FLOPS),
                                      std::pair(Objective::kSize, v1::OBJECTIVE_SIZE)};
  CarryEnum(codec, kObjectives, ours, theirs);
}

void Carry(Codec& codec, PlanFormat& ours, v1::PlanFormat& theirs) {
  constexpr std::array kFormats = {std::pair(PlanFormat::kNone, v1::PLAN_FORMAT_UNSPECIFIED),
                                   std::pair(PlanFormat::kText, v1::PLAN_FORMAT_TEXT),
                                   std::pair(PlanFormat::kDot, v1::PLAN_FORMAT_DOT),
                                   std::pair(PlanFormat::kStableHlo, v1::PLAN_FORMAT_STABLEHLO)};
  CarryEnum(codec, kFormats, ours, theirs);
}

void Carry(Codec& codec, Semiring& ours, v1::Semiring& theirs) {
  constexpr std::array kSemirings = {std::pair(Semiring::kPlusTimes, v1::SEMIRING_UNSPECIFIED),
                                     std::pair(Semiring::kPlusTimes, v1::SEMIRING_PLUS_TIMES),
                                     std::pair(Semiring::kMaxPlus, v1::SEMIRING_MAX_PLUS),
                                     std::pair(Semiring::kMinPlus, v1::SEMIRING_MIN_PLUS),
                                     std::pair(Semiring::kLog, v1::SEMIRING_LOG)};
  CarryEnum(codec, kSemirings, ours, theirs);
}

void Carry(Codec& codec, std::vector<int>& ours, v1::Path::Step& theirs) {
  EINLOOM_FIELD(ours, positions);
}

void Carry(Codec& codec, Path& ours, v1::Path& theirs) { EINLOOM_FIELD(ours, steps); }

void Carry(Codec& codec, std::vector<int64_t>& ours, v1::Labels& theirs) {
  EINLOOM_FIELD(ours, labels);
}

void Carry(Codec& codec, Shape& ours, v1::Shape& theirs) { EINLOOM_FIELD(ours, sizes); }

void Carry(Codec& codec, Strides& ours, v1::Strides& theirs) { EINLOOM_FIELD(ours, steps); }

void Carry(Codec& codec, SliceRange& ours, v1::SliceRange& theirs) {
  EINLOOM_SAME(begin);
  EINLOOM_SAME(end);
}

void Carry(Codec& codec, std::complex<double>& ours, v1::Complex& theirs) {
  auto& parts = reinterpret_cast<std::array<double, 2>&>(ours);
  EINLOOM_FIELD(parts[0], real);
  EINLOOM_FIELD(parts[1], imag);
}

void Carry(Codec& codec, NamedSlice& ours, v1::SlicedLabel& theirs) {
  EINLOOM_FIELD_AS(ours.label, label, "sliced label");
  // A block of 0 is a fault, which must not arrive as the default.
  if (codec.encodes) theirs.set_block(ours.block == 0 ? -1 : ours.block);
  if (!codec.encodes) ours.block = theirs.block() == 0 ? 1 : theirs.block();
}

void Carry(Codec& codec, Operand& ours, v1::Operand& theirs) {
  codec.tensor = fmt::format("operand {}", codec.index);
  EINLOOM_SAME(tensor);
  EINLOOM_SAME(conjugate);
}

void Carry(Codec& codec, GradientRequest& ours, v1::GradientRequest& theirs) {
  EINLOOM_SAME(wrt);
  codec.tensor = "the cotangent";
  EINLOOM_SAME(cotangent);
  if (codec.encodes) theirs.set_skip_value(!ours.needs_value);
  if (!codec.encodes) ours.needs_value = !theirs.skip_value();
}

// A message with no positions asks for all, so a request for none travels as one for the value.
void CarryGradients(Codec& codec, ContractRequest& ours, v1::ContractRequest& theirs) {
  if (codec.encodes && ours.gradients && ours.gradients->wrt.empty()) return;
  EINLOOM_SAME(gradients);
  if (!ours.gradients || !ours.gradients->wrt.empty()) return;
  ours.gradients->wrt.resize(ours.operands.size());
  std::iota(ours.gradients->wrt.begin(), ours.gradients->wrt.end(), 0);
}

// The fields that all three requests have.
// Unless it is read, only its type and shape travel.
void CarryOut(Codec& codec, ContractRequest& ours, v1::ContractRequest& theirs) {
  const bool is_read = ours.beta != 0.0;
  codec.tensor = "out";
  const v1::Tensor& out = theirs.out();
  if (is_read ||
      (!codec.encodes && (CountForms(out) > 0 || out.dtype() == v1::DTYPE_UNSPECIFIED))) {
    EINLOOM_SAME(out);
  } else if (ours.out) {
    *theirs.mutable_out() = Describe<v1::Tensor>(*ours.out);
  }
  if (codec.encodes || !theirs.has_out() || (ours.out && out.handle().empty())) return;
  NamingTheTensor(codec, [&] {
    ours.out = ours.out ? CopyTensor(*ours.out, codec.budget)
                        : AllocateTensor(DecodeDType(out.dtype()).value_or(DType()),
                                         {out.shape().begin(), out.shape().end()}, codec.budget);
  });
}

}  // namespace

void Carry(Codec& codec, DumpStage& ours, v1::DumpStage& theirs) {
  constexpr std::array kDumpStages = {std::pair(DumpStage::kNone, v1::DUMP_STAGE_UNSPECIFIED),
                                      std::pair(DumpStage::kPrimitives, v1::DUMP_STAGE_PRIMITIVES),
                                      std::pair(DumpStage::kGroups, v1::DUMP_STAGE_GROUPS),
                                      std::pair(DumpStage::kProgram, v1::DUMP_STAGE_PROGRAM),
                                      std::pair(DumpStage::kIr, v1::DUMP_STAGE_IR),
                                      std::pair(DumpStage::kAssembly, v1::DUMP_STAGE_ASSEMBLY)};
  CarryEnum(codec, kDumpStages, ours, theirs);
}

void Carry(Codec& codec, IntegerSubscripts& ours, v1::IntegerSubscripts& theirs) {
  EINLOOM_SAME(inputs);
  EINLOOM_SAME(output);
}

void Carry(Codec& codec, PlanOptions& ours, v1::PlanOptions& theirs) {
  EINLOOM_SAME(path);
  EINLOOM_SAME(minimize);
  EINLOOM_SAME(search_seconds);
  CheckNotNegative(codec, ours.search_seconds);
  EINLOOM_SAME(memory_limit_bytes);
  CheckNotNegative(codec, ours.memory_limit_bytes);
  EINLOOM_SAME(optimize_layout);
  EINLOOM_SAME(sliced);
  EINLOOM_SAME(seed);
  EINLOOM_SAME(search_trials);
  CheckNotNegative(codec, ours.search_trials);
  EINLOOM_SAME(constants);
}

void Carry(Codec& codec, PlanRequest& ours, v1::PlanRequest& theirs) {
  CarryEinsum(codec, ours, theirs);
  EINLOOM_SAME(shapes);
  EINLOOM_SAME(dtype);
  EINLOOM_SAME(format);
}

void Carry(Codec& codec, PlanResult& ours, v1::PlanResponse& theirs) {
  EINLOOM_SAME(path);
  EINLOOM_SAME(shape);
  EINLOOM_SAME(multiply_adds);
  EINLOOM_SAME(peak_bytes);
  EINLOOM_SAME(slices);
  EINLOOM_SAME(cached);
  EINLOOM_SAME(drawing);
  EINLOOM_SAME(sliced);
  EINLOOM_SAME(extra_multiply_adds);
}

void Carry(Codec& codec, ContractRequest& ours, v1::ContractRequest& theirs) {
  CarryEinsum(codec, ours, theirs);
  EINLOOM_FIELD(ours.result_dtype, dtype);
  if (codec.encodes || theirs.has_alpha()) EINLOOM_SAME(alpha);
  EINLOOM_SAME(beta);
  EINLOOM_SAME(slices);
  EINLOOM_SAME(separate_exponent);
  EINLOOM_SAME(dump);
  EINLOOM_SAME(semiring);
  EINLOOM_SAME(operands);
  CarryGradients(codec, ours, theirs);
  CarryOut(codec, ours, theirs);
}

void Carry(Codec& codec, ContractResult& ours, v1::ContractResponse& theirs) {
  EINLOOM_FIELD(ours.tensor, result);
  EINLOOM_SAME(cached);
  EINLOOM_SAME(exponent);
  EINLOOM_SAME(dump);
  EINLOOM_SAME(gradients);
}

void Carry(Codec& codec, BenchmarkRequest& ours, v1::BenchmarkRequest& theirs) {
  CarryEinsum(codec, ours, theirs);
  EINLOOM_SAME(shapes);
  EINLOOM_SAME(dtype);
  EINLOOM_SAME(strides);
  EINLOOM_SAME(min_seconds);
  CheckNotNegative(codec, ours.min_seconds);
  EINLOOM_SAME(semiring);
  EINLOOM_SAME(gradients);
}

void Carry(Codec& codec, BenchmarkResult& ours, v1::BenchmarkResponse& theirs) {
  EINLOOM_SAME(seconds);
  EINLOOM_SAME(plan_seconds);
  EINLOOM_SAME(cold_seconds);
  EINLOOM_SAME(multiply_adds);
  EINLOOM_SAME(runs);
}

void Carry(Codec& codec, CacheEntry& ours, v1::CacheEntry& theirs) {
  EINLOOM_SAME(kind);
  EINLOOM_SAME(key);
  EINLOOM_SAME(description);
  EINLOOM_SAME(bytes);
}

void Carry(Codec& codec, ServiceStatus& ours, v1::StatusResponse& theirs) {
  EINLOOM_SAME(version);
  EINLOOM_SAME(isa);
  EINLOOM_SAME(threads);
  EINLOOM_SAME(queued);
  EINLOOM_SAME(memory_used_bytes);
  EINLOOM_SAME(memory_budget_bytes);
  EINLOOM_SAME(plans_made);
  EINLOOM_SAME(kernels_compiled);
  EINLOOM_SAME(kernels_loaded);
  EINLOOM_SAME(plans_cached);
  EINLOOM_SAME(code_bytes);
  EINLOOM_SAME(store_bytes);
  EINLOOM_SAME(uptime_seconds);
  EINLOOM_SAME(calls);
  EINLOOM_SAME(handles);
  EINLOOM_SAME(handle_bytes);
}

}  // namespace einloom::wire
