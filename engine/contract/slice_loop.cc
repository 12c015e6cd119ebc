#include "engine/contract/slice_loop.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <functional>
#include <utility>

#include "base/call_scope.h"
#include "engine/core/memory_pool.h"

namespace einloom {
namespace {

// From so many on, the totals are of 64 bits, so that they don't drift.
constexpr int64_t kManySlices = 256;
constexpr int64_t kLongestRun = 256;

Shape ShapeIn(const Expression& expr, const Labels& labels) {
  Shape shape;
  for (const Label label : labels)
    shape.push_back(label == kBroadcastAxis ? 1 : expr.extents[label]);
  return shape;
}

// Those of the program's outputs.
std::vector<Labels> LabelsOfOutputs(const Expression& expr, const CallLayout& call) {
  std::vector<Labels> labels = {expr.output};
  if (!call.gradients) return labels;
  for (const auto& wanted : call.gradients->wanted) labels.push_back(expr.inputs[wanted.operand]);
  return labels;
}

DType TypeOfOutput(const CallLayout& call, size_t output) {
  return output == 0 || !call.gradients ? call.result_dtype
                                        : call.gradients->wanted[output - 1].dtype;
}

// Whether a gradient is summed where the caller wants it.
bool SumsInPlace(const SliceLoop& loop, size_t output) {
  return output > 0 && TypeOfOutput(loop.call, output) == loop.sum_dtype;
}

// Calls `visit` with the start of each short run in each tensor, and its length.
template <size_t kCount, typename Visit>
void ForEachRun(const std::array<Tensor, kCount>& tensors, const Visit& visit) {
  const Shape& shape = tensors[0].shape;
  const int64_t row = shape.empty() ? 1 : shape.back();
  for (int64_t done = 0, count = ElementCount(shape); done < count;) {
    std::array<OutputRun, kCount> runs;
    for (size_t i = 0; i < kCount; ++i) {
      int64_t offset = 0;
      int64_t rest = done;
      for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
        offset += rest % shape[axis] * tensors[i].strides[axis];
      runs[i] = {static_cast<std::byte*>(tensors[i].data) + offset * ElementSize(tensors[i].dtype),
                 shape.empty() ? 1 : tensors[i].strides.back()};
    }
    const int64_t length = std::min(kLongestRun, row - done % row);
    visit(runs, length);
    Poll(length);
    done += length;
  }
}

void Convert(const Tensor& from, const Tensor& to) {
  const ConvertKernel convert = FindConvertKernel(from.dtype, to.dtype);
  ForEachRun<2>({from, to}, [&](const auto& runs, int64_t length) {
    convert(length, {runs[0].data, runs[0].stride}, runs[1]);
  });
}

// The last axis of `total` is dense.
void Add(const Tensor& term, const Tensor& total) {
  const ConvertKernel widen = FindConvertKernel(term.dtype, total.dtype);
  const ScaleKernel add = FindScaleKernel(total.dtype);
  std::array<std::complex<double>, kLongestRun> wide;
  ForEachRun<2>({term, total}, [&](const auto& runs, int64_t length) {
    widen(length, {runs[0].data}, {wide.data()});
    add(length, runs[1].data, wide.data(), {1, 1}, false);
  });
}

// For real floats, as float64s. The first `written` of the tensors are stored again.
template <size_t kCount, typename Change>
void ChangeEach(const std::array<Tensor, kCount>& tensors, size_t written, const Change& change) {
  ForEachRun(tensors, [&](const auto& runs, int64_t length) {
    std::array<std::array<double, kCount>, kLongestRun> all;
    for (size_t i = 0; i < kCount; ++i) {
      FindConvertKernel(tensors[i].dtype, DType::kFloat64)(length, {runs[i].data, runs[i].stride},
                                                           {&all[0][i], kCount});
    }
    std::for_each_n(all.begin(), length, change);
    for (size_t i = 0; i < written; ++i)
      FindConvertKernel(DType::kFloat64, tensors[i].dtype)(length, {&all[0][i], kCount}, runs[i]);
  });
}

class Run {
 public:
  Run(const SliceLoop& loop, const CallData& data, MemoryBudget& budget)
      : loop_(loop),
        call_(loop.call),
        data_(data),
        budget_(budget),
        labels_(LabelsOfOutputs(loop.expr, loop.call)),
        starts_(loop.expr.extents.size()) {
    for (size_t i = 0; i < labels_.size(); ++i) {
      const Shape shape = ShapeIn(loop.expr, labels_[i]);
      const Tensor& total = totals_.emplace_back(
          SumsInPlace(loop, i) ? BorrowTensor(loop.sum_dtype, shape, data.outputs[i])
                               : AllocateTensor(loop.sum_dtype, shape, &budget));
      std::memset(total.data, 0, ByteSize(total.dtype, shape));
      terms_.push_back(
          AllocateTensor(call_.compute_dtype, ShapeIn(loop.variants[0].expr, labels_[i]), &budget));
    }
  }

