#include "engine/ops/body/sums.h"

#include "einloom/v1/domain_spec.pb.h"

namespace einloom::ops::body {
namespace {

using v1::Expression;
using v1::Statement;

bool Adds(const std::string& op) { return op == "+" || op == "-"; }

// Null unless the statement adds it to a variable.
const Expression* TermOf(const Statement& statement) {
  const bool updates = statement.kind() == Statement::UPDATE;
  if (!updates && statement.kind() != Statement::ASSIGN) return nullptr;
  const Expression& target = statement.operands(0);
  const Expression& value = statement.operands(1);
  if (target.kind() != Expression::NAME) return nullptr;
  if (updates) return Adds(statement.name()) ? &value : nullptr;
  if (value.kind() != Expression::BINARY || !Adds(value.name())) return nullptr;
  const Expression& left = value.operands(0);
  return left.kind() == Expression::NAME && left.name() == target.name() ? &value.operands(1)
                                                                         : nullptr;
}

// NOLINTBEGIN(misc-no-recursion): the validator limits how deep a function nests.
struct Mentions {
  void Visit(const Expression& expression) {
    if (expression.kind() == Expression::NAME) others.insert(expression.name());
    for (const Expression& operand : expression.operands()) Visit(operand);
  }

  void Visit(const Statement& statement) {
    if (const Expression* term = TermOf(statement)) {
      added.insert(statement.operands(0).name());
      return Visit(*term);
    }
    for (const Expression& operand : statement.operands()) Visit(operand);
    for (const Statement& inner : statement.body()) Visit(inner);
    for (const Statement& inner : statement.else_body()) Visit(inner);
  }

  std::set<std::string> added;
  std::set<std::string> others;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::set<std::string> SumsOf(const Statement& loop) {
  Mentions mentions;
  mentions.Visit(loop);
  for (const std::string& name : mentions.others) mentions.added.erase(name);
  return std::move(mentions.added);
}

}  // namespace einloom::ops::body
