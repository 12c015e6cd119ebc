#include "engine/runtime/product_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <utility>

#include "engine/core/memory_pool.h"

namespace einloom {
namespace {

using Box = BoxLoop::Box;

// All that is needed to compute a box of one shape.
struct Variant {
  BoxTables tables;
  PerSide<CopyProgram> copies;
  CopyProgram load_c;  // The reverse of C's copy, for a beta other than 0.
};

// The offsets of the elements of a box along axes[first...] that have `role`, the first fastest.
std::vector<Offsets> OffsetsOf(const Axes& axes, size_t first, Role role,
                               const PerSide<BoxLayout>& layouts, int64_t parts) {
  std::vector<Offsets> offsets(1);
  offsets.reserve(BoxSize(axes, role));
  for (size_t i = first; i < axes.size(); ++i) {
    if (axes[i].role != role) continue;
    const size_t inner = offsets.size();
    for (size_t from = 0; from < inner * (axes[i].block - 1); ++from) {
      const Offsets before = offsets[from];
      offsets.push_back({before.a + layouts[kSideA].strides[i] * parts,
                         before.b + layouts[kSideB].strides[i] * parts,
                         before.c + layouts[kSideC].strides[i] * parts});
    }
  }
  return offsets;
}

BoxTables TablesOf(const Blocking& blocking, const Axes& axes, const PerSide<BoxLayout>& layouts,
                   Isa isa) {
  const int64_t parts = IsComplex(blocking.dtype) ? 2 : 1;
  BoxTables tables{.batch = OffsetsOf(axes, 0, Role::kBatch, layouts, parts),
                   .rows = OffsetsOf(axes, 0, Role::kRows, layouts, parts),
                   .columns = OffsetsOf(axes, 0, Role::kColumns, layouts, parts),
                   .depth = OffsetsOf(axes, 0, Role::kDepth, layouts, parts),
                   .tile_vectors = blocking.tile_vectors,
                   .strips_outermost = blocking.strips_outermost};
  const int64_t lanes = LanesOf(blocking.dtype, isa) * parts;
  const int64_t run = RunLength(blocking, axes) * parts;
  const int64_t along_a = IsVectorSide(blocking.form, kSideA) ? 1 : 0;
  const int64_t along_c = IsVectorSide(blocking.form, kSideC) ? 1 : 0;
  const bool reads_in_place =
      !blocking.packed[kSideB] || (along_a == 1 && !blocking.packed[kSideA]);
  for (const Offsets& at : OffsetsOf(axes, blocking.run_axes, Role::kLanes, layouts, parts)) {
    for (int64_t done = 0; done < run; done += lanes) {
      const int64_t count = std::min(lanes, run - done);
      // A short last vector reaches back rather than on, where it could leave the tensor.
      const int64_t back = reads_in_place ? lanes - count : 0;
      const int64_t start = done - back;
      tables.slots.push_back({{at.a + along_a * start, at.b + start, at.c + along_c * start},
                              static_cast<int32_t>(back),
                              static_cast<int32_t>(back + count)});
    }
  }
  return tables;
}

class ProductStep final : public Step {
 public:
  ProductStep(const Blocking& blocking, const ProductOptions& options, const Target& target)
      : blocking_(blocking),
        conjugate_a_(blocking.swapped ? options.conjugate_b : options.conjugate_a),
        conjugate_b_(blocking.swapped ? options.conjugate_a : options.conjugate_b),
        split_bytes_(options.split_stride * ElementSize(blocking.dtype)),
        multiply_(blocking.form == KernelForm::kBroadcast
                      ? BroadcastKernel(target.isa, blocking.dtype)
                      : LaneKernel(target.isa, blocking.dtype, blocking.form)),
        copy_(FindCopyKernel(target.isa)) {
    PerSide<BoxLayout> layouts;
    for (const Side side : kSides) layouts[side] = LayoutOf(blocking, side, target.isa);
    BuildLoops();
    for (int variant = 0; variant < VariantCount(blocking.axes); ++variant) {
      BuildVariant(AxesOfVariant(blocking.axes, variant), layouts, options.may_add, target.isa);
    }
    PlaceBuffers(layouts);
    unit_count_ = units_.count() * blocking.row_chunks * blocking.sum_splits;
    size_.cycles = blocking.cycles;
    size_.tasks = TaskCount(unit_count_, blocking.cycles, target.threads);
    box_cycles_ = blocking.cycles / static_cast<double>(units_.count()) /
                  static_cast<double>(sums_.count()) / static_cast<double>(rows_.count());
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
               WorkMeter& meter) const override {
    Task state{.a = {blocking_.swapped ? call.b : call.a},
               .b = {blocking_.swapped ? call.a : call.b},
               .scratch = scratch,
               .epilogue = {call.scaling.alpha.real(), 0, conjugate_a_, conjugate_b_}};
    // Unused lanes are computed too, and subnormal litter in them would be very slow.
    if (clears_padding_) std::memset(scratch, 0, buffer_offsets_[kSideC]);
    const IndexRange mine = PartOf(unit_count_, size_.tasks, task);
    for (int64_t unit = mine.begin; unit < mine.end; ++unit) {
      const int64_t chunk = unit % blocking_.row_chunks;
      const int64_t rest = unit / blocking_.row_chunks;
      const int64_t split = rest / units_.count();
      RunUnit(state, units_.At(rest % units_.count()),
              PartOf(sums_.count(), blocking_.sum_splits, split),
              PartOf(rows_.count(), blocking_.row_chunks, chunk), call.c + split * split_bytes_,
              call.scaling.beta.real(), meter);
    }
  }

