#include "engine/model/loop.h"

#include <algorithm>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/model/infer_graph.h"

namespace einloom::model {
namespace {

using ops::Term;
using ops::Terms;

template <typename T>
T ReadOne(const Term& term, DType dtype, std::string_view what) {
  if (term.IsSequence()) Refuse("{} can't be a sequence", what);
  if (term.dtype() != dtype || term.count() != 1) {
    Refuse("{} must be one {}, but is {} {}", what, DTypeName(dtype), DTypeName(term.dtype()),
           FormatShape(term.shape()));
  }
  return *static_cast<const T*>(term.tensor().data);
}

// Some exporters declare the count and the condition with one axis.
Shape ShapeOfOne(const graph::TensorInfo& declared) {
  return Shape(declared.dims ? declared.dims->size() : 0, 1);
}

// The rounds' values of one scan output, in room that doubles as it fills. So an endless loop meets
// the memory budget.
class Scan {
 public:
  void Add(const Term& item) {
    if (item.IsSequence()) Refuse("a scan output can't be a sequence");
    if (rounds_ == 0) type_ = {item.dtype(), item.shape()};
    if (item.dtype() != type_.dtype || item.shape() != type_.shape)
      Refuse("a scan output changes its type or shape in round {}", rounds_);
    ops::Evaluator& evaluator = ops::Evaluator::Current();
    const int64_t bytes = ByteSize(type_.dtype, type_.shape);
    if (rounds_ == 0 || rounds_ == room_.shape[0]) {
      Tensor larger =
          evaluator.Allocate(type_.dtype, {std::max<int64_t>(2 * rounds_, 1), item.count()});
      std::copy_n(Bytes(room_), rounds_ * bytes, Bytes(larger));
      room_ = std::move(larger);
    }
    const Tensor dense = Dense(item);
    std::copy_n(Bytes(dense), bytes, Bytes(room_) + rounds_++ * bytes);
  }

  // There was a round.
  Term Finish() const {
    Shape shape = {rounds_};
    shape.insert(shape.end(), type_.shape.begin(), type_.shape.end());
    return Reshape(Slice(ops::Constant(room_), 0, 0, rounds_), shape);
  }

 private:
  static std::byte* Bytes(const Tensor& tensor) { return static_cast<std::byte*>(tensor.data); }

  ops::TermType type_;
  Tensor room_;
  int64_t rounds_ = 0;
};

enum class Knowing : uint8_t { kElements, kTypes };

// What the body would give in a first round. It is inferred and not run, since a body may count on
// there being a round, as one does that takes a row of an empty tensor.
GraphFacts InferFirstRound(const Body& body, const Terms& inputs, Knowing knowing,
                           const std::map<TensorId, Term>& values, const Services& services) {
  graph::Graph alone = *body.graph;
  alone.opsets = *body.opsets;
  alone.inputs.clear();
  const auto give = [&](const std::string& name, const Term& term, bool with_elements) {
    const Shape shape = term.shape();
    if (term.IsSequence()) {
      alone.inputs.push_back({name, term.dtype()});
    } else if (with_elements && term.count() <= InferOptions().max_folded_elements) {
      alone.initializers.push_back({name, Dense(term)});
    } else {
      alone.inputs.push_back(
          {name, term.dtype(), std::vector<graph::Dim>(shape.begin(), shape.end())});
    }
  };
  for (const graph::TensorInfo& input : body.graph->inputs) {
    const auto position = std::ranges::find(body.inputs, body.names.at(input.name));
    if (position != body.inputs.end())  // Or it is an initializer.
      give(input.name, inputs[position - body.inputs.begin()], knowing == Knowing::kElements);
  }
  for (const auto& [name, id] : body.captures) give(name, values.at(id), true);
  return InferGraph(alone, services, {});
}

// The first of `accounts` that knows a thing is believed. A size that only running could tell is 0.
Term EmptyScan(const std::string& name, const std::vector<TensorFacts>& accounts) {
  std::optional<DType> dtype;
  std::optional<std::vector<graph::Dim>> dims;
  for (const TensorFacts& account : accounts) {
    if (!dtype) dtype = account.dtype;
    if (!dims) dims = account.dims;
    if (!dims || !account.dims || account.dims->size() != dims->size()) continue;
    for (size_t axis = 0; axis < dims->size(); ++axis) {
      if (!std::holds_alternative<int64_t>((*dims)[axis])) (*dims)[axis] = (*account.dims)[axis];
    }
  }
  if (!dtype) Refuse("it runs no round, and its body doesn't declare the type of '{}'", name);
  Shape shape = {0};
  for (const graph::Dim& dim : dims.value_or(std::vector<graph::Dim>()))
    shape.push_back(std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : 0);
  return ops::Full(*dtype, shape, 0);
}

}  // namespace

bool ReadCondition(const Term& condition) {
  return ReadOne<uint8_t>(condition, DType::kBool, "the condition") != 0;
}

Terms RunLoop(const Op& op, const std::map<TensorId, Term>& values, const Services& services,
              const std::function<Terms(const Terms&)>& run_body) {
  const graph::Graph& body = *op.bodies[0].graph;
  const int64_t most = op.inputs[0] == kLeftOut
                           ? INT64_MAX
                           : ReadOne<int64_t>(values.at(op.inputs[0]), DType::kInt64, "the count");
  const bool conditional = op.inputs[1] != kLeftOut;
  const Term yes = ops::Full(DType::kBool, ShapeOfOne(body.inputs[1]), 1);
  Terms carried;
  for (const TensorId id : std::span(op.inputs).subspan(2)) carried.push_back(values.at(id));
  const size_t first_scan = 1 + carried.size();
  std::vector<Scan> scans(body.outputs.size() - first_scan);
  const auto inputs_of = [&](int64_t round) {
    Terms inputs = {ops::IntegerConstant(ShapeOfOne(body.inputs[0]), {round}), yes};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    return inputs;
  };

  bool goes_on = !conditional || ReadCondition(values.at(op.inputs[1]));
  if ((!goes_on || most <= 0) && !scans.empty()) {
    // The round's number may settle a size, or else be out of range and so hide one.
    const auto infer = [&](Knowing knowing) {
      return InferFirstRound(op.bodies[0], inputs_of(0), knowing, values, services).tensors;
    };
    const auto by_elements = infer(Knowing::kElements);
    const auto by_types = infer(Knowing::kTypes);
    for (const graph::TensorInfo& output : std::span(body.outputs).subspan(first_scan)) {
      carried.push_back(EmptyScan(
          output.name,
          {by_elements.at(output.name), by_types.at(output.name), {output.dtype, output.dims}}));
    }
    return carried;
  }
  for (int64_t round = 0; goes_on && round < most; ++round) {
    CurrentContext().ThrowIfStopped();
    const Terms outputs = run_body(inputs_of(round));
    goes_on = !conditional || ReadCondition(outputs[0]);
    carried.assign(outputs.begin() + 1, outputs.begin() + static_cast<ptrdiff_t>(first_scan));
    for (size_t i = 0; i < scans.size(); ++i) scans[i].Add(outputs[first_scan + i]);
  }
  for (const Scan& scan : scans) carried.push_back(scan.Finish());
  return carried;
}

}  // namespace einloom::model
