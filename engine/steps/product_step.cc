#include "engine/steps/product_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/capacity.h"
#include "engine/core/memory_pool.h"
#include "engine/steps/block_variant.h"

namespace einloom {
namespace {

using Block = BlockLoop::Block;

class Packing final : public Lookahead::Pieces {
 public:
  Packing(const BlockVariant& variant, Side side, const std::byte* from, std::byte* to,
          std::byte* between)
      : variant_(variant), side_(side), from_(from), to_(to), between_(between) {}

  bool DoNext() override {
    Lookahead none;
    variant_.copies[side_].Run(from_ + done_ * variant_.piece_source_bytes,
                               to_ + done_ * variant_.piece_packed_bytes, between_, false, none);
    return ++done_ < variant_.pieces;
  }

  void Finish() {
    while (done_ < variant_.pieces) DoNext();
  }

 private:
  const BlockVariant& variant_;
  Side side_;
  const std::byte* from_;
  std::byte* to_;
  std::byte* between_;
  int64_t done_ = 0;
};

// Marks the two axes so that a block's mark is A's index less B's, and cuts them finely enough that
// nearly half of the blocks can be skipped.
Blocking ForSymmetry(Blocking blocking, Isa isa) {
  constexpr int64_t kLeastBlocks = 8;
  const int64_t strip = blocking.tile_vectors * LanesOf(blocking.dtype, isa);
  for (Axis& axis : blocking.axes) {
    if (axis.role != Role::kRows && axis.role != Role::kLanes) continue;
    axis.mark = (axis.role == Role::kRows) != blocking.swapped ? 1 : -1;
    const int64_t unit =
        axis.role == Role::kRows
            ? MaxTileRows(isa, SumsOf(blocking.kernels->op, isa), blocking.tile_vectors)
            : strip;
    axis.block =
        std::min(axis.block, RoundUp(std::max<int64_t>(axis.extent / kLeastBlocks, 24), unit));
  }
  blocking.streams = false;
  blocking.pipelined.reset();
  return blocking;
}

class ProductStep final : public StepKernel {
 public:
  ProductStep(const Blocking& blocking, const ProductOptions& options, const Target& target)
      : blocking_(blocking),
        conjugate_a_(blocking.swapped ? options.conjugate_b : options.conjugate_a),
        conjugate_b_(blocking.swapped ? options.conjugate_a : options.conjugate_b),
        split_bytes_(options.split_stride * ElementSize(blocking.dtype)),
        multiply_(blocking.kernels->Kernel(target.isa, blocking.form)) {
    PerSide<BlockLayout> layouts;
    for (const Side side : kSides) layouts[side] = LayoutOf(blocking, side, target.isa);
    BuildLoops();
    variants_.reserve(VariantCount(blocking.axes));
    for (int variant = 0; variant < VariantCount(blocking.axes); ++variant) {
      const BlockVariant& made = variants_.emplace_back(
          blocking, AxesOfVariant(blocking.axes, variant), layouts, options.may_add, target.isa);
      clears_padding_ |= made.leaves_padding;
      between_bytes_ = std::max(between_bytes_, made.BufferBytes());
      size_.table_bytes += made.TableBytes();
    }
    PlaceBuffers(layouts);
    unit_count_ = units_.count() * blocking.row_chunks * blocking.sum_splits;
    size_.cycles = blocking.cycles;
    size_.tasks = TaskCount(unit_count_, blocking.cycles, target.threads);
    block_cycles_ = blocking.cycles / static_cast<double>(units_.count()) /
                    static_cast<double>(sums_.count()) / static_cast<double>(rows_.count());
    for (const Axis& axis : blocking.axes) {
      if (axis.mark < 0) first_skipped_ = axis.block + kMirroredTile - 1;
    }
    if (IsSymmetric() && size_.tasks > 1) size_.tasks = unit_count_;
    size_.table_bytes += static_cast<int64_t>(sizeof(*this)) + CapacityBytes(variants_);
  }

