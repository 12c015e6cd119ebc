#include "engine/model/lower_terms.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "base/call_scope.h"
#include "engine/contract/prepared_call.h"
#include "engine/einsum/parts.h"
#include "engine/exec/dump_program.h"
#include "engine/exec/place_buffers.h"
#include "engine/model/fusion.h"
#include "engine/model/layout.h"
#include "engine/steps/choose_kernel.h"
#include "engine/steps/point.h"

namespace einloom::model {
namespace {

using ops::Primitive;
using ops::Term;
using Buffer = Program::Buffer;
using Formula = Nest::Formula;
using Kind = Primitive::Kind;

constexpr size_t kMostCopiesInKernel = 8;

// A kernel that is being put together.
struct Draft {
  explicit Draft(const Group& group) {
    for (size_t axis = 0; axis < group.extents.size(); ++axis) {
      nest.axes.push_back({group.extents[axis], group.reduced[axis] ? Role::kDepth : Role::kBatch});
    }
  }

  int AddArray(DType dtype, const Placed& placed, const ops::AxisMap& map) {
    arrays.push_back(placed.location);
    return nest.AddArray({dtype}, ops::StridesAlong(map, placed.strides));
  }

  int Add(Formula formula) {
    nest.formulas.push_back(std::move(formula));
    return static_cast<int>(nest.formulas.size()) - 1;
  }

  Nest nest;
  std::vector<Location> arrays;
  std::unordered_map<const Primitive*, int> formula_of;
};

// `labels` has one for each of the group's axes.
Draft DraftProduct(const Group& group, const Labels& labels,
                   const std::array<Placed, 2>& operands) {
  const Primitive& product = *group.members[0].primitive;
  Draft draft(group);
  for (size_t operand = 0; operand < 2; ++operand) {
    const Placed& placed = operands[operand];
    Strides strides(labels.size());
    for (size_t axis = 0; axis < placed.strides.size(); ++axis) {
      const auto label = std::ranges::find(labels, product.expression.inputs[operand][axis]);
      if (label != labels.end()) strides[label - labels.begin()] += placed.strides[axis];
    }
    draft.arrays.push_back(placed.location);
    draft.nest.AddArray({product.dtype}, strides);
  }
  return draft;
}

bool IsDense(const Placed& placed, const Term& term) {
  return IsRowMajor({term.dtype(), term.shape(), placed.strides});
}

class Lowerer {
 public:
  Lowerer(const ops::Terms& outputs, const LowerOptions& options)
      : options_(options),
        code_{options.services.target, options.services.budget, options.compiles(),
              options.services.checks_accesses, options.most_fused > 1},
        fusion_(Fuse(outputs, options.most_fused)),
        layout_(fusion_, program_) {}

  LoweredTerms Run(const ops::Terms& inputs, const ops::Terms& outputs) && {
    for (int64_t i = 0; i < std::ssize(inputs); ++i) {
      layout_.Set(inputs[i].primitive(),
                  {program_.Add({.kind = Buffer::Kind::kInput,
                                 .bytes = ByteSize(inputs[i].dtype(), inputs[i].shape()),
                                 .position = i}),
                   RowMajorStrides(inputs[i].shape())});
    }
    for (const Group& group : fusion_.groups) {
      const Primitive& first = *group.members[0].primitive;
      if (first.kind == Kind::kAssemble) {
        AddJoin(first);
      } else if (first.kind == Kind::kOpaque) {
        AddOpaque(first);
      } else if (first.kind == Kind::kContract) {
        AddProduct(group);
      } else if (first.kind != Kind::kResult) {
        AddLoops(group);
      }
    }
    std::vector<LoweredTerms::Result> results;
    results.reserve(outputs.size());
    for (const Term& output : outputs) results.push_back(AddOutput(output, std::ssize(results)));
    PlaceBuffers(program_, code_.target.threads);
    if (Dump* dump = options_.dump)
      dump->text +=
          DumpTerms(inputs, outputs, fusion_, dump->stage) + DumpProgram(program_, dump->stage);
    return {std::move(program_), std::move(results)};
  }

