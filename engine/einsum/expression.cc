#include "engine/einsum/expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "base/refuse.h"
#include "base/text.h"
#include "engine/einsum/text.h"

namespace einloom {
namespace {

// A label as written: a code point or an integer. The axes that an ellipsis stands for become
// symbols below kEllipsis, counted from the last axis, which is how NumPy aligns them.
using Symbol = int64_t;
using Term = std::vector<Symbol>;
constexpr Symbol kEllipsis = IntegerSubscripts::kEllipsis;

constexpr Symbol EllipsisAxis(int64_t from_last) { return kEllipsis - 1 - from_last; }

template <typename... Args>
[[noreturn]] void RefuseEinsum(fmt::format_string<Args...> format, Args&&... args) {
  Refuse("einsum: " + fmt::format(format, std::forward<Args>(args)...));
}

bool IsLabel(char32_t c) {
  return c >= 0x80 || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

IntegerSubscripts Tokenize(std::string_view text) {
  IntegerSubscripts terms;
  Term* term = &terms.inputs.emplace_back();
  for (int64_t column = 1; !text.empty(); ++column) {
    const std::string_view rest = text;
    const std::optional<char32_t> character = TakeCharacter(text);
    if (!character) RefuseEinsum("the expression is not valid UTF-8 at character {}", column);
    if (IsLabel(*character)) {
      term->push_back(*character);
    } else if (rest.starts_with("...")) {
      term->push_back(kEllipsis);
      text.remove_prefix(2);
      column += 2;
    } else if (rest.starts_with("->")) {
      if (terms.output) RefuseEinsum("a second '->' at character {}; there is one output", column);
      term = &terms.output.emplace();
      text.remove_prefix(1);
      ++column;
    } else if (*character == ',') {
      if (terms.output)
        RefuseEinsum("a ',' after '->', at character {}; there is one output", column);
      term = &terms.inputs.emplace_back();
    } else if (*character == '.') {
      RefuseEinsum("the '.' at character {} is not part of an ellipsis, '...'", column);
    } else if (*character == '-' || *character == '>') {
      RefuseEinsum("the '{}' at character {} is not part of an arrow, '->'", rest.front(), column);
    } else if (*character != ' ') {
      RefuseEinsum(
          "'{}' at character {} is not a label; use letters, digits or characters past ASCII",
          Printable(rest.substr(0, 1)), column);
    }
  }
  return terms;
}

std::string EncodeUtf8(Symbol character) {
  if (character < 0x80) return {static_cast<char>(character)};
  const int tail = 1 + static_cast<int>(character >= 0x800) + static_cast<int>(character > 0xffff);
  std::string text(1, static_cast<char>(0xff80 >> tail | character >> (6 * tail)));
  for (int i = tail; i-- > 0;) text += static_cast<char>(0x80 | (character >> (6 * i) & 0x3f));
  return text;
}

class Resolver {
 public:
  Resolver(IntegerSubscripts terms, bool is_text, std::span<const Shape> shapes)
      : terms_(std::move(terms)), is_text_(is_text), shapes_(shapes) {}

  Expression Resolve() {
    if (terms_.inputs.empty()) RefuseEinsum("there must be at least one operand");
    if (terms_.inputs.size() != shapes_.size()) {
      RefuseEinsum("the expression has terms for {} operand(s), but {} were given",
                   terms_.inputs.size(), shapes_.size());
    }
    for (size_t operand = 0; operand < shapes_.size(); ++operand) ExpandInput(operand);
    std::ranges::sort(symbols_);
    symbols_.erase(std::unique(symbols_.begin(), symbols_.end()), symbols_.end());
    uses_.resize(symbols_.size());
    for (size_t operand = 0; operand < shapes_.size(); ++operand) MatchExtents(operand);

    Expression expr;
    expr.inputs.reserve(shapes_.size());
    for (size_t operand = 0; operand < shapes_.size(); ++operand) NumberLabels(operand, expr);
    for (const Symbol symbol : terms_.output ? ExplicitOutput(*terms_.output) : ImplicitOutput()) {
      if (!std::ranges::binary_search(symbols_, symbol)) {
        RefuseEinsum("output {} is in no operand; add it to one or drop it from the output",
                     Describe(symbol));
      }
      Use& use = UseOf(symbol);
      if (std::exchange(use.in_output, true)) {
        RefuseEinsum("{} is in the output more than once", Describe(symbol));
      }
      expr.output.push_back(use.label);
    }
    return expr;
  }

 private:
  struct Use {
    int64_t count = 0;
    int64_t extent = 1;
    size_t extent_operand = 0;  // The first operand with that extent.
    size_t last_operand = 0;
    int64_t last_extent = 0;
    Label label = -1;
    bool in_output = false;
  };

  Use& UseOf(Symbol symbol) {
    return uses_[std::ranges::lower_bound(symbols_, symbol) - symbols_.begin()];
  }

  std::string Name(Symbol symbol) const {
    if (symbol < kEllipsis) return fmt::format("...{}", ellipsis_rank_ - 1 - EllipsisAxis(symbol));
    return is_text_ ? EncodeUtf8(symbol) : std::to_string(symbol);
  }

  std::string Describe(Symbol symbol) const {
    if (symbol < kEllipsis) return fmt::format("axis {} of the ellipsis", symbol - kEllipsis);
    return fmt::format("label '{}'", Printable(Name(symbol)));
  }

  // `where` is called only to word an error.
  template <typename Where>
  static bool HasEllipsis(const Term& term, const Where& where) {
    for (const Symbol symbol : term) {
      if (symbol < kEllipsis) RefuseEinsum("label {} of {} is negative", symbol, where());
    }
    const auto count = std::ranges::count(term, kEllipsis);
    if (count > 1) RefuseEinsum("{} has more than one ellipsis", where());
    return count == 1;
  }

  static void ReplaceEllipsis(Term& term, int64_t rank) {
    auto axis = term.insert(term.erase(std::ranges::find(term, kEllipsis)), rank, 0);
    while (rank-- > 0) *axis++ = EllipsisAxis(rank);
  }

  void ExpandInput(size_t operand) {
    Poll();
    Term& term = terms_.inputs[operand];
    const Shape& shape = shapes_[operand];
    try {
      ElementCount(shape);
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("einsum: operand {}: {}", operand, error.what()));
    }
    const bool has_ellipsis = HasEllipsis(term, [&] { return fmt::format("operand {}", operand); });
    const int64_t labels = std::ssize(term) - static_cast<int64_t>(has_ellipsis);
    const int64_t spare = std::ssize(shape) - labels;
    if (spare < 0 || (spare > 0 && !has_ellipsis)) {
      RefuseEinsum("operand {} has {} label(s), but its shape ({}) has {} axes", operand, labels,
                   FormatShape(shape), shape.size());
    }
    if (has_ellipsis) ReplaceEllipsis(term, spare);
    ellipsis_rank_ = std::max(ellipsis_rank_, spare);
    symbols_.insert(symbols_.end(), term.begin(), term.end());
  }

  void MatchExtents(size_t operand) {
    Poll();
    for (size_t axis = 0; axis < shapes_[operand].size(); ++axis) {
      const Symbol symbol = terms_.inputs[operand][axis];
      const int64_t extent = shapes_[operand][axis];
      Use& use = UseOf(symbol);
      if (use.count++ > 0 && use.last_operand == operand && use.last_extent != extent) {
        RefuseEinsum(
            "{} is repeated in operand {} with sizes {} and {}; a diagonal needs equal sizes",
            Describe(symbol), operand, use.last_extent, extent);
      }
      use.last_operand = operand;
      use.last_extent = extent;
      if (extent == 1 || extent == use.extent) continue;
      if (use.extent != 1) {
        RefuseEinsum(
            "{} has size {} in operand {} but size {} in operand {}; they must be equal, or 1",
            Describe(symbol), use.extent, use.extent_operand, extent, operand);
      }
      use.extent = extent;
      use.extent_operand = operand;
    }
  }

  void NumberLabels(size_t operand, Expression& expr) {
    Poll();
    Labels& labels = expr.inputs.emplace_back(shapes_[operand].size(), kBroadcastAxis);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const Symbol symbol = terms_.inputs[operand][axis];
      Use& use = UseOf(symbol);
      if (shapes_[operand][axis] != use.extent) continue;
      if (use.label < 0) {
        use.label = static_cast<Label>(expr.extents.size());
        expr.extents.push_back(use.extent);
        expr.names.push_back(Name(symbol));
      }
      labels[axis] = use.label;
    }
  }

