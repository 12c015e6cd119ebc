// A register is uniform, and stays a number, or it varies and becomes a vector. The variables and
// the arrays that a round makes all vary, and an array gets the lanes as its innermost axis.
//
// Where lanes disagree about a branch or the end of a loop, the code runs under a mask, and only if
// some lane is on. So what is uniform is computed only where one of the rounds would compute it.
//
// An inner loop that goes over a row of each round again and again works on a transposed copy.
#include "engine/value/ir/widen.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "engine/value/fold.h"
#include "engine/value/ir/builder.h"

namespace einloom::value::ir {
namespace {

constexpr int64_t kMostArrayBytes = 128 << 10;  // A widened array should stay in the cache.
constexpr int64_t kMostStride = int64_t{1} << 40;
constexpr Id kAllLanes = -1;

struct Unsuitable {};

// The `length` elements of an array from `start` on, which differs from lane to lane.
struct Row {
  Id array = 0;
  Id start = 0;
  int64_t length = 0;

  auto operator<=>(const Row&) const = default;
};

// How a loop uses an array.
struct Uses {
  std::map<Row, bool> rows;  // Whether each round of the loop is sure to touch all of it.
  bool elsewhere = false;
  bool written = false;
};

// NOLINTBEGIN(misc-no-recursion): recording limits how deep blocks nest.
class Widener {
 public:
  Widener(Function& function, Id loop, int lanes)
      : function_(function), out_(function), inside_(Within(function, loop)), lanes_(lanes) {}

  Block Run(Id loop, Id first) {
    std::vector<uint64_t> numbers(lanes_);
    std::iota(numbers.begin(), numbers.end(), 0);
    const Id steps = function_.Intern(internal::KnownLanes(DType::kInt64, numbers));
    vectors_[loop] = out_.Apply(Op::kAdd, {Splat(first), steps});
    numbers_[loop] = first;
    strides_[loop] = 1;
    Visit(Block(function_[loop].blocks[0]));
    return out_.Take();
  }

 private:
  bool Varies(Id id) const { return vectors_.contains(id); }
  // Of a register with a stride, it is that of the first lane.
  Id Number(Id id) const { return numbers_.contains(id) ? numbers_.at(id) : id; }
  Id Vector(Id id) { return Varies(id) ? vectors_.at(id) : Splat(Number(id)); }
  Type Widened(Type type) const { return {type.dtype, lanes_}; }

  std::optional<int64_t> StrideOf(Id id) const {
    if (!Varies(id)) return 0;
    return strides_.contains(id) ? std::optional(strides_.at(id)) : std::nullopt;
  }

  Id Pick(Id from, std::vector<uint64_t> picks) {
    const Type type{function_[from].type.dtype, static_cast<int>(picks.size())};
    return out_.Append({.kind = Kind::kShuffle,
                        .type = type,
                        .operands = {from, from},
                        .lanes = std::move(picks)});
  }

  Id Splat(Id number) {
    Datum datum = function_.DatumOf(number);
    if (!datum.known()) return Pick(number, std::vector<uint64_t>(lanes_));
    datum.type.lanes = lanes_;
    return function_.Intern(datum);
  }

  Id Reduce(Op op, Id vector) {
    for (int half = lanes_ / 2; half > 0; half /= 2) {
      std::vector<uint64_t> picks(half);
      std::iota(picks.begin(), picks.end(), 0);
      const Id lower = Pick(vector, picks);
      std::iota(picks.begin(), picks.end(), half);
      vector = out_.Apply(op, {lower, Pick(vector, picks)});
    }
    return vector;
  }

  Id Masked(Id condition) {
    return mask_ == kAllLanes ? condition : out_.Apply(Op::kAnd, {mask_, condition});
  }

  Block Under(Id mask, const Block& block) {
    const internal::Override inner(mask_, mask);
    return out_.Collect([&] { Visit(block); });
  }

  void Visit(const Block& block) {
    for (const Id id : block) Visit(id, Instruction(function_[id]));
  }

