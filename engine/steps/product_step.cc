#include "engine/steps/product_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "engine/core/memory_pool.h"
#include "engine/steps/block_tables.h"
#include "engine/steps/footprint.h"

namespace einloom {
namespace {

using Block = BlockLoop::Block;

// All that is needed to compute a block of one shape.
struct Variant {
  BlockTables tables;
  PerSide<CopyProgram> copies;
  CopyProgram load_c;  // The reverse of C's copy, for a beta other than 0.
  PerSide<LineTable> lines;
  bool can_stream = false;  // If its C starts at a cache line.
};

class ProductStep final : public StepKernel {
 public:
  ProductStep(const Blocking& blocking, const ProductOptions& options, const Target& target)
      : blocking_(blocking),
        conjugate_a_(blocking.swapped ? options.conjugate_b : options.conjugate_a),
        conjugate_b_(blocking.swapped ? options.conjugate_a : options.conjugate_b),
        split_bytes_(options.split_stride * ElementSize(blocking.dtype)),
        multiply_(FindKernels(KeyFor(blocking.dtype), target.isa)
                      ->packed(target.isa, blocking.dtype, blocking.form)),
        copy_(FindCopyKernel(target.isa)) {
    PerSide<BlockLayout> layouts;
    for (const Side side : kSides) layouts[side] = LayoutOf(blocking, side, target.isa);
    BuildLoops();
    for (int variant = 0; variant < VariantCount(blocking.axes); ++variant) {
      BuildVariant(AxesOfVariant(blocking.axes, variant), layouts, options.may_add, target.isa);
    }
    PlaceBuffers(layouts);
    unit_count_ = units_.count() * blocking.row_chunks * blocking.sum_splits;
    size_.cycles = blocking.cycles;
    size_.tasks = TaskCount(unit_count_, blocking.cycles, target.threads);
    block_cycles_ = blocking.cycles / static_cast<double>(units_.count()) /
                    static_cast<double>(sums_.count()) / static_cast<double>(rows_.count());
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
               WorkMeter& meter) const override {
    const Tensors tensors = TensorsOf({call.a(), call.b(), call.c()});
    Task state{.scratch = scratch,
               .epilogue = {call.scaling.alpha.real(), 0, conjugate_a_, conjugate_b_},
               .beta = call.scaling.beta.real()};
    // Unused lanes are computed too, and subnormal litter in them would be very slow.
    if (clears_padding_) std::memset(scratch, 0, buffer_offsets_[kSideC]);
    const IndexRange mine = PartOf(unit_count_, size_.tasks, task);
    for (Pass pass = FirstPass(tensors, mine.begin); pass.unit < mine.end;) {
      Pass next = pass;
      if (++next.sum < next.sums.end) {
        next.outer = next.unit_block + sums_.At(next.sum);
      } else if (pass.unit + 1 < mine.end) {
        next = FirstPass(tensors, pass.unit + 1);
      } else {
        next = call.next[kSideC] != nullptr ? FirstPass(TensorsOf(call.next), 0) : Pass();
        next.unit = mine.end;
      }
      RunPass(state, pass, next, meter);
      pass = next;
    }
    if (blocking_.streams) FinishStreaming();
  }

  std::string Describe() const override {
    constexpr std::array kForms = {"broadcast", "lanewise", "dot"};
    const Axes& axes = blocking_.axes;
    std::string text =
        fmt::format("{} kernel; block of {} lanes, {} rows, {} columns, depth {}, batch {}",
                    kForms[static_cast<size_t>(blocking_.form)], BlockSize(axes, Role::kLanes),
                    BlockSize(axes, Role::kRows), BlockSize(axes, Role::kColumns),
                    BlockSize(axes, Role::kDepth), BlockSize(axes, Role::kBatch));
    if (blocking_.packed[blocking_.swapped ? kSideB : kSideA]) text += "; packs left";
    if (blocking_.packed[blocking_.swapped ? kSideA : kSideB]) text += "; packs right";
    if (blocking_.panels) text += "; panels";
    if (std::ranges::count(variants_[0].tables.even_strips, 1) > 0) text += "; even steps";
    if (blocking_.packed[kSideC]) text += "; unpacks result";
    if (blocking_.prefetched != PerSide<bool>()) text += "; prefetches";
    if (std::ranges::any_of(variants_, &Variant::can_stream)) text += "; streams";
    if (blocking_.sum_splits > 1) text += fmt::format("; sum in {} parts", blocking_.sum_splits);
    return text;
  }

 private:
  using Tensors = PerSide<const std::byte*>;

  // The blocks that share one block of B.
  struct Pass {
    Tensors tensors = {};  // Null after the last pass.
    int64_t unit = 0;
    int64_t sum = 0;
    IndexRange sums = {};
    IndexRange rows = {};
    Block unit_block;
    Block outer;
  };

  // A block of one tensor.
  struct Part {
    const std::byte* address = nullptr;
    int variant = 0;

