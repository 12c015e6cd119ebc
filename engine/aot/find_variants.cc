#include "engine/aot/find_variants.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/aot/probes.h"

namespace einloom::aot {
namespace {

// Each may be 0, 1 or larger, so these make 2187 patterns, of which 128 have work to do.
constexpr size_t kMostOpenSizes = 7;
constexpr size_t kMostLowerings = 8192;
constexpr int kMostVariantsWithSteps = 256;
// A node that pins a size at more values than this would do so at every value.
constexpr size_t kMostPins = 12;
// A refusal's region is a guess, since its last pins are dropped, so it takes two to rule sizes
// out.
constexpr int64_t kRefusalsToTrust = 2;

class Search {
 public:
  Search(VariantMaker& maker, const Interface& interface) : maker_(maker), interface_(interface) {}

  Variants Run() && {
    if (interface_.sizes.size() > kMostOpenSizes) {
      Refuse("{} sizes are open, and compiled code takes at most {}; {}", interface_.sizes.size(),
             kMostOpenSizes, Advice());
    }
    Try(UsualPoint(interface_.sizes.size()));
    for (size_t next = 0; next < regions_.size(); ++next) {
      VisitProbes(regions_[next], [&](const Point& point) {
        Poll();
        if (!IsKnown(point)) Try(point);
      });
    }
    // Sizes of 0 get past many a rule that no others do.
    const auto zeros = [](const auto& variant) { return std::ranges::count(variant->example, 0); };
    std::ranges::stable_sort(variants_, {}, zeros);
    if (first_refusal_ && (variants_.empty() || zeros(variants_[0]) > 0))
      throw Error(first_refusal_->code(), first_refusal_->what());
    return std::move(variants_);
  }

 private:
  struct Known {
    std::vector<const Region*> served;
    std::vector<const Region*> refused;
  };

  bool IsKnown(const Point& point) {
    const Known& known = by_pattern_[PatternOf(point)];
    const auto contains = [&](const Region* region) { return region->Contains(point); };
    return std::ranges::any_of(known.served, contains) ||
           std::ranges::count_if(known.refused, contains) >= kRefusalsToTrust ||
           tried_.contains(point);
  }

  void Try(const Point& point) {
    if (tried_.size() == kMostLowerings) RefuseTooMany();
    tried_.insert(point);
    std::unique_ptr<Variant> variant = maker_.Lower(point);
    Region& region = regions_.emplace_back(point, variant->symbols);
    Known& known = by_pattern_[PatternOf(point)];
    if (variant->refusal) {
      if (!first_refusal_) first_refusal_ = variant->refusal;
      region.DropLastPins();
      known.refused.push_back(&region);
    } else {
      CountPins(region);
      if (!variant->lowered.program.steps.empty() && ++with_steps_ > kMostVariantsWithSteps)
        RefuseTooMany();
      known.served.push_back(&region);
      variants_.push_back(std::move(variant));
    }
    std::erase_if(known.refused, [&](const Region* guess) {
      return (guess == &region || variant == nullptr) &&
             std::ranges::any_of(known.served,
                                 [&](const Region* it) { return guess->Contains(it->example()); });
    });
  }

  void CountPins(const Region& region) {
    for (const Region::Condition& condition : region.conditions()) {
      if (!condition.IsPin()) continue;
      const int size = *condition.sizes.begin();
      std::set<int64_t>& values = pins_[{condition.cause, size}];
      values.insert(region.example()[size]);
      if (values.size() <= kMostPins) continue;
      Refuse(
          "{0} can't be compiled ahead of time, since it needs code for each value of the size "
          "'{1}'; fix that with --dim {1}=N",
          condition.cause, interface_.sizes[size].given);
    }
  }

  // It blames the node whose conditions have come out in the most ways.
  [[noreturn]] void RefuseTooMany() const {
    using Outcomes = std::vector<std::pair<int64_t, bool>>;
    std::map<std::string_view, std::set<Outcomes>> ways;
    for (const Region& region : regions_) {
      std::map<std::string_view, Outcomes> own;
      for (const Region::Condition& condition : region.conditions())
        own[condition.cause].emplace_back(condition.Bound(), condition.holds);
      for (auto& [cause, outcomes] : own) ways[cause].insert(std::move(outcomes));
    }
    const auto most =
        std::ranges::max_element(ways, {}, [](const auto& item) { return item.second.size(); });
    Refuse("the open sizes have too many cases to compile ahead of time, above all for {}; {}",
           most == ways.end() ? "the inputs" : most->first, Advice());
  }

  std::string Advice() const {
    std::vector<std::string_view> names;
    names.reserve(interface_.sizes.size());
    for (const Name& size : interface_.sizes) names.push_back(size.given);
    return fmt::format("fix some of '{}' with --dim NAME=N", fmt::join(names, "', '"));
  }

  VariantMaker& maker_;
  const Interface& interface_;
  std::set<Point> tried_;
  std::deque<Region> regions_;  // One for each of those.
  std::map<int64_t, Known> by_pattern_;
  std::map<std::pair<std::string, int>, std::set<int64_t>> pins_;  // By the cause and the size.
  std::optional<Error> first_refusal_;
  Variants variants_;
  int with_steps_ = 0;
};

}  // namespace

Variants FindVariants(VariantMaker& maker, const Interface& interface) {
  return Search(maker, interface).Run();
}

}  // namespace einloom::aot
