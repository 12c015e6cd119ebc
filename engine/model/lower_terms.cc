#include "engine/model/lower_terms.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "base/call_scope.h"
#include "engine/model/layout.h"

namespace einloom::model {
namespace {

using ops::Primitive;
using ops::Term;
using Buffer = Executable::Buffer;
using Formula = Nest::Formula;
using Kind = Primitive::Kind;

constexpr size_t kMostCopiesInKernel = 8;

// A kernel that is being put together.
struct Draft {
  explicit Draft(const Group& group) {
    for (size_t axis = 0; axis < group.extents.size(); ++axis) {
      nest.axes.push_back(
          {group.extents[axis], group.reduced[axis] ? Nest::Role::kReduced : Nest::Role::kKept});
    }
  }

  int AddArray(DType dtype, const Placed& placed, const ops::AxisMap& map) {
    addresses.push_back(placed.address);
    return nest.AddArray({dtype}, ops::StridesAlong(map, placed.strides));
  }

  int Add(Formula formula) {
    nest.formulas.push_back(std::move(formula));
    return static_cast<int>(nest.formulas.size()) - 1;
  }

  Nest nest;
  std::vector<Executable::Address> addresses;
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
    draft.addresses.push_back(placed.address);
    draft.nest.AddArray({product.dtype}, strides);
  }
  return draft;
}

bool IsDense(const Placed& placed, const Term& term) {
  return IsRowMajor({term.dtype(), term.shape(), placed.strides});
}

class Scheduler {
 public:
  Scheduler(const ops::Terms& outputs, const KernelOptions& options)
      : options_(options),
        fusion_(Fuse(outputs, options.most_fused, options.context)),
        placement_(fusion_, executable_) {}

