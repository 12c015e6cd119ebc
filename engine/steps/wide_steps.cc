#include "engine/steps/wide_steps.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "engine/core/memory_pool.h"
#include "engine/exec/wide_number.h"
#include "engine/steps/plain_steps.h"
#include "engine/steps/product_step.h"

namespace einloom {
namespace {

using Offsets = PerSide<int64_t>;  // In elements.

// Rough costs, which only share out the work and pace the polls.
constexpr double kCyclesOfTerm = 10;
constexpr double kCyclesOfStore = 50;

Offsets operator+(const Offsets& x, const Offsets& y) {
  return {x[0] + y[0], x[1] + y[1], x[2] + y[2]};
}

double Conjugate(double x) { return x; }
std::complex<double> Conjugate(std::complex<double> x) { return std::conj(x); }

// Takes the axes that pass `wanted` out of `axes`, with the smallest strides first.
template <typename Wanted>
Axes TakeAxes(Axes& axes, const Wanted& wanted) {
  Axes taken;
  std::ranges::copy_if(axes, std::back_inserter(taken), wanted);
  std::erase_if(axes, wanted);
  std::ranges::stable_sort(taken, {}, [](const Axis& axis) {
    return std::abs(axis.stride[kSideA]) + std::abs(axis.stride[kSideB]) +
           std::abs(axis.stride[kSideC]);
  });
  return taken;
}

int64_t PointsOf(const Axes& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

// Counts through the points of some axes, the first fastest. After the last it starts again.
class Odometer {
 public:
  explicit Odometer(const Axes& axes, int64_t start = 0) : axes_(axes) {
    for (size_t i = 0; i < axes.size(); ++i) {
      Move(i, start % axes[i].extent);
      start /= axes[i].extent;
    }
  }

  Offsets Next() {
    const Offsets current = offsets_;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const bool wraps = positions_[i] + 1 == axes_[i].extent;
      Move(i, wraps ? -positions_[i] : 1);
      if (!wraps) break;
    }
    return current;
  }

 private:
  void Move(size_t axis, int64_t steps) {
    positions_[axis] += steps;
    for (const Side side : kSides) offsets_[side] += steps * axes_[axis].stride[side];
  }

  const Axes& axes_;
  std::array<int64_t, 64> positions_ = {};  // No extent is 1, and the points fit in 63 bits.
  Offsets offsets_ = {};
};

// The tensors of one call.
template <typename T>
class Tensors {
 public:
  Tensors(const StepCall& call, const WideForm& form)
      : call_(call),
        form_(form),
        widen_(form.plain_a ? FindConvertKernel(*form.plain_a, form.dtype) : nullptr),
        plain_bytes_(form.plain_a ? ElementSize(*form.plain_a) : 0) {}

  Wide<T> Read(Side side, const Offsets& at) const {
    Wide<T> number;
    if (widen_ != nullptr) {
      widen_(1, {call_.a() + (at[kSideA] * plain_bytes_)}, {&number.mantissa});
      number = Normalized(number);
    } else {
      number = reinterpret_cast<const Wide<T>*>(side == kSideA ? call_.a() : call_.b())[at[side]];
    }
    if (side == kSideA ? form_.conjugate_a : form_.conjugate_b)
      number.mantissa = Conjugate(number.mantissa);
    return number;
  }

  Wide<T> Term(const Offsets& at) const {
    const Wide<T> a = Read(kSideA, at);
    if (!form_.has_b) return a;
    const Wide<T> b = Read(kSideB, at);
    return {a.mantissa * b.mantissa, a.exponent + b.exponent};
  }

  void Write(const Offsets& at, const Wide<T>& sum, bool is_first) const {
    Wide<T>& c = reinterpret_cast<Wide<T>*>(call_.c())[at[kSideC]];
    c = Normalized(is_first && call_.scaling.beta == 0.0 ? sum : c + sum);
  }

 private:
  const StepCall& call_;
  const WideForm& form_;
  ConvertKernel widen_;
  int64_t plain_bytes_;
};

// Term by term.
template <typename T>
class LoopStep final : public StepKernel {
 public:
  LoopStep(Axes axes, const WideForm& form, const Target& target)
      : form_(form),
        summed_(TakeAxes(axes, [](const Axis& axis) { return axis.summed(); })),
        kept_(TakeAxes(axes, [](const Axis&) { return true; })) {
    size_.cycles = static_cast<double>(PointsOf(kept_)) *
                   (kCyclesOfStore + (kCyclesOfTerm * static_cast<double>(PointsOf(summed_))));
    size_.tasks = TaskCount(PointsOf(kept_), size_.cycles, target.threads);
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* /*scratch*/,
               WorkMeter& meter) const override {
    const Tensors<T> tensors(call, form_);
    const IndexRange mine = PartOf(PointsOf(kept_), size_.tasks, task);
    const int64_t depth = PointsOf(summed_);
    Odometer results(kept_, mine.begin);
    Odometer terms(summed_);
    for (int64_t index = mine.begin; index < mine.end; ++index) {
      const Offsets result = results.Next();
      Wide<T> sum;
      for (int64_t term = 0; term < depth; ++term) {
        sum = sum + tensors.Term(result + terms.Next());
        meter.Add(kCyclesOfTerm);
      }
      tensors.Write(result, sum, true);
      meter.Add(kCyclesOfStore);
    }
  }

