#include "od/cpp/effects.h"

#include <algorithm>
#include <map>
#include <vector>

namespace einloom::od {
namespace {

using rules::Effects;
using rules::ResultSet;

void Include(Footprint& whole, const Footprint& part) {
  whole.effects = std::max(whole.effects, part.effects);
  whole.retyped |= part.retyped;
}

template <typename Visitor>
void VisitStmts(const std::vector<Stmt>& stmts, const Visitor& visit) {
  for (const Stmt& stmt : stmts) {
    visit(stmt);
    VisitStmts(stmt.body, visit);
    VisitStmts(stmt.else_body, visit);
  }
}

template <typename Visitor>
void VisitExprs(const std::vector<Expr>& exprs, const Visitor& visit) {
  for (const Expr& expr : exprs) {
    visit(expr);
    VisitExprs(expr.operands, visit);
  }
}

// Of the node itself, without its operands.
Footprint OwnFootprint(const Expr& expr) {
  if (expr.kind == Expr::Kind::kCall) return expr.callee->footprint;
  if (expr.kind != Expr::Kind::kApply || expr.primitive->behaviour <= Behaviour::kShares) return {};
  if (expr.primitive->behaviour != Behaviour::kSetsType) return {Effects::kChanges, 0};
  if (expr.operands.size() < 3) return {Effects::kChanges, rules::ResultBit(0)};
  const rules::Value result = expr.operands[2].constant;
  const bool is_fixed = result.IsInteger() && result.integer >= 0;
  return {Effects::kChanges, is_fixed ? rules::ResultBit(result.integer) : ~ResultSet{0}};
}

// The variable whose list the node may change, if it is as simple as that.
const Expr* ChangedVariable(const Expr& expr) {
  if (expr.kind != Expr::Kind::kApply || expr.primitive->behaviour != Behaviour::kChangesList) {
    return nullptr;
  }
  const Expr& list = expr.operands[expr.primitive->operation == rules::Store ? 1 : 0];
  const bool is_variable =
      list.kind == Expr::Kind::kVariable || list.kind == Expr::Kind::kCheckedVariable;
  return is_variable ? &list : nullptr;
}

bool IsFresh(const Expr& value) {
  if (value.kind == Expr::Kind::kChoose)
    return IsFresh(value.operands[1]) && IsFresh(value.operands[2]);
  if (value.kind == Expr::Kind::kApply) {
    // An update gives back what its variable held, or something new.
    return value.primitive->behaviour == Behaviour::kFresh ||
           value.primitive->syntax == Syntax::kUpdate;
  }
  return value.kind == Expr::Kind::kConstant || value.kind == Expr::Kind::kCollect;
}

// The variables that only ever hold lists made by this call. Helpers often build one with append,
// and no caller can tell.
std::vector<bool> FindPrivateSlots(const Function& function) {
  std::vector<bool> is_private(function.names.size(), true);
  std::fill_n(is_private.begin(), function.num_parameters, false);
  VisitStmts(function.body, [&](const Stmt& stmt) {
    if (stmt.kind == Stmt::Kind::kFor) is_private[stmt.slot] = false;
    VisitExprs(stmt.operands, [&](const Expr& expr) {
      if (expr.kind == Expr::Kind::kCollect ||
          (expr.kind == Expr::Kind::kAssign && !IsFresh(expr.operands[0]))) {
        is_private[expr.slot] = false;
      }
    });
  });
  return is_private;
}

void FindFootprints(std::span<Function* const> functions) {
  std::map<const Function*, std::vector<Function*>> callers;
  for (Function* function : functions) {
    const std::vector<bool> is_private = FindPrivateSlots(*function);
    VisitStmts(function->body, [&](const Stmt& stmt) {
      if (stmt.kind >= Stmt::Kind::kAssert) Include(function->footprint, {Effects::kChecks, 0});
      VisitExprs(stmt.operands, [&](const Expr& expr) {
        if (expr.kind == Expr::Kind::kCall) callers[expr.callee].push_back(function);
        const Expr* changed = ChangedVariable(expr);
        if (changed == nullptr || !is_private[changed->slot])
          Include(function->footprint, OwnFootprint(expr));
      });
    });
  }
  // A footprint can grow only 66 times, so this is linear in the calls.
  std::vector<Function*> grown(functions.begin(), functions.end());
  while (!grown.empty()) {
    const Function* callee = grown.back();
    grown.pop_back();
    for (Function* caller : callers[callee]) {
      const Footprint before = caller->footprint;
      Include(caller->footprint, callee->footprint);
      if (caller->footprint != before) grown.push_back(caller);
    }
  }
}

// Returns the footprint of the whole expression.
Footprint MarkExpr(Expr& expr) {
  Footprint all = OwnFootprint(expr);
  for (size_t i = 0; i < expr.operands.size(); ++i) {
    const Footprint part = MarkExpr(expr.operands[i]);
    Include(all, part);
    if (i > 0) expr.effects = std::max(expr.effects, part.effects);
  }
  return all;
}

// Whether the statement ends in a call that nothing before it can stop. Then any stop is inside the
// callee, which knows better what it has already done.
bool IsPlainCall(const Stmt& stmt) {
  if (stmt.kind != Stmt::Kind::kEvaluate && stmt.kind != Stmt::Kind::kReturn) return false;
  if (stmt.operands.size() != 1) return false;
  const Expr* call = stmt.operands.data();
  if (call->kind == Expr::Kind::kAssign) call = call->operands.data();
  bool is_plain = call->kind == Expr::Kind::kCall;
  VisitExprs(call->operands, [&](const Expr& expr) {
    if (expr.kind == Expr::Kind::kCall || OwnFootprint(expr) != Footprint{}) is_plain = false;
  });
  return is_plain;
}

ResultSet RetypedIn(const std::vector<Expr>& exprs) {
  ResultSet results = 0;
  VisitExprs(exprs, [&](const Expr& expr) { results |= OwnFootprint(expr).retyped; });
  return results;
}

// `later` is what could be retyped after these statements, and `in_loop` after a break or a
// continue. Returns what could be from their start.
ResultSet MarkStmts(std::vector<Stmt>& stmts, ResultSet later, ResultSet in_loop) {
  for (auto stmt = stmts.rbegin(); stmt != stmts.rend(); ++stmt) {
    for (Expr& operand : stmt->operands) MarkExpr(operand);
    const ResultSet own = RetypedIn(stmt->operands);
    if (stmt->kind == Stmt::Kind::kReturn) {
      later = 0;
    } else if (stmt->kind == Stmt::Kind::kBreak || stmt->kind == Stmt::Kind::kContinue) {
      later = in_loop;
    } else if (stmt->kind == Stmt::Kind::kIf) {
      later = MarkStmts(stmt->body, later, in_loop) | MarkStmts(stmt->else_body, later, in_loop);
    } else if (stmt->kind == Stmt::Kind::kFor || stmt->kind == Stmt::Kind::kWhile) {
      later |= own;
      VisitStmts(stmt->body, [&](const Stmt& inner) { later |= RetypedIn(inner.operands); });
      MarkStmts(stmt->body, later, later);
    }
    stmt->site.retyped = IsPlainCall(*stmt) ? later : later | own;
    later |= own;
  }
  return later;
}

}  // namespace

void AnalyseEffects(std::span<Function* const> functions) {
  FindFootprints(functions);
  for (Function* function : functions) MarkStmts(function->body, 0, 0);
}

}  // namespace einloom::od