  Executable Run(const ops::Terms& inputs, const ops::Terms& outputs) && {
    for (int64_t i = 0; i < std::ssize(inputs); ++i) {
      placement_.Set(inputs[i].primitive(),
                     {placement_.AddBuffer({.kind = Buffer::Kind::kInput,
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
    for (const Term& output : outputs) AddOutput(output);
    executable_.PlanMemory();
    executable_.names_nodes = options_.compiles();
    return std::move(executable_);
  }

 private:
  Placed Locate(const Term& term) {
    const Primitive& primitive = term.primitive();
    if (const Placed* placed = placement_.Find(primitive)) return *placed;
    if (term.IsConstant()) {
      return placement_.Set(
          primitive,
          {placement_.AddBuffer({.kind = Buffer::Kind::kConstant, .constant = term.tensor()}),
           term.tensor().strides});
    }
    if (primitive.kind == Kind::kResult)
      return results_.at(&primitive.inputs[0].primitive())[primitive.result];
    const Term& source = primitive.inputs[0];
    Placed placed = Locate(source);
    if (primitive.kind == Kind::kView) {
      placed.address.offset +=
          ops::OffsetOf(primitive.origins[0], placed.strides) * ElementSize(term.dtype());
      return {placed.address, ops::StridesAlong(primitive.axes, placed.strides)};
    }
    if (auto strides = ops::ReshapeStrides(source.shape(), placed.strides, term.shape()))
      return {placed.address, *std::move(strides)};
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
    Placed target = placement_.NewArray(reshape.dtype, reshape.shape, order);
    const Strides strides =
        ops::ReshapeStrides(reshape.shape, target.strides, from).value_or(Strides());
    AddCopies({Copy(reshape.inputs[0], {target.address, strides})}, reshape);
    return placement_.Set(reshape, std::move(target));
  }

  Placed LocateDense(const Term& term) {
    Placed placed = Locate(term);
    return IsDense(placed, term) ? placed : CopyInOrder(term, RowMajorOrder(term.rank()));
  }

  Placed CopyInOrder(const Term& term, const AxisOrder& order) {
    Placed copy = placement_.NewArray(term.dtype(), term.shape(), order);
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
    const size_t most = std::min(kMostCopiesInKernel, options_.most_fused);
    for (size_t first = 0; first < copies.size(); first += most) {
      Executable::Kernel kernel;
      std::vector<Nest> nests;
      for (size_t i = first; i < std::min(first + most, copies.size()); ++i) {
        CheckInside(copies[i]);
        nests.push_back(std::move(copies[i].nest));
        std::ranges::copy(copies[i].addresses, std::back_inserter(kernel.addresses));
      }
      kernel.run = MakeLoops(std::move(nests), options_);
      Append(std::move(kernel), {{&reason}});
    }
  }

  void CheckInside(const Draft& draft) const {
    for (int array = 0; array < std::ssize(draft.addresses); ++array) {
      const value::Parameter read = draft.nest.ParameterOf(array);
      placement_.CheckInside({draft.addresses[array], read.layout.strides()}, read.dtype,
                             read.layout.shape());
    }
  }

  void Append(Executable::Kernel kernel, const std::vector<Member>& members) {
    Poll();
    for (const Member& member : members) {
      const auto& site = member.primitive->site;
      if (site && std::ranges::count(kernel.sites, site) == 0) kernel.sites.push_back(site);
    }
    executable_.kernels.push_back(std::move(kernel));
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
          placement_.Choose(*primitive, Allowed(OrderThrough(loops, result, primitive->shape)));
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
    for (int array = 0; array < std::ssize(draft.addresses); ++array) {
      Strides strides;
      for (const Nest::Axis& axis : draft.nest.axes) strides.push_back(axis.strides[array]);
      if (std::ranges::count(strides, 0) > 0) continue;
      loops = OrderOf(group.extents, strides);
      if (executable_.buffers[draft.addresses[array].buffer].kind != Buffer::Kind::kConstant) break;
    }
    AddStores(draft, group, loops);
    CheckInside(draft);
    Append({MakeLoops({std::move(draft.nest)}, options_), draft.addresses}, group.members);
  }

  void AddProduct(Group group) {
    if (options_.compiles() && AddTiles(group)) return;
    const Primitive& product = *group.members[0].primitive;
    Executable::Kernel kernel;
    std::vector<Strides> strides;
    const auto add = [&](const Placed& placed, const Shape& shape) {
      placement_.CheckInside(placed, product.dtype, shape);
      kernel.addresses.push_back(placed.address);
      strides.push_back(placed.strides);
    };
    for (const Term& input : product.inputs) add(Locate(input), input.shape());
    add(placement_.Choose(product, Allowed(OrderOf(product.shape, RowMajorStrides(product.shape)))),
        product.shape);
    kernel.run = MakeContraction(product, strides, options_);
    Append(std::move(kernel), {group.members[0]});
    group.members.erase(group.members.begin());
    if (!group.members.empty()) AddLoops(group);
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
    std::optional<TilePlan> plan =
        ChooseTiles(draft.nest, {product.inputs[0].IsConstant(), product.inputs[1].IsConstant()},
                    options_.services.target);
    if (!plan) return false;
    if (plan->copied) ReadFromCopy(draft, *plan, product);

    AxisOrder loops = RowMajorOrder(group.members[0].result.size());
    std::rotate(loops.begin() + plan->lane_axis, loops.begin() + plan->lane_axis + 1, loops.end());
    for (Member& member : group.members) {
      member.domain.resize(labels.size());
      member.result.resize(labels.size());
    }
    draft.formula_of[&product] = draft.Add({Formula::Kind::kProduct, product.dtype});
    for (const Member& member : std::span(group.members).subspan(1)) AddFormula(draft, member);
    AddStores(draft, group, loops);
    CheckInside(draft);
    OrderForTiles(draft.nest, *plan);
    if (plan->packed) {
      const Tensor& weights = product.inputs[plan->shared].tensor();
      draft.addresses[plan->shared] =
          placement_.AddBuffer({.kind = Buffer::Kind::kConstant,
                                .constant = options_.weights->Get(draft.nest, *plan, weights,
                                                                  options_.services.budget)});
    }
    Append({MakeTiles(std::move(draft.nest), *plan, options_), draft.addresses}, group.members);
    return true;
  }

  // Copies the shared operand so that its lanes are neighbours. The copy has only the axes along
  // which the operand changes, since the others are the rows for which the tile was chosen.
  void ReadFromCopy(Draft& product, const TilePlan& plan, const Primitive& reason) {
    std::vector<Nest::Axis>& axes = product.nest.axes;
    AxisOrder copied = RowMajorOrder(axes.size());
    std::erase_if(copied, [&](int axis) { return axes[axis].strides[plan.shared] == 0; });
    // The sum follows the other operand's order, and reads the copy straight through.
    std::ranges::stable_sort(copied, {}, [&](int axis) {
      return std::tuple(axis == plan.lane_axis, axes[axis].role,
                        -std::abs(axes[axis].strides[1 - plan.shared]));
    });
    Shape shape;
    Placed source{product.addresses[plan.shared]};
    for (const int axis : copied) {
      shape.push_back(axes[axis].extent);
      source.strides.push_back(axes[axis].strides[plan.shared]);
    }
    const Placed copy = placement_.NewArray(reason.dtype, shape, RowMajorOrder(shape.size()));
    const Primitive whole{.shape = shape};
    const Group group = GroupOf(whole);
    const ops::AxisMap& map = group.members[0].domain;
    Draft draft(group);
    draft.Add({.dtype = reason.dtype,
               .array = draft.AddArray(reason.dtype, source, map),
               .stored_in = draft.AddArray(reason.dtype, copy, map)});
    AddCopies({draft}, reason);
    product.addresses[plan.shared] = copy.address;
    for (size_t i = 0; i < copied.size(); ++i)
      axes[copied[i]].strides[plan.shared] = copy.strides[i];
  }

  void AddJoin(const Primitive& join) {
    const Term& largest = std::ranges::max(join.inputs, {}, [](const Term& part) {
      return std::pair(!part.IsConstant(), part.count());
    });
    placement_.Choose(join, Allowed(OrderOf(largest.shape(), Locate(largest).strides)));
    std::vector<Draft> copies;
    for (size_t i = 0; i < join.inputs.size(); ++i) {
      if (!placement_.IsMadeInPlace(join, i))
        copies.push_back(Copy(join.inputs[i], placement_.PartOf(join, i)));
    }
    AddCopies(std::move(copies), join);
  }

  void AddOpaque(const Primitive& opaque) {
    Executable::Kernel kernel{MakeOpaque(opaque, options_)};
    for (const Term& input : opaque.inputs) kernel.addresses.push_back(LocateDense(input).address);
    for (const auto& [dtype, shape] : opaque.results) {
      results_[&opaque].push_back(placement_.NewArray(dtype, shape, RowMajorOrder(shape.size())));
      kernel.addresses.push_back(results_[&opaque].back().address);
    }
    Append(std::move(kernel), {{&opaque}});
  }

  // A whole buffer is handed over as it is.
  void AddOutput(const Term& term) {
    Placed placed = LocateDense(term);
    const Buffer& buffer = executable_.buffers[placed.address.buffer];
    if (buffer.kind == Buffer::Kind::kOutput ||
        (buffer.kind == Buffer::Kind::kWorkspace &&
         buffer.bytes != ByteSize(term.dtype(), term.shape())))
      placed = CopyInOrder(term, RowMajorOrder(term.rank()));
    Buffer::Kind& kind = executable_.buffers[placed.address.buffer].kind;
    if (kind == Buffer::Kind::kWorkspace) kind = Buffer::Kind::kOutput;
    executable_.outputs.push_back({placed.address, {term.dtype(), term.shape()}});
  }

  const KernelOptions& options_;
  Fusion fusion_;
  Executable executable_;
  Placement placement_;
  std::unordered_map<const Primitive*, std::vector<Placed>> results_;  // Of opaque kernels.
};

}  // namespace

Executable LowerTerms(const ops::Terms& inputs, const ops::Terms& outputs,
                         const KernelOptions& options) {
  for (KernelOptions tried = options;; tried.most_fused /= 4) {
    try {
      return Scheduler(outputs, tried).Run(inputs, outputs);
    } catch (const FusedTooMuch&) {
      continue;
    }
  }
}

}  // namespace einloom::model
