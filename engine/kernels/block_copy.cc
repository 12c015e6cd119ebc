#include "engine/kernels/block_copy.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/capacity.h"
#include "engine/core/memory_pool.h"
#include "engine/core/shape.h"
#include "engine/kernels/convert.h"

namespace einloom {
namespace {

struct Route {
  double Cycles(const Casts& casts) const {
    return (widen ? EstimateCopyCycles(*widen) * casts.terms : 0) +
           (arrange ? EstimateCopyCycles(*arrange) : 0) +
           (narrow ? EstimateCopyCycles(*narrow) : 0);
  }

  std::optional<CopySpec> widen;
  std::optional<CopySpec> arrange;
  std::optional<CopySpec> narrow;
};

// Splits off a converting copy between one side of `spec` and a dense buffer in the same order, and
// points that side at the buffer.
CopySpec SplitOff(CopySpec& spec, int64_t CopyAxis::* side) {
  CopySpec part{.element_bytes = spec.element_bytes, .isa = spec.isa, .converts = true};
  part.axes.reserve(spec.axes.size());
  std::ranges::sort(spec.axes, {}, [side](const CopyAxis& axis) { return std::abs(axis.*side); });
  int64_t dense = 1;
  for (CopyAxis& axis : spec.axes) {
    if (axis.*side == 0) continue;
    part.axes.push_back({axis.extent, dense, dense});
    part.axes.back().*side = std::exchange(axis.*side, dense);
    dense *= axis.extent;
  }
  return part;
}

// For a copy that converts.
Route BestRoute(CopySpec spec, const Casts& casts, double& cycles) {
  const bool widens = casts.from != casts.lanes;
  const bool narrows = casts.to != casts.lanes;
  Route direct;
  Route staged;
  CopySpec rest = spec;
  if (widens) staged.widen = SplitOff(rest, &CopyAxis::from);
  if (widens && narrows) {
    direct.widen = staged.widen;
    spec = rest;
  }
  spec.converts = true;
  (narrows ? direct.narrow : direct.widen) = std::move(spec);
  if (narrows) staged.narrow = SplitOff(rest, &CopyAxis::to);
  staged.arrange = std::move(rest);
  const double of_direct = direct.Cycles(casts);
  cycles = std::min(of_direct, staged.Cycles(casts));
  return cycles == of_direct ? direct : staged;
}

CastTerms TermsOf(const Casts& casts) {
  const uint32_t sign = IsSignedInteger(casts.from) ? 1U << (8 * ElementSize(casts.from) - 1) : 0;
  return {.planes = casts.planes,
          .flip = casts.terms < 4 || casts.adds_offset ? sign : 0,
          .less = sign,
          .one = casts.lanes == DType::kFloat32 ? std::bit_cast<uint32_t>(1.0F) : 1};
}

bool Converts(const Casts& casts) { return casts.from != casts.lanes || casts.to != casts.lanes; }

}  // namespace

BlockCopy::BlockCopy(CopySpec spec, const Casts& casts) : narrows_(casts.to != casts.lanes) {
  const Isa isa = spec.isa;
  if (!Converts(casts)) {
    stages_.push_back({FindCopyKernel(isa), CompileCopy(std::move(spec))});
    return;
  }
  lanes_bytes_ = spec.element_bytes;
  for (const CopyAxis& axis : spec.axes) lanes_bytes_ *= axis.extent;
  lanes_bytes_ = RoundUp(lanes_bytes_, kCacheLineBytes);
  double cycles = 0;
  const Route route = BestRoute(std::move(spec), casts, cycles);
  if (route.widen) {
    stages_.push_back(
        {FindWideningKernel(isa, casts.from, casts.lanes, casts.terms), CompileCopy(*route.widen)});
    stages_.back().program.cast = TermsOf(casts);
  }
  if (route.arrange) stages_.push_back({FindCopyKernel(isa), CompileCopy(*route.arrange)});
  if (route.narrow)
    stages_.push_back({FindNarrowingKernel(isa, casts.to), CompileCopy(*route.narrow)});
}

double BlockCopy::Cycles(CopySpec spec, const Casts& casts) {
  if (!Converts(casts)) return EstimateCopyCycles(std::move(spec));
  double cycles = 0;
  BestRoute(std::move(spec), casts, cycles);
  return cycles;
}

CopyMethod BlockCopy::method() const {
  return stages_[narrows_ && stages_.size() > 1 ? stages_.size() - 2 : stages_.size() - 1]
      .program.method;
}

bool BlockCopy::StoresWholeVectors(Isa isa) const {
  return !narrows_ && einloom::StoresWholeVectors(stages_.back().program, isa);
}

int64_t BlockCopy::TableBytes() const {
  int64_t bytes = CapacityBytes(stages_);
  for (const Stage& stage : stages_) bytes += stage.program.TableBytes();
  return bytes;
}

}  // namespace einloom
