#include "engine/registry/interpreter.h"

#include <array>
#include <span>
#include <vector>

namespace einloom::registry {
namespace {

namespace rules = od::rules;
using od::Node;
using od::Step;
using rules::Value;

// Expressions and blocks, through all the calls under way. It keeps the stack within about 1 MB.
constexpr int kMaxNesting = 2000;

enum class Flow : uint8_t { kNext, kBreak, kContinue, kReturn };

class Call {
 public:
  Call(const od::Function& function, rules::Args arguments)
      : function_(function), frame_(function.file, function.names, arguments) {}

  Value Run(int nesting) {
    RunBlock(function_.steps, nesting);
    return returned_;
  }

 private:
  Value Evaluate(const Node& node, int nesting) {
    if (node.kind == Node::Kind::kConstant) return node.constant;
    if (node.kind == Node::Kind::kVariable) return frame_[node.slot];
    if (nesting > kMaxNesting) rules::Fail("expressions and calls nest too deep");
    return EvaluateInner(node, nesting + 1);
  }

  Value EvaluateAll(std::span<const Node> nodes, int nesting) {
    Value last;
    for (const Node& node : nodes) last = Evaluate(node, nesting);
    return last;
  }

  Value Invoke(const Node& node, int nesting) {
    std::array<Value, 4> few;
    std::vector<Value> many;
    const size_t count = node.operands.size();
    if (count > few.size()) many.resize(count);
    const std::span<Value> values(many.empty() ? few.data() : many.data(), count);
    for (size_t i = 0; i < count; ++i) values[i] = Evaluate(node.operands[i], nesting);
    if (node.kind == Node::Kind::kApply) return node.primitive->operation(rules::Args(values));
    return Call(*node.callee, rules::Args(values)).Run(nesting);
  }

  Value EvaluateInner(const Node& node, int nesting) {
    const auto operand = [&](size_t i) { return Evaluate(node.operands[i], nesting); };
    const auto second = [&] { return operand(1); };
    const auto third = [&] { return operand(2); };
    switch (node.kind) {
      case Node::Kind::kCheckedVariable:
        return frame_.Read(frame_[node.slot]);
      case Node::Kind::kAssign:
        return frame_[node.slot] = operand(0);
      case Node::Kind::kSequence:
        return EvaluateAll(node.operands, nesting);
      case Node::Kind::kAnd:
        return rules::And(operand(0), second, node.effects);
      case Node::Kind::kOr:
        return rules::Or(operand(0), second, node.effects);
      case Node::Kind::kChoose:
        return rules::Choose(operand(0), second, third, node.effects);
      case Node::Kind::kCollect:
        return rules::Collect(operand(0), frame_[node.slot], second, third, node.steps,
                              node.effects);
      default:
        return Invoke(node, nesting);
    }
  }

  // `proceed` begins each turn, or says that there is none.
  template <typename Proceed>
  Flow Repeat(const Step& step, int nesting, const Proceed& proceed) {
    while (proceed()) {
      const Flow flow = RunBlock(step.body, nesting);
      if (flow == Flow::kBreak) break;
      if (flow == Flow::kReturn) return flow;
    }
    return Flow::kNext;
  }

  Flow RunStep(const Step& step, int nesting) {
    const auto first = [&] { return Evaluate(step.operands[0], nesting); };
    if (step.kind != Step::Kind::kWhile) frame_.At(step.site);
    switch (step.kind) {
      case Step::Kind::kEvaluate:
        EvaluateAll(step.operands, nesting);
        break;
      case Step::Kind::kIf:
        return RunBlock(rules::Decide(first()) ? step.body : step.else_body, nesting);
      case Step::Kind::kFor: {
        rules::Loop loop(first());
        return Repeat(step, nesting, [&] {
          if (!loop.Next(frame_[step.slot])) return false;
          EvaluateAll(std::span(step.operands).subspan(1), nesting);
          return true;
        });
      }
      case Step::Kind::kWhile:
        return Repeat(step, nesting, [&] {
          frame_.At(step.site);
          return rules::Decide(first());
        });
      case Step::Kind::kBreak:
        return Flow::kBreak;
      case Step::Kind::kContinue:
        return Flow::kContinue;
      case Step::Kind::kReturn:
        returned_ = first();
        return Flow::kReturn;
      case Step::Kind::kAssert:
      case Step::Kind::kAssertComparison:
        if (step.kind == Step::Kind::kAssert ? rules::Refutes(first())
                                             : rules::RefutesComparison(first())) {
          rules::FailAssertion(Evaluate(step.operands[1], nesting));
        }
    }
    return Flow::kNext;
  }

  Flow RunBlock(const std::vector<Step>& steps, int nesting) {
    for (const Step& step : steps) {
      if (const Flow flow = RunStep(step, nesting + 1); flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

  const od::Function& function_;
  rules::Frame frame_;
  Value returned_ = rules::kNone;
};

}  // namespace

Value Interpret(const od::Function& function, rules::Args arguments) {
  return Call(function, arguments).Run(0);
}

}  // namespace einloom::registry
