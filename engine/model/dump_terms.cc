#include <fmt/format.h>

#include <array>
#include <unordered_map>

#include "engine/exec/dump_program.h"
#include "engine/model/fusion.h"

namespace einloom::model {
namespace {

using ops::Primitive;

// Numbers the primitives as it meets them.
class Printer {
 public:
  // Views and constants are in no group, so they come just before their first reader.
  size_t Print(const Primitive& primitive) {
    if (numbers_.contains(&primitive)) return numbers_[&primitive];
    constexpr std::array kKinds = {"input",   "constant", "map",       "reduce",   "view",
                                   "reshape", "join",     "gather",    "contract", "opaque",
                                   "result",  "table",    "recurrence"};
    std::string line = kKinds[static_cast<size_t>(primitive.kind)];
    if (primitive.kind == Primitive::Kind::kReduce)
      line += fmt::format(" by {}", ReductionName(primitive.reduction));
    for (const ops::Term& input : primitive.inputs)
      line += fmt::format(" %{}", Print(input.primitive()));
    if (primitive.results.empty())
      line += fmt::format(": {} {}", DTypeName(primitive.dtype), primitive.shape.ToString());
    if (primitive.site && !primitive.inputs.empty())
      line += " for " + NameSites({&primitive.site, 1});
    const size_t number = numbers_.size();
    text += fmt::format("  %{} = {}\n", number, line);
    return numbers_[&primitive] = number;
  }

  std::string text;

 private:
  std::unordered_map<const Primitive*, size_t> numbers_;
};

}  // namespace

std::string DumpTerms(const ops::Terms& inputs, const ops::Terms& outputs, const Fusion& fusion,
                      DumpStage stage) {
  if (stage > DumpStage::kGroups) return "";
  Printer printer;
  for (const ops::Term& input : inputs) printer.Print(input.primitive());
  for (size_t i = 0; i < fusion.groups.size(); ++i) {
    const Group& group = fusion.groups[i];
    if (stage == DumpStage::kGroups)
      printer.text += fmt::format("group {}, over {}:\n", i, group.extents.ToString());
    for (const Member& member : group.members) printer.Print(*member.primitive);
  }
  std::string last = "returns";
  for (const ops::Term& output : outputs)
    last += fmt::format(" %{}", printer.Print(output.primitive()));
  return printer.text + last + "\n";
}

}  // namespace einloom::model
