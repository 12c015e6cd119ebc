#include "engine/ranges/walk/bound_loop.h"

namespace einloom::ranges {
namespace {

using model::kLeftOut;
using registry::TensorType;

// For a loop that may have stopped already, and may have no last round at all.
constexpr int64_t kMostOptionalRounds = 8;
constexpr int kMostWidenings = 64;

std::optional<Size> OpenCountOf(const Value& count) {
  if (!count.term || count.term.primitive().elements.size() != 1) return std::nullopt;
  return count.term.primitive().elements[0];
}

class LoopBounder {
 public:
  LoopBounder(const model::Op& op, const Values& inputs, const LoopBody& body,
              const ValueMaker& maker, Ledger& ledger)
      : graph_(*op.bodies[0].graph),
        body_(body),
        maker_(maker),
        ledger_(ledger),
        conditional_(op.inputs[1] != kLeftOut),
        count_(op.inputs[0] == kLeftOut ? Interval{0x1p63, 0x1p63} : Hull(inputs[0])),
        open_count_(OpenCountOf(inputs[0])),
        condition_(conditional_ ? Hull(inputs[1]) : Point(1)),
        carried_(inputs.begin() + 2, inputs.end()),
        scans_(op.bodies[0].outputs.size() - 1 - carried_.size()) {}

  Values Bound() && {
    int64_t optional_rounds = 0;
    for (int64_t round = 0;; ++round) {
      const auto done = static_cast<double>(round);
      const bool may_stop = done >= count_.lo || Contains(condition_, Point(0));
      const bool may_go = done < count_.hi && condition_.Greatest() > 0;
      if (may_stop || !may_go) Leave(carried_);
      if (!may_go) break;
      uncertain_ = uncertain_ || may_stop;
      const bool endless = count_.hi > 0x1p20;
      if (body_.spent() > 1 || (uncertain_ && endless && ++optional_rounds > kMostOptionalRounds)) {
        FindFixedPoint(done);
        break;
      }
      carried_ = RunRound(NumberOf(round), carried_);
    }
    Values results = std::move(left_);
    for (size_t i = 0; i < scans_.size(); ++i) results.push_back(Stack(i));
    return results;
  }

 private:
  Interval Hull(const Value& value) const { return maker_.HullsOf(value)[kAllRuns]; }

  Shape ShapeOfOne(size_t input) const {
    const auto& dims = graph_.inputs[input].dims;
    return Shape(dims ? dims->size() : 0, 1);
  }

  // As a constant index, a round that only some sizes have would narrow the sizes to those.
  Value NumberOf(int64_t round) const {
    const auto number = static_cast<double>(round);
    if (!open_count_ || number < count_.lo)
      return maker_.Of(ops::IntegerConstant(ShapeOfOne(0), {round}));
    const AbstractTensor exact = Uniform(DType::kInt64, ShapeOfOne(0), Point(number));
    return maker_.Of(maker_.terms().Given(exact, exact));
  }

  Value Either(const Value& a, const Value& b) const {
    Value either = maker_.Either(a, b);
    ledger_.RecordAlternative(b, either);
    return either;
  }

  void Leave(const Values& carried) {
    if (left_.empty()) left_ = carried;
    for (size_t i = 0; i < carried.size(); ++i) left_[i] = Either(left_[i], carried[i]);
  }

  Values RunRound(const Value& round, const Values& carried) {
    breaks_ = breaks_ || Contains(condition_, Point(0));
    Values inputs = {round, maker_.Of(ops::Full(DType::kBool, ShapeOfOne(1), 1))};
    for (const size_t i : {0, 1}) ledger_.RecordSource(graph_.inputs[i].name, inputs[i]);
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const Values outputs = body_.run(inputs, !uncertain_);
    // With no condition given, ONNX ignores the body's, while ONNX Runtime obeys it.
    condition_ = conditional_ ? Hull(outputs[0]) : Join(Hull(outputs[0]), Point(1));
    breaks_ = breaks_ || Contains(condition_, Point(0));
    const auto first_scan = outputs.begin() + 1 + std::ssize(carried);
    for (size_t i = 0; i < scans_.size(); ++i)
      scans_[i].push_back(first_scan[static_cast<ptrdiff_t>(i)]);
    return {outputs.begin() + 1, first_scan};
  }

