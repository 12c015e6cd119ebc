#include "engine/rewrite/choose_steps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/call_scope.h"
#include "engine/rewrite/transposes.h"

namespace einloom::rewrite {
namespace {

// Nanoseconds in ONNX Runtime on two AVX2 cores, roughly. Only their ratios matter.
constexpr double kMultiplyAdd = 0.015;
constexpr double kTouch = 0.2;      // An element that a MatMul packs or writes.
constexpr double kMatrixCall = 60;  // Each product of a batch.
constexpr double kElementwise = 0.4;
constexpr double kRun = 12;    // Each contiguous piece of a Mul.
constexpr double kFlip = 0.6;  // A Transpose that the runtime may fold into the MatMul after it.

// A way to make a node of the tree.
struct Candidate {
  ProductStep step;
  std::array<size_t, 2> sources = {};  // Among the candidates of each side's node.
  double cost = 0;
};

// An order that agrees with both, in which the first's own labels come as early as they can.
std::optional<Labels> Interleave(const Labels& first, const Labels& second) {
  Labels merged;
  auto next = second.begin();
  for (const Label label : first) {
    if (Has(second, label)) {
      for (; next != second.end() && !Has(first, *next); ++next) merged.push_back(*next);
      if (next == second.end() || *next++ != label) return std::nullopt;
    }
    merged.push_back(label);
  }
  merged.insert(merged.end(), next, second.end());
  return merged;
}

// An operand in some order, as a batch of matrices.
struct Form {
  size_t source = 0;
  Labels order;
  double cost = 0;
  bool is_matrix = false;
  Labels batch;
  Labels summed;
  Labels own;
  bool summed_last = false;
};

class Search {
 public:
  Search(const EinsumTree& tree, const Shape& extents, const StepOptions& options)
      : tree_(tree),
        extents_(extents),
        options_(options),
        candidates_(tree.nodes.size()),
        lifetimes_(extents.size()) {
    for (size_t node = 0; node < tree.nodes.size(); ++node) {
      for (size_t axis = 0; axis < tree.nodes[node].labels.size(); ++axis) {
        const bool is_root = node + 1 == tree.nodes.size();
        lifetimes_[tree.nodes[node].labels[axis]] = {-static_cast<int>(node), is_root ? axis : 0};
      }
    }
  }

  std::vector<ProductStep> Run() {
    for (size_t node = 0; node < tree_.nodes.size(); ++node) {
      CurrentContext().ThrowIfStopped();
      if (tree_.nodes[node].is_leaf()) {
        candidates_[node] = {{.step = {.result = tree_.nodes[node].labels}}};
      } else {
        Explore(node);
      }
    }
    std::vector<size_t> chosen(tree_.nodes.size());
    std::vector<ProductStep> steps;
    for (size_t node = tree_.nodes.size(); node-- > 0 && !tree_.nodes[node].is_leaf();) {
      const Candidate& best = candidates_[node][chosen[node]];
      for (const int side : {0, 1}) chosen[best.step.sides[side].node] = best.sources[side];
      steps.push_back(best.step);
    }
    std::ranges::reverse(steps);
    return steps;
  }

 private:
  double Count(const Labels& labels) const { return CountOf(labels, extents_); }

  bool IsConstant(int node) const {
    return tree_.nodes[node].is_leaf() && options_.constant[tree_.nodes[node].operand];
  }

  double TransposeCost(const Labels& from, const Labels& to) const {
    return ChooseRoute(from, to, extents_).cost;
  }

  Form FormOf(size_t source, Labels order, double cost, const Labels& other,
              const Labels& kept) const {
    Form form{source, std::move(order), cost};
    const auto is_summed = [&](Label label) { return !Has(kept, label); };
    const auto is_own = [&](Label label) { return !Has(other, label); };
    const auto first = std::ranges::find_if(form.order, is_summed);
    const auto last = std::find_if_not(first, form.order.end(), is_summed);
    form.is_matrix = first != last && std::all_of(last, form.order.end(), is_own);
    form.summed = {first, last};
    form.summed_last = last == form.order.end();
    auto batch_end = first;
    while (form.summed_last && batch_end != form.order.begin() && is_own(batch_end[-1]))
      --batch_end;
    form.own = form.summed_last ? Labels(batch_end, first) : Labels(last, form.order.end());
    form.batch = {form.order.begin(), batch_end};
    return form;
  }

  // Each candidate as it is, and the cheapest way to each of some orders that suit the step.
  std::vector<Form> FormsOf(int node, int partner, const Labels& kept) const {
    const Labels& other = tree_.nodes[partner].labels;
    std::set<Labels> guides;
    for (const int side : {node, partner}) {
      for (const Candidate& candidate : candidates_[side])
        guides.insert(Filtered(candidate.step.result, [&](Label label) {
          return Has(other, label) && Has(tree_.nodes[node].labels, label);
        }));
    }
    std::set<Labels> orders;
    std::set<Labels> owns;
    for (const Candidate& candidate : candidates_[node]) {
      orders.insert(candidate.step.result);
      Labels own = Filtered(candidate.step.result, [&](Label label) { return !Has(other, label); });
      owns.insert(own);
      // The labels that the next step sums go to one end, where they may meet the partner's.
      std::ranges::stable_sort(own, {}, [&](Label label) { return lifetimes_[label]; });
      owns.insert(own);
      std::ranges::stable_sort(own, {}, [&](Label label) { return -lifetimes_[label].first; });
      owns.insert(own);
    }
    for (const Labels& guide : guides) {
      const Labels batch = Filtered(guide, [&](Label label) { return Has(kept, label); });
      const Labels summed = Filtered(guide, [&](Label label) { return !Has(kept, label); });
      for (const Labels& own : owns) {
        orders.insert(Joined(Joined(batch, own), summed));
        orders.insert(Joined(Joined(batch, summed), own));
      }
    }
    orders.insert(
        Joined(Filtered(kept, [&](Label label) { return Has(tree_.nodes[node].labels, label); }),
               Filtered(candidates_[node][0].step.result,
                        [&](Label label) { return !Has(kept, label); })));
    std::vector<Form> forms;
    for (const Labels& order : orders) {
      std::pair<double, size_t> best = {INFINITY, 0};
      for (size_t i = 0; i < candidates_[node].size(); ++i) {
        const Candidate& from = candidates_[node][i];
        // Of equals, a constant stays as it is.
        const double scale = IsConstant(node) ? 1e-6 : 1;
        best = std::min(best, {from.cost + scale * TransposeCost(from.step.result, order), i});
      }
      forms.push_back(FormOf(best.second, order, best.first, other, kept));
    }
    return forms;
  }