  void RunTask(const StepCall& call, int64_t task, std::byte* scratch,
               WorkMeter& meter) const override {
    const Tensors tensors = TensorsOf({call.a(), call.b(), call.c()});
    Task state{.scratch = scratch,
               .epilogue = {call.scaling.alpha.real(), 0, conjugate_a_, conjugate_b_, false,
                            blocking_.kernels->offsets_a()},
               .beta = call.scaling.beta.real()};
    // Unused lanes are computed too, and subnormal litter in them would be very slow.
    if (clears_padding_) std::memset(scratch, 0, buffer_offsets_[kSideC]);
    // The longest go first.
    if (IsSymmetric() && !blocking_.swapped) task = size_.tasks - 1 - task;
    const IndexRange mine = PartOf(unit_count_, size_.tasks, task);
    state.end_unit = mine.end;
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
    if (const int terms = blocking_.kernels->terms(); terms > 1)
      text += fmt::format("; {} terms in a lane", terms);
    if (IsSymmetric()) text += "; one triangle";
    if (blocking_.pipelined) text += "; packs between tiles";
    if (blocking_.panels) text += "; panels";
    if (std::ranges::count(variants_[0].tables.even_strips, 1) > 0) text += "; even steps";
    if (blocking_.packed[kSideC]) text += "; unpacks result";
    if (blocking_.prefetched != PerSide<bool>()) text += "; prefetches";
    if (std::ranges::any_of(variants_, &BlockVariant::can_stream)) text += "; streams";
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

    int64_t sum_mark() const { return outer.mark - unit_block.mark; }
  };

  // A block of one tensor.
  struct Part {
    const std::byte* address = nullptr;
    int variant = 0;
    // Those to clear once it is packed. In a view whose rows overlap, the address doesn't tell.
    int64_t repeated_terms = 0;

    bool operator==(const Part&) const = default;
  };

  struct Task {
    std::byte* scratch;
    Epilogue epilogue;
    double beta;
    PerSide<Part> packed;  // What the buffers of A and B hold.
    int64_t end_unit = 0;
    bool uses_spare = false;  // Which of its two buffers the pipelined side is in.
  };