  // Each variable becomes one interval, unless the body hands it on untouched.
  void FindFixedPoint(double first_round) {
    summarised_ = true;
    const Interval rounds{first_round, count_.hi};
    const Shape one = ShapeOfOne(0);
    const Value round = maker_.Within(
        {DType::kInt64, std::vector<graph::Dim>(one.begin(), one.end())}, {rounds, rounds});
    std::vector<bool> uniform(carried_.size());
    for (int widenings = 0;; ++widenings) {
      const Values next = RunRound(round, carried_);
      uncertain_ = uncertain_ || Contains(condition_, Point(0));
      // Loops within loops would multiply the rounds without end.
      const bool give_up = widenings >= kMostWidenings || body_.spent() > 4;
      bool stable = true;
      for (size_t i = 0; i < next.size(); ++i) {
        Value& old = carried_[i];
        if (!uniform[i] && old.term && next[i].term &&
            &old.term.primitive() == &next[i].term.primitive())
          continue;
        Value wider = Widened(old, next[i], give_up);
        stable = stable && uniform[i] && wider.hulls == old.hulls &&
                 wider.type.dims == old.type.dims && wider.type.dtype == old.type.dtype;
        uniform[i] = true;
        old = std::move(wider);
      }
      // The widened variables know which suspects of every round may have spoilt them.
      if (!stable) continue;
      Values last = next;
      for (size_t i = 0; i < last.size(); ++i) ledger_.RecordAlternative(carried_[i], last[i]);
      return Leave(last);
    }
  }

  Value Widened(const Value& old, const Value& next, bool give_up) const {
    const TensorType type = CommonType(old.type, next.type);
    const DType dtype = type.dtype.value_or(DType::kFloat64);
    Hulls hulls = maker_.HullsOf(old);
    const Hulls more = maker_.HullsOf(next);
    for (const Runs runs : kBothRuns) {
      hulls[runs] = Widen(hulls[runs], more[runs], dtype);
      hulls[runs].causes |= more[runs].causes;
      if (give_up) hulls[runs] = Join(hulls[runs], AnyNumber(dtype));
    }
    Value wider = maker_.Within(type, hulls);
    wider.record = old.record;
    wider.saturated = old.saturated || next.saturated;
    wider.blind = old.blind || next.blind;
    ledger_.RecordAlternative(next, wider);
    return wider;
  }

  Value Stack(size_t scan) const {
    const Values& items = scans_[scan];
    if (items.empty()) {
      const graph::TensorInfo& declared = graph_.outputs[1 + carried_.size() + scan];
      Value none = maker_.Within({declared.dtype}, {});
      ledger_.RecordSource(declared.name, none);
      return none;
    }
    Value any = items[0];
    for (const Value& item : items) any = Either(any, item);
    TensorType type = any.type;
    if (type.dims) type.dims->emplace(type.dims->begin());
    Value stack;
    if (any.term && !uncertain_ && !summarised_) {
      Sizes shape = any.term.shape();
      shape.insert(shape.begin(), 1);
      ops::Terms parts;
      for (const Value& item : items) parts.push_back(Reshape(item.term, shape));
      const ops::Term whole = Concat(parts, 0);
      maker_.terms().Update(whole);
      stack = maker_.Of(whole);
    } else {
      if (type.dims && !uncertain_ && count_.IsPoint() && count_.lo < 0x1p32)
        type.dims->front() = static_cast<int64_t>(count_.lo);
      if (type.dims && open_count_ && !breaks_ && count_.lo >= 0)
        type.dims->front() = maker_.terms().sizes().DimOf(*open_count_);
      stack = maker_.Within(type, maker_.HullsOf(any));
    }
    stack.record = any.record;
    stack.saturated = any.saturated;
    stack.blind = any.blind;
    return stack;
  }

  const graph::Graph& graph_;
  const LoopBody& body_;
  const ValueMaker& maker_;
  Ledger& ledger_;
  const bool conditional_;
  const Interval count_;
  const std::optional<Size> open_count_;
  Interval condition_;
  Values carried_;
  Values left_;  // What the variables may be when it stops.
  std::vector<Values> scans_;
  bool uncertain_ = false;  // The number of rounds is.
  bool breaks_ = false;     // The condition may end it.
  bool summarised_ = false;
};

}  // namespace

Values BoundLoop(const model::Op& op, const Values& inputs, const LoopBody& body,
                 const ValueMaker& maker, Ledger& ledger) {
  return LoopBounder(op, inputs, body, maker, ledger).Bound();
}

}  // namespace einloom::ranges
