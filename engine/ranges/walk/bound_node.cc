#include "engine/ranges/walk/bound_node.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/call_scope.h"
#include "base/error.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/model/lower_node.h"
#include "engine/ranges/walk/bound_padded.h"
#include "engine/registry/attributes.h"
#include "engine/registry/domain.h"

namespace einloom::ranges {
namespace {

using model::kLeftOut;
using ops::Term;
using ops::Terms;
using registry::TensorType;
using Kind = ops::Primitive::Kind;

constexpr std::string_view kOpenShape = "a shape that it works on depends on the values of tensors";

// For a shape that is worked out from sizes in a way that has no formula.
void FixSizesIn(const Term& term) {
  std::set<const ops::Primitive*> seen;
  for (Terms pending = {term}; !pending.empty();) {
    const ops::Primitive& primitive = pending.back().primitive();
    pending.pop_back();
    if (!seen.insert(&primitive).second) continue;
    static_cast<void>(Shape(primitive.shape));
    static_cast<void>(Shape(primitive.elements));
    for (const Sizes& origin : primitive.origins) static_cast<void>(Shape(origin));
    pending.insert(pending.end(), primitive.inputs.begin(), primitive.inputs.end());
  }
}

class NodeBounder {
 public:
  NodeBounder(const model::Op& op, const Values& inputs, const ValueMaker& maker,
              const peer::Surroundings& around, const model::Services& services)
      : op_(op),
        node_(*op.node),
        inputs_(inputs),
        maker_(maker),
        around_(around),
        services_(services) {}

  NodeBounds Bound() const {
    if (std::optional<NodeBounds> bounds = Determinant()) return *std::move(bounds);
    if (std::optional<NodeBounds> bounds = PooledRegions()) return *std::move(bounds);
    if (op_.what.draws) return Drawn();
    if (op_.what.definition != nullptr && op_.what.definition->kind == ops::Kind::kSequence)
      return Listed();
    if (const std::optional<Terms> terms = Lowerable()) {
      try {
        const auto lower = [this](const Terms& operands) { return Lower(operands); };
        if (std::optional<NodeBounds> bounds = BoundPadded(op_, *terms, maker_, lower))
          return *std::move(bounds);
        return Lower(*terms);
      } catch (const Error& error) {
        if (op_.what.definition != nullptr || error.code() != ErrorCode::kInvalidArgument) throw;
        // The rule's refusal is thrown again. Otherwise the operator lacks a body that suits.
        return Unknown(InferTypes(), error.what());
      }
    }
    const std::vector<TensorType> types = InferTypes();
    const ops::Definition* definition = op_.what.definition;
    const auto is_typed = [](const TensorType& type) { return type.dtype.has_value(); };
    if (definition == nullptr || !std::ranges::all_of(types, is_typed))
      return Unknown(types, kOpenShape);
    if (definition->kind == ops::Kind::kView || definition->dynamic || node_.op_type == "Trilu")
      return Moved(types);
    if (definition->kind == ops::Kind::kMap && definition->known.empty() &&
        node_.op_type != "EyeLike")
      return Mapped(types[0]);
    return Unknown(types, kOpenShape);
  }

  // What the file declares is all there is to go by.
  NodeBounds Declared(const graph::Graph& graph, std::string_view why) const {
    std::vector<TensorType> types(op_.outputs.size());
    for (size_t i = 0; i < types.size(); ++i) {
      for (const auto* list : {&graph.intermediates, &graph.outputs}) {
        const auto found = std::ranges::find(*list, node_.outputs[i], &graph::TensorInfo::name);
        if (found == list->end()) continue;
        types[i] = {found->dtype, found->dims};
        for (graph::Dim& dim :
             types[i].dims ? std::span(*types[i].dims) : std::span<graph::Dim>()) {
          if (const auto* size = std::get_if<int64_t>(&dim); size == nullptr || *size < 0) dim = {};
        }
      }
    }
    return Unknown(types, why);
  }

 private:
  bool Has(size_t input) const { return op_.inputs[input] != kLeftOut; }