  void Visit(Id id, const Instruction& instruction) {
    if (instruction.type.lanes != 1) throw Unsuitable();
    // clang-format off
    switch (instruction.kind) {
      case Kind::kApply: case Kind::kSpecial: return Compute(id, instruction);
      case Kind::kVariable: case Kind::kAllocate: return Declare(id, instruction);
      case Kind::kGet: return Get(id, instruction);
      case Kind::kSet: return Set(instruction);
      case Kind::kFill: return Fill(instruction);
      case Kind::kLoad: return Load(id, instruction);
      case Kind::kStore: return Store(instruction);
      case Kind::kIf: return If(instruction);
      case Kind::kFor: return For(id, instruction);
      default: throw Unsuitable();
    }
    // clang-format on
  }

  void KeepUniform(Id id, Instruction instruction) {
    for (Id& operand : instruction.operands) operand = Number(operand);
    numbers_[id] = out_.Append(std::move(instruction));
  }

  void Compute(Id id, Instruction instruction) {
    if (std::ranges::none_of(instruction.operands, [&](Id in) { return Varies(in); }))
      return KeepUniform(id, std::move(instruction));
    if (const auto stride = StrideOf(instruction); stride && std::abs(*stride) <= kMostStride) {
      strides_[id] = *stride;
      KeepUniform(id, instruction);
    }
    for (Id& operand : instruction.operands) operand = Vector(operand);
    instruction.type = Widened(instruction.type);
    vectors_[id] = out_.Append(std::move(instruction));
  }

  std::optional<int64_t> StrideOf(const Instruction& apply) const {
    const std::vector<Id>& in = apply.operands;
    if (apply.kind != Kind::kApply || apply.type != Type{DType::kInt64} || in.size() != 2)
      return std::nullopt;
    const std::optional<int64_t> a = StrideOf(in[0]);
    const std::optional<int64_t> b = StrideOf(in[1]);
    if (!a || !b) return std::nullopt;
    if (apply.op == Op::kAdd) return *a + *b;
    if (apply.op == Op::kSub) return *a - *b;
    const std::optional<int64_t> factor = KnownInteger(function_, in[Varies(in[0]) ? 1 : 0]);
    if (apply.op != Op::kMul || !factor || *factor < -kMostStride || *factor > kMostStride)
      return std::nullopt;
    int64_t product = 0;
    if (__builtin_mul_overflow(*a + *b, *factor, &product) || product < -kMostStride)
      return std::nullopt;
    return product;
  }

  bool FitsTheCache(DType dtype, int64_t count) const {
    return count <= kMostArrayBytes / lanes_ / ElementSize(dtype);
  }

  void Declare(Id id, Instruction instruction) {
    if (instruction.kind == Kind::kVariable) {
      instruction.type = Widened(instruction.type);
      instruction.operands = {Vector(instruction.operands[0])};
    } else if (instruction.operands.empty() &&
               FitsTheCache(instruction.type.dtype, instruction.number)) {
      instruction.number *= lanes_;
    } else {
      throw Unsuitable();
    }
    numbers_[id] = out_.Append(std::move(instruction));
    masks_[numbers_[id]] = mask_;
  }

  void Get(Id id, const Instruction& get) {
    if (!inside_.contains(get.operands[0])) return KeepUniform(id, get);
    vectors_[id] = out_.Append({Kind::kGet, Widened(get.type), {Number(get.operands[0])}});
  }

  // Nothing reads the lanes that were off when a variable or an array was made.
  bool NeedsMask(Id made) const { return masks_.at(made) != mask_; }

  void Set(const Instruction& set) {
    if (!inside_.contains(set.operands[0])) throw Unsuitable();
    const Id variable = Number(set.operands[0]);
    Id value = Vector(set.operands[1]);
    if (NeedsMask(variable)) {
      const Id old = out_.Append({Kind::kGet, function_[variable].type, {variable}});
      value = out_.Apply(Op::kSelect, {mask_, value, old});
    }
    out_.Append({Kind::kSet, {}, {variable, value}});
  }

  void Fill(const Instruction& fill) {
    if (fill.operands.size() != 1 || !inside_.contains(fill.operands[0])) throw Unsuitable();
    out_.Append({Kind::kFill, {}, {Number(fill.operands[0])}, fill.number * lanes_});
  }

