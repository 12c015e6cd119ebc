#include "engine/contract/sliced_program.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "engine/core/memory_pool.h"
#include "engine/einsum/layout.h"
#include "engine/einsum/parts.h"

namespace einloom {
namespace {

// A sum of many slices is kept in double precision, if it is small or there is memory to spare. In
// single precision, terms of one sign would stop counting after 2^24 of them.
constexpr int64_t kMostNarrowTerms = 1024;
constexpr int64_t kBytesOfSmallSum = 16 << 10;

// In elements. The axes of a diagonal all move.
int64_t StrideAlong(Label label, const Labels& labels, const Strides& strides) {
  int64_t stride = 0;
  for (size_t axis = 0; axis < labels.size(); ++axis)
    stride += labels[axis] == label ? strides[axis] : 0;
  return stride;
}

bool IsBroadcast(const CallLayout::Operand& operand) {
  return std::ranges::count(operand.strides, 0) > 0;
}

CallLayout WithTypeOfSteps(CallLayout call) {
  if (call.is_wide())
    call.compute_dtype = IsComplex(call.compute_dtype) ? DType::kComplex128 : DType::kFloat64;
  call.shares_operand = false;
  return call;
}

// Whether the normalised operands go straight into the step that makes the result.
bool HasNoIntermediate(const Expression& expr, const CallLayout& call) {
  if (expr.inputs.size() == 1) return !call.operands.front().conjugate;
  return expr.inputs.size() == 2 && std::ranges::count(OperandsWithOwnLabels(expr), true) == 0;
}

class SliceLowerer {
 public:
  SliceLowerer(const Expression& expr, const Slicing& sliced, const CallLayout& call,
               const Target& target)
      : expr_(expr),
        sliced_(sliced),
        call_(WithTypeOfSteps(call)),
        target_(target),
        shape_(ShapeOf(expr, expr.output)),
        tensors_(call.operands) {
    made_.slices = SliceCount(expr, sliced);
    made_.compute_dtype = call_.compute_dtype;
    made_.sum_dtype = TypeOfSum(call.compute_dtype);
    made_.exponents = call.exponents;
    made_.is_one_step = HasNoIntermediate(expr, call);
  }

  SlicedProgram Run(const EinsumTree& tree) {
    std::vector<bool> unchanged = SlicedOperands(expr_, sliced_);
    unchanged.flip();
    std::vector<int> cuts = sliced_.empty() ? std::vector<int>() : SubtreesOf(tree, unchanged);
    // An operand is worth a buffer only if each slice would copy it or sum it.
    const std::vector<bool> copies = StagingOf(call_, target_).copies;
    const std::vector<bool> sums = OperandsWithOwnLabels(expr_);
    std::erase_if(cuts, [&](int node) {
      return tree.nodes[node].is_leaf() && !copies[node] &&
             (!sums[node] || IsBroadcast(tensors_[node]));
    });
    std::vector<TreePart> parts = CutTree(expr_, tree, cuts);
    for (size_t i = 0; i < cuts.size(); ++i) AddSubtree(parts[i]);
    PlaceSum();
    AddLoops(parts.back());
    made_.workspace_bytes += made_.buffer_bytes;
    made_.bytes += made_.buffer_bytes;
    return std::move(made_);
  }

 private:
  SlicedProgram::Buffer Allocate(int64_t bytes) {
    const SlicedProgram::Buffer buffer{made_.buffer_bytes, bytes};
    if (buffer.bytes > (INT64_MAX / 4) - made_.buffer_bytes)
      throw Error(ErrorCode::kResourceExhausted, "the intermediates' size overflows 64 bits");
    made_.buffer_bytes += RoundUp(buffer.bytes, kCacheLineBytes);
    return buffer;
  }

  Program Make(const Expression& expr, const Plan& plan, CallLayout layout) {
    EinsumTree tree = BuildTree(expr, plan);
    layout.optimize_layout = call_.optimize_layout;
    if (layout.optimize_layout) tree = OptimizeLayout(std::move(tree));
    Program program = LowerTree(expr, tree, layout, target_);
    made_.workspace_bytes = std::max(made_.workspace_bytes, program.workspace_bytes);
    made_.bytes = std::max(made_.bytes, program.bytes());
    made_.slots = std::max(made_.slots, program.slots);
    made_.steps += std::ssize(program.steps);
    return program;
  }

  // `layout` describes the result.
  Program MakePart(const TreePart& part, CallLayout layout) {
    layout.operands.clear();
    for (const int input : part.inputs) layout.operands.push_back(tensors_[input]);
    layout.exponents = call_.exponents;
    return Make(part.expr, part.plan, std::move(layout));
  }

  // Takes a dense tensor to one of the same shape. With `is_empty`, a sum of no such tensors.
  Program MakeCopy(DType dtype, const Shape& shape, CallLayout layout, bool is_empty = false) {
    Expression copy{.output = Labels(shape.size()), .extents = shape};
    std::iota(copy.output.begin(), copy.output.end(), 0);
    copy.inputs = {copy.output};
    layout.operands = {{dtype, RowMajorStrides(shape)}};
    if (is_empty) {
      copy.inputs.front().push_back(static_cast<Label>(shape.size()));
      copy.extents.push_back(0);
      layout.operands.front().strides.push_back(0);
    }
    layout.exponents = Exponents::kNone;
    layout.is_copy = true;
    return Make(copy, {{{0}}}, std::move(layout));
  }