  // The inputs, if all have shapes, and those whose elements the definition reads can be constants.
  std::optional<Terms> Lowerable() const {
    Terms terms;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (Has(i) && !inputs_[i].term) return std::nullopt;
      terms.push_back(inputs_[i].term);
    }
    const bool dynamic = op_.what.definition != nullptr && op_.what.definition->dynamic;
    const std::vector<size_t> needed = model::InputsToKnow(node_, op_.what, terms);
    for (size_t i = 0; i < terms.size(); ++i) {
      if (!Has(i) || (!dynamic && std::ranges::count(needed, i) == 0)) continue;
      const Term constant = maker_.terms().AsConstant(terms[i]);
      if (!constant && !dynamic && op_.what.definition != nullptr &&
          around_.neighbours.IsFixed(op_.inputs[i]))
        FixSizesIn(terms[i]);
      // A user's rule may not need all that could be shown to it.
      if (!constant && op_.what.definition != nullptr) return std::nullopt;
      if (constant) terms[i] = constant;
    }
    return terms;
  }

  NodeBounds Lower(Terms terms) const {
    // A definition would fold what repeats a constant, which hides its roundings and its faults.
    const bool computes =
        op_.what.definition == nullptr || op_.what.definition->kind != ops::Kind::kView;
    for (Term& term : terms) {
      if (computes && term && !term.IsConstant() && ops::RootOf(term).kind == Kind::kConstant)
        term = MapOf({{{.kind = Operation::Kind::kInput, .dtype = term.dtype()}}}, term.dtype(),
                     {term});
    }
    const auto [results, note] = peer::LowerForBoth(op_, terms, around_, services_);
    NodeBounds bounds{.results = Values(op_.outputs.size()), .peer_note = note};
    for (size_t i = 0; i < op_.outputs.size(); ++i) {
      if (op_.outputs[i] == kLeftOut) continue;
      std::ranges::copy(maker_.terms().Update(results[i]), std::back_inserter(bounds.primitives));
      bounds.results[i] = maker_.Of(results[i]);
    }
    return bounds;
  }

  // Intervals can't see that the pivot is the greatest of its column, so that each step of the
  // elimination at most doubles the elements.
  std::optional<NodeBounds> Determinant() const {
    if (op_.what.definition == nullptr || node_.op_type != "Det" || inputs_.size() != 1 ||
        !inputs_[0].term || inputs_[0].IsConstant())
      return std::nullopt;
    const TensorType type = InferTypes()[0];
    const Term& matrices = inputs_[0].term;
    Hulls hulls = maker_.HullsOf(inputs_[0]);
    for (const Runs runs : kBothRuns) {
      double pivot = hulls[runs].Magnitude();
      double product = 1;
      for (int64_t k = 0; k < matrices.size(-1) && product > 0 && product < kInfinity; ++k) {
        product *= pivot;
        pivot *= 2;
      }
      const auto size = static_cast<double>(matrices.size(-1));
      const double most =
          RoundUp(product * (1 + RoundingError(size, matrices.dtype())), matrices.dtype());
      const bool finite = hulls[runs].IsFinite() && most < kInfinity && size < 1000;
      if (!finite && runs == kUnspoiltRuns) return std::nullopt;
      hulls[runs] = finite ? Interval{-most, most} : Anything(matrices.dtype());
    }
    return NodeBounds{{maker_.Within(type, hulls)}};
  }

