#include "engine/ops/arrays/evaluate.h"

#include <algorithm>

#include "base/call_scope.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/ops/arrays/variable.h"
#include "engine/ops/arrays/walker.h"
#include "engine/ops/body/containers.h"
#include "engine/ops/body/keywords.h"
#include "engine/value/context.h"
#include "od/bodies.h"

namespace einloom::ops::arrays {
namespace {

// One for each of the body's parameters.
std::vector<Object> BindArguments(Builder& builder, const v1::OperatorSpec& op,
                                  const std::vector<Wire>& arguments) {
  std::vector<Object> objects;
  objects.reserve(arguments.size());
  for (const Wire& wire : arguments)
    objects.push_back(wire.id < 0 ? body::None() : ReadOnlyObject(builder, wire));
  const bool is_variadic = !op.arguments().empty() && op.arguments().rbegin()->variadic();
  const size_t single = op.arg_num() - (is_variadic ? 1 : 0);
  std::vector<Object> rest;
  for (size_t i = single; i < objects.size(); ++i) rest.push_back(objects[i]);
  objects.resize(single, body::None());
  if (is_variadic) objects.emplace_back(builder.stage.NewList(std::move(rest)));
  return objects;
}

// Each is converted as by NumPy's casting "same_kind".
std::vector<Wire> ResultsOf(Builder& builder, const OperatorCall& call, const Object& returned) {
  const body::Stage& stage = builder.stage;
  if (std::holds_alternative<body::None>(returned))
    stage.Fail("a body on whole arrays must return its results");
  const std::vector<Object> objects = ItemsOrSelf(builder, returned);
  if (objects.size() != call.results.size()) {
    stage.Fail("the body returns {} result(s), but its rule gives {}", objects.size(),
               call.results.size());
  }
  std::vector<Wire> results;
  for (size_t i = 0; i < objects.size(); ++i) {
    const Operand x = OperandOf(builder, objects[i]);
    const DType dtype = call.results[i].dtype;
    if (x.kind() > KindOf(dtype)) {
      stage.Fail("the body returns {} as result {}, but its rule gives {}; use astype", Describe(x),
                 i, DTypeName(dtype));
    }
    results.push_back(builder.Array(x, dtype));
  }
  return results;
}

Wire Contract(Builder& builder, const OperatorCall& call, const std::vector<Wire>& arguments) {
  Operands factors;
  for (const Wire& argument : arguments)
    factors.push_back(builder.Cast(argument, call.results[0].dtype));
  return builder.Op("Einsum", factors, {{"equation", call.op->einsum()}});
}

// What can't be met, such as an assertion, is all that leaves an instruction.
void ThrowIfFailed(body::Stage& stage) {
  body::Machine machine;
  stage.Finish()(machine);
}

}  // namespace

const v1::FunctionSpec* ArrayBodyOf(const v1::DomainSpec& domain, const v1::OperatorSpec& op) {
  if (op.body().empty()) return nullptr;
  const auto body = std::ranges::find(domain.functions(), op.body(), &v1::FunctionSpec::name);
  return body != domain.functions().end() && od::ReturnsItsResults(op, *body) ? &*body : nullptr;
}

std::vector<Wire> Evaluate(const OperatorCall& call, const std::vector<Wire>& arguments,
                           NodeSink& sink) {
  value::ComputeContext folding({.name = call.domain->name() + "." + call.op->name()},
                                {.call = &CurrentContext()});
  const value::ContextGuard guard(folding);
  body::Stage stage;
  Builder builder(stage, sink);
  if (!call.op->einsum().empty()) return {Contract(builder, call, arguments)};

  ArrayWalker walker(builder, *call.domain);
  const v1::FunctionSpec& function = walker.Find(call.op->body());
  const std::string& file = function.place().file();
  stage.MoveTo(file.empty() ? function.name() : file, function.place().line());
  std::vector<Object> objects = BindArguments(builder, *call.op, arguments);
  BindKeywords(stage, call, function, objects, [&](const std::string&, const Tensor& tensor) {
    return ReadOnlyObject(builder, sink.Constant(tensor));
  });
  std::vector<Wire> results;
  try {
    results = ResultsOf(builder, call, walker.Call(function, std::move(objects)));
  } catch (const Error& error) {
    // An earlier failure is the better explanation.
    if (error.code() == ErrorCode::kInvalidArgument) ThrowIfFailed(stage);
    throw;
  }
  ThrowIfFailed(stage);
  return results;
}

}  // namespace einloom::ops::arrays