  // The load of all lanes that an access amounts to.
  Instruction Locate(const Instruction& access) {
    const Id array = access.operands[0];
    const Id offset = access.operands[1];
    if (KnownInteger(function_, access.operands[2]) != 1) throw Unsuitable();
    const auto at = [&](Id where, Id first, int64_t stride) {
      const Id count = out_.Int(lanes_);
      return Instruction{
          Kind::kLoad, Widened(function_[array].type), {where, first, count}, stride};
    };
    const auto interleaved = [&](Id where, Id position) {
      return at(where, out_.Apply(Op::kMul, {Number(position), out_.Int(lanes_)}), 1);
    };
    if (inside_.contains(array)) {
      if (Varies(offset)) throw Unsuitable();
      return interleaved(Number(array), offset);
    }
    if (const std::optional<Row> row = RowOf(access); row && copies_.contains(*row))
      return interleaved(copies_.at(*row), Id{function_[offset].operands[1]});
    // The lanes that are off may have addresses outside the array.
    const int64_t stride = StrideOf(offset).value_or(0);
    if (stride == 0 || mask_ != kAllLanes) throw Unsuitable();
    return at(array, Number(offset), stride);
  }

  void Load(Id id, const Instruction& load) {
    if (!inside_.contains(load.operands[0]) && !Varies(load.operands[1]))
      return KeepUniform(id, load);
    vectors_[id] = out_.Append(Locate(load));
  }

  void Store(const Instruction& store) {
    if (function_[store.operands[3]].type.lanes != 1) throw Unsuitable();
    Instruction access = Locate(store);
    Id value = Vector(store.operands[3]);
    if (masks_.contains(access.operands[0]) && NeedsMask(access.operands[0]))
      value = out_.Apply(Op::kSelect, {mask_, value, out_.Append(access)});
    access.operands.push_back(value);
    out_.Append({Kind::kStore, {}, std::move(access.operands), access.number});
  }

  void If(const Instruction& branch) {
    const Id condition = branch.operands[0];
    if (!Varies(condition)) {
      Block yes = Under(mask_, branch.blocks[0]);
      return out_.If(Number(condition), std::move(yes), Under(mask_, branch.blocks[1]));
    }
    for (const int side : {0, 1}) {
      if (branch.blocks[side].empty()) continue;
      const Id test = Vector(condition);
      const Id mask = Masked(side == 0 ? test : out_.Apply(Op::kNot, {test}));
      const Id any = Reduce(Op::kOr, mask);
      out_.If(any, Under(mask, branch.blocks[side]));
    }
  }

  void For(Id id, const Instruction& loop) {
    if (Varies(loop.operands[0]) || loop.number != 1) throw Unsuitable();
    const Id begin = Number(loop.operands[0]);
    const bool ragged = Varies(loop.operands[1]);
    Id ends = Vector(loop.operands[1]);
    if (mask_ != kAllLanes) ends = out_.Apply(Op::kSelect, {mask_, ends, Splat(begin)});
    const Id end = ragged ? Reduce(Op::kMax, ends) : Number(loop.operands[1]);

    const std::map<Row, bool> rows = RowsToCopy(id);
    const Id runs = rows.empty() ? 0 : Spill(out_.Apply(Op::kLess, {Splat(begin), ends}));
    for (const auto& [row, written] : rows) {
      copies_[row] = NewArray(function_[row.array].type.dtype, row.length * lanes_);
      Transpose(row, runs, false);
    }
    out_.For({Kind::kFor, {}, {begin, end}, 1}, [&](Id index) {
      numbers_[id] = index;
      const internal::Override inner(mask_,
                                     ragged ? out_.Apply(Op::kLess, {Splat(index), ends}) : mask_);
      Visit(loop.blocks[0]);
    });
    for (const auto& [row, written] : rows) {
      if (written) Transpose(row, runs, true);
      copies_.erase(row);
    }
  }

  Id NewArray(DType dtype, int64_t count) {
    const Id array = out_.Append({Kind::kAllocate, {dtype}, {}, count});
    out_.Append({Kind::kFill, {}, {array}, count});
    masks_[array] = mask_;
    return array;
  }

  Id Spill(Id mask) {
    const Id array = NewArray(DType::kBool, lanes_);
    out_.Append({Kind::kStore, {}, {array, out_.Int(0), out_.Int(lanes_), mask}, 1});
    return array;
  }

