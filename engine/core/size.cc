#include "engine/core/size.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/refuse.h"
#include "engine/core/polynomial.h"
#include "engine/core/size_parts.h"

namespace einloom {
namespace {

// A longer or higher formula is fixed, so that no model can make arithmetic slow.
constexpr size_t kMostTerms = 64;
constexpr size_t kMostDegree = 16;
constexpr int kMostDepth = 200;  // Of quotients within quotients.
constexpr double kLargeSymbol = 4099;

// `b` is not 0.
int64_t FlooredNumbers(int64_t a, int64_t b) {
  if (b == -1) return CheckedProduct(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

// A symbol, a quotient that is rounded down, or a polynomial in those two kinds. An open size
// always has the last kind.
struct Size::Formula {
  // The functions of size_parts.h, which have no access of their own.
  static std::vector<SizeProduct> ProductsOf(const Size& size);
  static std::vector<SizeCondition> ConditionsOf(const Symbols& symbols, size_t skipped);

  Symbols::Table* table = nullptr;
  int index = 0;
  int64_t example = 0;
  double large = 0;  // Its value if all symbols were kLargeSymbol.
  int depth = 0;

  int symbol = -1;
  std::string name;
  std::optional<Size> equal;  // What a condition has shown the symbol to be.
  Size dividend;
  Size divisor;
  Polynomial polynomial;

  mutable Size current;
  mutable int current_at = 0;  // The count of the table's replacements when that was found.
};

class Symbols::Table {
 public:
  using Formula = Size::Formula;

  static Table& Of(Size a, Size b) { return *(a.formula_ != nullptr ? a : b).formula_->table; }

  static Polynomial PolynomialOf(Size size) {
    return size.formula_ != nullptr ? size.formula_->polynomial : ConstantPolynomial(size.example_);
  }

  static double Large(Size size) {
    return size.formula_ != nullptr ? size.formula_->large : static_cast<double>(size.example_);
  }

  Size AddSymbol(std::string name, int64_t example) {
    const int symbol = symbols_++;
    return Variable(Append({.example = example,
                            .large = kLargeSymbol + 2 * symbol,
                            .symbol = symbol,
                            .name = std::move(name)}));
  }

  Size SizeOf(const Polynomial& polynomial) {
    if (polynomial.empty()) return 0;
    if (polynomial.begin()->first.empty()) return polynomial.begin()->second;
    const Formula*& known = polynomials_[{polynomial.begin(), polynomial.end()}];
    if (known == nullptr) {
      Formula formula{.polynomial = polynomial};
      for (const auto& [monomial, factor] : polynomial) {
        int64_t example = factor;
        auto large = static_cast<double>(factor);
        for (const int variable : monomial) {
          example = CheckedProduct(example, formulas_[variable].example);
          large *= formulas_[variable].large;
          formula.depth = std::max(formula.depth, formulas_[variable].depth);
        }
        formula.example = CheckedSum(formula.example, example);
        formula.large += large;
      }
      known = &formulas_[Append(std::move(formula))];
    }
    Size size = known->example;
    size.formula_ = known;
    const bool is_long = polynomial.size() > kMostTerms ||
                         polynomial.begin()->first.size() > kMostDegree ||
                         known->depth > kMostDepth;
    return is_long ? Size(Fix(size)) : size;
  }

  Size Quotient(Size dividend, Size divisor) {
    const auto [known, is_new] = quotients_.try_emplace({KeyOf(dividend), KeyOf(divisor)});
    if (is_new) {
      const auto depth = [](Size size) { return size.formula_ ? size.formula_->depth : 0; };
      const double large = Large(dividend) / Large(divisor);
      known->second = Append({.example = FlooredNumbers(dividend.example_, divisor.example_),
                              .large = std::isfinite(large) ? large : 0,
                              .depth = 1 + std::max(depth(dividend), depth(divisor)),
                              .dividend = dividend,
                              .divisor = divisor});
    }
    return Variable(known->second);
  }

  Size Current(const Formula& formula) {
    if (formula.current_at == replacements_) return formula.current;
    Size now;
    if (formula.symbol >= 0) {
      now = formula.equal ? formula.equal->Current() : Variable(formula.index);
    } else if (formula.polynomial.empty()) {
      now = Size::Floored(formula.dividend, formula.divisor);
    } else {
      Polynomial sum;
      for (const auto& [monomial, factor] : formula.polynomial) {
        Polynomial term = ConstantPolynomial(factor);
        for (const int variable : monomial)
          term = Times(term, PolynomialOf(Current(formulas_[variable])));
        sum = Plus(std::move(sum), term);
      }
      now = SizeOf(sum);
    }
    formula.current_at = replacements_;
    return formula.current = now;
  }

  int64_t Fix(Size size) {
    for (const int symbol : SymbolsIn(PolynomialOf(size))) {
      const Size example = formulas_[symbol].example;
      Require(Variable(symbol), Relation::kEqual, example, true);
      Replace(symbol, example);
    }
    return size.example_;
  }

  bool AreEqual(Size a, Size b) {
    const bool holds = a.example_ == b.example_;
    Require(a, Relation::kEqual, b, holds);
    if (holds) Solve(Plus(PolynomialOf(a), PolynomialOf(b), -1));
    return holds;
  }

  bool IsLess(Size a, Size b) {
    const bool holds = a.example_ < b.example_;
    Require(a, Relation::kLess, b, holds);
    return holds;
  }

  std::optional<SizeValues> Evaluate(std::span<const int64_t> given) const {
    SizeValues sizes;
    std::vector<int64_t>& values = sizes.values_;
    values.resize(formulas_.size());
    bool fails = false;
    for (const Formula& formula : formulas_) {
      int64_t& value = values[formula.index];
      if (formula.symbol >= 0) {
        value = given[formula.symbol];
      } else if (formula.polynomial.empty()) {
        const int64_t divisor = sizes(formula.divisor);
        if (divisor == 0 || sizes(formula.dividend) == INT64_MIN) return std::nullopt;
        value = FlooredNumbers(sizes(formula.dividend), divisor);
      }
      for (const auto& [monomial, factor] : formula.polynomial) {
        int64_t term = factor;
        for (const int variable : monomial)
          fails |= __builtin_mul_overflow(term, values[variable], &term);
        fails |= __builtin_add_overflow(value, term, &value);
      }
    }
    const auto is_met = [&](const Condition& condition) {
      return Holds(sizes(condition.left), condition.relation, sizes(condition.right)) ==
             condition.holds;
    };
    if (fails || !std::ranges::all_of(conditions_, is_met)) return std::nullopt;
    return sizes;
  }

  std::string Describe(Size size) const {
    if (size.formula_ == nullptr) return std::to_string(size.example_);
    std::string text;
    for (const auto& [monomial, factor] : size.formula_->polynomial) {
      std::vector<std::string> parts;
      if (factor != 1 || monomial.empty()) parts.push_back(std::to_string(factor));
      for (const int variable : monomial) {
        const Formula& part = formulas_[variable];
        parts.push_back(
            part.symbol >= 0 ? part.name
            : part.depth > kMostDepthShown
                ? "floor(...)"
                : fmt::format("floor({}/{})", Describe(part.dividend), Describe(part.divisor)));
      }
      text += fmt::format("{}{}", text.empty() || factor < 0 ? "" : "+", fmt::join(parts, "*"));
    }
    return size.formula_->polynomial.size() > 1 ? "(" + text + ")" : text;
  }

  std::string DescribeConditions() const {
    std::string text;
    for (const auto& [left, relation, right, holds, cause] : conditions_) {
      const bool is_equality = relation == Relation::kEqual;
      if (Holds(Large(left), relation, Large(right)) == holds && !(is_equality && holds)) continue;
      text += fmt::format("if {} {} {}, for {}\n", Describe(left),
                          is_equality ? (holds ? "==" : "!=") : (holds ? "<" : ">="),
                          Describe(right), cause);
    }
    return text;
  }

  SizeVariable VariableAt(int index) const {
    const Formula& formula = formulas_[index];
    return {index, formula.symbol, formula.dividend, formula.divisor};
  }

  std::vector<SizeCondition> ConditionsAfter(size_t skipped) const {
    std::vector<SizeCondition> list;
    for (const Condition& it : std::span(conditions_).subspan(skipped))
      list.push_back({it.left, it.right, it.relation == Relation::kEqual, it.holds, it.cause});
    return list;
  }

  std::string_view cause;
  bool has_fixed_any = false;
  bool is_sealed = false;

 private:
  static constexpr int kMostDepthShown = 4;

  enum class Relation : uint8_t { kEqual, kLess };
  using Key = std::pair<int, int64_t>;

  struct Condition {
    Size left;
    Relation relation = Relation::kEqual;
    Size right;
    bool holds = true;
    std::string_view cause;
  };

  template <typename T>
  static bool Holds(T left, Relation relation, T right) {
    return relation == Relation::kEqual ? left == right : left < right;
  }

  static Key KeyOf(Size size) {
    return {size.formula_ != nullptr ? size.formula_->index : -1, size.example_};
  }

  void ExpectUnsealed() const {
    if (is_sealed) throw Error(ErrorCode::kInternal, "an open size is used after its lowering");
  }

  int Append(Formula formula) {
    ExpectUnsealed();
    formula.table = this;
    formula.index = static_cast<int>(formulas_.size());
    formula.current_at = -1;
    return formulas_.emplace_back(std::move(formula)).index;
  }

  Size Variable(int index) { return SizeOf({{{index}, 1}}); }

  void Require(Size left, Relation relation, Size right, bool holds) {
    ExpectUnsealed();
    if (required_.emplace(KeyOf(left), relation, KeyOf(right)).second)
      conditions_.push_back({left, relation, right, holds, cause});
  }

  void Replace(int symbol, Size equal) {
    formulas_[symbol].equal = equal;
    has_fixed_any |= equal.formula_ == nullptr;
    ++replacements_;
  }

  // Those within its quotients too.
  std::set<int> SymbolsIn(const Polynomial& polynomial) const {
    std::set<int> seen;
    std::vector<Polynomial> pending = {polynomial};
    while (!pending.empty()) {
      const Polynomial next = std::move(pending.back());
      pending.pop_back();
      for (const auto& [monomial, factor] : next) {
        for (const int variable : monomial) {
          const Formula& formula = formulas_[variable];
          if (!seen.insert(variable).second || formula.symbol >= 0) continue;
          pending.push_back(PolynomialOf(formula.dividend));
          pending.push_back(PolynomialOf(formula.divisor));
        }
      }
    }
    std::erase_if(seen, [&](int variable) { return formulas_[variable].symbol < 0; });
    return seen;
  }

  // Replaces the latest symbol that this equation gives in terms of the others, if there is one.
  void Solve(const Polynomial& zero) {
    for (auto term = zero.rbegin(); term != zero.rend(); ++term) {
      const auto& [monomial, factor] = *term;
      if (monomial.size() != 1 || formulas_[monomial[0]].symbol < 0) continue;
      Polynomial rest = zero;
      rest.erase(monomial);
      const auto equal = Over(rest, ConstantPolynomial(CheckedProduct(factor, -1)));
      if (equal && !SymbolsIn(rest).contains(monomial[0]))
        return Replace(monomial[0], SizeOf(*equal));
    }
  }

  std::deque<Formula> formulas_;  // Each after its parts.
  std::map<std::vector<std::pair<Monomial, int64_t>>, const Formula*> polynomials_;
  std::map<std::pair<Key, Key>, int> quotients_;
  int symbols_ = 0;
  int replacements_ = 0;
  std::vector<Condition> conditions_;
  std::set<std::tuple<Key, Relation, Key>> required_;
};

std::vector<SizeProduct> Size::Formula::ProductsOf(const Size& size) {
  std::vector<SizeProduct> products;
  for (const auto& [monomial, factor] : Symbols::Table::PolynomialOf(size)) {
    SizeProduct& product = products.emplace_back(SizeProduct{factor});
    for (const int variable : monomial)
      product.variables.push_back(size.formula_->table->VariableAt(variable));
  }
  return products;
}

std::vector<SizeCondition> Size::Formula::ConditionsOf(const Symbols& symbols, size_t skipped) {
  return symbols.table_->ConditionsAfter(skipped);
}

std::vector<SizeProduct> ProductsOf(const Size& size) { return Size::Formula::ProductsOf(size); }

std::vector<SizeCondition> ConditionsOf(const Symbols& symbols, size_t skipped) {
  return Size::Formula::ConditionsOf(symbols, skipped);
}

Size Size::Current() const {
  return formula_ == nullptr ? *this : formula_->table->Current(*formula_);
}

int64_t Size::Fix() const { return formula_->table->Fix(Current()); }

double Size::Magnitude() const { return std::abs(Symbols::Table::Large(Current())); }

std::string Size::ToString() const {
  return formula_ == nullptr ? std::to_string(example_) : formula_->table->Describe(Current());
}

Size Size::Sum(Size a, Size b, int64_t sign) {
  using Table = Symbols::Table;
  if (a.formula_ == nullptr && b.formula_ == nullptr)
    return CheckedSum(a.example_, CheckedProduct(b.example_, sign));
  return Table::Of(a, b).SizeOf(
      Plus(Table::PolynomialOf(a.Current()), Table::PolynomialOf(b.Current()), sign));
}

Size Size::Product(Size a, Size b) {
  using Table = Symbols::Table;
  if (a.formula_ == nullptr && b.formula_ == nullptr) return CheckedProduct(a.example_, b.example_);
  if (AreSame(a, 1) || AreSame(b, 1)) return (AreSame(a, 1) ? b : a).Current();
  return Table::Of(a, b).SizeOf(
      Times(Table::PolynomialOf(a.Current()), Table::PolynomialOf(b.Current())));
}

std::optional<Size> Size::ExactQuotient(Size a, Size b) {
  using Table = Symbols::Table;
  if (AreSame(b, 0)) return std::nullopt;
  if (a.formula_ == nullptr && b.formula_ == nullptr) {
    const int64_t quotient = FlooredNumbers(a.example_, b.example_);
    if (b.example_ != -1 && a.example_ % b.example_ != 0) return std::nullopt;
    return quotient;
  }
  const auto quotient = Over(Table::PolynomialOf(a.Current()), Table::PolynomialOf(b.Current()));
  if (!quotient) return std::nullopt;
  return Table::Of(a, b).SizeOf(*quotient);
}

Size Size::Floored(Size a, Size b) {
  using Table = Symbols::Table;
  a = a.Current();
  b = b.Current();
  if (b == 0) Refuse("a size is divided by 0");
  if (a.formula_ == nullptr && b.formula_ == nullptr) return FlooredNumbers(a.example_, b.example_);
  if (const std::optional<Size> exact = ExactQuotient(a, b)) return *exact;
  Table& table = Table::Of(a, b);
  if (b.formula_ != nullptr) return table.Quotient(a, b);
  if (b.example_ < 0) return Floored(-a, -b);
  // Only the remainders of the factors stay in the quotient, so that equal sizes look alike.
  Polynomial whole;
  for (const auto& [monomial, factor] : a.formula_->polynomial) {
    if (const int64_t times = FlooredNumbers(factor, b.example_); times != 0)
      whole[monomial] = times;
  }
  const Size rest = table.SizeOf(Plus(a.formula_->polynomial, whole, -b.example_));
  const Size part = rest.formula_ != nullptr ? table.Quotient(rest, b) : Floored(rest, b);
  return table.SizeOf(Plus(whole, Table::PolynomialOf(part)));
}

Size Size::Truncated(Size a, Size b) {
  if (b != 0) {
    if (const std::optional<Size> exact = ExactQuotient(a, b)) return *exact;
  }
  return (a < 0) == (b < 0) ? Floored(a, b) : -Floored(-a, b);
}

bool Size::AreSame(Size a, Size b) {
  return a.example_ == b.example_ &&
         (a.formula_ == b.formula_ || a.Current().formula_ == b.Current().formula_);
}

bool Size::AreEqual(Size a, Size b) {
  if (AreSame(a, b)) return true;
  if (a.IsFixed() && b.IsFixed()) return false;
  return Symbols::Table::Of(a, b).AreEqual(a.Current(), b.Current());
}

bool Size::IsLess(Size a, Size b) {
  if (a.IsFixed() && b.IsFixed()) return a.example_ < b.example_;
  return !AreSame(a, b) && Symbols::Table::Of(a, b).IsLess(a.Current(), b.Current());
}

bool Sizes::IsFixed() const { return std::ranges::all_of(*this, &Size::IsFixed); }

Shape Sizes::Examples() const { return SizeValues()(*this); }

std::string Sizes::ToString() const {
  std::string text = empty() ? "scalar" : "";
  for (const Size& size : *this)
    text += (text.empty() ? "" : IsFixed() ? "x" : " x ") + size.ToString();
  return text;
}

bool operator==(const Sizes& a, const Sizes& b) {
  if (a.size() != b.size()) return false;
  // One difference settles it, and equal examples before it would be needless conditions.
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].example() != b[i].example()) return a[i] == b[i];
  }
  return std::equal(a.begin(), a.end(), b.begin());
}

bool Same(const Sizes& a, const Sizes& b) {
  return std::ranges::equal(a, b, [](Size x, Size y) { return Same(x, y); });
}

template <std::same_as<Sizes> S>
Size ElementCount(const S& shape) {
  const int64_t example = ElementCount(shape.Examples());
  if (shape.IsFixed()) return example;
  Size count = 1;
  for (const Size& size : shape) count *= size;
  return count;
}
template Size ElementCount(const Sizes& shape);

template <std::same_as<Sizes> S>
Sizes RowMajorStrides(const S& shape) {
  if (shape.IsFixed()) return RowMajorStrides(shape.Examples());
  Sizes strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}
template Sizes RowMajorStrides(const Sizes& shape);

Shape SizeValues::operator()(const Sizes& sizes) const {
  Shape values(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) values[i] = (*this)(sizes[i]);
  return values;
}

int64_t SizeValues::ValueOf(const Size::Formula& formula) const { return values_[formula.index]; }

Symbols::Symbols() : table_(std::make_unique<Table>()) {}

Symbols::~Symbols() = default;

Size Symbols::Add(std::string name, int64_t example) {
  return table_->AddSymbol(std::move(name), example);
}

void Symbols::Blame(std::string_view cause) { table_->cause = cause; }

bool Symbols::HasFixedAny() const { return table_->has_fixed_any; }

void Symbols::Seal() { table_->is_sealed = true; }

std::optional<SizeValues> Symbols::Evaluate(std::span<const int64_t> values) const {
  return table_->Evaluate(values);
}

std::string Symbols::DescribeConditions() const { return table_->DescribeConditions(); }

}  // namespace einloom