  Term ExplicitOutput(Term term) const {
    if (HasEllipsis(term, [] { return "the output"; })) {
      ReplaceEllipsis(term, ellipsis_rank_);
    } else if (ellipsis_rank_ > 0) {
      RefuseEinsum(
          "the operands' ellipsis stands for {} axes that the output lacks; add '...' to it",
          ellipsis_rank_);
    }
    return term;
  }

  // Sorting has put the ellipsis's axes first, and in order.
  Term ImplicitOutput() const {
    Term term;
    for (size_t i = 0; i < symbols_.size(); ++i) {
      if (symbols_[i] < kEllipsis || uses_[i].count == 1) term.push_back(symbols_[i]);
    }
    return term;
  }

  IntegerSubscripts terms_;
  bool is_text_;
  std::span<const Shape> shapes_;
  int64_t ellipsis_rank_ = 0;
  Term symbols_;           // Sorted and distinct. A hash table could be flooded by chosen integers.
  std::vector<Use> uses_;  // Parallel to `symbols_`.
};

}  // namespace

Expression ParseEinsum(const Subscripts& subscripts, std::span<const Shape> shapes) {
  if (const auto* text = std::get_if<std::string>(&subscripts)) {
    return Resolver(Tokenize(*text), true, shapes).Resolve();
  }
  return Resolver(std::get<IntegerSubscripts>(subscripts), false, shapes).Resolve();
}

Shape ShapeOf(const Expression& expr, std::span<const Label> labels) {
  Shape shape;
  shape.reserve(labels.size());
  for (const Label label : labels) {
    shape.push_back(label == kBroadcastAxis ? 1 : expr.extents[label]);
  }
  return shape;
}

}  // namespace einloom