 private:
  Placed Locate(const Term& term) {
    const Primitive& primitive = term.primitive();
    if (const Placed* placed = layout_.Find(primitive)) return *placed;
    if (term.IsConstant()) {
      return layout_.Set(
          primitive, {program_.Add({.kind = Buffer::Kind::kConstant, .constant = term.tensor()}),
                      term.tensor().strides});
    }
    if (primitive.kind == Kind::kResult)
      return results_.at(&primitive.inputs[0].primitive())[primitive.result];
    const Term& source = primitive.inputs[0];
    Placed placed = Locate(source);
    if (primitive.kind == Kind::kView) {
      placed.location.offset +=
          ops::OffsetOf(primitive.origins[0], placed.strides) * ElementSize(term.dtype());
      return {placed.location, ops::StridesAlong(primitive.axes, placed.strides)};
    }
    if (auto strides = ops::ReshapeStrides(source.shape(), placed.strides, term.shape()))
      return {placed.location, *std::move(strides)};
    return CopyToReshape(primitive, placed);
  }

  // If it only joins axes, the one that was innermost stays so.
  Placed CopyToReshape(const Primitive& reshape, const Placed& source) {
    const Shape& from = reshape.inputs[0].shape();
    AxisOrder order = RowMajorOrder(reshape.shape.size());
    const int64_t innermost = RowMajorStrides(from)[OrderOf(from, source.strides).back()];
    const Strides steps = RowMajorStrides(reshape.shape);
    const auto holder =
        std::ranges::find_if(order, [&](int axis) { return steps[axis] <= innermost; });
    std::rotate(holder, holder + 1, order.end());
    const Strides wanted = value::MemoryLayout::Ordered(reshape.shape, order).strides();
    if (!options_.compiles() || !ops::ReshapeStrides(reshape.shape, wanted, from))
      order = RowMajorOrder(order.size());
    Placed target = layout_.NewArray(reshape.dtype, reshape.shape, order);
    const Strides strides =
        ops::ReshapeStrides(reshape.shape, target.strides, from).value_or(Strides());
    AddCopies({Copy(reshape.inputs[0], {target.location, strides})}, reshape);
    return layout_.Set(reshape, std::move(target));
  }

  Placed LocateDense(const Term& term) {
    Placed placed = Locate(term);
    return IsDense(placed, term) ? placed : CopyInOrder(term, RowMajorOrder(term.rank()));
  }

  Placed CopyInOrder(const Term& term, const AxisOrder& order) {
    Placed copy = layout_.NewArray(term.dtype(), term.shape(), order);
    AddCopies({Copy(term, copy)}, term.primitive());
    return copy;
  }

  // A constant that is the same throughout becomes part of the code.
  int AddLoad(Draft& draft, const Term& term, const ops::AxisMap& map) {
    Poll();
    if (term.IsConstant() &&
        std::ranges::all_of(ops::StridesAlong(map, term.tensor().strides), std::logical_not())) {
      const Tensor literal{term.dtype(), {}, {}, term.tensor().data, term.tensor().owner};
      return draft.Add(
          {.kind = Formula::Kind::kLiteral, .dtype = term.dtype(), .literal = literal});
    }
    return draft.Add(
        {.dtype = term.dtype(), .array = draft.AddArray(term.dtype(), Locate(term), map)});
  }

  Draft Copy(const Term& term, const Placed& target) {
    const Primitive shape{.shape = term.shape()};
    const Group group = GroupOf(shape);
    Draft draft(group);
    const int load = AddLoad(draft, term, group.members[0].domain);
    draft.nest.formulas[load].stored_in =
        draft.AddArray(term.dtype(), target, group.members[0].domain);
    return draft;
  }

  void AddCopies(std::vector<Draft> copies, const Primitive& reason) {
    std::vector<Nest> nests;
    std::vector<Location> arrays;
    for (Draft& copy : copies) {
      CheckInside(copy);
      if (auto kernel = ChooseCopy(copy.nest, code_.target)) {
        Append({std::move(kernel), copy.arrays}, {{&reason}});
      } else {
        nests.push_back(std::move(copy.nest));
        arrays.insert(arrays.end(), copy.arrays.begin(), copy.arrays.end());
      }
      const size_t most =
          &copy == &copies.back() ? 1 : std::min(kMostCopiesInKernel, options_.most_fused);
      if (nests.size() >= most)
        Append({MakeLoops(std::exchange(nests, {}), code_), std::exchange(arrays, {})},
               {{&reason}});
    }
  }