  // Intervals can't see that the weights of a sample add up to 1, or that a sum is divided by the
  // number of its terms. A sample outside the image is 0.
  std::optional<NodeBounds> PooledRegions() const {
    if (op_.what.definition == nullptr || node_.op_type != "RoiAlign") return std::nullopt;
    const TensorType type = InferTypes()[0];
    if (!type.dtype) return std::nullopt;
    const ops::TypedNode node{.attributes =
                                  registry::CompleteAttributes(*op_.what.spec, node_.attributes)};
    const DType working = WorkingType(*type.dtype);
    Hulls hulls = maker_.HullsOf(inputs_[0]);
    for (const Runs runs : kBothRuns) {
      const Interval regions = maker_.HullsOf(inputs_[1])[runs];
      const Interval pixels = Join(hulls[runs], Point(0));
      const double side = node.Int("sampling_ratio") > 0
                              ? static_cast<double>(node.Int("sampling_ratio"))
                              : 2 * regions.Magnitude() * std::abs(node.Float("spatial_scale")) + 2;
      // Each sample has four terms, and each weight is rounded a few times.
      const double terms = 4 * side * side + 8;
      const double slack = 1 + RoundingError(terms, working);
      const double tiny = terms * FormatOf(working).tiny;
      const Interval pooled{RoundDown(pixels.lo * slack - tiny, *type.dtype),
                            RoundUp(pixels.hi * slack + tiny, *type.dtype)};
      const bool finite = pixels.IsFinite() && regions.IsFinite() &&
                          terms * slack * pixels.Magnitude() < FormatOf(working).most &&
                          std::isfinite(pooled.lo) && std::isfinite(pooled.hi);
      if (!finite && runs == kUnspoiltRuns) return Unknown({type}, "its sums may not be finite");
      hulls[runs] = finite ? pooled : Anything(*type.dtype);
    }
    return NodeBounds{{maker_.Within(type, hulls)}};
  }

  // A sequence has no Term, and its hull is that of all its items.
  NodeBounds Listed() const {
    const TensorType type = InferTypes()[0];
    if (node_.op_type == "SequenceLength") {
      const Interval count{0, FormatOf(DType::kInt64).most};
      return {{maker_.Within(type, {count, count})}};
    }
    size_t sources = node_.op_type == "SequenceInsert" ? 2 : 1;
    if (node_.op_type == "SequenceConstruct" || node_.op_type == "SequenceEmpty")
      sources = inputs_.size();
    Hulls items;
    for (size_t i = 0; i < sources; ++i) {
      if (!Has(i)) continue;
      for (const Runs runs : kBothRuns)
        items[runs] = Join(items[runs], maker_.HullsOf(inputs_[i])[runs]);
    }
    return {{maker_.Within(type, items)}};
  }

  NodeBounds Drawn() const {
    // No method gets further from the mean, from fractions of 53 bits.
    constexpr double kMostDeviations = 16;
    const TensorType type = InferTypes()[0];
    if (!type.dtype) return Unknown({type}, kOpenShape);
    const ops::TypedNode node{.attributes =
                                  registry::CompleteAttributes(*op_.what.spec, node_.attributes)};
    Interval drawn{0, node_.op_type == "Bernoulli" ? 1 : FormatOf(*type.dtype).most};
    if (node_.op_type == "Multinomial" && inputs_[0].term)
      drawn.hi = static_cast<double>(inputs_[0].term.size(1) - 1);
    if (node.HasAttribute("low") || node.HasAttribute("mean")) {
      const bool is_even = node.HasAttribute("low");
      const double reach = is_even ? 0 : kMostDeviations * std::abs(node.Float("scale"));
      const double first = node.Float(is_even ? "low" : "mean");
      const double second = node.Float(is_even ? "high" : "mean");
      drawn = {RoundDown(std::min(first, second) - reach, *type.dtype),
               RoundUp(std::max(first, second) + reach, *type.dtype)};
      if (!std::isfinite(drawn.lo) || !std::isfinite(drawn.hi)) drawn = Anything(*type.dtype);
    }
    return {{maker_.Within(type, {drawn, drawn})}};
  }

  std::vector<TensorType> InferTypes() const {
    std::vector<std::optional<TensorType>> arguments(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!Has(i)) continue;
      TensorType& type = arguments[i].emplace(inputs_[i].type);
      if (inputs_[i].IsConstant()) type.value = inputs_[i].term.tensor();
    }
    while (!arguments.empty() && !arguments.back()) arguments.pop_back();
    const int count = op_.what.spec->variadic_results() ? static_cast<int>(op_.outputs.size()) : 0;
    std::vector<TensorType> types =
        op_.what.domain->rules()
            .Infer(*op_.what.spec, arguments, node_.attributes, count, CurrentContext())
            .results;
    types.resize(op_.outputs.size());
    return types;
  }