  void Through(IndexRange slices) {
    const Semiring semiring = call_.semiring;
    if (semiring != Semiring::kPlusTimes) {
      ChangeEach<1>({totals_[0]}, 1, [&](auto& x) { x[0] = ZeroOf(semiring); });
      ForEachSlice(slices, [&] {
        RunOn(variant_->value, nullptr);
        ChangeEach<2>({Part(totals_[0], labels_[0]), Term(0)}, 1,
                      [&](auto& x) { x[0] = SumIn(semiring, x[0], x[1]); });
      });
    }
    if (call_.gradients) AddGradients(slices, *call_.gradients);
    for (size_t i = 0; i < totals_.size(); ++i) {
      if (SumsInPlace(loop_, i) || data_.outputs[i] == nullptr) continue;
      Tensor output = BorrowTensor(TypeOfOutput(call_, i), totals_[i].shape, data_.outputs[i]);
      if (i == 0) output.strides = call_.result_strides;
      Convert(totals_[i], output);
    }
  }

 private:
  void AddGradients(IndexRange slices, const CallLayout::Gradients& wanted) {
    const bool is_ring = call_.semiring == Semiring::kPlusTimes;
    Tensor cotangent{wanted.cotangent.dtype, totals_[0].shape, wanted.cotangent.strides,
                     const_cast<void*>(data_.inputs.back())};
    Tensor weights;
    if (!is_ring) {
      const Tensor given =
          std::exchange(cotangent, AllocateTensor(call_.compute_dtype, cotangent.shape, &budget_));
      Convert(given, cotangent);
      weights = AllocateTensor(call_.compute_dtype, terms_[0].shape, &budget_);
    }
    ForEachSlice(slices, [&] {
      const Tensor own = Part(cotangent, labels_[0]);
      if (!is_ring && !Weigh(own, BorrowTensor(weights.dtype, own.shape, weights.data))) return;
      // A gradient's program writes only its diagonals.
      for (size_t i = 1; i < terms_.size(); ++i)
        std::memset(terms_[i].data, 0, ByteSize(terms_[i].dtype, terms_[i].shape));
      RunOn(variant_->gradients, is_ring ? own.data : weights.data);
      for (size_t i = is_ring && wanted.needs_value ? 0 : 1; i < terms_.size(); ++i)
        Add(Term(i), Part(totals_[i], labels_[i]));
    });
  }

  // Gives the slice its share of the cotangent, and returns whether it has any. The first slice
  // that has the best value takes it all.
  bool Weigh(const Tensor& cotangent, const Tensor& weights) {
    RunOn(variant_->value, nullptr);
    bool has_any = false;
    ChangeEach<4>({weights, cotangent, Term(0), Part(totals_[0], labels_[0])}, 2, [&](auto& x) {
      auto& [weight, left, own, total] = x;
      if (call_.semiring == Semiring::kLog) {
        weight = total == ZeroOf(Semiring::kLog) ? 0 : left * std::exp(own - total);
      } else {
        weight = own == total || std::isnan(own) ? std::exchange(left, 0) : 0;
      }
      has_any |= weight != 0;
    });
    return has_any;
  }

  void ForEachSlice(IndexRange slices, const std::function<void()>& visit) {
    for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
      size_t variant = 0;
      int64_t rest = slice;
      for (auto cut = loop_.sliced.rbegin(); cut != loop_.sliced.rend(); ++cut) {
        const int64_t extent = loop_.expr.extents[cut->label];
        starts_[cut->label] = rest % BlockCount(extent, cut->block) * cut->block;
        rest /= BlockCount(extent, cut->block);
        if (extent % cut->block != 0)
          variant = 2 * variant + (starts_[cut->label] + cut->block > extent ? 1 : 0);
      }
      variant_ = &loop_.variants[variant];
      visit();
      CurrentContext().ReportProgress("contracting",
                                      static_cast<double>(slice + 1 - slices.begin) /
                                          static_cast<double>(slices.end - slices.begin));
    }
  }

  // These are of the slice at hand.
  Tensor Term(size_t output) const {
    return BorrowTensor(call_.compute_dtype, ShapeIn(variant_->expr, labels_[output]),
                        terms_[output].data);
  }