  std::string Describe() const override { return "plain loops on wide numbers"; }

 private:
  WideForm form_;
  Axes summed_;
  Axes kept_;
};

// A product's axes, as those of a stack of matrix products.
struct Matrices {
  explicit Matrices(Axes axes)
      : depth(TakeAxes(axes, [](const Axis& axis) { return axis.summed(); })),
        rows(TakeAxes(axes, [](const Axis& axis) { return axis.stride[kSideB] == 0; })),
        columns(TakeAxes(axes, [](const Axis& axis) { return axis.stride[kSideA] == 0; })),
        batch(std::move(axes)) {}

  Axes depth;
  Axes rows;
  Axes columns;
  Axes batch;
};

// Below the least, copying a block costs as much as its terms would. At the most, the three blocks
// of doubles take 384 KiB, which is within a second-level cache.
constexpr int64_t kLeastEdge = 8;
constexpr int64_t kMostEdge = 128;

// Some points of one side of a block.
struct Edge {
  std::array<Offsets, kMostEdge> points;
  int64_t count = 0;
};

// Cuts the points of some axes into edges of nearly equal lengths.
class Edges {
 public:
  explicit Edges(Axes axes)
      : axes_(std::move(axes)), points_(PointsOf(axes_)), count_(CeilDiv(points_, kMostEdge)) {}

  int64_t count() const { return count_; }
  int64_t length() const { return CeilDiv(points_, count_); }

  Edge At(int64_t index, const Offsets& origin = {}) const {
    const IndexRange range = PartOf(points_, count_, index);
    Edge edge{.count = range.end - range.begin};
    Odometer odometer(axes_, range.begin);
    for (int64_t i = 0; i < edge.count; ++i) edge.points[i] = origin + odometer.Next();
    return edge;
  }

 private:
  Axes axes_;
  int64_t points_;
  int64_t count_;
};

// Block by block, on the kernels for doubles. Each row and each column of a block shares an
// exponent, and drops what is far below it. The few sums in which that may count are done term by
// term.
template <typename T>
class BlockStep final : public StepKernel {
 public:
  BlockStep(Matrices axes, const WideForm& form, const Target& target)
      : form_(form),
        batch_(std::move(axes.batch)),
        rows_(std::move(axes.rows)),
        columns_(std::move(axes.columns)),
        depth_(std::move(axes.depth)),
        tiles_(PointsOf(batch_) * rows_.count() * columns_.count()) {
    const int64_t m = rows_.length();
    const int64_t n = columns_.length();
    const int64_t k = depth_.length();
    const Product block{{{n, {0, k, 1}}, {k, {1, 1, 0}}, {m, {k, 0, n}}}, form.dtype};
    Target serial = target;
    serial.threads = 1;
    kernel_ = HasSimdKernels(form.dtype, target.isa)
                  ? MakeProductStep(ChooseBlocking(block, serial), {}, serial)
                  : MakePlainProductStep(block.axes, form.dtype, serial);
    blocks_bytes_ = RoundUp((m * k + n * k + m * n) * int64_t{sizeof(T)}, kCacheLineBytes);
    copy_cycles_ = (kCyclesOfTerm * static_cast<double>((m + n) * k)) +
                   (kCyclesOfStore * static_cast<double>(m * n));
    size_.scratch_bytes = blocks_bytes_ + kernel_->size().scratch_bytes;
    size_.cycles = static_cast<double>(tiles_) * static_cast<double>(depth_.count()) *
                   (copy_cycles_ + kernel_->size().cycles);
    size_.tasks = TaskCount(tiles_, size_.cycles, target.threads);
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
               WorkMeter& meter) const override {
    const Tensors<T> tensors(call, form_);
    const IndexRange mine = PartOf(tiles_, size_.tasks, task);
    for (int64_t tile = mine.begin; tile < mine.end; ++tile) {
      const int64_t strip = tile / columns_.count();
      const Offsets origin = Odometer(batch_, strip / rows_.count()).Next();
      const Edge rows = rows_.At(strip % rows_.count());
      const Edge columns = columns_.At(tile % columns_.count());
      for (int64_t part = 0; part < depth_.count(); ++part)
        AddBlock(tensors, {rows, columns, depth_.At(part, origin), part == 0}, scratch, meter);
    }
  }

