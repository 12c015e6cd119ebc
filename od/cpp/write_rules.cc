#include "od/cpp/write_rules.h"

#include <fmt/format.h>

#include <set>
#include <span>
#include <utility>

#include "od/cpp/cpp_text.h"

namespace einloom::od {
namespace {

// Gives out names that end in one underscore, as no keyword, standard macro or name of the run-time
// library does.
class Namer {
 public:
  explicit Namer(const Namer* outer = nullptr) : outer_(outer) {}

  std::string Name(std::string_view wanted) {
    const std::string word = PlainWord(wanted);
    for (int& count = counts_[word];;) {
      std::string name = ++count == 1 ? word + "_" : fmt::format("{}{}_", word, count);
      if (outer_ != nullptr && outer_->taken_.contains(name)) continue;
      if (taken_.insert(name).second) return name;
    }
  }

 private:
  const Namer* outer_;
  std::map<std::string, int> counts_;
  std::set<std::string> taken_;
};

class FunctionWriter {
 public:
  FunctionWriter(const Function& function, const Namer& globals, const WrittenRules& rules)
      : function_(function), rules_(rules), is_used_(function.names.size()) {
    Namer namer(&globals);
    for (const std::string_view name : function.names) {
      variables_.push_back(namer.Name(name.empty() ? "held" : name));
    }
  }

  std::string Write() {
    WriteBlock(function_.body, 2);
    if (function_.body.empty() || function_.body.back().kind != Stmt::Kind::kReturn) {
      Line(2, {"return kNone;"});
    }
    const std::string body = std::exchange(out_, "");
    Line(0, {fmt::format("Value {}(Args arguments) {{", rules_.cpp_names.at(function_.name))});
    Code names{"static constexpr std::string_view kNames[] = {", {}, "};"};
    for (const std::string_view name : function_.names)
      names.items.push_back({StringLiteral(name)});
    if (!names.items.empty()) Line(2, names);
    Line(2, {fmt::format("Frame frame({}, {}, arguments);", StringLiteral(function_.file),
                         names.items.empty() ? "{}" : "kNames")});
    for (size_t slot = 0; slot < variables_.size(); ++slot) {
      if (is_used_[slot]) Line(2, {fmt::format("Value& {} = frame[{}];", variables_[slot], slot)});
    }
    return out_ + body + "}\n";
  }

 private:
  void Line(size_t indent, const Code& code) { WriteCode(code, indent, out_); }

  const std::string& Variable(size_t slot) {
    is_used_[slot] = true;
    return variables_[slot];
  }

  Code Group(std::string open, std::span<const Expr> exprs, std::string close) {
    Code code{std::move(open), {}, std::move(close)};
    for (const Expr& expr : exprs) code.items.push_back(Expression(expr));
    return code;
  }

  // A call of runtime/control.h, which evaluates all but the first operand when it chooses.
  Code Control(std::string open, const Expr& expr) {
    Code code = Group(std::move(open), std::span(expr.operands).first(1), ")");
    const bool is_loop = expr.kind == Expr::Kind::kCollect;
    if (is_loop) code.items.push_back({Variable(expr.slot)});
    for (const Expr& operand : std::span(expr.operands).subspan(1)) {
      code.items.push_back(Surround("[&] { return ", Expression(operand), "; }"));
    }
    if (is_loop) code.items.push_back({std::to_string(expr.steps)});
    if (expr.effects == rules::Effects::kChecks) code.items.push_back({"Effects::kChecks"});
    if (expr.effects == rules::Effects::kChanges) code.items.push_back({"Effects::kChanges"});
    return code;
  }

  Code Expression(const Expr& expr) {
    switch (expr.kind) {
      case Expr::Kind::kConstant:
        return {ValueLiteral(expr.constant)};
      case Expr::Kind::kVariable:
        return {Variable(expr.slot)};
      case Expr::Kind::kCheckedVariable:
        return {"frame.Read(" + Variable(expr.slot) + ")"};
      case Expr::Kind::kAssign:
        return Surround(Variable(expr.slot) + " = ", Expression(expr.operands[0]));
      case Expr::Kind::kSequence:
        return Group("(", expr.operands, ")");
      case Expr::Kind::kApply:
        return Group(std::string(expr.primitive->cpp_name) + "({", expr.operands, "})");
      case Expr::Kind::kCall:
        return Group(rules_.cpp_names.at(expr.callee->name) + "({", expr.operands, "})");
      case Expr::Kind::kAnd:
        return Control("And(", expr);
      case Expr::Kind::kOr:
        return Control("Or(", expr);
      case Expr::Kind::kChoose:
        return Control("Choose(", expr);
      case Expr::Kind::kCollect:
        break;
    }
    return Control("Collect(", expr);
  }