  std::optional<Candidate> AsMatMul(const std::array<const Form*, 2>& forms,
                                    const std::array<int, 2>& nodes, bool first_leads) const {
    const Form& a = *forms[0];
    const Form& b = *forms[1];
    if (!a.is_matrix || !b.is_matrix || a.summed != b.summed) return std::nullopt;
    const auto batch = first_leads ? Interleave(a.batch, b.batch) : Interleave(b.batch, a.batch);
    if (!batch) return std::nullopt;
    Candidate made{
        {.batch = *batch, .summed = a.summed, .result = Joined(Joined(*batch, a.own), b.own)}};
    const double m = Count(a.own);
    const double n = Count(b.own);
    const double k = Count(a.summed);
    // A narrow result leaves lanes empty, and a short one can't repay the packing.
    const double lanes = n == 1 ? 8 : std::ceil(n / 16) * 16;
    made.cost = Count(*batch) * (kMatrixCall + kMultiplyAdd * std::max(m, 4.0) * lanes * k +
                                 kTouch * (m * k + k * n + m * n));
    for (const int side : {0, 1}) {
      const Form& form = *forms[side];
      const bool flipped = !form.own.empty() && form.summed_last != (side == 0);
      made.step.sides[side] = {nodes[side], form.order, form.own, flipped};
      const double each = batch->empty() && options_.floats ? kTouch / 2 : kFlip;
      if (flipped) made.cost += Count(form.order) * each;
    }
    return made;
  }

  std::optional<Candidate> AsMul(const std::array<const Form*, 2>& forms,
                                 const std::array<int, 2>& nodes, const Labels& kept) const {
    const Labels& a = forms[0]->order;
    const Labels& b = forms[1]->order;
    const auto all = Interleave(a, b);
    if (!all) return std::nullopt;
    // The products may take no more room than an operand does.
    const bool sums = all->size() > kept.size();
    if (sums && (!options_.floats || all->size() > std::max(a.size(), b.size())))
      return std::nullopt;
    Candidate made{{.sides = {{{nodes[0], a}, {nodes[1], b}}},
                    .batch = *all,
                    .elementwise = true,
                    .result = Filtered(*all, [&](Label label) { return Has(kept, label); })}};
    double run = 1;
    for (auto label = all->rbegin(); label != all->rend(); ++label) {
      if (Has(a, *label) != Has(a, all->back()) || Has(b, *label) != Has(b, all->back())) break;
      run *= static_cast<double>(extents_[*label]);
    }
    made.cost = Count(*all) * ((sums ? 3 : 1) * kElementwise + kRun / run);
    return made;
  }

  void Explore(size_t index) {
    const TreeNode& node = tree_.nodes[index];
    const bool is_root = index + 1 == tree_.nodes.size();
    std::map<Labels, Candidate> best;
    const auto consider = [&](std::optional<Candidate> made,
                              const std::array<const Form*, 2>& forms) {
      if (!made) return;
      made->sources = {forms[0]->source, forms[1]->source};
      made->cost += forms[0]->cost + forms[1]->cost;
      if (is_root) made->cost += TransposeCost(made->step.result, node.labels);
      const auto [entry, is_new] = best.try_emplace(made->step.result, *made);
      if (made->cost < entry->second.cost) entry->second = *std::move(made);
    };
    const std::vector<Form> rights = FormsOf(node.right, node.left, node.labels);
    for (const Form& left : FormsOf(node.left, node.right, node.labels)) {
      for (const Form& right : rights) {
        for (const bool swap : {false, true}) {
          const std::array forms = {swap ? &right : &left, swap ? &left : &right};
          const std::array nodes = {swap ? node.right : node.left, swap ? node.left : node.right};
          consider(AsMul(forms, nodes, node.labels), forms);
          for (const bool first_leads : {true, false})
            consider(AsMatMul(forms, nodes, first_leads), forms);
        }
      }
    }
    std::vector<Candidate>& kept = candidates_[index];
    for (auto& [order, candidate] : best) kept.push_back(std::move(candidate));
    std::ranges::stable_sort(kept, {}, &Candidate::cost);
    // The time of a step grows with the square of this.
    kept.resize(std::min<size_t>(kept.size(), tree_.nodes.size() <= 24 ? 12 : 4));
  }

  const EinsumTree& tree_;
  const Shape& extents_;
  const StepOptions& options_;
  std::vector<std::vector<Candidate>> candidates_;  // For each node, the cheapest first.
  // For each label, a key by which the output's come first, in order, and those summed soonest
  // last.
  std::vector<std::pair<int, size_t>> lifetimes_;
};

}  // namespace

std::vector<ProductStep> ChooseSteps(const EinsumTree& tree, const Shape& extents,
                                     const StepOptions& options) {
  return Search(tree, extents, options).Run();
}

}  // namespace einloom::rewrite
