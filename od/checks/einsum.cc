// The engine parses an einsum against its operands' shapes when the operator is called. This is the
// part of that grammar which needs no shapes, since this folder can't include the engine.

#include <set>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "od/checks/checks.h"
#include "od/text.h"

namespace einloom::od {

void CheckEinsum(std::string_view text, std::optional<uint32_t> operands, std::string_view where,
                 Report& report) {
  const std::string at = fmt::format("{}: einsum {}", where, Quoted(text));
  std::set<std::string_view> input_labels;
  std::set<std::string_view> output_labels;
  size_t terms = 1;
  bool in_output = false;
  bool has_ellipsis = false;
  while (!text.empty()) {
    if (text.starts_with("...")) {
      if (std::exchange(has_ellipsis, true)) report.Add(at, "a term has more than one ellipsis");
      text.remove_prefix(3);
    } else if (text.starts_with("->") || text.starts_with(',')) {
      if (in_output) return report.Add(at, "only one term may follow '->'");
      in_output = text.starts_with("->");
      if (!in_output) ++terms;
      has_ellipsis = false;
      text.remove_prefix(in_output ? 2 : 1);
    } else if (const std::string_view before = text; TakeCharacter(text) != U' ') {
      const std::string_view label = before.substr(0, before.size() - text.size());
      const char c = label[0];
      if (label.size() == 1 && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') &&
          (c < '0' || c > '9')) {
        return report.Add(at, "{} is not a label; use letters, digits or characters past ASCII",
                          Quoted(label));
      }
      if (!in_output) {
        input_labels.insert(label);
      } else if (!input_labels.contains(label)) {
        report.Add(at, "the output label {} is in no operand", Quoted(label));
      } else if (!output_labels.insert(label).second) {
        report.Add(at, "the label {} is in the output more than once", Quoted(label));
      }
    }
  }
  if (operands && terms != *operands) {
    report.Add(at, "it has terms for {} operand(s), but the operator has {} argument(s)", terms,
               *operands);
  }
}

}  // namespace einloom::od
