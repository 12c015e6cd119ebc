// Makes steps of a contraction and the maps that follow it.
#include <algorithm>
#include <tuple>

#include "engine/core/lasting_memory.h"
#include "engine/model/lowerer.h"
#include "engine/model/nested_steps.h"
#include "engine/steps/choose_kernel.h"

namespace einloom::model {
namespace {

using ops::Primitive;
using ops::Term;
using Buffer = Program::Buffer;
using Formula = Nest::Formula;

bool Widens(const Primitive& product) {
  return product.kind == Primitive::Kind::kContract && product.inputs[0].dtype() != product.dtype;
}

// Of a product that widens: how many of its terms an int32 holds.
int64_t TermsInWord(const Primitive& product) {
  return ElementSize(product.dtype) / ElementSize(product.inputs[0].dtype());
}

// The summed label along which a kernel takes so many at once.
std::optional<Label> LabelOfWords(const Primitive& product) {
  const Expression& expression = product.expression;
  for (const Label label : expression.inputs[0]) {
    if (std::ranges::count(expression.output, label) == 0 &&
        std::ranges::count(expression.inputs[1], label) == 1 &&
        Exactly(product.extents[label], TermsInWord(product)))
      return label;
  }
  return std::nullopt;
}

int AxisOf(const Primitive& product, size_t operand, Label label) {
  const Labels& labels = product.expression.inputs[operand];
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

// A copy whose elements along `axis` are side by side, if they aren't.
Tensor WithInnermost(const Term& constant, int axis) {
  AxisOrder order = RowMajorOrder(constant.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  Tensor copy = ops::Dense(Permute(constant, order));
  copy.shape = constant.shape();
  copy.strides = StridesOf(copy.shape, order);
  return copy;
}

// Takes both operands as int32s, each of which has so many terms along `grouped`.
bool TakeInWords(Nest& nest, size_t grouped, int64_t terms) {
  for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
    for (Size& stride : nest.axes[axis].strides) {
      const std::optional<Size> words = Exactly(stride, terms);
      if (axis == grouped ? !Same(stride, 1) : !words) return false;
      if (axis != grouped) stride = *words;
    }
  }
  nest.axes[grouped].extent /= terms;
  for (Nest::Array& array : nest.arrays) array.dtype = DType::kInt32;
  return true;
}

bool IsFixed(const Primitive& product, const std::vector<Placed>& arrays) {
  return product.extents.IsFixed() &&
         std::ranges::all_of(arrays, &Sizes::IsFixed, &Placed::strides);
}

}  // namespace

void Lowerer::WantWords(const Primitive& product) {
  if (!options_.compiles() || !Widens(product)) return;
  const std::optional<Label> label = LabelOfWords(product);
  for (size_t operand = 0; operand < 2 && label; ++operand) {
    const Primitive& input = product.inputs[operand].primitive();
    const int axis = AxisOf(product, operand, *label);
    if (input.kind != Primitive::Kind::kView) {
      layout_.WantInnermost(input, axis);
    } else if (input.axes[axis].axis >= 0) {
      layout_.WantInnermost(input.inputs[0].primitive(), input.axes[axis].axis);
    }
  }
}

void Lowerer::AddProduct(Group group) {
  const bool is_ahead = IsAhead(options_);
  if (options_.compiles() && (!is_ahead || SuitsTiles(group)) && AddTiles(group)) return;
  const Primitive& product = *group.members[0].primitive;
  if (is_ahead) {
    AddGeneratedProduct(product);
  } else if (!AddOpenLoops(product)) {
    AddContraction(product);
  }
  group.members.erase(group.members.begin());
  if (!group.members.empty()) AddLoops(group);
}

// It is lowered as an einsum is, and its steps become this program's. With open sizes that has to
// wait for each run.
void Lowerer::AddContraction(const Primitive& product) {
  std::vector<Placed> placed;
  for (const Term& input : product.inputs) {
    placed.push_back(Locate(input));
    layout_.CheckInside(placed.back(), input.dtype(), input.shape());
  }
  // A pair needs no plan, and may write its part of a join.
  placed.push_back(
      product.inputs.size() == 2
          ? layout_.Choose(product, Allowed(OrderOf(product.shape, RowMajorStrides(product.shape))))
          : layout_.Set(product, layout_.NewArray(product.dtype, product.shape,
                                                  RowMajorOrder(product.shape.size()))));
  layout_.CheckInside(placed.back(), product.dtype, product.shape);
  Contraction contraction{product.expression, product.extents, {}, product.dtype};
  for (const Term& input : product.inputs) contraction.operand_types.push_back(input.dtype());
  std::vector<Location> arrays;
  for (const auto& [location, strides] : placed) {
    arrays.push_back(location);
    contraction.strides.push_back(strides);
  }
  if (!IsFixed(product, placed))
    return Append({MakeOpenContraction(std::move(contraction), options_.services), arrays},
                  {{&product}});

  Program own = ProgramOf(contraction, {}, options_.services);
  std::vector<Location> buffers;
  for (const Buffer& buffer : own.buffers) {
    buffers.push_back(buffer.kind == Buffer::Kind::kInput    ? arrays[buffer.position]
                      : buffer.kind == Buffer::Kind::kOutput ? arrays.back()
                                                             : program_.Add(buffer));
  }
  for (Step& step : own.steps) {
    for (Location& array : step.arrays)
      array = {buffers[array.buffer].buffer, buffers[array.buffer].offset + array.offset};
    Append(std::move(step), {{&product}});
  }
}

// A product of open sizes that reads each element of an operand once, as a vector times a matrix
// does, is a sum of a map.
bool Lowerer::AddOpenLoops(const Primitive& product) {
  const auto is_read_once = [&](const Term& input) {
    return Same(input.count(), ElementCount(product.extents));
  };
  if (product.extents.IsFixed() || product.inputs.size() != 2 || Widens(product) ||
      product.dtype == DType::kBool || std::ranges::none_of(product.inputs, is_read_once))
    return false;
  Group group = GroupOf(product);
  const AxisOrder loops = RowMajorOrder(group.extents.size());
  std::array<Tensor, 2> constants;
  std::optional<Draft> draft = DraftProduct(group, constants);
  if (!draft) return false;
  draft->nest.formulas = {{.dtype = product.dtype, .array = 0},
                          {.dtype = product.dtype, .array = 1}};
  for (size_t operand = 0; operand < 2; ++operand) {
    if (product.inputs[operand].IsConstant())
      draft->arrays[operand] = AddConstant(constants[operand]);
  }
  int sum = draft->Add({.kind = Formula::Kind::kMap,
                        .dtype = product.dtype,
                        .operands = {0, 1},
                        .map = [](auto factors) { return factors[0] * factors[1]; }});
  if (loops.size() < group.extents.size()) {
    sum = draft->Add({.kind = Formula::Kind::kReduce,
                      .dtype = product.dtype,
                      .operands = {sum},
                      .per_row = true});
  }
  draft->formula_of[&product] = sum;
  AddStores(*draft, group, loops);
  CheckInside(*draft);
  Append({MakeLoops({std::move(draft->nest)}, code_), draft->arrays}, group.members);
  return true;
}

// Adds the summed axes to the group. The draft has the product as its formula, and the operands as
// its arrays. A constant one has no location yet, and is put in `constants`.
std::optional<Draft> Lowerer::DraftProduct(Group& group, std::array<Tensor, 2>& constants) {
  const Primitive& product = *group.members[0].primitive;
  const Expression& expression = product.expression;
  Labels labels;
  for (const ops::AxisStep& to : group.members[0].result)
    labels.push_back(expression.output[to.axis]);
  for (Label label = 0; label < std::ssize(product.extents); ++label) {
    if (product.extents[label] == 1 || std::ranges::count(labels, label) > 0) continue;
    labels.push_back(label);
    group.extents.push_back(product.extents[label]);
    group.reduced.push_back(true);
  }
  for (Member& member : group.members) {
    member.domain.resize(labels.size());
    member.result.resize(labels.size());
  }
  const auto position = [&](Label label) {
    return std::ranges::find(labels, label) - labels.begin();
  };
  const std::optional<Label> grouped = Widens(product) ? LabelOfWords(product) : std::nullopt;
  if (Widens(product) && !grouped) return std::nullopt;

  Draft draft(group);
  draft.formula_of[&product] = draft.Add({Formula::Kind::kProduct, product.dtype});
  for (size_t operand = 0; operand < 2; ++operand) {
    const Term& input = product.inputs[operand];
    if (input.IsConstant())
      constants[operand] =
          grouped ? WithInnermost(input, AxisOf(product, operand, *grouped)) : input.tensor();
    const Placed placed =
        input.IsConstant() ? Placed{{}, constants[operand].strides} : Locate(input);
    Sizes strides(labels.size());
    for (size_t axis = 0; axis < placed.strides.size(); ++axis) {
      const int64_t own = position(expression.inputs[operand][axis]);
      if (own < std::ssize(labels)) strides[own] += placed.strides[axis];
    }
    draft.arrays.push_back(placed.location);
    draft.nest.AddArray({input.dtype()}, strides);
  }
  if (!grouped) return draft;
  if (!TakeInWords(draft.nest, position(*grouped), TermsInWord(product))) return std::nullopt;
  using value::internal::Op;
  draft.nest.formulas[0].multiply_add = TermsInWord(product) == 2 ? Op::kDotShorts
                                        : ops::Evaluator::Current().multiplies_bytes
                                            ? Op::kDotBytes
                                            : Op::kDotSmallBytes;
  return draft;
}

bool Lowerer::AddTiles(Group group) {
  const Primitive& product = *group.members[0].primitive;
  if (product.inputs.size() != 2) return false;
  AxisOrder loops = RowMajorOrder(group.extents.size());
  std::array<Tensor, 2> constants;
  std::optional<Draft> draft = DraftProduct(group, constants);
  if (!draft) return false;
  const TileOperands operands{{product.inputs[0].IsConstant(), product.inputs[1].IsConstant()},
                              options_.constants->serves_many_shapes()};
  std::optional<RowTile> tile =
      ChooseRowTile(draft->nest, operands, group.members.size() > 1, code_.target);
  if (!tile) return false;
  if (tile->copied) ReadFromCopy(*draft, *tile, product);
  for (int operand = 0; operand < 2; ++operand) {
    if (operands.constant[operand] && operand != tile->shared)
      draft->arrays[operand] = AddConstant(constants[operand]);
  }

  std::rotate(loops.begin() + tile->lane_axis, loops.begin() + tile->lane_axis + 1, loops.end());
  for (const Member& member : std::span(group.members).subspan(1)) AddFormula(*draft, member);
  AddStores(*draft, group, loops);
  CheckInside(*draft, tile->packed ? tile->shared : -1);
  OrderForTiles(draft->nest, *tile);
  if (tile->packed) {
    // The address of a copy may soon be that of another.
    const Tensor& weights = constants[tile->shared];
    if (weights.data != product.inputs[tile->shared].tensor().data) packed_.clear();
    draft->arrays[tile->shared] = Packed(draft->nest, *tile, weights);
  }
  Append({MakeRowTileKernel(std::move(draft->nest), *tile, code_), draft->arrays}, group.members);
  return true;
}

Location Lowerer::Packed(const Nest& nest, const RowTile& tile, const Tensor& weights) {
  const auto [known, is_new] = packed_.try_emplace({weights.data, PackingKey(nest, tile)});
  if (is_new) {
    Tensor packed =
        AllocateLastingTensor(nest.arrays[0].dtype, PackedShape(nest, tile), code_.budget);
    Pack(nest, tile, weights.data, packed.data);
    known->second = AddConstant(std::move(packed));
  }
  return known->second;
}

// Copies the shared operand so that its lanes are neighbours. The copy has only the axes along
// which the operand changes, since the others are the rows for which the tile was chosen.
void Lowerer::ReadFromCopy(Draft& product, const RowTile& tile, const Primitive& reason) {
  std::vector<Nest::Axis>& axes = product.nest.axes;
  AxisOrder copied = RowMajorOrder(axes.size());
  std::erase_if(copied, [&](int axis) { return Same(axes[axis].strides[tile.shared], 0); });
  // The sum follows the other operand's order, and reads the copy straight through.
  std::ranges::stable_sort(copied, {}, [&](int axis) {
    return std::tuple(axis == tile.lane_axis, axes[axis].role == Role::kDepth,
                      -axes[axis].strides[1 - tile.shared].Magnitude());
  });
  const DType dtype = product.nest.arrays[0].dtype;
  Sizes shape;
  Placed source{product.arrays[tile.shared]};
  for (const int axis : copied) {
    shape.push_back(axes[axis].extent);
    source.strides.push_back(axes[axis].strides[tile.shared]);
  }
  const Placed copy = layout_.NewArray(dtype, shape, RowMajorOrder(shape.size()));
  const Primitive whole{.shape = shape};
  const Group group = GroupOf(whole);
  const ops::AxisMap& map = group.members[0].domain;
  Draft draft(group);
  draft.Add({.dtype = dtype,
             .array = draft.AddArray(dtype, source, map),
             .stored_in = draft.AddArray(dtype, copy, map)});
  AddCopies({draft}, reason);
  product.arrays[tile.shared] = copy.location;
  for (size_t i = 0; i < copied.size(); ++i) axes[copied[i]].strides[tile.shared] = copy.strides[i];
}

}  // namespace einloom::model
