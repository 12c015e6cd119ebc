#include "engine/aot/interface.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/call_scope.h"
#include "base/refuse.h"

namespace einloom::aot {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// Its words, joined by single underscores, since C++ reserves names with two.
std::string Identifier(std::string_view text) {
  std::string name;
  for (const char c : text) {
    if (IsDigit(c) || IsLetter(c)) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name;
}

// Hands out names that differ, by numbering those that come again.
class Namer {
 public:
  std::string Take(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, 1 + ++repeats_[wanted]);
    return name;
  }

  // A word in front keeps it apart from every keyword and macro, which no list could.
  Name InC(std::string_view word, const std::string& given) {
    Poll();
    const std::string own = Identifier(given);
    return {given, Take(fmt::format("{}_{}", word, own.empty() ? "unnamed" : own))};
  }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> repeats_;
};

// The names that the inputs give their sizes.
std::set<std::string> NamedSizes(const graph::Graph& graph) {
  std::set<std::string> names;
  for (const graph::TensorInfo& input : graph.inputs) {
    for (const graph::Dim& dim : input.dims.value_or(std::vector<graph::Dim>())) {
      if (const auto* name = std::get_if<std::string>(&dim)) names.insert(*name);
    }
  }
  return names;
}

class InterfaceMaker {
 public:
  InterfaceMaker(const graph::Graph& graph, const CompileSettings& settings)
      : dims_(settings.dims) {
    for (const std::string& name : NamedSizes(graph)) size_names_.Take(name);
    const std::string prefix = Identifier(settings.name);
    made_.prefix = prefix.empty() ? "compiled" : IsDigit(prefix[0]) ? "compiled_" + prefix : prefix;
    made_.takes_weights = settings.separate_weights;
  }

  void AddInput(const graph::TensorInfo& info) {
    if (!info.dtype || !info.dims) {
      Refuse("the input '{}' can't be compiled ahead of time, since the model doesn't give its {}",
             info.name, info.dtype ? "rank" : "element type");
    }
    Interface::Input input{c_names_.InC("in", info.name), *info.dtype};
    for (const graph::Dim& dim : *info.dims) {
      const auto* number = std::get_if<int64_t>(&dim);
      const auto* name = std::get_if<std::string>(&dim);
      if (number != nullptr && *number >= 0) {
        input.shape.push_back({.number = *number});
      } else if (name != nullptr && !name->empty()) {
        input.shape.push_back(ExtentOf(*name));
      } else {
        input.shape.push_back(
            ExtentOf(size_names_.Take(fmt::format("{}_{}", info.name, input.shape.size()))));
      }
    }
    made_.inputs.push_back(std::move(input));
  }

  void AddOutput(const std::string& name) { made_.outputs.push_back(c_names_.InC("out", name)); }

  Interface Finish() && {
    for (const auto& [name, number] : dims_) {
      if (number < 0) Refuse("the size '{}' can't be {}", name, number);
      if (extents_.contains(name)) continue;
      std::vector<std::string> known;
      known.reserve(extents_.size());
      for (const auto& [other, extent] : extents_) known.push_back("'" + other + "'");
      Refuse("no input has a size '{}'; {}", name,
             known.empty() ? "all are fixed" : fmt::format("they have {}", fmt::join(known, ", ")));
    }
    return std::move(made_);
  }

 private:
  Interface::Extent ExtentOf(const std::string& name) {
    const auto [entry, is_new] = extents_.try_emplace(name);
    if (!is_new) return entry->second;
    if (const auto fixed = dims_.find(name); fixed != dims_.end())
      return entry->second = {.number = fixed->second};
    made_.sizes.push_back(c_names_.InC("dim", name));
    return entry->second = {.size = static_cast<int>(made_.sizes.size()) - 1};
  }

  const std::map<std::string, int64_t>& dims_;
  Namer size_names_;
  Namer c_names_;
  std::map<std::string, Interface::Extent> extents_;
  Interface made_;
};

}  // namespace

Interface InterfaceOf(const graph::Graph& graph, const CompileSettings& settings) {
  std::set<std::string_view> defaults;
  for (const graph::Initializer& initializer : graph.initializers)
    defaults.insert(initializer.name);
  InterfaceMaker maker(graph, settings);
  for (const graph::TensorInfo& input : graph.inputs) {
    if (!defaults.contains(input.name)) maker.AddInput(input);
  }
  if (graph.outputs.empty()) Refuse("the model has no output");
  for (const graph::TensorInfo& output : graph.outputs) maker.AddOutput(output.name);
  return std::move(maker).Finish();
}

}  // namespace einloom::aot
