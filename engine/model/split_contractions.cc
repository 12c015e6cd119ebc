#include "engine/model/split_contractions.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/call_scope.h"
#include "engine/einsum/layout.h"
#include "engine/einsum/tree.h"
#include "engine/ops/primitive.h"

namespace einloom::model {
namespace {

using ops::Primitive;
using ops::Term;
using ops::Terms;

// A tensor with a label for each axis.
struct Factor {
  Term term;
  Labels labels;
};

bool Has(const Labels& labels, Label label) { return std::ranges::count(labels, label) > 0; }

bool HasAll(const Labels& labels, const Labels& wanted) {
  return std::ranges::all_of(wanted, [&](Label label) { return Has(labels, label); });
}

// A view with an axis for each of `labels`, which has size 1 if the factor lacks it.
Term Aligned(const Factor& factor, const Labels& labels) {
  ops::Axes order;
  Sizes shape;
  for (const Label label : labels) {
    const auto axis =
        static_cast<int>(std::ranges::find(factor.labels, label) - factor.labels.begin());
    if (axis < factor.term.rank()) order.push_back(axis);
    shape.push_back(axis < factor.term.rank() ? factor.term.size(axis) : Size(1));
  }
  return Reshape(Permute(factor.term, order), shape);
}

class Splitter {
 public:
  Splitter(const Primitive& product, const Services& services)
      : product_(product), services_(services) {}

  Term Run(const Terms& operands) const {
    const EinsumTree tree = OptimizeLayout(BuildTree(product_.expression, PlanFor(operands)));
    std::vector<Factor> factors;
    for (const TreeNode& node : tree.nodes) {
      Poll();
      const Labels kept = WithoutUnits(node.labels);
      if (node.is_leaf()) {
        const Labels labels = WithoutUnits(product_.expression.inputs[node.operand]);
        factors.push_back({Reshape(operands[node.operand], ShapeOf(labels)), labels});
      } else if (node.right < 0) {
        factors.push_back({Alone(factors[node.left], kept), kept});
      } else {
        // Folded intermediates are freed as soon as they have been used.
        factors.push_back(
            {Pair(std::move(factors[node.left]), std::move(factors[node.right]), kept), kept});
      }
    }
    return Reshape(factors.back().term, product_.shape);
  }

 private:
  Plan PlanFor(const Terms& operands) const {
    if (operands.size() <= 2) return {operands.size() == 1 ? Path{{0}} : Path{{0, 1}}};
    Expression likely = product_.expression;
    std::ranges::transform(product_.extents, likely.extents.begin(), &Size::Likely);
    PlanOptions options{.memory_limit_bytes = kNoMemoryLimit, .may_slice = false};
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (operands[i].IsConstant()) options.constants.push_back(i);
    }
    return services_.find_plan(likely, product_.dtype, options);
  }

  Labels WithoutUnits(Labels labels) const {
    std::erase_if(labels, [&](Label label) { return Same(product_.extents[label], 1); });
    return labels;
  }

  Sizes ShapeOf(const Labels& labels) const {
    Sizes shape;
    for (const Label label : labels) shape.push_back(product_.extents[label]);
    return shape;
  }

  static Term Alone(const Factor& factor, const Labels& kept) {
    if (factor.labels.size() == kept.size()) return Aligned(factor, kept);
    return ops::Contract({factor.term}, {factor.labels}, kept);
  }

  // Sums over the labels that nothing else has.
  static void SumOwn(Factor& factor, const Labels& other, const Labels& kept) {
    const auto is_needed = [&](Label label) { return Has(other, label) || Has(kept, label); };
    if (std::ranges::all_of(factor.labels, is_needed)) return;
    Labels left;
    for (const Label label : factor.labels) {
      if (is_needed(label) && !Has(left, label)) left.push_back(label);
    }
    factor = {Alone(factor, left), left};
  }

  static bool HasDiagonal(Labels labels) {
    std::ranges::sort(labels);
    return std::ranges::adjacent_find(labels) != labels.end();
  }

  Term Pair(Factor a, Factor b, const Labels& kept) const {
    SumOwn(a, b.labels, kept);
    SumOwn(b, a.labels, kept);
    if (HasAll(kept, a.labels) && HasAll(kept, b.labels) && !HasDiagonal(a.labels) &&
        !HasDiagonal(b.labels) && (HasAll(a.labels, kept) || HasAll(b.labels, kept))) {
      if (product_.dtype == DType::kBool)
        return Map(std::bit_and<>(), Aligned(a, kept), Aligned(b, kept));
      return Aligned(a, kept) * Aligned(b, kept);
    }
    return ops::Contract({a.term, b.term}, {a.labels, b.labels}, kept);
  }

  const Primitive& product_;
  const Services& services_;
};

// The binding stops a new field from compiling until it is copied here.
Term WithInputs(const Primitive& primitive, Terms inputs) {
  const auto& [kind, dtype, shape, old_inputs, tensor, map, reduction, axes, origins, expression,
               extents, opaque, fill, zeroes_results, table, elements, round_inputs, round_outputs,
               sliced, results, result, serial, site, reservation] = primitive;
  return ops::Record(
      {kind,  dtype,    shape,        std::move(inputs), tensor, map,     reduction,
       axes,  origins,  expression,   extents,           opaque, fill,    zeroes_results,
       table, elements, round_inputs, round_outputs,     sliced, results, result});
}

// All that the outputs depend on, each after its inputs.
Terms InOrder(const Terms& outputs) {
  Terms order;
  std::unordered_set<const Primitive*> seen;
  const auto visit = [&](const Term& term) {
    Poll();
    if (seen.insert(&term.primitive()).second) order.push_back(term);
  };
  std::ranges::for_each(outputs, visit);
  for (size_t next = 0; next < order.size(); ++next)  // NOLINT(modernize-loop-convert): it grows.
    std::ranges::for_each(order[next].primitive().inputs, visit);
  std::ranges::sort(order, {}, [](const Term& term) { return term.primitive().serial; });
  return order;
}

// Gives new primitives the site of the one that they replace.
class SiteGuard {
 public:
  explicit SiteGuard(const Primitive& primitive)
      : before_(std::exchange(ops::Evaluator::Current().site, primitive.site)) {}
  SiteGuard(const SiteGuard&) = delete;
  SiteGuard& operator=(const SiteGuard&) = delete;
  ~SiteGuard() { evaluator_.site = std::move(before_); }

 private:
  ops::Evaluator& evaluator_ = ops::Evaluator::Current();
  std::shared_ptr<const Site> before_;
};

}  // namespace

// Even what is unchanged is made again, since steps run in the order in which primitives were made.
Terms SplitContractions(const Terms& outputs, const Services& services) {
  std::unordered_map<const Primitive*, Term> made;
  const auto replaced = [&](Terms terms) {
    for (Term& term : terms) term = made.at(&term.primitive());
    return terms;
  };
  for (const Term& term : InOrder(outputs)) {
    const Primitive& primitive = term.primitive();
    const SiteGuard guard(primitive);
    Terms inputs = replaced(primitive.inputs);
    if (inputs.empty()) {
      made[&primitive] = term;
    } else if (primitive.kind == Primitive::Kind::kContract &&
               inputs[0].dtype() == primitive.dtype) {
      made[&primitive] = Splitter(primitive, services).Run(inputs);
    } else {
      made[&primitive] = WithInputs(primitive, std::move(inputs));
    }
  }
  return replaced(outputs);
}

}  // namespace einloom::model
