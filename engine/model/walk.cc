#include "engine/model/walk.h"

#include <algorithm>

#include "base/error.h"
#include "engine/model/loop.h"
#include "engine/model/lower_node.h"
#include "engine/model/non_finite.h"

namespace einloom::model {
namespace {

using ops::Term;
using ops::Terms;

Terms ComputeLoop(const Op& op, const std::map<TensorId, Term>& values, const Session& session) {
  const Body& body = op.bodies[0];
  return RunLoop(op, values, session.services, [&](const Terms& inputs) {
    std::map<TensorId, Term> own;
    for (const TensorId id : op.reads) own[id] = values.at(id);
    for (size_t i = 0; i < inputs.size(); ++i) own[body.inputs[i]] = inputs[i];
    Walk walk(body, std::move(own));
    walk.Advance(session.WithoutProfile());
    Terms outputs;
    for (const TensorId id : body.outputs) outputs.push_back(walk.values.at(id));
    return outputs;
  });
}

}  // namespace

void RethrowAt(const Op& op, const Error& error) {
  throw Error(error.code(), op.site->description + ": " + error.what());
}

Walk::Walk(const Body& body, std::map<TensorId, Term> values, std::set<TensorId> kept)
    : values(std::move(values)), kept_(std::move(kept)) {
  Enter(body);
}

void Walk::Enter(const Body& body) {
  frames_.push_back({&body});
  values.insert(body.constants.begin(), body.constants.end());
}

void Walk::Leave(const Session& session) {
  const Body& branch = *frames_.back().body;
  frames_.pop_back();
  Terms results;
  for (const TensorId id : branch.outputs) results.push_back(values.at(id));
  for (const auto& [name, id] : branch.names) values.erase(id);
  if (session.non_finite != nullptr) session.non_finite->NoteBranch(Next(), branch);
  Assign(Next(), results);
}

void Walk::Assign(const Op& op, const Terms& results) {
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    if (op.outputs[i] != kLeftOut) values[op.outputs[i]] = results[i];
  }
  Skip();
}

void Walk::Skip() {
  for (const TensorId id : Next().releases) {
    if (!kept_.contains(id)) values.erase(id);
  }
  ++frames_.back().next;
}

std::optional<Walk::Stop> Walk::Advance(const Session& session, Symbols* symbols) {
  while (true) {
    if (frames_.back().next == frames_.back().body->ops.size()) {
      if (frames_.size() == 1) return std::nullopt;
      Leave(session);
      continue;
    }
    session.limits.call->ThrowIfStopped();
    const Op& op = Next();
    ops::Evaluator::Current().site = op.site;
    if (symbols != nullptr) symbols->Blame(op.site->description);
    try {
      if (std::optional<Stop> stop = Step(op, session)) return stop;
    } catch (const Error& error) {
      RethrowAt(op, error);
    }
  }
}

Terms Walk::InputsOf(const Op& op) const {
  Terms inputs;
  for (const TensorId id : op.inputs) inputs.push_back(id == kLeftOut ? Term() : values.at(id));
  return inputs;
}

std::optional<Walk::Stop> Walk::Step(const Op& op, const Session& session) {
  const Terms inputs = InputsOf(op);
  if (op.IsIf()) {
    if (inputs[0].dtype() == DType::kBool && !inputs[0].IsSequence() && !inputs[0].IsConstant())
      return Stop{&op, op.inputs};
    Enter(op.bodies[ReadCondition(inputs[0]) ? 0 : 1]);
    return std::nullopt;
  }
  const bool dynamic = op.what.definition != nullptr && op.what.definition->dynamic;
  if ((op.IsLoop() || dynamic) &&
      ((op.is_random && ops::Evaluator::Current().compiles) ||
       !std::ranges::all_of(op.reads, [&](TensorId id) { return IsComputed(values.at(id)); })))
    return Stop{&op};

  Stop stop{&op};
  for (const size_t input : InputsToKnow(*op.node, op.what, inputs))
    stop.needed.push_back(op.inputs[input]);
  if (!stop.needed.empty()) return stop;
  Terms results;
  {
    const Stopwatch stopwatch(session.profile, {&op.site, 1});
    results = op.IsLoop() ? ComputeLoop(op, values, session)
                          : LowerNode(*op.node, op.what, inputs, session.services);
  }
  if (session.non_finite != nullptr) session.non_finite->Note(op, results, values);
  Assign(op, results);
  return std::nullopt;
}

}  // namespace einloom::model
