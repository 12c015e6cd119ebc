#include "engine/rewrite/bind_equations.h"

#include <fmt/format.h>

#include <iterator>
#include <set>

#include "engine/graph/call_graph.h"
#include "engine/graph/check_limits.h"
#include "engine/graph/visit.h"

namespace einloom::rewrite {
namespace {

using graph::Function;
using graph::Graph;
using graph::Node;

// For a function's attributes, the text that a call gives, or nothing if it is sure to give none.
using Binding = std::map<std::string, std::optional<std::string>>;

// Empty unless the attribute is one of the function around the node.
std::string ReferenceOf(const Node& node, const std::string& attribute) {
  const auto note = node.notes.find(attribute);
  return note != node.notes.end() ? note->second.reference : "";
}

class Binder {
 public:
  explicit Binder(graph::Model& model)
      : model_(model),
        calls_(model.functions),
        order_(calls_.CallersFirst()),
        equations_(model.functions.size()),
        names_(model.functions.size()) {}

  void Run() && {
    for (size_t i = order_.size(); i-- > 0;) FindEquations(order_[i]);
    if (std::ranges::all_of(equations_, [](const auto& names) { return names.empty(); })) return;
    const auto note_name = [&](const Node& node) { taken_.insert(node.op_type); };
    VisitNodes(model_.graph, note_name);
    for (const Function& function : model_.functions) {
      taken_.insert(function.name);
      VisitNodesOf(function, note_name);
    }

    Bind(model_.graph, {});
    std::vector<Function> copies;
    for (const size_t position : order_) {
      const Function original = model_.functions[position];
      if (names_[position].empty()) names_[position][{}] = original.name;
      for (const auto& [binding, name] : names_[position]) {
        Function& function =
            name == original.name ? model_.functions[position] : copies.emplace_back(original);
        function.name = name;
        Bind(function.body, binding);
        ChangeSubgraphs(function.defaults, [&](Graph& given) { Bind(given, binding); });
      }
    }
    std::ranges::move(copies, std::back_inserter(model_.functions));
  }

 private:
  // Those of the functions that it calls are known.
  void FindEquations(size_t position) {
    VisitNodesOf(model_.functions[position], [&](const Node& node) {
      if (const auto callee = calls_.CalleeOf(node)) {
        for (const std::string& name : equations_[*callee])
          equations_[position].insert(ReferenceOf(node, name));
      } else if (Is(node, "Einsum")) {
        equations_[position].insert(ReferenceOf(node, "equation"));
      }
    });
    equations_[position].erase("");
  }

  void Bind(Graph& graph, const Binding& binding) {
    for (Node& node : graph.nodes) {
      Poll();
      graph::CheckNodeCount(++nodes_);
      std::erase_if(node.notes, [&](const auto& note) {
        const auto bound = binding.find(note.second.reference);
        if (bound == binding.end()) return false;
        if (const auto& text = bound->second) node.attributes.insert_or_assign(note.first, *text);
        return true;
      });
      ChangeSubgraphs(node.attributes, [&](Graph& subgraph) { Bind(subgraph, binding); });
      if (const auto callee = calls_.CalleeOf(node)) node.op_type = NameFor(*callee, node);
    }
  }

  // Of the copy that serves this call.
  std::string NameFor(size_t callee, const Node& call) {
    const Function& function = model_.functions[callee];
    Binding binding;
    for (const std::string& name : equations_[callee]) {
      if (!ReferenceOf(call, name).empty()) continue;  // Nothing calls the caller.
      const graph::Attributes& given =
          call.attributes.contains(name) ? call.attributes : function.defaults;
      const auto found = given.find(name);
      if (found == given.end()) {
        binding[name] = std::nullopt;
      } else if (const auto* text = std::get_if<std::string>(&found->second)) {
        binding[name] = *text;
      }
    }
    const auto [entry, is_new] = names_[callee].try_emplace(std::move(binding), function.name);
    if (is_new && names_[callee].size() > 1) {
      for (size_t number = names_[callee].size(); !taken_.insert(entry->second).second; ++number)
        entry->second = fmt::format("{}_{}", function.name, number);
    }
    return entry->second;
  }

  graph::Model& model_;
  const graph::CallGraph calls_;
  const std::vector<size_t> order_;
  // For each function, the attributes that end up as equations, and the names of its copies.
  std::vector<std::set<std::string>> equations_;
  std::vector<std::map<Binding, std::string>> names_;
  std::set<std::string> taken_;
  int64_t nodes_ = 0;
};

}  // namespace

void BindEquations(graph::Model& model) { Binder(model).Run(); }

}  // namespace einloom::rewrite
