#include "engine/registry/interpreter.h"

#include <array>
#include <span>
#include <vector>

namespace einloom::registry {
namespace {

namespace rules = od::rules;
using od::Expr;
using od::Stmt;
using rules::Value;

// Expressions and blocks, through all the calls under way. It keeps the stack within about 1 MB.
constexpr int kMaxNesting = 2000;

enum class Flow : uint8_t { kNext, kBreak, kContinue, kReturn };

class Call {
 public:
  Call(const od::Function& function, rules::Args arguments, SizeTracer* tracer)
      : function_(function), frame_(function.file, function.names, arguments), tracer_(tracer) {}

  Value Run(int nesting) {
    RunBlock(function_.body, nesting);
    return returned_;
  }

 private:
  Value Evaluate(const Expr& expr, int nesting) {
    if (expr.kind == Expr::Kind::kConstant) return expr.constant;
    if (expr.kind == Expr::Kind::kVariable) return frame_[expr.slot];
    if (nesting > kMaxNesting) rules::Fail("expressions and calls nest too deep");
    return EvaluateInner(expr, nesting + 1);
  }

  // For a value whose truth is asked.
  Value Tested(const Value& value) const {
    if (tracer_ != nullptr) tracer_->Test(value);
    return value;
  }

  Value EvaluateAll(std::span<const Expr> exprs, int nesting) {
    Value last;
    for (const Expr& expr : exprs) last = Evaluate(expr, nesting);
    return last;
  }

  Value Invoke(const Expr& expr, int nesting) {
    std::array<Value, 4> few;
    std::vector<Value> many;
    const size_t count = expr.operands.size();
    if (count > few.size()) many.resize(count);
    const std::span<Value> values(many.empty() ? few.data() : many.data(), count);
    for (size_t i = 0; i < count; ++i) values[i] = Evaluate(expr.operands[i], nesting);
    const rules::Args operands(values);
    if (expr.kind != Expr::Kind::kApply) return Call(*expr.callee, operands, tracer_).Run(nesting);
    return tracer_ != nullptr ? tracer_->Apply(expr.primitive->operation, operands)
                              : expr.primitive->operation(operands);
  }

  Value EvaluateInner(const Expr& expr, int nesting) {
    const auto operand = [&](size_t i) { return Evaluate(expr.operands[i], nesting); };
    const auto second = [&] { return operand(1); };
    const auto third = [&] { return operand(2); };
    switch (expr.kind) {
      case Expr::Kind::kCheckedVariable:
        return frame_.Read(frame_[expr.slot]);
      case Expr::Kind::kAssign:
        return frame_[expr.slot] = operand(0);
      case Expr::Kind::kSequence:
        return EvaluateAll(expr.operands, nesting);
      case Expr::Kind::kAnd:
        return rules::And(Tested(operand(0)), second, expr.effects);
      case Expr::Kind::kOr:
        return rules::Or(Tested(operand(0)), second, expr.effects);
      case Expr::Kind::kChoose:
        return rules::Choose(Tested(operand(0)), second, third, expr.effects);
      case Expr::Kind::kCollect:
        return rules::Collect(
            operand(0), frame_[expr.slot], [&] { return Tested(second()); }, third, expr.steps,
            expr.effects);
      default:
        return Invoke(expr, nesting);
    }
  }

  // `proceed` begins each iteration, or says that there is none.
  template <typename Proceed>
  Flow Repeat(const Stmt& stmt, int nesting, const Proceed& proceed) {
    while (proceed()) {
      const Flow flow = RunBlock(stmt.body, nesting);
      if (flow == Flow::kBreak) break;
      if (flow == Flow::kReturn) return flow;
    }
    return Flow::kNext;
  }

  Flow RunStmt(const Stmt& stmt, int nesting) {
    const auto first = [&] { return Evaluate(stmt.operands[0], nesting); };
    if (stmt.kind != Stmt::Kind::kWhile) frame_.At(stmt.site);
    switch (stmt.kind) {
      case Stmt::Kind::kEvaluate:
        EvaluateAll(stmt.operands, nesting);
        break;
      case Stmt::Kind::kIf:
        return RunBlock(rules::Decide(Tested(first())) ? stmt.body : stmt.else_body, nesting);
      case Stmt::Kind::kFor: {
        rules::Loop loop(first());
        return Repeat(stmt, nesting, [&] {
          if (!loop.Next(frame_[stmt.slot])) return false;
          EvaluateAll(std::span(stmt.operands).subspan(1), nesting);
          return true;
        });
      }
      case Stmt::Kind::kWhile:
        return Repeat(stmt, nesting, [&] {
          frame_.At(stmt.site);
          return rules::Decide(Tested(first()));
        });
      case Stmt::Kind::kBreak:
        return Flow::kBreak;
      case Stmt::Kind::kContinue:
        return Flow::kContinue;
      case Stmt::Kind::kReturn:
        returned_ = first();
        return Flow::kReturn;
      case Stmt::Kind::kAssert:
      case Stmt::Kind::kAssertComparison:
        if (stmt.kind == Stmt::Kind::kAssert ? rules::Refutes(Tested(first()))
                                             : rules::RefutesComparison(first())) {
          rules::FailAssertion(Evaluate(stmt.operands[1], nesting));
        }
    }
    return Flow::kNext;
  }

  Flow RunBlock(const std::vector<Stmt>& stmts, int nesting) {
    for (const Stmt& stmt : stmts) {
      if (const Flow flow = RunStmt(stmt, nesting + 1); flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

  const od::Function& function_;
  rules::Frame frame_;
  SizeTracer* tracer_;
  Value returned_ = rules::kNone;
};

}  // namespace

Value Interpret(const od::Function& function, rules::Args arguments, SizeTracer* tracer) {
  if (tracer != nullptr) tracer->Begin(arguments[1]);
  return Call(function, arguments, tracer).Run(0);
}

}  // namespace einloom::registry
