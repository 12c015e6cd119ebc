// A formula is expanded into a polynomial in variables that run from 0 up, so that each of its
// terms is monotone. A quotient is taken in two ways, and the tighter result counts: as a variable
// of its own, and as its dividend less a remainder, which shows that 2 * (n / 2) - n is 0 or -1.
#include "engine/ranges/sizes/box.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/call_scope.h"
#include "engine/core/polynomial.h"

namespace einloom::ranges {
namespace {

using Real = long double;  // It holds every int64.
using Form = std::map<Monomial, Real>;

constexpr size_t kMostTerms = 64;  // A longer product becomes one variable.
constexpr int64_t kMostModulus = 64;
constexpr int64_t kMostStep = 4096;  // Each remainder takes a walk.
constexpr Real kHuge = 0x1p64L;

struct Ends {
  Real lo = 0;
  Real hi = 0;
};

void AddTo(Form& sum, const Form& form, Real factor) {
  for (const auto& [monomial, own] : form) sum[monomial] += factor * own;
}

// NOLINTBEGIN(misc-no-recursion): size.cc limits the depth of quotients.
class Expander {
 public:
  explicit Expander(const Box& box) : box_(box) {}

  Ends OfDifference(const Size& left, const Size& right) {
    Forms forms = Expand(left);
    const Forms others = Expand(right);
    for (size_t way = 0; way < forms.size(); ++way) AddTo(forms[way], others[way], -1);
    return EndsOf(forms);
  }

  // Of what has been expanded.
  const std::set<int>& symbols() const { return symbols_; }
  bool has_quotients() const { return has_quotients_; }

 private:
  using Forms = std::array<Form, 2>;  // With quotients as variables, and with remainders.

  Form Variable(const Ends& ends) {
    if (ends.lo == ends.hi) return {{{}, ends.lo}};
    tops_.push_back(ends.hi - ends.lo);
    return {{{}, ends.lo}, {{static_cast<int>(tops_.size()) - 1}, 1}};
  }

  // The value is an integer, which takes back what the fractions' rounding has cost.
  Ends EndsOf(const Form& form) const {
    Ends ends;
    Real magnitude = 0;
    for (auto [monomial, term] : form) {
      for (const int variable : monomial) term *= tops_[variable];
      ends.lo += monomial.empty() ? term : std::min<Real>(term, 0);
      ends.hi += monomial.empty() ? term : std::max<Real>(term, 0);
      magnitude += std::abs(term);
    }
    if (!std::isfinite(magnitude)) return {-kHuge, kHuge};
    const Real room = 0x1p-20L + magnitude * 0x1p-54L;
    return {std::ceil(ends.lo - room), std::floor(ends.hi + room)};
  }

  Ends EndsOf(const Forms& forms) const {
    const Ends first = EndsOf(forms[0]);
    const Ends second = EndsOf(forms[1]);
    return {std::max(first.lo, second.lo), std::min(first.hi, second.hi)};
  }

  Form Times(const Form& a, const Form& b) {
    Form product;
    for (const auto& [left, x] : a) {
      for (const auto& [right, y] : b) {
        Monomial both;
        std::ranges::merge(left, right, std::back_inserter(both));
        product[both] += x * y;
      }
    }
    if (product.size() <= kMostTerms) return product;
    return Variable(EndsOf(product));
  }

  Forms Expand(const Size& size) {
    Forms sum;
    for (const SizeProduct& product : ProductsOf(size)) {
      for (size_t way = 0; way < sum.size(); ++way) {
        Form term = {{{}, 1}};
        for (const SizeVariable& variable : product.variables)
          term = Times(term, Expand(variable)[way]);
        AddTo(sum[way], term, static_cast<Real>(product.factor));
      }
    }
    return sum;
  }

  const Forms& Expand(const SizeVariable& variable) {
    if (const auto found = known_.find(variable.id); found != known_.end()) return found->second;
    Poll(kMostTerms);
    if (variable.symbol < 0) return known_.emplace(variable.id, Quotient(variable)).first->second;
    const Progression& sizes = box_[variable.symbol];
    if (sizes.more > 0) symbols_.insert(variable.symbol);
    Form form = {{{}, static_cast<Real>(sizes.lo())}};
    AddTo(form, Variable({0, static_cast<Real>(sizes.more)}), static_cast<Real>(sizes.step));
    return known_[variable.id] = {form, form};
  }