  void CheckInside(const Draft& draft) const {
    for (int array = 0; array < std::ssize(draft.arrays); ++array) {
      const value::Parameter read = ParameterOf(draft.nest, array);
      layout_.CheckInside({draft.arrays[array], read.layout.strides()}, read.dtype,
                          read.layout.shape());
    }
  }

  // What is interpreted belongs to one node, which the walk names in its errors.
  void Append(Step step, const std::vector<Member>& members) {
    Poll();
    for (const Member& member : members) {
      const auto& site = member.primitive->site;
      if (options_.compiles() && site && std::ranges::count(step.sites, site) == 0)
        step.sites.push_back(site);
    }
    program_.steps.push_back(std::move(step));
  }

  void AddFormula(Draft& draft, const Member& member) {
    const Primitive& primitive = *member.primitive;
    Formula formula{
        .kind = primitive.kind == Kind::kMap ? Formula::Kind::kMap : Formula::Kind::kReduce,
        .dtype = primitive.dtype,
        .per_row = std::ranges::count(member.result, ops::AxisStep()) > 0,
        .map = primitive.map,
        .reduction = primitive.reduction};
    std::span inputs = primitive.inputs;
    if (primitive.kind == Kind::kGather) {
      const Term& source = inputs[0];
      inputs = inputs.subspan(1);
      Placed placed = Locate(source);
      const auto lead = std::ssize(inputs);
      const Strides indexed(placed.strides.begin(), placed.strides.begin() + lead);
      placed.strides.erase(placed.strides.begin(), placed.strides.begin() + lead);
      formula.kind = Formula::Kind::kLoad;
      formula.array = draft.AddArray(primitive.dtype, placed, member.domain);
      draft.nest.arrays.back() = {
          primitive.dtype, {source.shape().begin(), source.shape().begin() + lead}, indexed};
    }
    for (const Term& input : inputs) {
      const auto found = draft.formula_of.find(&RootOf(input));
      formula.operands.push_back(
          found != draft.formula_of.end() ? found->second : AddLoad(draft, input, member.domain));
    }
    draft.formula_of[&primitive] = draft.Add(std::move(formula));
  }

  void AddStores(Draft& draft, const Group& group, const AxisOrder& loops) {
    for (const auto& [primitive, domain, result, escapes] : group.members) {
      if (!escapes) continue;
      const Placed& placed =
          layout_.Choose(*primitive, Allowed(OrderThrough(loops, result, primitive->shape)));
      draft.nest.formulas[draft.formula_of.at(primitive)].stored_in =
          draft.AddArray(primitive->dtype, placed, result);
    }
  }

  // What is interpreted is returned at once, so any other order would only need a copy.
  AxisOrder Allowed(const AxisOrder& order) const {
    return options_.compiles() ? order : RowMajorOrder(order.size());
  }

  // The results take the order of the first input that changes along every axis.
  void AddLoops(const Group& group) {
    Draft draft(group);
    for (const Member& member : group.members) AddFormula(draft, member);
    AxisOrder loops = RowMajorOrder(group.extents.size());
    for (int array = 0; array < std::ssize(draft.arrays); ++array) {
      Strides strides;
      for (const Nest::Axis& axis : draft.nest.axes) strides.push_back(axis.strides[array]);
      if (std::ranges::count(strides, 0) > 0) continue;
      loops = OrderOf(group.extents, strides);
      if (program_.buffers[draft.arrays[array].buffer].kind != Buffer::Kind::kConstant) break;
    }
    AddStores(draft, group, loops);
    CheckInside(draft);
    Append({MakeLoops({std::move(draft.nest)}, code_), draft.arrays}, group.members);
  }

  void AddProduct(Group group) {
    if (options_.compiles() && AddTiles(group)) return;
    AddContraction(*group.members[0].primitive);
    group.members.erase(group.members.begin());
    if (!group.members.empty()) AddLoops(group);
  }

