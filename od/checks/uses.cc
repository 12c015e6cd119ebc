#include <fmt/core.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "einloom/v1/domain_spec.pb.h"
#include "od/bodies.h"
#include "od/checks/checks.h"
#include "od/text.h"

namespace einloom::od {
namespace {

// Operators may share functions, so following each one's calls is not linear by itself. A full
// domain whose every rule reaches a hundred helpers takes a tenth of this.
constexpr int64_t kMaxSteps = 4'000'000;

constexpr std::string_view kOnArrays = "a body that returns whole arrays";

class UseChecker {
 public:
  UseChecker(Validation& validation, const std::vector<FunctionUses>& uses)
      : validation_(validation), spec_(validation.spec), report_(validation.report), uses_(uses) {}

  void Check() {
    std::map<std::string_view, std::vector<int>> versions;
    Visits as_rule(uses_.size(), -1);
    Visits as_body(uses_.size(), -1);
    Visits on_elements(uses_.size(), -1);
    for (int i = 0; i < spec_.operators_size() && steps_ <= kMaxSteps; ++i) {
      const v1::OperatorSpec& op = spec_.operators(i);
      versions[op.name()].push_back(i);
      for (const int function : Reach(op.rule(), as_rule, 0)) {
        RefuseAll(uses_[function].body_only, i, "a body", "rule");
        RefuseAll(uses_[function].arrays_only, i, kOnArrays, "rule");
      }
      for (const int function : Reach(op.body(), as_body, 0)) {
        RefuseAll(uses_[function].rule_only, i, "a rule", "body");
      }
      for (const int function : Reach(IsOnArrays(op) ? "" : op.body(), on_elements, 0)) {
        RefuseAll(uses_[function].arrays_only, i, kOnArrays, "body");
      }
      CheckBody(i);
    }
    Visits visits(uses_.size(), -1);
    for (const auto& [name, indices] : versions) {
      if (steps_ <= kMaxSteps) CheckAttributes(indices, visits);
    }
    if (steps_ > kMaxSteps) {
      report_.Add(PlaceOf(spec_, "operators"),
                  "domain {}: following the calls of every operator takes over {} steps; split it",
                  Printable(spec_.name()), kMaxSteps);
    }
  }

 private:
  // For each function, the mark of the last search that reached it.
  using Visits = std::vector<int>;

  // The function `name` and all that it calls, except those that have the mark already.
  std::vector<int> Reach(const std::string& name, Visits& visits, int mark) {
    std::vector<int> reached;
    const auto visit = [&](int function) {
      ++steps_;
      if (std::exchange(visits[function], mark) != mark) reached.push_back(function);
    };
    const auto root = validation_.functions.find(name);
    if (!name.empty() && root != validation_.functions.end()) visit(root->second);
    for (size_t i = 0; i < reached.size(); ++i) {
      for (const int callee : uses_[reached[i]].callees) visit(callee);
    }
    return reached;
  }

  void RefuseAll(const std::map<std::string, std::string>& misplaced, int op,
                 std::string_view allowed_in, std::string_view role) {
    for (const auto& [what, place] : misplaced) {
      report_.Add(WhereOperator(spec_, op, place), "its {} uses {}, which only {} can", role, what,
                  allowed_in);
    }
  }

  bool IsOnArrays(const v1::OperatorSpec& op) const {
    const auto found = validation_.functions.find(op.body());
    return found != validation_.functions.end() &&
           ReturnsItsResults(op, spec_.functions(found->second));
  }

  void CheckBody(int index) {
    const v1::OperatorSpec& op = spec_.operators(index);
    const auto found = validation_.functions.find(op.body());
    if (op.body().empty() || found == validation_.functions.end()) return;
    const v1::FunctionSpec& body = spec_.functions(found->second);
    if (const std::string& place = uses_[found->second].returns_value;
        !place.empty() && !IsOnArrays(op)) {
      report_.Add(WhereOperator(spec_, index, place),
                  "its body returns a value, which would be lost; assign to the result's elements, "
                  "or take no parameters for the results and return whole arrays");
    }
    if (IsOnArrays(op) && !uses_[found->second].may_return_value) {
      report_.Add(WhereOperator(spec_, index, PlaceOf(body, "")),
                  "its body {} has no parameters for the results, and doesn't return them either",
                  Quoted(op.body()));
    }
    std::map<std::string_view, v1::AttributeSpec::Type> declared;
    for (const v1::AttributeSpec& attribute : op.attributes()) {
      declared.emplace(attribute.name(), attribute.type());
    }
    const std::string where = WhereOperator(spec_, index, PlaceOf(body, ""));
    for (const std::string& keyword : body.keywords()) {
      ++steps_;
      const auto attribute = declared.find(keyword);
      if (attribute == declared.end()) {
        RefuseAttribute(where, "body", keyword);
      } else if (attribute->second == v1::AttributeSpec::GRAPH) {
        report_.Add(where, "a body can't take {}, which is a GRAPH", Quoted(keyword));
      }
    }
  }

  // The versions of an operator often share a rule, so it may name what any of them declares.
  void CheckAttributes(const std::vector<int>& versions, Visits& visits) {
    std::set<std::string_view> declared;
    for (const int index : versions) {
      for (const v1::AttributeSpec& attribute : spec_.operators(index).attributes()) {
        declared.insert(attribute.name());
      }
    }
    for (const int index : versions) {
      for (const int function : Reach(spec_.operators(index).rule(), visits, versions.front())) {
        for (const auto& [name, place] : uses_[function].attributes) {
          ++steps_;
          if (declared.contains(name)) continue;
          RefuseAttribute(WhereOperator(spec_, index, place), "rule", name);
        }
      }
    }
  }

  void RefuseAttribute(const std::string& where, std::string_view role, std::string_view name) {
    steps_ += kStepsForFault;
    report_.Add(where, "its {} reads the attribute {}, which is not declared; add .add_attr()",
                role, Quoted(name));
  }

  static constexpr int kStepsForFault = 10;  // Wording one is slower than a look-up.

  Validation& validation_;
  const v1::DomainSpec& spec_;
  Report& report_;
  const std::vector<FunctionUses>& uses_;
  int64_t steps_ = 0;
};

}  // namespace

void CheckUses(Validation& validation, const std::vector<FunctionUses>& uses) {
  UseChecker(validation, uses).Check();
}

}  // namespace einloom::od
