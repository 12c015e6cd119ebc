#include "od/cpp/write_rules.h"

#include <fmt/format.h>

#include <algorithm>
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
    WriteBlock(function_.steps, 2);
    if (function_.steps.empty() || function_.steps.back().kind != Step::Kind::kReturn) {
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

  Code Group(std::string open, std::span<const Node> nodes, std::string close) {
    Code code{std::move(open), {}, std::move(close)};
    for (const Node& node : nodes) code.items.push_back(Expression(node));
    return code;
  }

  // A call of runtime/control.h, which evaluates all but the first operand when it chooses.
  Code Control(std::string open, const Node& node) {
    Code code = Group(std::move(open), std::span(node.operands).first(1), ")");
    const bool is_loop = node.kind == Node::Kind::kCollect;
    if (is_loop) code.items.push_back({Variable(node.slot)});
    for (const Node& operand : std::span(node.operands).subspan(1)) {
      code.items.push_back(Surround("[&] { return ", Expression(operand), "; }"));
    }
    if (is_loop) code.items.push_back({std::to_string(node.steps)});
    if (node.effects == rules::Effects::kChecks) code.items.push_back({"Effects::kChecks"});
    if (node.effects == rules::Effects::kChanges) code.items.push_back({"Effects::kChanges"});
    return code;
  }

  Code Expression(const Node& node) {
    switch (node.kind) {
      case Node::Kind::kConstant:
        return {ValueLiteral(node.constant)};
      case Node::Kind::kVariable:
        return {Variable(node.slot)};
      case Node::Kind::kCheckedVariable:
        return {"frame.Read(" + Variable(node.slot) + ")"};
      case Node::Kind::kAssign:
        return Surround(Variable(node.slot) + " = ", Expression(node.operands[0]));
      case Node::Kind::kSequence:
        return Group("(", node.operands, ")");
      case Node::Kind::kApply:
        return Group(std::string(node.primitive->cpp_name) + "({", node.operands, "})");
      case Node::Kind::kCall:
        return Group(rules_.cpp_names.at(node.callee->name) + "({", node.operands, "})");
      case Node::Kind::kAnd:
        return Control("And(", node);
      case Node::Kind::kOr:
        return Control("Or(", node);
      case Node::Kind::kChoose:
        return Control("Choose(", node);
      case Node::Kind::kCollect:
        break;
    }
    return Control("Collect(", node);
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

  void WriteEvaluations(std::span<const Node> nodes, size_t indent) {
    for (const Node& node : nodes) {
      const bool is_idle = node.kind == Node::Kind::kConstant || node.kind == Node::Kind::kVariable;
      if (!is_idle) Line(indent, Surround("", Expression(node), ";"));
    }
  }

  void WriteStep(const Step& step, size_t indent) {
    const auto first = [&](std::string_view before, std::string_view after) {
      return Surround(before, Expression(step.operands[0]), after);
    };
    if (step.kind != Step::Kind::kWhile) WriteSite(step.site, indent);
    switch (step.kind) {
      case Step::Kind::kEvaluate:
        return WriteEvaluations(step.operands, indent);
      case Step::Kind::kBreak:
        return Line(indent, {"break;"});
      case Step::Kind::kContinue:
        return Line(indent, {"continue;"});
      case Step::Kind::kReturn:
        return Line(indent, first("return ", ";"));
      case Step::Kind::kAssert:
      case Step::Kind::kAssertComparison:
        Line(indent,
             first(step.kind == Step::Kind::kAssert ? "if (Refutes(" : "if (RefutesComparison(",
                   ")) {"));
        Line(indent + 2, Surround("FailAssertion(", Expression(step.operands[1]), ");"));
        break;
      case Step::Kind::kIf:
        Line(indent, first("if (Decide(", ")) {"));
        break;
      case Step::Kind::kWhile:
        Line(indent, {"while (true) {"});
        WriteSite(step.site, indent + 2);
        Line(indent + 2, first("if (!Decide(", ")) break;"));
        break;
      case Step::Kind::kFor: {
        const std::string loop = fmt::format("loop{}", ++loops_);
        Line(indent, first("for (Loop " + loop + "{",
                           fmt::format("}}; {}.Next({});) {{", loop, Variable(step.slot))));
        WriteEvaluations(std::span(step.operands).subspan(1), indent + 2);
      }
    }
    WriteBlock(step.body, indent + 2);
    if (!step.else_body.empty()) Line(indent, {"} else {"});
    WriteBlock(step.else_body, indent + 2);
    Line(indent, {"}"});
  }

  void WriteBlock(const std::vector<Step>& steps, size_t indent) {
    for (const Step& step : steps) {
      if (indent == 2) out_ += '\n';
      WriteStep(step, indent);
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