  CallLayout Dense(const Shape& shape) const {
    return {.compute_dtype = call_.compute_dtype,
            .result_dtype = call_.compute_dtype,
            .result_strides = RowMajorStrides(shape)};
  }

  void AddSubtree(const TreePart& part) {
    const Shape shape = ShapeOf(part.expr, part.expr.output);
    const SlicedProgram::Buffer result = Allocate(IntermediateBytes(call_, shape));
    made_.subtrees.push_back({part.inputs, MakePart(part, Dense(shape)), result});
    tensors_.push_back(
        {.dtype = call_.compute_dtype, .strides = RowMajorStrides(shape), .is_normalized = true});
  }

  // The sum has one exponent, so wide terms don't make it any larger.
  DType TypeOfSum(DType plain) const {
    int64_t terms = 1;
    for (const auto [label, block] : sliced_) {
      if (std::ranges::count(expr_.output, label) == 0)
        terms *= BlockCount(expr_.extents[label], block);
    }
    const DType wide = IsComplex(plain) ? DType::kComplex128 : DType::kFloat64;
    const bool has_room =
        ElementCount(shape_) <= std::max(kBytesOfSmallSum, call_.spare_bytes) / ElementSize(wide);
    const bool is_single = RealPartOf(plain) == DType::kFloat32;
    return terms > kMostNarrowTerms && has_room && is_single ? wide : plain;
  }

  void PlaceSum() {
    const DType dtype = made_.sum_dtype;
    if (call_.keeps_exponent() || dtype != call_.compute_dtype) {
      made_.term = Allocate(IntermediateBytes(
          call_, ShapeOf(OneSlice({.extents = expr_.extents}, sliced_), expr_.output)));
    }
    CallLayout to_result = call_;
    to_result.result_overlaps = false;
    if (!made_.term && !NeedsOwnSum(call_)) {
      made_.scale = MakeCopy(dtype, shape_, to_result, true);
      to_sum_ = std::move(to_result);
    } else {
      made_.sum = Allocate(ByteSize(dtype, shape_));
      to_result.compute_dtype = dtype;
      made_.scale = MakeCopy(dtype, shape_, to_result);
      to_sum_ = {.compute_dtype = call_.is_wide() ? call_.compute_dtype : dtype,
                 .result_dtype = dtype,
                 .result_strides = RowMajorStrides(shape_)};
    }
    to_sum_.operands.clear();
    to_sum_.scales = true;
  }

  void AddLoops(TreePart& part) {
    made_.inputs = part.inputs;
    Labels labels;  // Of each loop, as the part numbers them.
    int variants = 1;
    for (const auto [whole, block] : sliced_) {
      const Label label = labels.emplace_back(
          static_cast<Label>(std::ranges::find(part.labels, whole) - part.labels.begin()));
      SlicedProgram::Loop& loop = made_.loops.emplace_back();
      loop.blocks = BlockCount(expr_.extents[whole], block);
      if (expr_.extents[whole] % block != 0) loop.variant = std::exchange(variants, 2 * variants);
      for (int input = 0; input < std::ssize(part.inputs); ++input) {
        const CallLayout::Operand& tensor = tensors_[part.inputs[input]];
        const int64_t stride = StrideAlong(label, part.expr.inputs[input], tensor.strides);
        const int64_t bytes =
            tensor.is_normalized ? IntermediateBytes(call_) : ElementSize(tensor.dtype);
        if (stride != 0) loop.input_steps.emplace_back(input, block * stride * bytes);
      }
      loop.sum_step = block * StrideAlong(label, part.expr.output, to_sum_.result_strides) *
                      ElementSize(made_.sum_dtype);
    }
    for (int variant = 0; variant < variants; ++variant) {
      for (size_t i = 0; i < sliced_.size(); ++i) {
        const auto [whole, block] = sliced_[i];
        const bool is_last = (variant & made_.loops[i].variant) != 0;
        part.expr.extents[labels[i]] = is_last ? expr_.extents[whole] % block : block;
      }
      made_.variants.push_back(MakeVariant(part));
    }
  }

  SlicedProgram::Variant MakeVariant(const TreePart& part) {
    if (!made_.term) return {MakePart(part, to_sum_)};
    const Shape shape = ShapeOf(part.expr, part.expr.output);
    return {MakePart(part, Dense(shape)), MakeCopy(call_.compute_dtype, shape, to_sum_),
            IntermediateBytes(call_, shape)};
  }

  const Expression& expr_;
  const Slicing& sliced_;
  const CallLayout call_;
  const Target& target_;
  Shape shape_;                               // Of the result.
  std::vector<CallLayout::Operand> tensors_;  // The operands, then the subtrees' results.
  CallLayout to_sum_;
  SlicedProgram made_;
};

}  // namespace

Staging StagingOf(const CallLayout& call, const Target& target) {
  Staging staging{.sums = true, .result = call.keeps_exponent() || !KernelsScale(call, target)};
  // The copy of a broadcast operand leaves out its repeats, and so is taken to be small.
  for (const CallLayout::Operand& operand : call.operands)
    staging.copies.push_back(!IsReadInPlace(operand, call, target) && !IsBroadcast(operand));
  return staging;
}

bool NeedsOwnSum(const CallLayout& call) {
  return call.keeps_exponent() || call.result_overlaps || call.result_dtype != call.compute_dtype;
}

SlicedProgram LowerSlices(const Expression& expr, const EinsumTree& tree, const Slicing& sliced,
                          const CallLayout& call, const Target& target) {
  return SliceLowerer(expr, sliced, call, target).Run(tree);
}

}  // namespace einloom