    bool operator==(const Part&) const = default;
  };

  struct Task {
    std::byte* scratch;
    Epilogue epilogue;
    double beta;
    PerSide<Part> packed;  // What the buffers of A and B hold.
  };

  Tensors TensorsOf(Tensors tensors) const {
    if (blocking_.swapped) std::swap(tensors[kSideA], tensors[kSideB]);
    return tensors;
  }

  Pass FirstPass(const Tensors& tensors, int64_t unit) const {
    if (unit_count_ == 1) return {tensors, 0, 0, {0, sums_.count()}, {0, rows_.count()}};
    const int64_t rest = unit / blocking_.row_chunks;
    const int64_t split = rest / units_.count();
    Pass pass{.tensors = tensors,
              .unit = unit,
              .sums = PartOf(sums_.count(), blocking_.sum_splits, split),
              .rows = PartOf(rows_.count(), blocking_.row_chunks, unit % blocking_.row_chunks),
              .unit_block = units_.At(rest % units_.count())};
    pass.tensors[kSideC] += split * split_bytes_;
    pass.sum = pass.sums.begin;
    pass.outer = pass.unit_block + sums_.At(pass.sum);
    return pass;
  }

  void BuildLoops() {
    const Axes& axes = blocking_.axes;
    const int64_t bytes = ElementSize(blocking_.dtype);
    for (const size_t i : OrderOfLoops(axes)) {
      if (!axes[i].summed())
        (axes[i].role == Role::kRows ? rows_ : units_).Add(axes, i, {bytes, bytes, bytes});
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i].summed()) sums_.Add(axes, i, {bytes, bytes, bytes});
    }
  }

  void BuildVariant(const Axes& axes, const PerSide<BlockLayout>& layouts, bool may_add, Isa isa) {
    Variant& variant = variants_.emplace_back(Variant{TablesOf(blocking_, axes, layouts, isa)});
    const bool has_padding = RunLength(blocking_, axes) % LanesOf(blocking_.dtype, isa) != 0;
    const int64_t bytes = ElementSize(blocking_.dtype);
    for (const Side side : kSides) {
      if (blocking_.prefetched[side]) variant.lines[side] = LineTable(axes, side, bytes);
      if (!blocking_.packed[side]) continue;
      CopySpec spec = CopyOf(blocking_, axes, side, layouts[side], isa);
      variant.copies[side] = CompileCopy(spec);
      if (spec.whole_vectors)
        variant.copies[side].panels =
            MoveToPanels(variant.tables, blocking_, side, layouts[side], isa);
      clears_padding_ |= has_padding && spec.padded && !variant.copies[side].fills_padding;
      if (side != kSideC || !may_add) continue;
      for (CopyAxis& axis : spec.axes) std::swap(axis.from, axis.to);
      spec.follow_destination = false;
      variant.load_c = CompileCopy(spec);
    }
    if (blocking_.form == KernelForm::kBroadcast)
      FindEvenSteps(variant.tables, LanesOf(RealPartOf(blocking_.dtype), isa));
    variant.can_stream =
        blocking_.streams &&
        (blocking_.packed[kSideC]
             ? StoresWholeVectors(variant.copies[kSideC], isa)
             : StoresWholeVectors(variant.tables, LanesOf(RealPartOf(blocking_.dtype), isa)));
  }

  void PlaceBuffers(const PerSide<BlockLayout>& layouts) {
    // A vector that reaches back may start up to a line before a buffer.
    int64_t end = kCacheLineBytes;
    for (const Side side : kSides) {
      buffer_offsets_[side] = end;
      end += layouts[side].packed_elements * ElementSize(blocking_.dtype);
    }
    // While a sum goes on, each block of rows in the chunk keeps its packed C.
    if (sums_.count() > 1) c_buffer_bytes_ = end - buffer_offsets_[kSideC];
    size_.scratch_bytes =
        end + c_buffer_bytes_ * (CeilDiv(rows_.count(), blocking_.row_chunks) - 1);
  }

  bool Streams(const Task& task, const Part& c) const {
    return variants_[c.variant].can_stream && task.beta == 0 &&
           reinterpret_cast<uintptr_t>(c.address) % kCacheLineBytes == 0;
  }

