#include "engine/ranges/graph_bounds.h"

#include <algorithm>
#include <cmath>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/model/folder.h"
#include "engine/model/walk.h"
#include "engine/ranges/walk/bound_loop.h"
#include "engine/ranges/walk/bound_node.h"
#include "engine/ranges/walk/masks.h"

namespace einloom::ranges {
namespace {

using model::Body;
using model::kLeftOut;
using model::TensorId;

// The nodes that the bodies of all loops may add up to while they are unrolled.
constexpr double kMostUnrolledNodes = 20'000;
// Running a node's rule and its definition costs as much as so many blocks.
constexpr double kWorkOfNode = 300;

// Far above the values of a working model, and below the root of the type's limit.
bool IsHuge(const Value& value) {
  const DType dtype = value.type.dtype.value_or(DType::kFloat64);
  return value.hulls &&
         (*value.hulls)[kUnspoiltRuns].Magnitude() > std::pow(FormatOf(dtype).most, 0.4);
}

// NOLINTBEGIN(misc-no-recursion): graphs nest no deeper than graph::kMaxNesting.
class Walker {
 public:
  Walker(const peer::Neighbours& neighbours, int64_t max_blocks, const model::Services& services,
         OpenSizes& sizes)
      : services_(services),
        terms_(max_blocks, *services.budget, sizes),
        maker_(terms_, max_blocks),
        ledger_(maker_),
        around_{neighbours, values_, maker_, max_blocks} {}

  GraphBounds Walk(const Body& body, const std::map<std::string, AbstractTensor>& inputs) {
    Enter(body);
    for (const graph::TensorInfo& input : body.graph->inputs) {
      const TensorId id = body.names.at(input.name);
      if (const auto given = inputs.find(input.name); given != inputs.end()) {
        const Sizes* open = terms_.sizes().ShapeOfInput(input.name);
        const AbstractTensor& x = given->second;
        values_[id] = maker_.Of(terms_.Given(x, x, open != nullptr ? *open : Sizes(x.shape)));
        ledger_.RecordSource(input.name, values_[id]);
      } else if (!values_.contains(id)) {
        Refuse("the input '{}' has no range", input.name);
      }
    }
    for (const model::Op& op : body.ops) {
      outer_ = op.node - body.graph->nodes.data();
      Visit(op, body, true);
    }
    const Values outputs = OutputsOf(body);
    for (const Value& output : outputs) {
      const Interval hull = maker_.HullsOf(output)[kAllRuns];
      if (!ledger_.HasSuspects() && (hull.nan || hull.above))
        ledger_.AccuseSource(output, hull.nan ? kNanGiven : kInfinityGiven);
    }

    GraphBounds bounds{.suspects = std::move(ledger_).Finish(outputs)};
    const auto report = [&](const std::string& name, bool is_output) {
      const Value& value = values_.at(body.names.at(name));
      const Hulls hulls = maker_.HullsOf(value);
      TensorBounds& tensor = bounds.tensors[name];
      tensor = {value.type.dtype, hulls[kAllRuns], {}, value.IsConstant(), hulls[kUnspoiltRuns]};
      if (value.term && value.term.shape().IsFixed() && (is_output || !tensor.constant))
        tensor.blocks = terms_.Blocks(value.term, kAllRuns);
    };
    for (const auto& [name, tensor] : inputs) {
      if (body.names.contains(name)) report(name, false);
    }
    for (const graph::Node& node : body.graph->nodes) {
      CurrentContext().ThrowIfStopped();
      for (const std::string& name : node.outputs) {
        if (!name.empty()) report(name, false);
      }
    }
    for (const graph::TensorInfo& output : body.graph->outputs) report(output.name, true);
    bounds.work =
        terms_.work() + kWorkOfNode * static_cast<double>(std::ssize(body.ops) + nested_nodes_);
    return bounds;
  }

 private:
  void Enter(const Body& body) {
    for (size_t i = 0; i < body.constants.size(); ++i) {
      const auto& [id, term] = body.constants[i];
      ledger_.RecordSource(body.graph->initializers[i].name, values_[id] = maker_.Of(term));
    }
  }

  Values OutputsOf(const Body& body) const {
    Values outputs;
    for (const TensorId id : body.outputs) outputs.push_back(values_.at(id));
    return outputs;
  }

  Values RunBody(const Body& body, const Values& inputs, bool certain) {
    CurrentContext().ThrowIfStopped();
    Enter(body);
    for (size_t i = 0; i < inputs.size(); ++i) values_[body.inputs[i]] = inputs[i];
    ++depth_;
    for (const model::Op& op : body.ops) Visit(op, body, certain);
    --depth_;
    nested_nodes_ += 1 + std::ssize(body.ops);
    return OutputsOf(body);
  }

