#include "engine/model/runner.h"

#include <algorithm>
#include <atomic>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/core/float_mode.h"
#include "engine/core/lasting_memory.h"
#include "engine/model/loop.h"
#include "engine/model/lower_node.h"
#include "engine/model/lower_terms.h"

namespace einloom::model {

using ops::Term;
using ops::Terms;

struct Runner::Stage {
  uint64_t serial = 0;
  Symbols symbols;
  LoweredTerms lowered;       // Its inputs are the live tensors, in order.
  std::vector<Live> results;  // Their outlines.
  Reservation reservation;    // For the elements that it was made for.
  int64_t bytes = 0;          // Roughly what dropping it would free.
  // The rest is for a stage that is not the last.
  std::optional<Walk::Stop> stop;
  std::optional<Walk> walk;    // With only the constants among its values.
  std::vector<TensorId> live;  // One for each result.
  std::vector<AxisSet> open;   // For each output of an op that is run apart.
  std::unique_ptr<Runner> loop;
};

namespace {

// A step's nests, and the program from which its code was made.
constexpr int64_t kBytesOfStep = 16 << 10;
constexpr int64_t kMostKeptBytes = int64_t{256} << 20;
constexpr int64_t kLeastReturnedBytes = 1 << 20;
constexpr size_t kMostVariants = 256;  // Each is tried in turn.

std::string NameOf(const Body& body, TensorId id) {
  for (const auto* names : {&body.names, &body.captures}) {
    const auto found = std::ranges::find(*names, id, [](const auto& item) { return item.second; });
    if (found != names->end()) return found->first;
  }
  return fmt::format("tensor{}", id);
}

}  // namespace

Runner::Runner(const Body& body, std::map<TensorId, Term> constants, const MemoryBudget& budget)
    : body_(body),
      constants_(std::move(constants)),
      most_bytes_(std::min(kMostKeptBytes, budget.limit() / 4)),
      stages_(most_bytes_) {}

std::vector<Live> Runner::Run(Lives live, const std::vector<TensorId>& wanted,
                              const Session& session) {
  Found found;
  while (true) {
    found = Find(found.stage.get(), live, wanted, session);
    const Stage& stage = *found.stage;
    std::vector<Tensor> tensors;
    tensors.reserve(live.size());
    for (auto& [id, value] : live)
      ForEachTensor(value, [&](Tensor& tensor) { tensors.push_back(std::move(tensor)); });
    {
      const Places places = PlacesFor(stage.lowered.program, found.sizes);
      const Admission admission(*session.limits.budget,
                                stage.lowered.ChargedBytes(found.sizes, places),
                                "the model's workspace", *session.limits.call);
      tensors = stage.lowered.Run(tensors, found.sizes, places, session.limits, session.profile);
    }
    std::vector<Live> results = stage.results;
    for (size_t next = 0; Live & result : results)
      ForEachTensor(result, [&](Tensor& tensor) { tensor = std::move(tensors[next++]); });
    if (!stage.stop) return results;
    live.clear();
    for (size_t i = 0; i < results.size(); ++i) live[stage.live[i]] = std::move(results[i]);
    for (const TensorId id : stage.stop->needed) Reveal(live.at(id));
    if (stage.stop->needed.empty()) RunApart(stage, live, session);
  }
}

void Runner::Prepare(const Lives& live, const std::vector<TensorId>& wanted,
                     const Session& session) {
  Find(nullptr, live, wanted, session);
}

Runner::Found Runner::Find(const Stage* before, const Lives& live,
                           const std::vector<TensorId>& wanted, const Session& session) {
  Signature signature;
  signature.Add(before != nullptr ? static_cast<int64_t>(before->serial) : -std::ssize(wanted));
  for (size_t i = 0; i < wanted.size() && before == nullptr; ++i) signature.Add(wanted[i]);
  for (const auto& [id, value] : live) {
    signature.Add(id);
    signature.Add(value);
  }
  if (Found found = FindKept(signature); found.stage) return found;
  const Flight flight(flights_, signature.key, CurrentContext());
  if (Found found = FindKept(signature); found.stage) return found;

  const auto build = [&] {
    return Build(before, live, wanted, std::ssize(signature.key), session);
  };
  StagePointer stage;
  try {
    stage = build();
  } catch (const Error& error) {
    // The constants of other stages may be what fills the budget.
    std::unique_lock lock(mutex_);
    if (error.code() != ErrorCode::kResourceExhausted || stages_.entries().empty()) throw;
    stages_.Clear();
    lock.unlock();
    stage = build();
  }
  // What was folded on the way, and what the compiler took, would stay resident.
  if (stage->lowered.constant_bytes > kLeastReturnedBytes || stage->bytes > kLeastReturnedBytes)
    ReturnUnusedMemory();
  std::optional<SizeValues> sizes = stage->symbols.Evaluate(signature.open);
  if (!sizes) throw Error(ErrorCode::kResourceExhausted, "a size overflows 64 bits");
  Keep(signature.key, stage);
  return {std::move(stage), *std::move(sizes)};
}

Runner::Found Runner::FindKept(const Signature& signature) {
  const std::lock_guard lock(mutex_);
  const Variants* variants = stages_.Find(signature.key);
  if (variants == nullptr) return {};
  for (const StagePointer& stage : *variants) {
    if (std::optional<SizeValues> sizes = stage->symbols.Evaluate(signature.open))
      return {stage, *std::move(sizes)};
  }
  return {};
}

void Runner::Keep(const std::string& key, StagePointer stage) {
  const std::lock_guard lock(mutex_);
  int64_t bytes = stage->bytes;
  Variants variants = {std::move(stage)};
  if (const Variants* known = stages_.Find(key)) {
    for (const StagePointer& older : *known) {
      if (variants.size() == kMostVariants || bytes + older->bytes > most_bytes_) break;
      bytes += older->bytes;
      variants.push_back(older);
    }
  }
  stages_.Put(key, std::move(variants), bytes);
}

Runner::StagePointer Runner::Build(const Stage* before, const Lives& live,
                                   const std::vector<TensorId>& wanted, int64_t key_bytes,
                                   const Session& session) {
  const FloatModeScope standard_mode;  // The constants that it folds serve later calls too.
  static std::atomic<uint64_t> last_serial = 0;
  const auto stage = std::make_shared<Stage>();
  stage->serial = ++last_serial;
  stage->symbols.Blame("the inputs");
  InputMaker maker(stage->symbols, session.limits.budget);
  const auto advance = [&]() -> Walk& {
    Walk& walk = stage->walk.emplace(before != nullptr && before->walk
                                         ? *before->walk
                                         : Walk(body_, constants_, {wanted.begin(), wanted.end()}));
    maker.Rewind();
    for (const auto& [id, value] : live) {
      walk.values[id] = maker.Make(value, session.dump != nullptr ? NameOf(body_, id) : "");
    }
    if (before != nullptr && before->stop && before->stop->needed.empty()) walk.Skip();
    stage->stop = walk.Advance(session.WithoutProfile(), &stage->symbols);
    return walk;
  };
  Walk* walk = &advance();
  // What came before a size was fixed can now be folded and fused further.
  if (stage->symbols.HasFixedAny()) walk = &advance();

  Terms results;
  if (stage->stop) {
    const Op& op = *stage->stop->op;
    if (stage->stop->needed.empty() && !op.IsLoop())
      stage->open = OpenAxesOfResults(*op.node, op.what, walk->InputsOf(op));
    for (const auto& [id, term] : walk->values) {
      if (IsComputed(term)) continue;
      stage->live.push_back(id);
      results.push_back(term);
    }
    for (const TensorId id : stage->live) walk->values.erase(id);
    if (op.IsLoop())
      stage->loop = std::make_unique<Runner>(op.bodies[0], walk->values, *session.limits.budget);
  } else {
    for (const TensorId id : wanted) results.push_back(walk->values.at(id));
    stage->walk.reset();
  }
  Terms outputs;
  for (const Term& result : results) {
    std::ranges::copy(result.IsSequence() ? result.primitive().inputs : Terms{result},
                      std::back_inserter(outputs));
  }
  if (session.dump != nullptr && !session.dump->text.empty()) session.dump->text += "next stage:\n";
  stage->symbols.Blame("the kernels");
  stage->lowered =
      LowerTerms(maker.inputs(), outputs, {session.services, &session.constants, session.dump});
  std::ranges::transform(results, std::back_inserter(stage->results), OutlineOf);
  if (session.dump != nullptr && session.dump->stage == DumpStage::kProgram)
    session.dump->text += stage->symbols.DescribeConditions();
  stage->symbols.Seal();
  stage->bytes = key_bytes + kBytesOfStep * (1 + std::ssize(stage->lowered.program.steps));
  // The first stage to reach a node brings its weights, which must stay whatever their size.
  const std::lock_guard lock(mutex_);
  if (!ends_.insert(stage->stop ? stage->stop->op : nullptr).second)
    stage->bytes += stage->lowered.constant_bytes;
  stage->reservation = session.limits.budget->Reserve(key_bytes, "a stage of the model");
  return stage;
}

void Runner::RunApart(const Stage& stage, Lives& live, const Session& session) {
  // NOLINTBEGIN(bugprone-unchecked-optional-access): it is not the last.
  const Op& op = *stage.stop->op;
  const std::map<TensorId, Term>& constants = stage.walk->values;
  // NOLINTEND(bugprone-unchecked-optional-access)
  const Stopwatch stopwatch(session.profile, {&op.site, 1});
  std::map<TensorId, Term> values;
  Lives captured;
  for (const TensorId id : op.reads) {
    if (live.contains(id)) captured[id] = live[id];
    values[id] = live.contains(id) ? ConstantOf(live[id]) : constants.at(id);
  }

  // An axis of a loop's variable is open once it has been open, or has changed its size.
  constexpr size_t kFirstVariable = 2;
  std::vector<AxisSet> open = stage.open;
  std::vector<Shape> last;
  for (size_t i = kFirstVariable; i < op.inputs.size() && op.IsLoop(); ++i) {
    open.push_back(live.contains(op.inputs[i]) ? live[op.inputs[i]].open : 0);
    last.push_back(values[op.inputs[i]].shape());
  }
  const bool count_varies =
      op.IsLoop() && (live.contains(op.inputs[0]) || op.inputs[1] != kLeftOut);
  open.resize(std::max(open.size(), op.outputs.size()), count_varies ? 1 : 0);
  const auto run_body = [&](const Terms& inputs) {
    const Body& body = op.bodies[0];
    Lives own = captured;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Live& input = own[body.inputs[i]] = LiveOf(inputs[i]);
      if (i >= kFirstVariable) input.open = open[i - kFirstVariable];
    }
    const std::vector<Live> results =
        stage.loop->Run(std::move(own), body.outputs, session.WithoutProfile());
    for (size_t i = 0; i < open.size(); ++i) {
      const Live& result = results[1 + i];
      open[i] |= i >= last.size()
                     ? result.open << 1
                     : result.open | AxesThatDiffer(std::exchange(last[i], result.tensor.shape),
                                                    result.tensor.shape);
    }
    Terms outputs(results.size());
    std::ranges::transform(results, outputs.begin(), ConstantOf);
    return outputs;
  };
  try {
    Terms inputs;
    for (const TensorId id : op.inputs) inputs.push_back(id == kLeftOut ? Term() : values[id]);
    const Terms results = op.IsLoop() ? RunLoop(op, values, session.services, run_body)
                                      : LowerNode(*op.node, op.what, inputs, session.services);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (op.outputs[i] == kLeftOut) continue;
      live[op.outputs[i]] = LiveOf(results[i]);
      live[op.outputs[i]].open = open[i];
    }
  } catch (const Error& error) {
    RethrowAt(op, error);
  }
}

}  // namespace einloom::model