  bool IsSymmetric() const { return first_skipped_ != INT64_MAX; }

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
    PerSide<int64_t> bytes;
    for (const Side side : kSides) bytes[side] = ElementSize(blocking_.stored[side]);
    for (const size_t i : OrderOfLoops(axes)) {
      if (!axes[i].summed()) (axes[i].role == Role::kRows ? rows_ : units_).Add(axes, i, bytes);
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i].summed()) sums_.Add(axes, i, bytes);
    }
  }

  void PlaceBuffers(const PerSide<BlockLayout>& layouts) {
    // A vector that reaches back may start up to a line before a buffer.
    int64_t end = kCacheLineBytes;
    for (const Side side : kSides) {
      buffer_offsets_[side] = end;
      end += layouts[side].packed_elements * ElementSize(blocking_.dtype);
      if (blocking_.pipelined != side) continue;
      spare_bytes_ = end - buffer_offsets_[side];
      end += spare_bytes_;
    }
    // While a sum goes on, each block of rows in the chunk keeps its packed C.
    if (sums_.count() > 1) c_buffer_bytes_ = end - buffer_offsets_[kSideC];
    between_offset_ = end + c_buffer_bytes_ * (CeilDiv(rows_.count(), blocking_.row_chunks) - 1);
    size_.scratch_bytes = between_offset_ + between_bytes_;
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
    if (share >= 0 && blocking_.pipelined != kSideB && next_pass.tensors[kSideC] != nullptr) {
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
      if (!untouched && !at_hand && blocking_.pipelined != side)
        ahead.Add(next.address, variants_[next.variant].lines[side].For(next.address));
    }
    return ahead;
  }

  void RunPass(Task& task, const Pass& pass, const Pass& next_pass, WorkMeter& meter) const {
    const bool first = pass.sum == pass.sums.begin;
    const bool last = pass.sum + 1 == pass.sums.end;
    task.epilogue.beta = first ? task.beta : 1;
    const int64_t repeated_terms = std::max<int64_t>(blocking_.repeated_terms - pass.sum_mark(), 0);
    Block block = pass.outer + rows_.At(pass.rows.begin);
    for (int64_t row = pass.rows.begin; row < pass.rows.end; ++row) {
      const Block next = row + 1 < pass.rows.end ? pass.outer + rows_.At(row + 1)
                                                 : next_pass.outer + rows_.At(next_pass.rows.begin);
      PerSide<Part> parts;
      for (const Side side : kSides) {
        parts[side] = {pass.tensors[side] + block.offset[side],
                       side == kSideB ? pass.outer.variant : block.variant, repeated_terms};
      }
      if (block.mark - pass.sum_mark() >= first_skipped_) {
        block = next;
        continue;
      }
      Lookahead ahead;
      if (blocking_.prefetched != PerSide<bool>())
        ahead = LookPast(task, pass, block, row, next_pass, next);
      std::byte* packed_c =
          task.scratch + buffer_offsets_[kSideC] + (row - pass.rows.begin) * c_buffer_bytes_;
      Part coming;
      const Pass& owner = row + 1 < pass.rows.end ? pass : next_pass;
      if (const std::optional<Side> side = blocking_.pipelined;
          side && owner.tensors[kSideC] != nullptr && owner.unit < task.end_unit)
        coming = {owner.tensors[*side] + next.offset[*side],
                  side == kSideB ? owner.outer.variant : next.variant};
      RunBlock(task, parts, coming, blocking_.packed[kSideC] ? packed_c : nullptr, first, last,
               ahead);
      meter.Add(block_cycles_);
      block = next;
    }
  }

  std::byte* BufferOf(const Task& task, Side side) const {
    return task.scratch + buffer_offsets_[side] +
           (blocking_.pipelined == side && task.uses_spare ? spare_bytes_ : 0);
  }

  // Each phase asks for its share of the lines ahead, so that memory is never left idle.
  void RunBlock(Task& task, PerSide<Part> parts, const Part& coming, std::byte* packed_c,
                bool first, bool last, Lookahead& ahead) const {
    std::byte* const between = task.scratch + between_offset_;
    double later = blocking_.kernel_cycles + (last ? blocking_.copy_cycles[kSideC] : 0);
    for (const Side side : {kSideB, kSideA}) {
      if (!blocking_.packed[side]) continue;
      std::byte* buffer = BufferOf(task, side);
      if (std::exchange(task.packed[side], parts[side]) != parts[side]) {
        const double cycles = blocking_.copy_cycles[side];
        ahead.Allow(cycles /
                    (cycles + later + (side == kSideB ? blocking_.copy_cycles[kSideA] : 0)));
        const BlockVariant& own = variants_[parts[side].variant];
        if (blocking_.pipelined == side) {
          Packing(own, side, parts[side].address, buffer, between).Finish();
        } else {
          own.copies[side].Run(parts[side].address, buffer, between, false, ahead);
        }
        if (parts[side].repeated_terms > 0)
          own.ClearRepeats(side, parts[side].repeated_terms, buffer);
      }
      parts[side].address = buffer;
    }
    const BlockVariant& variant = variants_[parts[kSideC].variant];
    auto* c = const_cast<std::byte*>(parts[kSideC].address);
    const bool streams = Streams(task, parts[kSideC]);
    ahead.Allow(blocking_.kernel_cycles / later);
    if (packed_c != nullptr && first && task.beta != 0)
      variant.load_c.Run(c, packed_c, between, false, ahead);
    task.epilogue.streams = streams && packed_c == nullptr;
    std::optional<Packing> packing;
    if (const std::optional<Side> side = blocking_.pipelined;
        side && coming.address != nullptr && std::exchange(task.packed[*side], coming) != coming) {
      task.uses_spare = !task.uses_spare;
      const BlockVariant& own = variants_[coming.variant];
      const std::span lines = own.lines[*side].For(coming.address);
      ahead.Add(coming.address, lines);
      ahead.Allow(1);
      ahead.Follow(packing.emplace(own, *side, coming.address, BufferOf(task, *side), between),
                   std::ssize(lines) / own.pieces);
    }
    multiply_(variant.tables, parts[kSideA].address, parts[kSideB].address,
              packed_c != nullptr ? packed_c : c, task.epilogue, ahead);
    if (packing) packing->Finish();
    if (packed_c == nullptr || !last) return;
    ahead.Allow(1);
    variant.copies[kSideC].Run(packed_c, c, between, streams, ahead);
  }

  Blocking blocking_;
  bool conjugate_a_;
  bool conjugate_b_;
  int64_t split_bytes_;
  MultiplyKernel multiply_;
  int64_t first_skipped_ = INT64_MAX;  // Among the marks of blocks.
  BlockLoop units_;
  BlockLoop sums_;
  BlockLoop rows_;
  std::vector<BlockVariant> variants_;
  PerSide<int64_t> buffer_offsets_ = {};
  int64_t c_buffer_bytes_ = 0;
  int64_t between_offset_ = 0;  // Of the buffer between the stages of a copy.
  int64_t between_bytes_ = 0;
  int64_t spare_bytes_ = 0;  // From the pipelined side's buffer to its spare.
  bool clears_padding_ = false;
  int64_t unit_count_ = 1;
  double block_cycles_ = 0;
};

}  // namespace

std::unique_ptr<StepKernel> MakeProductStep(const Blocking& blocking, const ProductOptions& options,
                                            const Target& target) {
  if (options.symmetric && blocking.form == KernelForm::kBroadcast)
    return std::make_unique<ProductStep>(ForSymmetry(blocking, target.isa), options, target);
  return std::make_unique<ProductStep>(blocking, options, target);
}

}  // namespace einloom