  // It is lowered as an einsum is, and its steps become this program's.
  void AddContraction(const Primitive& product) {
    const Expression& expression = product.expression;
    std::vector<Location> arrays;
    ContractRequest request{.subscripts = SubscriptsOf(expression)};
    for (const Term& input : product.inputs) {
      const Placed placed = Locate(input);
      layout_.CheckInside(placed, product.dtype, input.shape());
      arrays.push_back(placed.location);
      request.operands.push_back({{product.dtype, input.shape(), placed.strides}});
    }

    // A pair needs no plan, and may write its part of a join.
    const bool is_pair = product.inputs.size() == 2;
    const Placed& result =
        is_pair ? layout_.Choose(product,
                                 Allowed(OrderOf(product.shape, RowMajorStrides(product.shape))))
                : layout_.Set(product, layout_.NewArray(product.dtype, product.shape,
                                                        RowMajorOrder(product.shape.size())));
    layout_.CheckInside(result, product.dtype, product.shape);
    PreparedCall call;
    if (is_pair) {
      CallLayout layout{.compute_dtype = product.dtype,
                        .result_dtype = product.dtype,
                        .result_strides = result.strides};
      for (const Operand& operand : request.operands)
        layout.operands.push_back({product.dtype, operand.tensor.strides});
      call = PrepareCall(expression, {{{0, 1}}}, layout, code_.target);
    } else {
      call = PrepareCall(request, false, false, options_.services.find_plan, code_.target,
                         *code_.budget);
    }

    if (call.sliced) {
      arrays.insert(arrays.end(), {program_.Add({.bytes = call.sliced->bytes}), result.location});
      return Append({MakeSlicesKernel(*std::move(call.sliced)), arrays}, {{&product}});
    }
    std::vector<Location> buffers;
    for (const Buffer& buffer : call.program.buffers) {
      buffers.push_back(buffer.kind == Buffer::Kind::kInput    ? arrays[buffer.position]
                        : buffer.kind == Buffer::Kind::kOutput ? result.location
                                                               : program_.Add(buffer));
    }
    for (Step& step : call.program.steps) {
      for (Location& array : step.arrays)
        array = {buffers[array.buffer].buffer, buffers[array.buffer].offset + array.offset};
      Append(std::move(step), {{&product}});
    }
  }

  bool AddTiles(Group group) {
    const Primitive& product = *group.members[0].primitive;
    if (product.inputs.size() != 2) return false;
    const Expression& expression = product.expression;
    Labels labels;
    for (const ops::AxisStep& to : group.members[0].result)
      labels.push_back(expression.output[to.axis]);
    for (Label label = 0; label < std::ssize(expression.extents); ++label) {
      if (expression.extents[label] == 1 || std::ranges::count(labels, label) > 0) continue;
      labels.push_back(label);
      group.extents.push_back(expression.extents[label]);
      group.reduced.push_back(true);
    }
    Draft draft =
        DraftProduct(group, labels, {Locate(product.inputs[0]), Locate(product.inputs[1])});
    std::optional<RowTile> tile =
        ChooseRowTile(draft.nest, {product.inputs[0].IsConstant(), product.inputs[1].IsConstant()},
                      group.members.size() > 1, code_.target);
    if (!tile) return false;
    if (tile->copied) ReadFromCopy(draft, *tile, product);

    AxisOrder loops = RowMajorOrder(group.members[0].result.size());
    std::rotate(loops.begin() + tile->lane_axis, loops.begin() + tile->lane_axis + 1, loops.end());
    for (Member& member : group.members) {
      member.domain.resize(labels.size());
      member.result.resize(labels.size());
    }
    draft.formula_of[&product] = draft.Add({Formula::Kind::kProduct, product.dtype});
    for (const Member& member : std::span(group.members).subspan(1)) AddFormula(draft, member);
    AddStores(draft, group, loops);
    CheckInside(draft);
    OrderForTiles(draft.nest, *tile);
    if (tile->packed) {
      const Tensor& weights = product.inputs[tile->shared].tensor();
      draft.arrays[tile->shared] =
          program_.Add({.kind = Buffer::Kind::kConstant,
                        .constant = options_.weights->Get(draft.nest, *tile, weights,
                                                          options_.services.budget)});
    }
    Append({MakeRowTileKernel(std::move(draft.nest), *tile, code_), draft.arrays}, group.members);
    return true;
  }