  Forms Quotient(const SizeVariable& quotient) {
    has_quotients_ = true;
    const Forms dividend = Expand(quotient.dividend);
    const Ends a = EndsOf(dividend);
    const Ends b = EndsOf(Expand(quotient.divisor));
    // The divisor is an integer, and a condition says that it isn't 0.
    const Real most = std::max(std::abs(a.lo), std::abs(a.hi));
    Ends ends{-most, most};
    if (b.lo > 0 || b.hi < 0) {
      const auto [lo, hi] = std::minmax({a.lo / b.lo, a.lo / b.hi, a.hi / b.lo, a.hi / b.hi});
      ends = {std::floor(lo), std::floor(hi)};
    }
    const Form own = Variable(ends);
    if (b.lo != b.hi || b.lo <= 0 || ends.lo == ends.hi) return {own, own};

    Form exact;
    AddTo(exact, Remainder(dividend[1], b.lo), -1);
    AddTo(exact, dividend[1], 1);
    for (auto& [monomial, factor] : exact) factor /= b.lo;
    return {own, exact};
  }

  Form Remainder(const Form& dividend, Real divisor) {
    Real constant = 0;
    for (const auto& [monomial, factor] : dividend) {
      if (monomial.empty()) {
        constant = std::round(factor);
      } else if (std::fmod(factor, divisor) != 0) {
        return Variable({0, divisor - 1});
      }
    }
    return {{{}, constant - divisor * std::floor(constant / divisor)}};
  }

  const Box& box_;
  std::vector<Real> tops_;  // Of the variables.
  std::map<int, Forms> known_;
  std::set<int> symbols_;  // Those with more than one value.
  bool has_quotients_ = false;
};
// NOLINTEND(misc-no-recursion)

bool Holds(const Box& box, const SizeCondition& condition) {
  Expander expander(box);
  const auto [lo, hi] = expander.OfDifference(condition.left, condition.right);
  if (expander.symbols().empty()) return true;  // The examples have decided it.
  if (!condition.is_equality) return condition.holds ? hi < 0 : lo >= 0;
  return condition.holds ? lo == 0 && hi == 0 : lo > 0 || hi < 0;
}

// With as many sizes of this symbol as the condition allows. It is empty if none will do.
Box Shortened(Box box, int symbol, const SizeCondition& condition) {
  int64_t& more = box[symbol].more;
  int64_t good = 0;
  int64_t most = std::exchange(more, 0);
  if (!Holds(box, condition)) return {};
  while (good < most) {
    more = most - (most - good) / 2;
    if (Holds(box, condition)) {
      good = more;
    } else {
      most = more - 1;
    }
  }
  more = good;
  return box;
}

}  // namespace

double VolumeOf(const Box& box) {
  double volume = 1;
  for (const Progression& sizes : box) volume *= static_cast<double>(sizes.more) + 1;
  return volume;
}

SizeRange SpanOver(const Box& box, const Size& size) {
  const Ends ends = Expander(box).OfDifference(size, 0);
  const auto clamped = [](Real end) {
    return static_cast<int64_t>(std::clamp<Real>(end, INT64_MIN, INT64_MAX));
  };
  return {clamped(ends.lo), clamped(ends.hi)};
}

Box Narrowed(Box box, const SizeCondition& condition) {
  while (!Holds(box, condition)) {
    Expander expander(box);
    expander.OfDifference(condition.left, condition.right);
    const int64_t most_modulus = expander.has_quotients() ? kMostModulus : 1;
    Box best;
    for (const int symbol : expander.symbols()) {
      const Progression sizes = box[symbol];
      for (int64_t modulus = 1; modulus <= std::min(most_modulus, sizes.more); ++modulus) {
        if (modulus > 1 && sizes.step * modulus > kMostStep) break;
        Box part = box;
        part[symbol] = {sizes.hi, sizes.more / modulus, sizes.step * modulus};
        if (!best.empty() && VolumeOf(part) <= VolumeOf(best)) break;
        part = Shortened(std::move(part), symbol, condition);
        if (!part.empty() && (best.empty() || VolumeOf(part) > VolumeOf(best))) best = part;
      }
    }
    if (!best.empty()) return best;
    for (const int symbol : expander.symbols()) box[symbol].more /= 2;
  }
  return box;
}

std::vector<Box> Without(Box box, const Box& part) {
  std::vector<Box> rest;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const Progression whole = box[axis];
    const Progression& own = part[axis];
    const int64_t modulus = own.more == 0 ? 1 : own.step / whole.step;
    for (int64_t residue = 0; residue < modulus; ++residue) {
      box[axis] = {whole.hi - residue * whole.step, (whole.more - residue) / modulus,
                   whole.step * modulus};
      if (residue == 0 && box[axis].more == own.more) continue;
      if (residue == 0) box[axis] = box[axis].After(own.more);
      rest.push_back(box);
    }
    box[axis] = own;
  }
  return rest;
}

}  // namespace einloom::ranges
