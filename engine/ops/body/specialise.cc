#include "engine/ops/body/specialise.h"

#include "einloom/v1/domain_spec.pb.h"
#include "engine/ops/body/keywords.h"
#include "engine/ops/body/walker.h"
#include "engine/value/context.h"

namespace einloom::ops::body {
namespace {

using value::Value;

// The arrays that the body starts with, in the order of their slots.
class Arrays {
 public:
  explicit Arrays(Stage& stage) : stage_(stage) {}

  Object Add(std::string name, DType dtype, const Sizes& shape, bool writable = false) {
    const int slot = stage_.NewArraySlot();
    names.push_back(name);
    return std::make_shared<const Array>(
        Array{slot, slot, dtype, shape, std::move(name), writable});
  }

  std::vector<std::string> names;

 private:
  Stage& stage_;
};

// One for each of the body's parameters.
std::vector<Object> BindArrays(Stage& stage, Arrays& arrays, const OperatorCall& call,
                               const v1::FunctionSpec& body) {
  std::vector<Object> objects;
  const auto name = [&] { return body.parameters(static_cast<int>(objects.size())); };
  const auto item_name = [&](size_t item) { return fmt::format("{}[{}]", name(), item); };
  const auto argument = [&](size_t position, std::string called) -> Object {
    if (position >= call.arguments.size()) return None();
    const std::optional<TermType>& tensor = call.arguments[position];
    return tensor ? arrays.Add(std::move(called), tensor->dtype, tensor->shape) : None();
  };
  const v1::OperatorSpec& op = *call.op;
  for (int i = 0; i < static_cast<int>(op.arg_num()); ++i) {
    if (i >= op.arguments_size() || !op.arguments(i).variadic()) {
      objects.push_back(argument(i, name()));
      continue;
    }
    std::vector<Object> items;
    for (size_t position = i; position < call.arguments.size(); ++position)
      items.push_back(argument(position, item_name(items.size())));
    objects.emplace_back(stage.NewList(std::move(items)));
  }
  std::vector<Object> items;
  for (const TermType& result : call.results) {
    Object array = arrays.Add(op.variadic_results() ? item_name(items.size()) : name(),
                              result.dtype, result.shape, true);
    (op.variadic_results() ? items : objects).push_back(std::move(array));
  }
  if (op.variadic_results()) objects.emplace_back(stage.NewList(std::move(items)));
  return objects;
}

FillFunction SpecialiseOn(Stage& stage, const OperatorCall& call) {
  Walker walker(stage, *call.domain);
  const v1::FunctionSpec& body = walker.Find(call.op->body());

  Arrays arrays(stage);
  std::vector<Object> arguments = BindArrays(stage, arrays, call, body);
  std::vector<Value> tensors;
  BindKeywords(stage, call, body, arguments, [&](const std::string& name, const Tensor& tensor) {
    tensors.emplace_back(ToRowMajor(tensor));
    return arrays.Add(name, tensor.dtype, tensor.shape);
  });
  walker.Call(body, std::move(arguments));

  return [run = stage.Finish(), names = arrays.names, tensors](const std::vector<Value>& present,
                                                               const std::vector<Value>& results) {
    Machine machine;
    for (const std::vector<Value>* group : {&present, &results, &tensors}) {
      for (const Value& array : *group)
        machine.arrays.push_back(array.Named(names[machine.arrays.size()]));
    }
    run(machine);
  };
}

// Gives nothing if the body can't be specialised that way.
std::optional<FillFunction> TryOn(Stage& stage, const OperatorCall& call) {
  try {
    return SpecialiseOn(stage, call);
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    if (code != ErrorCode::kInvalidArgument && code != ErrorCode::kResourceExhausted) throw;
    return std::nullopt;
  }
}

}  // namespace

// A loop gives each variable one type, whereas its unrolled rounds have Python's own. A loop over a
// long list that can be unrolled has those, so it stays a loop only if that gives the same bits.
FillFunction Specialise(const OperatorCall& call) {
  // What is known is worked out with Scalars too, so that it has the same meaning.
  value::ComputeContext folding({.name = call.domain->name() + "." + call.op->name()});
  const value::ContextGuard guard(folding);
  Stage looping;
  Stage unrolling(/*unrolls_long_lists=*/true);
  FillFunction looped;
  try {
    looped = SpecialiseOn(looping, call);
  } catch (const Error&) {
    if (!looping.indexes_long_list()) throw;
    if (std::optional<FillFunction> unrolled = TryOn(unrolling, call)) return *unrolled;
    throw;
  }
  if (!looping.indexes_long_list()) return looped;
  const std::optional<FillFunction> unrolled = TryOn(unrolling, call);
  const std::optional<std::set<Typing>> typings = looping.Typings();
  return !unrolled || (typings && typings == unrolling.Typings()) ? looped : *unrolled;
}

}  // namespace einloom::ops::body