  std::string Describe() const override { return "wide numbers, by " + kernel_->Describe(); }

 private:
  // The product of two mantissas that are kept is still a normal double.
  static constexpr int64_t kLeastKept = -500;
  // Beside a sum of this size, all that was dropped is far below the last digit.
  static constexpr double kLeastTrusted = 0x1p-400;

  struct Block {
    const Edge& rows;
    const Edge& columns;
    Edge depth;  // With the offsets of the batch.
    bool is_first;
  };

  // Of one row or column.
  struct Scale {
    int64_t exponent = 0;
    bool drops = false;
  };
  using Scales = std::array<Scale, kMostEdge>;

  Scales Pack(const Tensors<T>& tensors, Side side, const Edge& lines, const Edge& depth,
              T* packed) const {
    Scales scales;
    std::array<Wide<T>, kMostEdge> line;
    for (int64_t i = 0; i < lines.count; ++i) {
      std::optional<int64_t> most;
      for (int64_t k = 0; k < depth.count; ++k) {
        line[k] = tensors.Read(side, lines.points[i] + depth.points[k]);
        if (FiniteSize(line[k].mantissa) != 0)
          most = std::max(most.value_or(INT64_MIN), line[k].exponent);
      }
      scales[i].exponent = most.value_or(0);
      for (int64_t k = 0; k < depth.count; ++k) {
        const int64_t shift =
            FiniteSize(line[k].mantissa) != 0 ? line[k].exponent - scales[i].exponent : 0;
        packed[(i * depth_.length()) + k] = ShiftedDown(line[k].mantissa, shift, kLeastKept);
        scales[i].drops = scales[i].drops || shift < kLeastKept;
      }
    }
    return scales;
  }

  void AddBlock(const Tensors<T>& tensors, const Block& block, std::byte* scratch,
                WorkMeter& meter) const {
    T* const a = reinterpret_cast<T*>(scratch);
    T* const b = a + (rows_.length() * depth_.length());
    T* const c = b + (columns_.length() * depth_.length());
    std::fill(a, c, T{});  // An edge may be one short.
    const Scales of_rows = Pack(tensors, kSideA, block.rows, block.depth, a);
    const Scales of_columns = Pack(tensors, kSideB, block.columns, block.depth, b);
    const std::array arrays = {scratch, reinterpret_cast<std::byte*>(b),
                               reinterpret_cast<std::byte*>(c)};
    kernel_->RunAllTasks({arrays}, scratch + blocks_bytes_, meter);
    for (int64_t i = 0; i < block.rows.count; ++i) {
      for (int64_t j = 0; j < block.columns.count; ++j) {
        const Offsets at = block.rows.points[i] + block.columns.points[j];
        Wide<T> sum{c[(i * columns_.length()) + j], of_rows[i].exponent + of_columns[j].exponent};
        if ((of_rows[i].drops || of_columns[j].drops) && FiniteSize(sum.mantissa) < kLeastTrusted) {
          sum = {};
          for (int64_t k = 0; k < block.depth.count; ++k)
            sum = sum + tensors.Term(at + block.depth.points[k]);
        }
        tensors.Write(at + block.depth.points[0], Normalized(sum), block.is_first);
      }
    }
    meter.Add(copy_cycles_);
  }

  WideForm form_;
  Axes batch_;
  Edges rows_;
  Edges columns_;
  Edges depth_;
  int64_t tiles_;
  std::unique_ptr<StepKernel> kernel_;
  int64_t blocks_bytes_ = 0;
  double copy_cycles_ = 0;
};

template <typename T>
std::unique_ptr<StepKernel> MakeStepOf(Axes axes, const WideForm& form, const Target& target) {
  Matrices matrices(axes);
  if (std::min({PointsOf(matrices.rows), PointsOf(matrices.columns), PointsOf(matrices.depth)}) <
      kLeastEdge)
    return std::make_unique<LoopStep<T>>(std::move(axes), form, target);
  return std::make_unique<BlockStep<T>>(std::move(matrices), form, target);
}

}  // namespace

std::unique_ptr<StepKernel> MakeWideStep(Axes axes, const WideForm& form, const Target& target) {
  return IsComplex(form.dtype) ? MakeStepOf<std::complex<double>>(std::move(axes), form, target)
                               : MakeStepOf<double>(std::move(axes), form, target);
}

}  // namespace einloom