  // Copies the shared operand so that its lanes are neighbours. The copy has only the axes along
  // which the operand changes, since the others are the rows for which the tile was chosen.
  void ReadFromCopy(Draft& product, const RowTile& tile, const Primitive& reason) {
    std::vector<Nest::Axis>& axes = product.nest.axes;
    AxisOrder copied = RowMajorOrder(axes.size());
    std::erase_if(copied, [&](int axis) { return axes[axis].strides[tile.shared] == 0; });
    // The sum follows the other operand's order, and reads the copy straight through.
    std::ranges::stable_sort(copied, {}, [&](int axis) {
      return std::tuple(axis == tile.lane_axis, axes[axis].role == Role::kDepth,
                        -std::abs(axes[axis].strides[1 - tile.shared]));
    });
    Shape shape;
    Placed source{product.arrays[tile.shared]};
    for (const int axis : copied) {
      shape.push_back(axes[axis].extent);
      source.strides.push_back(axes[axis].strides[tile.shared]);
    }
    const Placed copy = layout_.NewArray(reason.dtype, shape, RowMajorOrder(shape.size()));
    const Primitive whole{.shape = shape};
    const Group group = GroupOf(whole);
    const ops::AxisMap& map = group.members[0].domain;
    Draft draft(group);
    draft.Add({.dtype = reason.dtype,
               .array = draft.AddArray(reason.dtype, source, map),
               .stored_in = draft.AddArray(reason.dtype, copy, map)});
    AddCopies({draft}, reason);
    product.arrays[tile.shared] = copy.location;
    for (size_t i = 0; i < copied.size(); ++i)
      axes[copied[i]].strides[tile.shared] = copy.strides[i];
  }

  void AddJoin(const Primitive& join) {
    const Term& largest = std::ranges::max(join.inputs, {}, [](const Term& part) {
      return std::pair(!part.IsConstant(), part.count());
    });
    layout_.Choose(join, Allowed(OrderOf(largest.shape(), Locate(largest).strides)));
    std::vector<Draft> copies;
    for (size_t i = 0; i < join.inputs.size(); ++i) {
      if (!layout_.IsMadeInPlace(join, i))
        copies.push_back(Copy(join.inputs[i], layout_.PartOf(join, i)));
    }
    AddCopies(std::move(copies), join);
  }

  void AddOpaque(const Primitive& opaque) {
    std::vector<Location> arrays;
    std::vector<value::Parameter> inputs;
    std::vector<value::Parameter> results;
    for (const Term& input : opaque.inputs) {
      arrays.push_back(LocateDense(input).location);
      inputs.push_back({"input", input.dtype(), input.shape()});
    }
    for (const auto& [dtype, shape] : opaque.results) {
      results_[&opaque].push_back(layout_.NewArray(dtype, shape, RowMajorOrder(shape.size())));
      arrays.push_back(results_[&opaque].back().location);
      results.push_back({"result", dtype, shape});
    }
    const std::string name = opaque.site ? opaque.site->op_type : "body";
    Append({MakeOpaque(name, opaque.opaque, inputs, results, code_), arrays}, {{&opaque}});
  }

  // A whole buffer is handed over as it is.
  LoweredTerms::Result AddOutput(const Term& term, int64_t position) {
    Placed placed = LocateDense(term);
    const Buffer& buffer = program_.buffers[placed.location.buffer];
    if (buffer.kind == Buffer::Kind::kOutput ||
        (buffer.kind == Buffer::Kind::kWorkspace &&
         buffer.bytes != ByteSize(term.dtype(), term.shape())))
      placed = CopyInOrder(term, RowMajorOrder(term.rank()));
    Buffer& whole = program_.buffers[placed.location.buffer];
    if (whole.kind == Buffer::Kind::kWorkspace)
      whole = {Buffer::Kind::kOutput, whole.bytes, position};
    return {placed.location, {term.dtype(), term.shape()}};
  }

  const LowerOptions& options_;
  const CodeOptions code_;
  Fusion fusion_;
  Program program_;
  Layout layout_;
  std::unordered_map<const Primitive*, std::vector<Placed>> results_;  // Of opaque kernels.
};

}  // namespace

LoweredTerms LowerTerms(const ops::Terms& inputs, const ops::Terms& outputs,
                        const LowerOptions& options) {
  for (LowerOptions tried = options;; tried.most_fused /= 4) {
    try {
      return Lowerer(outputs, tried).Run(inputs, outputs);
    } catch (const FusedTooMuch&) {
      continue;
    }
  }
}

}  // namespace einloom::model
