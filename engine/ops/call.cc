#include "engine/ops/call.h"

#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/ops/body/specialise.h"
#include "engine/value/nodes/invoke.h"

namespace einloom::ops {
namespace {

using value::Value;

std::string NameOf(const OperatorCall& call) { return call.domain->name() + "." + call.op->name(); }

value::Definition DefineByNode(const OperatorCall& call, const NodeFactory& factory) {
  const std::shared_ptr<value::CompilableCodeNode> node = factory(call.attributes);
  if (!node) Refuse("the factory of {} made no node", NameOf(call));
  return [node, name = NameOf(call), wanted = call.results](const std::vector<Value>& arguments) {
    value::internal::Globals globals;
    std::vector<Value> results = value::internal::Invoke(*node, name, arguments, globals);
    if (results.size() != wanted.size()) {
      Refuse("the node of {} gives {} results, but its rule gives {}", name, results.size(),
             wanted.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Shape& shape = results[i].GetLayout().shape();
      if (results[i].Type() != wanted[i].dtype || Sizes(shape) != wanted[i].shape) {
        Refuse("the node of {} gives {} {} as result {}, but its rule gives {} {}", name,
               DTypeName(results[i].Type()), FormatShape(shape), i, DTypeName(wanted[i].dtype),
               FormatShape(wanted[i].shape));
      }
      // It may be a view of an argument.
      const Value copy = value::Allocate(wanted[i].dtype, shape, value::Fill::kNone);
      copy.Assign(results[i]);
      results[i] = copy;
    }
    return results;
  };
}

// A body may need to know a size, as one does that makes a list of that length.
FillFunction SpecialiseOrFix(OperatorCall call) {
  std::vector<TermType*> open;
  for (std::optional<TermType>& argument : call.arguments) {
    if (argument && !argument->shape.IsFixed()) open.push_back(&*argument);
  }
  for (TermType& result : call.results) {
    if (!result.shape.IsFixed()) open.push_back(&result);
  }
  try {
    return body::Specialise(call);
  } catch (const Error& error) {
    if (open.empty() || error.code() != ErrorCode::kInvalidArgument) throw;
  }
  for (TermType* type : open) type->shape = Shape(type->shape);
  return body::Specialise(call);
}

}  // namespace

void Bodies::SetBody(const std::string& domain, const std::string& op, NodeFactory factory) {
  const std::lock_guard lock(mutex_);
  nodes_[{domain, op}] = std::move(factory);
}

bool Bodies::HasNode(const OperatorCall& call) const {
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find({call.domain->name(), call.op->name()});
  return found != nodes_.end() && found->second;
}

Terms Bodies::Define(const OperatorCall& call, const Terms& present, bool folds) const {
  NodeFactory factory;
  {
    const std::lock_guard lock(mutex_);
    const auto found = nodes_.find({call.domain->name(), call.op->name()});
    if (found != nodes_.end()) factory = found->second;
  }
  if (factory) return Opaque(DefineByNode(call, factory), present, call.results, folds);
  if (call.op->body().empty())
    Refuse("{} has no body, so it can be inferred but not run; give it .body(...)", NameOf(call));
  return OpaqueInto(SpecialiseOrFix(call), present, call.results, value::Fill::kZeros, folds);
}

}  // namespace einloom::ops
