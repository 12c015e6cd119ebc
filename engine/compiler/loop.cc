#include "engine/compiler/loop.h"

#include <algorithm>

#include "engine/value/refuse.h"

namespace einloom::compiler {
namespace {

using ops::Term;
using ops::Terms;
using value::internal::Refuse;

template <typename T>
T ReadOne(const Term& term, DType dtype, std::string_view what) {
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

  Term Finish(const graph::TensorInfo& declared) const {
    Shape shape = {rounds_};
    if (rounds_ > 0) {
      shape.insert(shape.end(), type_.shape.begin(), type_.shape.end());
      return Reshape(Slice(ops::Constant(room_), 0, 0, rounds_), shape);
    }
    if (!declared.dtype)
      Refuse("it runs no round, and its body doesn't declare the type of '{}'", declared.name);
    for (const graph::Dim& dim : declared.dims.value_or(std::vector<graph::Dim>()))
      shape.push_back(std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : 0);
    return ops::Full(*declared.dtype, shape, 0);
  }

 private:
  static std::byte* Bytes(const Tensor& tensor) { return static_cast<std::byte*>(tensor.data); }

  ops::TermType type_;
  Tensor room_;
  int64_t rounds_ = 0;
};

}  // namespace

bool ReadCondition(const Term& condition) {
  return ReadOne<uint8_t>(condition, DType::kBool, "the condition") != 0;
}

Terms RunLoop(const Op& op, const std::map<TensorId, Term>& values, const CallContext& context,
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

  bool goes_on = !conditional || ReadCondition(values.at(op.inputs[1]));
  for (int64_t round = 0; goes_on && round < most; ++round) {
    context.ThrowIfStopped();
    carried.insert(carried.begin(),
                   {ops::IntegerConstant(ShapeOfOne(body.inputs[0]), {round}), yes});
    const Terms outputs = run_body(carried);
    goes_on = !conditional || ReadCondition(outputs[0]);
    carried.assign(outputs.begin() + 1, outputs.begin() + static_cast<ptrdiff_t>(first_scan));
    for (size_t i = 0; i < scans.size(); ++i) scans[i].Add(outputs[first_scan + i]);
  }
  for (size_t i = 0; i < scans.size(); ++i)
    carried.push_back(scans[i].Finish(body.outputs[first_scan + i]));
  return carried;
}

}  // namespace einloom::compiler
