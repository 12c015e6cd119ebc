#include "engine/model/runner.h"

#include <atomic>

#include "base/error.h"
#include "engine/core/float_mode.h"
#include "engine/model/loop.h"
#include "engine/model/lower_node.h"
#include "engine/model/lower_terms.h"

namespace einloom::model {

using ops::Term;
using ops::Terms;

struct Runner::Stage {
  uint64_t serial = 0;
  Reservation key;       // It holds the elements that the stage was made for.
  LoweredTerms lowered;  // Its inputs are the live tensors, in order.
  // The rest is for a stage that is not the last.
  std::optional<Walk::Stop> stop;
  Walk walk;                   // With only the constants among its values.
  std::vector<TensorId> live;  // What the program gives.
  std::unique_ptr<Runner> loop;
};

namespace {

void Append(std::string& key, int64_t number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace

std::vector<Tensor> Runner::Run(Tensors live, const std::vector<TensorId>& wanted,
                                const Session& session) {
  StagePointer stage;
  while (true) {
    stage = Find(stage.get(), live, wanted, session);
    std::vector<Tensor> tensors;
    tensors.reserve(live.size());
    for (auto& [id, tensor] : live) tensors.push_back(std::move(tensor));
    {
      const Admission admission(*session.limits.budget, stage->lowered.ChargedBytes(),
                                "the model's workspace", *session.limits.call);
      tensors = stage->lowered.Run(tensors, session.limits, session.profile);
    }
    if (!stage->stop) return tensors;
    live.clear();
    for (size_t i = 0; i < tensors.size(); ++i) live[stage->live[i]] = std::move(tensors[i]);
    if (stage->stop->needed.empty()) RunApart(*stage, live, session);
  }
}

Runner::StagePointer Runner::Find(const Stage* before, const Tensors& live,
                                  const std::vector<TensorId>& wanted, const Session& session) {
  std::string key;
  Append(key, before != nullptr ? static_cast<int64_t>(before->serial) : -std::ssize(wanted));
  if (before == nullptr) {
    for (const TensorId id : wanted) Append(key, id);
  } else if (before->stop) {
    for (const TensorId id : before->stop->needed) {
      const Tensor& tensor = live.at(id);
      Append(key, ElementCount(tensor.shape));
      key.append(static_cast<const char*>(tensor.data), ByteSize(tensor.dtype, tensor.shape));
    }
  }
  for (const auto& [id, tensor] : live) {
    for (const int64_t number :
         {int64_t{id}, static_cast<int64_t>(tensor.dtype), std::ssize(tensor.shape)})
      Append(key, number);
    for (const int64_t size : tensor.shape) Append(key, size);
  }
  return stages_.Get(key, [&] {
    try {
      return std::pair(Build(before, live, wanted, std::ssize(key), session), 1);
    } catch (const Error& error) {
      // The constants of other stages may be what fills the budget.
      if (error.code() != ErrorCode::kResourceExhausted || !stages_.Clear()) throw;
      return std::pair(Build(before, live, wanted, std::ssize(key), session), 1);
    }
  });
}

Runner::StagePointer Runner::Build(const Stage* before, const Tensors& live,
                                   const std::vector<TensorId>& wanted, int64_t key_bytes,
                                   const Session& session) const {
  const FloatModeScope standard_mode;  // The constants that it folds serve later calls too.
  static std::atomic<uint64_t> last_serial = 0;
  const auto stage = std::make_shared<Stage>(
      Stage{.serial = ++last_serial,
            .key = session.limits.budget->Reserve(key_bytes, "a stage of the model"),
            .walk = before != nullptr ? before->walk
                                      : Walk(body_, constants_, {wanted.begin(), wanted.end()})});
  Walk& walk = stage->walk;
  Terms inputs;
  for (const auto& [id, tensor] : live)
    walk.values[id] = inputs.emplace_back(ops::Input(tensor.dtype, tensor.shape));
  if (before != nullptr && before->stop) {
    if (before->stop->needed.empty()) walk.Skip();
    // The caller's memory may not outlive the run.
    for (const TensorId id : before->stop->needed)
      walk.values[id] = ops::Constant(CopyTensor(live.at(id), session.limits.budget));
  }

  stage->stop = walk.Advance(session.WithoutProfile());
  Terms outputs;
  if (stage->stop) {
    for (const auto& [id, term] : walk.values) {
      if (term.IsConstant()) continue;
      stage->live.push_back(id);
      outputs.push_back(term);
    }
    for (const TensorId id : stage->live) walk.values.erase(id);
    const Op& op = *stage->stop->op;
    if (op.IsLoop()) stage->loop = std::make_unique<Runner>(op.bodies[0], walk.values);
  } else {
    for (const TensorId id : wanted) outputs.push_back(walk.values.at(id));
    walk.values.clear();
  }
  if (session.dump != nullptr && !session.dump->text.empty()) session.dump->text += "next stage:\n";
  stage->lowered = LowerTerms(inputs, outputs, {session.services, &session.weights, session.dump});
  return stage;
}

void Runner::RunApart(const Stage& stage, Tensors& live, const Session& session) {
  const Op& op =
      *stage.stop->op;  // NOLINT(bugprone-unchecked-optional-access): it is not the last.
  const Stopwatch stopwatch(session.profile, {&op.site, 1});
  std::map<TensorId, Term> values;
  Tensors captured;
  for (const TensorId id : op.reads) {
    if (live.contains(id)) captured[id] = live[id];
    values[id] = live.contains(id) ? ops::Constant(live[id]) : stage.walk.values.at(id);
  }
  const auto run_body = [&](const Terms& inputs) {
    const Body& body = op.bodies[0];
    Tensors own = captured;
    for (size_t i = 0; i < inputs.size(); ++i) own[body.inputs[i]] = Dense(inputs[i]);
    Terms outputs;
    for (Tensor& tensor : stage.loop->Run(std::move(own), body.outputs, session.WithoutProfile()))
      outputs.push_back(ops::Constant(std::move(tensor)));
    return outputs;
  };
  try {
    Terms inputs;
    for (const TensorId id : op.inputs) inputs.push_back(id == kLeftOut ? Term() : values[id]);
    const Terms results = op.IsLoop() ? RunLoop(op, values, session.services, run_body)
                                      : LowerNode(*op.node, op.what, inputs, session.services);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (op.outputs[i] != kLeftOut) live[op.outputs[i]] = Dense(results[i]);
    }
  } catch (const Error& error) {
    RethrowAt(op, error);
  }
}

}  // namespace einloom::model