  // The lines that will be needed after the block at `row`.
  Lookahead LookPast(const Task& task, const Pass& pass, const Block& block, int64_t row,
                     const Pass& next_pass, const Block& next_block) const {
    Lookahead ahead;
    // B's next block would crowd the cache if it came long before its time.
    constexpr int64_t kBlocksThatFetchB = 8;
    const int64_t shares = std::min(pass.rows.end - pass.rows.begin, kBlocksThatFetchB);
    const int64_t share = row - (pass.rows.end - shares);
    if (share >= 0 && next_pass.tensors[kSideC] != nullptr) {
      const std::byte* b = next_pass.tensors[kSideB] + next_pass.outer.offset[kSideB];
      const std::span lines = variants_[next_pass.outer.variant].lines[kSideB].For(b);
      const IndexRange part = PartOf(std::ssize(lines), shares, share);
      if (b != pass.tensors[kSideB] + block.offset[kSideB])
        ahead.Add(b, lines.subspan(part.begin, part.end - part.begin));
    }
    const Pass& owner = row + 1 < pass.rows.end ? pass : next_pass;
    if (owner.tensors[kSideC] == nullptr) return ahead;
    for (const Side side : {kSideC, kSideA}) {
      const Part next{owner.tensors[side] + next_block.offset[side], next_block.variant};
      const bool untouched =
          side == kSideC &&
          (Streams(task, next) || (blocking_.packed[kSideC] && owner.sum + 1 < owner.sums.end));
      const bool at_hand = next.address == pass.tensors[side] + block.offset[side] &&
                           !(side == kSideC && blocking_.packed[kSideC]);
      if (!untouched && !at_hand)
        ahead.Add(next.address, variants_[next.variant].lines[side].For(next.address));
    }
    return ahead;
  }

  void RunPass(Task& task, const Pass& pass, const Pass& next_pass, WorkMeter& meter) const {
    const bool first = pass.sum == pass.sums.begin;
    const bool last = pass.sum + 1 == pass.sums.end;
    task.epilogue.beta = first ? task.beta : 1;
    Block block = pass.outer + rows_.At(pass.rows.begin);
    for (int64_t row = pass.rows.begin; row < pass.rows.end; ++row) {
      const Block next = row + 1 < pass.rows.end ? pass.outer + rows_.At(row + 1)
                                                 : next_pass.outer + rows_.At(next_pass.rows.begin);
      PerSide<Part> parts;
      for (const Side side : kSides) {
        parts[side] = {pass.tensors[side] + block.offset[side],
                       side == kSideB ? pass.outer.variant : block.variant};
      }
      Lookahead ahead;
      if (blocking_.prefetched != PerSide<bool>())
        ahead = LookPast(task, pass, block, row, next_pass, next);
      std::byte* packed_c =
          task.scratch + buffer_offsets_[kSideC] + (row - pass.rows.begin) * c_buffer_bytes_;
      RunBlock(task, parts, blocking_.packed[kSideC] ? packed_c : nullptr, first, last, ahead);
      meter.Add(block_cycles_);
      block = next;
    }
  }

  // Each phase asks for its share of the lines ahead, so that memory is never left idle.
  void RunBlock(Task& task, PerSide<Part> parts, std::byte* packed_c, bool first, bool last,
                Lookahead& ahead) const {
    double later = blocking_.kernel_cycles + (last ? blocking_.copy_cycles[kSideC] : 0);
    for (const Side side : {kSideB, kSideA}) {
      if (!blocking_.packed[side]) continue;
      std::byte* buffer = task.scratch + buffer_offsets_[side];
      if (std::exchange(task.packed[side], parts[side]) != parts[side]) {
        const double cycles = blocking_.copy_cycles[side];
        ahead.Allow(cycles /
                    (cycles + later + (side == kSideB ? blocking_.copy_cycles[kSideA] : 0)));
        copy_(variants_[parts[side].variant].copies[side], parts[side].address, buffer, false,
              ahead);
      }
      parts[side].address = buffer;
    }
    const Variant& variant = variants_[parts[kSideC].variant];
    auto* c = const_cast<std::byte*>(parts[kSideC].address);
    const bool streams = Streams(task, parts[kSideC]);
    ahead.Allow(blocking_.kernel_cycles / later);
    if (packed_c != nullptr && first && task.beta != 0)
      copy_(variant.load_c, c, packed_c, false, ahead);
    task.epilogue.streams = streams && packed_c == nullptr;
    multiply_(variant.tables, parts[kSideA].address, parts[kSideB].address,
              packed_c != nullptr ? packed_c : c, task.epilogue, ahead);
    if (packed_c == nullptr || !last) return;
    ahead.Allow(1);
    copy_(variant.copies[kSideC], packed_c, c, streams, ahead);
  }

  Blocking blocking_;
  bool conjugate_a_;
  bool conjugate_b_;
  int64_t split_bytes_;
  MultiplyKernel multiply_;
  CopyKernel copy_;
  BlockLoop units_;
  BlockLoop sums_;
  BlockLoop rows_;
  std::vector<Variant> variants_;
  PerSide<int64_t> buffer_offsets_ = {};
  int64_t c_buffer_bytes_ = 0;
  bool clears_padding_ = false;
  int64_t unit_count_ = 1;
  double block_cycles_ = 0;
};

}  // namespace

std::unique_ptr<StepKernel> MakeProductStep(const Blocking& blocking, const ProductOptions& options,
                                            const Target& target) {
  return std::make_unique<ProductStep>(blocking, options, target);
}

}  // namespace einloom