  void Visit(const model::Op& op, const Body& body, bool certain) {
    CurrentContext().ThrowIfStopped();
    ops::Evaluator::Current().site = op.site;
    Values inputs;
    for (const TensorId id : op.inputs) inputs.push_back(id == kLeftOut ? Value() : values_.at(id));
    try {
      Values results = op.IsIf()     ? Branch(op, inputs[0], certain)
                       : op.IsLoop() ? Repeat(op, inputs, certain)
                                     : Compute(op, inputs, body, certain);
      for (size_t i = 0; i < op.outputs.size(); ++i) {
        if (op.outputs[i] != kLeftOut) values_[op.outputs[i]] = std::move(results[i]);
      }
    } catch (const Error& error) {
      RethrowAt(op, error);
    }
    terms_.sizes().Pass(outer_);
  }

  Values Branch(const model::Op& op, const Value& condition, bool certain) {
    const Interval truth = maker_.HullsOf(condition)[kAllRuns];
    if (truth.IsPoint()) return RunBody(op.bodies[truth.lo != 0 ? 0 : 1], {}, certain);
    Values results = RunBody(op.bodies[0], {}, false);
    const Values others = RunBody(op.bodies[1], {}, false);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = maker_.Either(results[i], others[i]);
      ledger_.RecordAlternative(others[i], results[i]);
    }
    return results;
  }

  Values Repeat(const model::Op& op, const Values& inputs, bool certain) {
    const LoopBody body{
        [&](const Values& own, bool sure) { return RunBody(op.bodies[0], own, certain && sure); },
        [&] { return static_cast<double>(nested_nodes_) / kMostUnrolledNodes; }};
    return BoundLoop(op, inputs, body, maker_, ledger_);
  }

  Values Compute(const model::Op& op, const Values& inputs, const Body& body, bool certain) {
    const bool blind = std::ranges::any_of(inputs, &Value::blind);
    NodeBounds bounds =
        BoundNode(op, inputs, *body.graph, certain && !blind, maker_, around_, services_);
    const bool unknown = !bounds.why_unknown.empty();
    if (!unknown && FollowsFromSizes(op, inputs)) Settle(bounds);
    std::vector<size_t> spoilt;
    Causes causes = 0;
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (op.outputs[i] == kLeftOut) continue;
      Causes own = CausesOf(op, inputs, bounds.results[i]);
      if (own == 0 && SpreadsInfinity(op, i, inputs, bounds.results[i])) own = kInfinityGiven;
      if (own != 0) spoilt.push_back(i);
      causes |= own;
    }
    // An operator that can't run may do harm whatever the types of its results.
    if (unknown && op.what.definition == nullptr) causes |= kNothingKnown;
    if (causes != 0) Contain(inputs, causes, bounds);