  std::string Describe() const override {
    constexpr std::array kForms = {"broadcast", "lanewise", "dot"};
    const Axes& axes = blocking_.axes;
    std::string text =
        fmt::format("{} kernel; box of {} lanes, {} rows, {} columns, depth {}, batch {}",
                    kForms[static_cast<size_t>(blocking_.form)], BoxSize(axes, Role::kLanes),
                    BoxSize(axes, Role::kRows), BoxSize(axes, Role::kColumns),
                    BoxSize(axes, Role::kDepth), BoxSize(axes, Role::kBatch));
    if (blocking_.packed[blocking_.swapped ? kSideB : kSideA]) text += "; packs left";
    if (blocking_.packed[blocking_.swapped ? kSideA : kSideB]) text += "; packs right";
    if (blocking_.packed[kSideC]) text += "; unpacks result";
    if (blocking_.sum_splits > 1) text += fmt::format("; sum in {} parts", blocking_.sum_splits);
    return text;
  }

 private:
  struct Input {
    const std::byte* tensor;
    // The box that its buffer holds.
    int64_t offset = 0;
    int variant = -1;
  };

  struct Task {
    Input a;
    Input b;
    std::byte* scratch;
    Epilogue epilogue;
  };

  // Boxes that follow each other are neighbours in the largest tensor.
  void BuildLoops() {
    const Axes& axes = blocking_.axes;
    PerSide<Side> by_size = kSides;
    std::ranges::stable_sort(by_size, {}, [&](Side side) { return -ElementsOf(axes, side); });
    std::vector<size_t> order(axes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t i) {
      // Where the largest tensor doesn't move, its box is used again while it is in the cache.
      return std::pair(std::abs(axes[i].stride[by_size[0]]), std::abs(axes[i].stride[by_size[1]]));
    });
    const int64_t bytes = ElementSize(blocking_.dtype);
    for (const size_t i : order) {
      BoxLoop& loop = axes[i].summed() ? sums_ : axes[i].role == Role::kRows ? rows_ : units_;
      loop.Add(axes, i, {bytes, bytes, bytes});
    }
  }