  void WriteSite(const rules::Site& site, size_t indent) {
    Code code{"frame.At({",
              {{std::to_string(site.line)},
               {StringLiteral(site.text)},
               {StringLiteral(site.shown)},
               {fmt::format("{:#x}", site.retyped)},
               {std::to_string(site.steps)}},
              "});"};
    code.items.resize(site.steps != 1 ? 5 : site.retyped != 0 ? 4 : !site.shown.empty() ? 3 : 2);
    Line(indent, code);
  }

  void WriteEvaluations(std::span<const Expr> exprs, size_t indent) {
    for (const Expr& expr : exprs) {
      const bool is_idle = expr.kind == Expr::Kind::kConstant || expr.kind == Expr::Kind::kVariable;
      if (!is_idle) Line(indent, Surround("", Expression(expr), ";"));
    }
  }

  void WriteStmt(const Stmt& stmt, size_t indent) {
    const auto first = [&](std::string_view before, std::string_view after) {
      return Surround(before, Expression(stmt.operands[0]), after);
    };
    if (stmt.kind != Stmt::Kind::kWhile) WriteSite(stmt.site, indent);
    switch (stmt.kind) {
      case Stmt::Kind::kEvaluate:
        return WriteEvaluations(stmt.operands, indent);
      case Stmt::Kind::kBreak:
        return Line(indent, {"break;"});
      case Stmt::Kind::kContinue:
        return Line(indent, {"continue;"});
      case Stmt::Kind::kReturn:
        return Line(indent, first("return ", ";"));
      case Stmt::Kind::kAssert:
      case Stmt::Kind::kAssertComparison:
        Line(indent,
             first(stmt.kind == Stmt::Kind::kAssert ? "if (Refutes(" : "if (RefutesComparison(",
                   ")) {"));
        Line(indent + 2, Surround("FailAssertion(", Expression(stmt.operands[1]), ");"));
        break;
      case Stmt::Kind::kIf:
        Line(indent, first("if (Decide(", ")) {"));
        break;
      case Stmt::Kind::kWhile:
        Line(indent, {"while (true) {"});
        WriteSite(stmt.site, indent + 2);
        Line(indent + 2, first("if (!Decide(", ")) break;"));
        break;
      case Stmt::Kind::kFor: {
        const std::string loop = fmt::format("loop{}", ++loops_);
        Line(indent, first("for (Loop " + loop + "{",
                           fmt::format("}}; {}.Next({});) {{", loop, Variable(stmt.slot))));
        WriteEvaluations(std::span(stmt.operands).subspan(1), indent + 2);
      }
    }
    WriteBlock(stmt.body, indent + 2);
    if (!stmt.else_body.empty()) Line(indent, {"} else {"});
    WriteBlock(stmt.else_body, indent + 2);
    Line(indent, {"}"});
  }

  void WriteBlock(const std::vector<Stmt>& stmts, size_t indent) {
    for (const Stmt& stmt : stmts) {
      if (indent == 2) out_ += '\n';
      WriteStmt(stmt, indent);
    }
  }

  const Function& function_;
  const WrittenRules& rules_;
  std::vector<std::string> variables_;  // By slot.
  std::vector<bool> is_used_;           // An unused reference would be a warning.
  int loops_ = 0;
  std::string out_;
};

}  // namespace

WrittenRules WriteRules(const Functions& functions) {
  WrittenRules rules;
  Namer namer;
  for (const auto& [name, function] : functions.prepared()) {
    rules.cpp_names[name] = namer.Name(name);
    rules.text += fmt::format("Value {}(Args arguments);\n", rules.cpp_names[name]);
  }
  for (const auto& [name, function] : functions.prepared()) {
    rules.text += '\n' + FunctionWriter(function, namer, rules).Write();
  }
  return rules;
}

}  // namespace einloom::od