  NodeBounds Unknown(const std::vector<TensorType>& types, std::string_view why) const {
    NodeBounds bounds{.why_unknown = std::string(why)};
    for (const TensorType& type : types) bounds.results.push_back(maker_.Unknown(type));
    return bounds;
  }

  // Whatever the shapes, each element is one of the inputs', a filling, a size or a position.
  NodeBounds Moved(const std::vector<TensorType>& types) const {
    const std::string& name = node_.op_type;
    Hulls elements;
    const auto include = [&](const Hulls& hulls) {
      for (const Runs runs : kBothRuns) elements[runs] = Join(elements[runs], hulls[runs]);
    };
    for (size_t i = 0; i < inputs_.size() && name != "ConstantOfShape"; ++i) {
      if (Has(i) && (i == 0 || name == "Concat" || (name == "Pad" && i == 2)))
        include(maker_.HullsOf(inputs_[i]));
    }
    if (name == "ConstantOfShape" || name == "Trilu" || name.ends_with("Pad")) {
      Interval filling = Point(0);
      if (const auto given = node_.attributes.find("value"); given != node_.attributes.end()) {
        if (const auto* tensor = std::get_if<Tensor>(&given->second))
          filling = Hull(Abstract(*tensor, 1));
        if (const auto* number = std::get_if<double>(&given->second)) filling = Point(*number);
      }
      include({filling, filling});
    }
    NodeBounds bounds;
    for (size_t i = 0; i < types.size(); ++i) {
      const bool counts = name == "Shape" || name == "Size" || name == "NonZero" ||
                          name == "NonMaxSuppression" || (i > 0 && name != "Split");
      Interval count{0, FormatOf(types[i].dtype.value_or(DType::kInt64)).most};
      const size_t searched = name == "NonMaxSuppression" ? 1 : 0;
      if (op_.what.definition->dynamic && inputs_[searched].term &&
          inputs_[searched].term.count() > 0)
        count.hi = static_cast<double>(Greatest(inputs_[searched].term.count()));
      bounds.results.push_back(maker_.Within(types[i], counts ? Hulls{count, count} : elements));
    }
    return bounds;
  }

  // A map is the same at every element, so single numbers stand in for its inputs.
  NodeBounds Mapped(const TensorType& type) const {
    Terms terms(inputs_.size());
    for (size_t i = 0; i < terms.size(); ++i) {
      const Value& input = inputs_[i];
      if (!Has(i)) continue;
      if (!input.type.dtype) return Unknown({type}, kOpenShape);
      const size_t first = std::ranges::find(op_.inputs, op_.inputs[i]) - op_.inputs.begin();
      if (first < i) {
        terms[i] = terms[first];
      } else if (input.IsConstant() && input.term.count() == 1) {
        terms[i] = Reshape(input.term, {});
      } else {
        terms[i] =
            maker_.Within({input.type.dtype, std::vector<graph::Dim>()}, maker_.HullsOf(input))
                .term;
      }
    }
    return {{maker_.Within(type, maker_.HullsOf(Lower(terms).results[0]))}};
  }

  const model::Op& op_;
  const graph::Node& node_;
  const Values& inputs_;
  const ValueMaker& maker_;
  const peer::Surroundings& around_;
  const model::Services& services_;
};

}  // namespace

NodeBounds BoundNode(const model::Op& op, const Values& inputs, const graph::Graph& graph,
                     bool certain, const ValueMaker& maker, const peer::Surroundings& around,
                     const model::Services& services) {
  const NodeBounder bounder(op, inputs, maker, around, services);
  if (op.what.spec == nullptr) return bounder.Declared(graph, "its operator is unknown");
  try {
    return bounder.Bound();
  } catch (const Error& error) {
    if (certain || error.code() != ErrorCode::kInvalidArgument) throw;
    return bounder.Declared(graph, error.what());
  }
}

}  // namespace einloom::ranges
