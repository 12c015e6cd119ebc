#include "engine/model/lower_terms.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "base/call_scope.h"
#include "engine/exec/dump_program.h"
#include "engine/exec/place_buffers.h"
#include "engine/model/lowerer.h"
#include "engine/model/nested_steps.h"
#include "engine/model/split_contractions.h"
#include "engine/ops/positions.h"
#include "engine/steps/choose_kernel.h"
#include "engine/steps/point.h"
#include "engine/steps/step_exporter.h"

namespace einloom::model {
namespace {

using ops::Primitive;
using ops::Term;
using Buffer = Program::Buffer;
using Formula = Nest::Formula;
using Kind = Primitive::Kind;

constexpr size_t kMostCopiesInKernel = 8;

bool IsDense(const Placed& placed, const Term& term) {
  const Sizes wanted = RowMajorStrides(term.shape());
  for (int axis = 0; axis < term.rank() && term.count() != 0; ++axis) {
    if (term.size(axis) != 1 && !Same(placed.strides[axis], wanted[axis])) return false;
  }
  return true;
}

TableContents ContentsOf(const Primitive& table) {
  using enum TableContents::Kind;
  if (ops::IsPositions(table)) return {kPositions, table.dtype, {ElementCount(table.shape)}};
  return {table.elements.empty() ? kDraw : kSizes, table.dtype, table.elements};
}

// Threads of their own, since workers are for what doesn't wait.
void CompileAll(const std::vector<std::function<void()>>& jobs, int threads) {
  constexpr int64_t kMostThreads = 8;
  std::atomic<size_t> next = 0;
  const auto drain = [&, &context = CurrentContext(), limits = CurrentLimits()] {
    const CallScope scope(context, limits);
    try {
      for (size_t job = next++; job < jobs.size(); job = next++) jobs[job]();
    } catch (...) {
      next = jobs.size();
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (int64_t i = 1; i < std::min({int64_t{threads}, std::ssize(jobs) / 2, kMostThreads}); ++i)
    others.push_back(std::async(std::launch::async, drain));
  drain();
  for (std::future<void>& other : others) other.get();
}

}  // namespace

Lowerer::Lowerer(const ops::Terms& outputs, const LowerOptions& options)
    : options_(options),
      code_{options.services.target,          options.services.budget, options.compiles(),
            options.services.checks_accesses, options.most_fused > 1,  &to_compile_},
      fusion_(Fuse(outputs, options.most_fused)),
      layout_(fusion_, program_) {}

LoweredTerms Lowerer::Run(const ops::Terms& inputs, const ops::Terms& outputs) && {
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    layout_.Set(inputs[i].primitive(),
                {program_.Add({.kind = Buffer::Kind::kInput,
                               .bytes = ByteSize(inputs[i].dtype(), inputs[i].shape()),
                               .position = i}),
                 RowMajorStrides(inputs[i].shape())});
  }
  for (const Group& group : fusion_.groups) WantWords(*group.members[0].primitive);
  for (const Group& group : fusion_.groups) {
    const Primitive& first = *group.members[0].primitive;
    if (first.kind == Kind::kAssemble) {
      AddJoin(first);
    } else if (first.kind == Kind::kOpaque || first.kind == Kind::kRecurrence) {
      AddOpaque(first);
    } else if (first.kind == Kind::kTable) {
      const Placed table =
          layout_.NewArray(first.dtype, first.shape, RowMajorOrder(first.shape.size()));
      Append({MakeFill(first.table, ContentsOf(first)), {layout_.Set(first, table).location}},
             group.members);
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
  CompileAll(to_compile_, code_.target.threads);
  if (Dump* dump = options_.dump)
    dump->text +=
        DumpTerms(inputs, outputs, fusion_, dump->stage) + DumpProgram(program_, dump->stage);
  return {std::move(program_), std::move(results), constant_bytes_};
}

Location Lowerer::AddConstant(Tensor tensor) {
  if (options_.compiles()) tensor = options_.constants->Share(std::move(tensor), constant_bytes_);
  return program_.Add({.kind = Buffer::Kind::kConstant, .constant = std::move(tensor)});
}

Placed Lowerer::Locate(const Term& term) {
  const Primitive& primitive = term.primitive();
  if (const Placed* placed = layout_.Find(primitive)) return *placed;
  if (term.IsConstant()) {
    return layout_.Set(primitive, {AddConstant(term.tensor()), term.tensor().strides});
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
Placed Lowerer::CopyToReshape(const Primitive& reshape, const Placed& source) {
  const Sizes& from = reshape.inputs[0].shape();
  AxisOrder order = RowMajorOrder(reshape.shape.size());
  const double innermost = RowMajorStrides(from)[OrderOf(from, source.strides).back()].Magnitude();
  const Sizes steps = RowMajorStrides(reshape.shape);
  const auto holder = std::find_if(order.begin(), order.end() - 1,
                                   [&](int axis) { return steps[axis].Magnitude() <= innermost; });
  std::rotate(holder, holder + 1, order.end());
  const Sizes wanted = StridesOf(reshape.shape, order);
  if (!options_.compiles() || !ops::ReshapeStrides(reshape.shape, wanted, from))
    order = RowMajorOrder(order.size());
  Placed target = layout_.NewArray(reshape.dtype, reshape.shape, order);
  const Sizes strides =
      ops::ReshapeStrides(reshape.shape, target.strides, from).value_or(RowMajorStrides(from));
  AddCopies({Copy(reshape.inputs[0], {target.location, strides})}, reshape);
  return layout_.Set(reshape, std::move(target));
}

Placed Lowerer::LocateDense(const Term& term) {
  Placed placed = Locate(term);
  return IsDense(placed, term) ? placed : CopyInOrder(term, RowMajorOrder(term.rank()));
}

Placed Lowerer::CopyInOrder(const Term& term, const AxisOrder& order) {
  Placed copy = layout_.NewArray(term.dtype(), term.shape(), order);
  AddCopies({Copy(term, copy)}, term.primitive());
  return copy;
}

// A constant that is the same throughout becomes part of the code.
int Lowerer::AddLoad(Draft& draft, const Term& term, const ops::AxisMap& map) {
  Poll();
  const Primitive& root = RootOf(term);
  if (root.kind == Kind::kConstant &&
      (ElementCount(root.shape) == 1 ||
       (term.IsConstant() &&
        Same(ops::StridesAlong(map, root.tensor.strides), Sizes(map.size()))))) {
    const Tensor literal{term.dtype(), {}, {}, root.tensor.data, root.tensor.owner};
    return draft.Add({.kind = Formula::Kind::kLiteral, .dtype = term.dtype(), .literal = literal});
  }
  return draft.Add(
      {.dtype = term.dtype(), .array = draft.AddArray(term.dtype(), Locate(term), map)});
}

Draft Lowerer::Copy(const Term& term, const Placed& target) {
  const Primitive shape{.shape = term.shape()};
  const Group group = GroupOf(shape);
  Draft draft(group);
  const int load = AddLoad(draft, term, group.members[0].domain);
  draft.nest.formulas[load].stored_in =
      draft.AddArray(term.dtype(), target, group.members[0].domain);
  return draft;
}

// Returns false if plain loops will do.
bool Lowerer::AddTransposingCopy(const Draft& copy, const Primitive& reason) {
  if (IsAhead(options_)) return AddBlockedCopy(copy, reason);
  std::shared_ptr<TunedKernel> kernel = ChooseCopy(copy.nest, code_.target);
  if (!kernel) return false;
  Append({std::move(kernel), copy.arrays}, {{&reason}});
  return true;
}

void Lowerer::AddCopies(std::vector<Draft> copies, const Primitive& reason) {
  std::vector<Nest> nests;
  std::vector<Location> arrays;
  for (Draft& copy : copies) {
    CheckInside(copy);
    if (!AddTransposingCopy(copy, reason)) {
      nests.push_back(std::move(copy.nest));
      arrays.insert(arrays.end(), copy.arrays.begin(), copy.arrays.end());
    }
    const size_t most =
        &copy == &copies.back() ? 1 : std::min(kMostCopiesInKernel, options_.most_fused);
    if (nests.size() >= most)
      Append({MakeLoops(std::exchange(nests, {}), code_), std::exchange(arrays, {})}, {{&reason}});
  }
}

void Lowerer::CheckInside(const Draft& draft, int skipped) const {
  for (int array = 0; array < std::ssize(draft.arrays); ++array) {
    if (array == skipped) continue;
    const auto [shape, strides] = LayoutOf(draft.nest, array);
    layout_.CheckInside({draft.arrays[array], strides}, draft.nest.arrays[array].dtype, shape);
  }
}

// What is interpreted belongs to one node, which the walk names in its errors.
void Lowerer::Append(Step step, const std::vector<Member>& members) {
  Poll();
  for (const Member& member : members) {
    const auto& site = member.primitive->site;
    if (options_.compiles() && site && std::ranges::count(step.sites, site) == 0)
      step.sites.push_back(site);
  }
  program_.steps.push_back(std::move(step));
}

void Lowerer::AddFormula(Draft& draft, const Member& member) {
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
    const Sizes indexed(placed.strides.begin(), placed.strides.begin() + lead);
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

void Lowerer::AddStores(Draft& draft, const Group& group, const AxisOrder& loops) {
  for (const auto& [primitive, domain, result, escapes] : group.members) {
    if (!escapes) continue;
    const Placed& placed =
        layout_.Choose(*primitive, Allowed(OrderThrough(loops, result, primitive->shape)));
    draft.nest.formulas[draft.formula_of.at(primitive)].stored_in =
        draft.AddArray(primitive->dtype, placed, result);
  }
}

// What is interpreted is returned at once, so any other order would only need a copy.
AxisOrder Lowerer::Allowed(const AxisOrder& order) const {
  return options_.compiles() ? order : RowMajorOrder(order.size());
}

// The results take the order of the first input that changes along every axis.
void Lowerer::AddLoops(const Group& group) {
  Draft draft(group);
  for (const Member& member : group.members) AddFormula(draft, member);
  AxisOrder loops = RowMajorOrder(group.extents.size());
  for (int array = 0; array < std::ssize(draft.arrays); ++array) {
    Sizes strides;
    for (const Nest::Axis& axis : draft.nest.axes) strides.push_back(axis.strides[array]);
    if (std::ranges::any_of(strides, [](Size stride) { return Same(stride, 0); })) continue;
    loops = OrderOf(group.extents, strides);
    if (program_.buffers[draft.arrays[array].buffer].kind != Buffer::Kind::kConstant) break;
  }
  AddStores(draft, group, loops);
  CheckInside(draft);
  Append({MakeLoops({std::move(draft.nest)}, code_), draft.arrays}, group.members);
}

void Lowerer::AddJoin(const Primitive& join) {
  const Term& largest = std::ranges::max(join.inputs, {}, [](const Term& part) {
    return std::pair(RootOf(part).kind != Kind::kConstant, part.count().Magnitude());
  });
  layout_.Choose(join, Allowed(OrderOf(largest.shape(), Locate(largest).strides)));
  std::vector<Draft> copies;
  for (size_t i = 0; i < join.inputs.size(); ++i) {
    if (!layout_.IsMadeInPlace(join, i))
      copies.push_back(Copy(join.inputs[i], layout_.PartOf(join, i)));
  }
  AddCopies(std::move(copies), join);
}

void Lowerer::AddOpaque(const Primitive& opaque) {
  std::vector<Location> locations;
  std::vector<OpenArray> arrays;
  for (const Term& input : opaque.inputs) {
    locations.push_back(LocateDense(input).location);
    arrays.push_back({input.dtype(), input.shape()});
  }
  for (const auto& [dtype, shape] : opaque.results) {
    results_[&opaque].push_back(layout_.NewArray(dtype, shape, RowMajorOrder(shape.size())));
    locations.push_back(results_[&opaque].back().location);
    arrays.push_back({dtype, shape});
  }
  Append({OpaqueKernel(opaque, arrays), locations}, {{&opaque}});
}

std::shared_ptr<TunedKernel> Lowerer::OpaqueKernel(const Primitive& opaque,
                                                   const std::vector<OpenArray>& arrays) {
  if (opaque.kind == Kind::kRecurrence) {
    LoweredTerms round = LowerTerms(opaque.round_inputs, opaque.round_outputs, options_);
    constant_bytes_ += round.constant_bytes;
    return MakeRecurrence(opaque, std::move(round));
  }
  const std::string name = opaque.site ? opaque.site->op_type : "body";
  const auto count = std::ssize(opaque.inputs);
  if (opaque.fill && !std::ranges::all_of(arrays, &Sizes::IsFixed, &OpenArray::shape)) {
    const auto fill = [&](const std::vector<value::Value>& all) {
      opaque.fill({all.begin(), all.begin() + count}, {all.begin() + count, all.end()});
    };
    return MakeOpenOpaque(name, fill, arrays, opaque.zeroes_results ? opaque.results.size() : 0,
                          code_);
  }
  std::vector<value::Parameter> inputs;
  std::vector<value::Parameter> results;
  for (const auto& [dtype, shape] : arrays) {
    const bool is_input = std::ssize(inputs) < count;
    (is_input ? inputs : results).push_back({is_input ? "input" : "result", dtype, Shape(shape)});
  }
  return MakeOpaque(name, opaque.opaque, inputs, results, code_);
}

// A whole buffer is handed over as it is.
LoweredTerms::Result Lowerer::AddOutput(const Term& term, int64_t position) {
  if (term.count() == 0)
    return {AddConstant(AllocateTensor(term.dtype(), {0})), {term.dtype(), term.shape()}};
  Placed placed = LocateDense(term);
  const Buffer& buffer = program_.buffers[placed.location.buffer];
  if (buffer.kind == Buffer::Kind::kOutput ||
      (buffer.kind == Buffer::Kind::kWorkspace &&
       !Same(buffer.bytes, ByteSize(term.dtype(), term.shape()))))
    placed = CopyInOrder(term, RowMajorOrder(term.rank()));
  Buffer& whole = program_.buffers[placed.location.buffer];
  if (whole.kind == Buffer::Kind::kWorkspace)
    whole = {Buffer::Kind::kOutput, whole.bytes, position};
  return {placed.location, {term.dtype(), term.shape()}};
}

LoweredTerms LowerTerms(const ops::Terms& inputs, const ops::Terms& outputs,
                        const LowerOptions& options) {
  const ops::Terms split =
      IsAhead(options) ? SplitContractions(outputs, options.services) : outputs;
  for (LowerOptions tried = options;; tried.most_fused /= 4) {
    try {
      return Lowerer(split, tried).Run(inputs, split);
    } catch (const FusedTooMuch&) {
      continue;
    }
  }
}

}  // namespace einloom::model