  // Copies a row in or back, for each lane of which `runs` says that it goes through the loop.
  void Transpose(const Row& row, Id runs, bool back) {
    const Id zero = out_.Int(0);
    const Id one = out_.Int(1);
    const auto copy = [&](Id lane, Id column) {
      const Id down = out_.Apply(Op::kMul, {lane, out_.Int(strides_.at(row.start))});
      const Id start = out_.Apply(Op::kAdd, {Number(row.start), down});
      std::vector<Id> from = {row.array, out_.Apply(Op::kAdd, {start, column}), one};
      const Id across = out_.Apply(Op::kMul, {column, out_.Int(lanes_)});
      std::vector<Id> to = {copies_.at(row), out_.Apply(Op::kAdd, {across, lane}), one};
      if (back) std::swap(from, to);
      to.push_back(out_.Append({Kind::kLoad, function_[row.array].type, from, 1}));
      out_.Append({Kind::kStore, {}, to, 1});
    };
    const auto up_to = [&](int64_t end) {
      return Instruction{
          .kind = Kind::kFor, .operands = {zero, out_.Int(end)}, .number = 1, .unroll = 1};
    };
    out_.For(up_to(lanes_), [&](Id lane) {
      const Id on = out_.Append({Kind::kLoad, {DType::kBool}, {runs, lane, one}, 1});
      out_.If(on, out_.Collect([&] {
        out_.For(up_to(row.length), [&](Id column) { copy(lane, column); });
      }));
    });
  }

  // For an access at `start + column`, where a loop from 0 to a constant counts the columns.
  std::optional<Row> RowOf(const Instruction& access) const {
    const Instruction& offset = function_[access.operands[1]];
    if (offset.kind != Kind::kApply || offset.op != Op::kAdd) return std::nullopt;
    const Id start = offset.operands[0];
    const Instruction& columns = function_[offset.operands[1]];
    const std::optional<int64_t> length = KnownRounds(function_, columns);
    if (!length || Varies(offset.operands[1]) || columns.number != 1 ||
        KnownInteger(function_, columns.operands[0]) != 0 || !strides_.contains(start) ||
        std::abs(strides_.at(start)) <= 1)
      return std::nullopt;
    return Row{access.operands[0], start, *length};
  }

  // `within` has the instructions inside the loop that is surveyed.
  void Survey(const Block& block, const Ids& within, bool sure, std::map<Id, Uses>& all) const {
    for (const Id id : block) {
      const Instruction& instruction = function_[id];
      const bool runs = KnownRounds(function_, instruction).value_or(0) > 0;
      for (const Block& inner : instruction.blocks) Survey(inner, within, sure && runs, all);
      if (instruction.kind != Kind::kLoad && instruction.kind != Kind::kStore) continue;
      Uses& uses = all[instruction.operands[0]];
      uses.written = uses.written || instruction.kind == Kind::kStore;
      const std::optional<Row> row = RowOf(instruction);
      if (row && within.contains(function_[instruction.operands[1]].operands[1])) {
        uses.rows[*row] = uses.rows[*row] || sure;
      } else {
        uses.elsewhere = true;
      }
    }
  }

  // With whether each is written. A copy touches only what the loop itself is sure to.
  std::map<Row, bool> RowsToCopy(Id loop) const {
    Ids within = Within(function_, loop);
    within.erase(loop);
    std::map<Id, Uses> all;
    Survey(function_[loop].blocks[0], within, true, all);
    std::map<Row, bool> rows;
    for (const auto& [array, uses] : all) {
      if (inside_.contains(array) || (uses.written && (uses.elsewhere || uses.rows.size() > 1)))
        continue;
      for (const auto& [row, sure] : uses.rows) {
        if (sure && !copies_.contains(row) && FitsTheCache(function_[array].type.dtype, row.length))
          rows[row] = uses.written;
      }
    }
    return rows;
  }

  Function& function_;
  Builder out_;
  Ids inside_;
  int lanes_;
  Id mask_ = kAllLanes;
  // What the loop's own registers have become.
  std::unordered_map<Id, Id> numbers_;
  std::unordered_map<Id, Id> vectors_;
  std::unordered_map<Id, int64_t> strides_;  // From one lane to the next.
  std::unordered_map<Id, Id> masks_;         // Under which each new variable and array was made.
  std::map<Row, Id> copies_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::optional<Block> Widen(Function& function, Id loop, Id first, int lanes) {
  try {
    return Widener(function, loop, lanes).Run(loop, first);
  } catch (const Unsuitable&) {
    return std::nullopt;
  }
}

}  // namespace einloom::value::ir