  Tensor Part(Tensor whole, const Labels& labels) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < labels.size(); ++axis)
      offset += labels[axis] == kBroadcastAxis ? 0 : starts_[labels[axis]] * whole.strides[axis];
    whole.data = static_cast<std::byte*>(whole.data) + offset * ElementSize(whole.dtype);
    whole.shape = ShapeIn(variant_->expr, labels);
    return whole;
  }

  void RunOn(const Program& program, const void* cotangent) const {
    std::vector<const void*> inputs;
    for (size_t i = 0; i < call_.operands.size(); ++i) {
      const Tensor whole{call_.operands[i].dtype,
                         {},
                         call_.operands[i].strides,
                         const_cast<void*>(data_.inputs[i])};
      inputs.push_back(Part(whole, loop_.expr.inputs[i]).data);
    }
    inputs.push_back(cotangent);
    std::vector<void*> outputs(terms_.size());
    std::ranges::transform(terms_, outputs.begin(), &Tensor::data);
    const CallContext quiet{CurrentContext().deadline, CurrentContext().is_cancelled};
    const CallScope scope(quiet);
    RunProgram(program, {inputs, outputs}, budget_);
  }

  const SliceLoop& loop_;
  const CallLayout& call_;
  const CallData& data_;
  MemoryBudget& budget_;
  std::vector<Labels> labels_;  // These three are by output.
  std::vector<Tensor> totals_;
  std::vector<Tensor> terms_;
  Shape starts_;  // By label.
  const SliceLoop::Variant* variant_ = nullptr;
};

SliceLoop::Variant LowerVariant(Expression expr, const EinsumTree& tree, CallLayout call,
                                const Target& target) {
  const bool is_ring = call.semiring == Semiring::kPlusTimes;
  call.result_dtype = call.compute_dtype;
  call.result_strides = RowMajorStrides(ShapeOf(expr, expr.output));
  call.result_overlaps = false;
  SliceLoop::Variant variant;
  if (call.gradients) {
    for (auto& [operand, dtype, shape] : call.gradients->wanted) {
      dtype = call.compute_dtype;
      shape = ShapeIn(expr, expr.inputs[operand]);
    }
    if (!is_ring) call.gradients->cotangent = {call.compute_dtype, call.result_strides};
    variant.gradients = LowerTree(expr, tree, call, target);
  }
  call.gradients.reset();
  if (!is_ring) variant.value = LowerTree(expr, tree, call, target);
  variant.expr = std::move(expr);
  return variant;
}

}  // namespace

SliceLoop LowerSliceLoop(const Expression& expr, const EinsumTree& tree, const Slicing& sliced,
                         const CallLayout& call, const Target& target) {
  SliceLoop loop{.expr = expr, .sliced = sliced, .call = call, .slices = SliceCount(expr, sliced)};
  loop.sum_dtype = call.compute_dtype;
  if (loop.slices >= kManySlices && KindOf(call.compute_dtype) >= DTypeKind::kFloat)
    loop.sum_dtype = IsComplex(call.compute_dtype) ? DType::kComplex128 : DType::kFloat64;
  std::vector<Expression> shapes = {OneSlice(expr, sliced)};
  for (const auto& [label, block] : sliced) {
    const int64_t last = expr.extents[label] % block;
    for (size_t i = 0, whole = last != 0 ? shapes.size() : 0; i < whole; ++i)
      shapes.emplace_back(Expression(shapes[i])).extents[label] = last;
  }
  for (Expression& shape : shapes) {
    const auto& made =
        loop.variants.emplace_back(LowerVariant(std::move(shape), tree, call, target));
    for (const Program* program : {&made.value, &made.gradients}) {
      loop.workspace_bytes = std::max(loop.workspace_bytes, program->workspace_bytes);
      loop.bytes = std::max(loop.bytes, program->bytes());
    }
  }
  int64_t held = 0;
  const std::vector<Labels> labels = LabelsOfOutputs(expr, call);
  for (size_t i = 0; i < labels.size(); ++i) {
    const Shape whole = ShapeIn(expr, labels[i]);
    const int64_t term = ByteSize(call.compute_dtype, ShapeIn(loop.variants[0].expr, labels[i]));
    held += term + (SumsInPlace(loop, i) ? 0 : ByteSize(loop.sum_dtype, whole));
    if (i == 0 && call.gradients && call.semiring != Semiring::kPlusTimes)
      held += term + ByteSize(call.compute_dtype, whole);
  }
  loop.workspace_bytes += held;
  loop.bytes += held;
  return loop;
}

void RunSliceLoop(const SliceLoop& loop, IndexRange slices, const CallData& data,
                  MemoryBudget& budget) {
  Run(loop, data, budget).Through(slices);
}

}  // namespace einloom