  void BuildVariant(const Axes& axes, const PerSide<BoxLayout>& layouts, bool may_add, Isa isa) {
    Variant& variant = variants_.emplace_back(Variant{TablesOf(blocking_, axes, layouts, isa)});
    const bool has_padding = RunLength(blocking_, axes) % LanesOf(blocking_.dtype, isa) != 0;
    for (const Side side : kSides) {
      if (!blocking_.packed[side]) continue;
      CopySpec spec = CopyOf(blocking_, axes, side, layouts[side], isa);
      variant.copies[side] = CompileCopy(spec);
      clears_padding_ |= has_padding && spec.padded && !variant.copies[side].fills_padding;
      if (side != kSideC || !may_add) continue;
      for (CopyAxis& axis : spec.axes) std::swap(axis.from, axis.to);
      spec.follow_destination = false;
      variant.load_c = CompileCopy(spec);
    }
  }

  void PlaceBuffers(const PerSide<BoxLayout>& layouts) {
    // A vector that reaches back may start up to a line before a buffer.
    int64_t end = kCacheLineBytes;
    for (const Side side : kSides) {
      buffer_offsets_[side] = end;
      end += layouts[side].packed_elements * ElementSize(blocking_.dtype);
    }
    // While a sum goes on, each box of rows in the chunk keeps its packed C.
    if (sums_.count() > 1) c_buffer_bytes_ = end - buffer_offsets_[kSideC];
    size_.scratch_bytes =
        end + c_buffer_bytes_ * (CeilDiv(rows_.count(), blocking_.row_chunks) - 1);
  }

  const std::byte* Fetch(Side side, Input& input, const Box& box, std::byte* scratch) const {
    const std::byte* in_place = input.tensor + box.offset[side];
    if (!blocking_.packed[side]) return in_place;
    std::byte* buffer = scratch + buffer_offsets_[side];
    if (input.offset != box.offset[side] || input.variant != box.variant) {
      copy_(variants_[box.variant].copies[side], in_place, buffer);
      input.offset = box.offset[side];
      input.variant = box.variant;
    }
    return buffer;
  }

  void RunUnit(Task& task, const Box& unit, IndexRange sums, IndexRange rows, std::byte* result,
               double beta, WorkMeter& meter) const {
    const bool packs_c = blocking_.packed[kSideC];
    for (int64_t sum = sums.begin; sum < sums.end; ++sum) {
      const Box outer = unit + sums_.At(sum);
      const std::byte* b = Fetch(kSideB, task.b, outer, task.scratch);
      task.epilogue.beta = sum == sums.begin ? beta : 1;
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const Box box = outer + rows_.At(row);
        const Variant& variant = variants_[box.variant];
        const std::byte* a = Fetch(kSideA, task.a, box, task.scratch);
        std::byte* c = result + box.offset[kSideC];
        std::byte* packed_c =
            task.scratch + buffer_offsets_[kSideC] + (row - rows.begin) * c_buffer_bytes_;
        if (packs_c && sum == sums.begin && beta != 0) copy_(variant.load_c, c, packed_c);
        multiply_(variant.tables, a, b, packs_c ? packed_c : c, task.epilogue);
        if (packs_c && sum == sums.end - 1) copy_(variant.copies[kSideC], packed_c, c);
        meter.Add(box_cycles_);
      }
    }
  }

  Blocking blocking_;
  bool conjugate_a_;
  bool conjugate_b_;
  int64_t split_bytes_;
  MultiplyKernel multiply_;
  CopyKernel copy_;
  BoxLoop units_;
  BoxLoop sums_;
  BoxLoop rows_;
  std::vector<Variant> variants_;
  PerSide<int64_t> buffer_offsets_ = {};
  int64_t c_buffer_bytes_ = 0;
  bool clears_padding_ = false;
  int64_t unit_count_ = 1;
  double box_cycles_ = 0;
};

}  // namespace

std::unique_ptr<Step> MakeProductStep(const Blocking& blocking, const ProductOptions& options,
                                      const Target& target) {
  return std::make_unique<ProductStep>(blocking, options, target);
}

}  // namespace einloom
