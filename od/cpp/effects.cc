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
void VisitSteps(const std::vector<Step>& steps, const Visitor& visit) {
  for (const Step& step : steps) {
    visit(step);
    VisitSteps(step.body, visit);
    VisitSteps(step.else_body, visit);
  }
}

template <typename Visitor>
void VisitNodes(const std::vector<Node>& nodes, const Visitor& visit) {
  for (const Node& node : nodes) {
    visit(node);
    VisitNodes(node.operands, visit);
  }
}

// Of the node itself, without its operands.
Footprint OwnFootprint(const Node& node) {
  if (node.kind == Node::Kind::kCall) return node.callee->footprint;
  if (node.kind != Node::Kind::kApply || node.primitive->behaviour <= Behaviour::kShares) return {};
  if (node.primitive->behaviour != Behaviour::kSetsType) return {Effects::kChanges, 0};
  if (node.operands.size() < 3) return {Effects::kChanges, rules::ResultBit(0)};
  const rules::Value result = node.operands[2].constant;
  const bool is_fixed = result.IsInteger() && result.integer >= 0;
  return {Effects::kChanges, is_fixed ? rules::ResultBit(result.integer) : ~ResultSet{0}};
}

// The variable whose list the node may change, if it is as simple as that.
const Node* ChangedVariable(const Node& node) {
  if (node.kind != Node::Kind::kApply || node.primitive->behaviour != Behaviour::kChangesList) {
    return nullptr;
  }
  const Node& list = node.operands[node.primitive->operation == rules::Store ? 1 : 0];
  const bool is_variable =
      list.kind == Node::Kind::kVariable || list.kind == Node::Kind::kCheckedVariable;
  return is_variable ? &list : nullptr;
}

bool IsFresh(const Node& value) {
  if (value.kind == Node::Kind::kChoose)
    return IsFresh(value.operands[1]) && IsFresh(value.operands[2]);
  if (value.kind == Node::Kind::kApply) {
    // An update gives back what its variable held, or something new.
    return value.primitive->behaviour == Behaviour::kFresh ||
           value.primitive->syntax == Syntax::kUpdate;
  }
  return value.kind == Node::Kind::kConstant || value.kind == Node::Kind::kCollect;
}

// The variables that only ever hold lists made by this call. Helpers often build one with append,
// and no caller can tell.
std::vector<bool> FindPrivateSlots(const Function& function) {
  std::vector<bool> is_private(function.names.size(), true);
  std::fill_n(is_private.begin(), function.num_parameters, false);
  VisitSteps(function.steps, [&](const Step& step) {
    if (step.kind == Step::Kind::kFor) is_private[step.slot] = false;
    VisitNodes(step.operands, [&](const Node& node) {
      if (node.kind == Node::Kind::kCollect ||
          (node.kind == Node::Kind::kAssign && !IsFresh(node.operands[0]))) {
        is_private[node.slot] = false;
      }
    });
  });
  return is_private;
}

void FindFootprints(std::span<Function* const> functions) {
  std::map<const Function*, std::vector<Function*>> callers;
  for (Function* function : functions) {
    const std::vector<bool> is_private = FindPrivateSlots(*function);
    VisitSteps(function->steps, [&](const Step& step) {
      if (step.kind >= Step::Kind::kAssert) Include(function->footprint, {Effects::kChecks, 0});
      VisitNodes(step.operands, [&](const Node& node) {
        if (node.kind == Node::Kind::kCall) callers[node.callee].push_back(function);
        const Node* changed = ChangedVariable(node);
        if (changed == nullptr || !is_private[changed->slot])
          Include(function->footprint, OwnFootprint(node));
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
Footprint MarkNode(Node& node) {
  Footprint all = OwnFootprint(node);
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Footprint part = MarkNode(node.operands[i]);
    Include(all, part);
    if (i > 0) node.effects = std::max(node.effects, part.effects);
  }
  return all;
}

// Whether the step ends in a call that nothing before it can stop. Then any stop is inside the
// callee, which knows better what it has already done.
bool IsPlainCall(const Step& step) {
  if (step.kind != Step::Kind::kEvaluate && step.kind != Step::Kind::kReturn) return false;
  if (step.operands.size() != 1) return false;
  const Node* call = step.operands.data();
  if (call->kind == Node::Kind::kAssign) call = call->operands.data();
  bool is_plain = call->kind == Node::Kind::kCall;
  VisitNodes(call->operands, [&](const Node& node) {
    if (node.kind == Node::Kind::kCall || OwnFootprint(node) != Footprint{}) is_plain = false;
  });
  return is_plain;
}

ResultSet RetypedIn(const std::vector<Node>& nodes) {
  ResultSet results = 0;
  VisitNodes(nodes, [&](const Node& node) { results |= OwnFootprint(node).retyped; });
  return results;
}

// `later` is what could be retyped after these steps, and `in_loop` after a break or a continue.
// Returns what could be from their start.
ResultSet MarkSteps(std::vector<Step>& steps, ResultSet later, ResultSet in_loop) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    for (Node& operand : step->operands) MarkNode(operand);
    const ResultSet own = RetypedIn(step->operands);
    if (step->kind == Step::Kind::kReturn) {
      later = 0;
    } else if (step->kind == Step::Kind::kBreak || step->kind == Step::Kind::kContinue) {
      later = in_loop;
    } else if (step->kind == Step::Kind::kIf) {
      later = MarkSteps(step->body, later, in_loop) | MarkSteps(step->else_body, later, in_loop);
    } else if (step->kind == Step::Kind::kFor || step->kind == Step::Kind::kWhile) {
      later |= own;
      VisitSteps(step->body, [&](const Step& inner) { later |= RetypedIn(inner.operands); });
      MarkSteps(step->body, later, later);
    }
    step->site.retyped = IsPlainCall(*step) ? later : later | own;
    later |= own;
  }
  return later;
}

}  // namespace

void AnalyseEffects(std::span<Function* const> functions) {
  FindFootprints(functions);
  for (Function* function : functions) MarkSteps(function->steps, 0, 0);
}

}  // namespace einloom::od