    const bool saturating = causes != 0 || std::ranges::any_of(inputs, &Value::saturated);
    ledger_.MoveTo(outer_, depth_ > 0);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (op.outputs[i] == kLeftOut) continue;
      Value& result = bounds.results[i];
      result.saturated = saturating && IsHuge(result);
      result.blind = !result.term && (blind || (unknown && causes != 0));
      ledger_.RecordResult(op, i, inputs, result);
      if (causes == 0 && MakesMask(inputs, result)) ledger_.AccuseIfSeen(op, inputs, result);
    }
    if (causes != 0 && !(blind && op.what.spec != nullptr)) {
      std::vector<const Value*> results;
      results.reserve(spoilt.size());
      for (const size_t i : spoilt) results.push_back(&bounds.results[i]);
      const bool unexplained = !unknown && (causes & kNothingKnown) != 0;
      ledger_.Accuse(
          op, inputs, results, causes,
          unexplained ? "its work is beyond what the analysis follows" : bounds.why_unknown,
          bounds.peer_note);
    }
    return std::move(bounds.results);
  }

  bool FollowsFromSizes(const model::Op& op, const Values& inputs) const {
    if (!terms_.sizes().HasSymbols() || op.what.draws) return false;
    if (peer::Is(&op, {"Shape", "Size"})) return static_cast<bool>(inputs[0].term);
    return std::ranges::any_of(inputs, &Value::from_sizes) &&
           std::ranges::all_of(
               inputs, [](const Value& input) { return input.record < 0 || input.IsSettled(); });
  }

  // At any one size the results would be constants, whose -Inf is taken for a mask.
  void Settle(NodeBounds& bounds) {
    for (const ops::Primitive* primitive : bounds.primitives) terms_.Excuse(*primitive);
    for (Value& result : bounds.results) {
      if (!result.term || result.IsConstant()) continue;
      result = maker_.Of(result.term);
      result.from_sizes = true;
    }
  }

  // Whether it is a constant with -Inf, made of finite ones. A view's constant has no hulls yet.
  bool MakesMask(const Values& inputs, const Value& result) const {
    return result.hulls && (*result.hulls)[kAllRuns].below &&
           std::ranges::all_of(inputs, [&](const Value& input) {
             return input.record < 0 || ((result.IsSettled() || input.IsSettled()) &&
                                         maker_.HullsOf(input)[kAllRuns].IsFinite());
           });
  }

  // Whether it computes an infinity from one that is no mask, and that no suspect accounts for.
  bool SpreadsInfinity(const model::Op& op, size_t output, const Values& inputs,
                       const Value& result) const {
    if (result.IsConstant() || OnlySelects(op)) return false;
    const Interval made = maker_.HullsOf(result)[kUnspoiltRuns];
    const peer::Neighbours& neighbours = around_.neighbours;
    for (size_t i = 0; i < inputs.size() && !made.IsFinite(); ++i) {
      if (inputs[i].record < 0 || ledger_.IsExplained(inputs[i])) continue;
      const Interval given = maker_.HullsOf(inputs[i])[kUnspoiltRuns];
      const bool weight = IsFactor(op.site->op_type, i) && neighbours.IsFixed(op.inputs[i]) &&
                          !neighbours.IsFixed(op.outputs[output]);
      if ((given.below || given.above) && (made.above || weight)) return true;
    }
    return false;
  }

  // A constant -Inf is taken for a mask here. An infinity in the file is judged where it is used.
  Causes CausesOf(const model::Op& op, const Values& inputs, Value& result) const {
    if (!result.IsConstant()) return maker_.HullsOf(result)[kUnspoiltRuns].causes;
    if (op.what.definition != nullptr && op.what.definition->kind == ops::Kind::kView) return 0;
    result.hulls = maker_.HullsOf(result);
    const Interval& hull = (*result.hulls)[kAllRuns];
    const auto is_given = [&](bool Interval::* what) {
      return std::ranges::any_of(inputs, [&](const Value& input) {
        if (input.record < 0) return false;
        const Interval given = maker_.HullsOf(input)[kAllRuns];
        return what == &Interval::nan ? given.nan : !given.IsFinite();
      });
    };
    if (hull.nan && !is_given(&Interval::nan)) return kOutsideDomain;
    return hull.above && !is_given(&Interval::above) ? kOverflow : 0;
  }

  void Contain(const Values& inputs, Causes causes, NodeBounds& bounds) {
    const bool masked = std::ranges::any_of(inputs, [&](const Value& input) {
      if (input.record < 0) return false;
      const Interval hull = maker_.HullsOf(input)[kUnspoiltRuns];
      return hull.below || hull.above;
    });
    Masks masks = masked ? Masks::kKeep : Masks::kKeepIfGiven;
    if (causes == kInfinityGiven) masks = Masks::kDrop;
    for (const ops::Primitive* primitive : bounds.primitives) terms_.Contain(*primitive, masks);
    for (Value& result : bounds.results) {
      if (!result.hulls || result.IsConstant()) continue;
      if (result.term) terms_.Contain(RootOf(result.term), masks);
      Interval& hull = (*result.hulls)[kUnspoiltRuns];
      hull = Contained(hull, result.type.dtype.value_or(DType::kFloat64), masks);
    }
  }

  const model::Services& services_;
  TermBounds terms_;
  const ValueMaker maker_;
  Ledger ledger_;
  std::unordered_map<TensorId, Value> values_;
  const peer::Surroundings around_;
  size_t outer_ = 0;
  int depth_ = 0;
  int64_t nested_nodes_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

GraphBounds BoundGraph(const graph::Graph& graph,
                       const std::map<std::string, AbstractTensor>& inputs,
                       const std::set<std::string>& weights, int64_t max_blocks,
                       const model::Services& services, OpenSizes* sizes) {
  OpenSizes none;
  Workers workers(services.target.threads);
  const value::RunOptions limits{&CurrentContext(), services.budget, &workers};
  const model::Folder folder(services, limits);
  const Body body = model::Wire(graph, services.find_domain, model::Unknowns::kKeep);
  const peer::Neighbours neighbours(body, weights);
  return Walker(neighbours, max_blocks, services, sizes != nullptr ? *sizes : none)
      .Walk(body, inputs);
}

}  // namespace einloom::ranges
