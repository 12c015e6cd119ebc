// Chooses the nodes that must stay in float32 for results to be finite. It starts from the ranges
// in float32, which tell what doesn't fit the narrow type, and then mends each fault that bounds or
// runs of the converted graph still show. A fault that the graph has in float32 too is left alone,
// unless only the conversion lets it reach an output.
#ifndef ENGINE_HALF_CHOOSER_H_
#define ENGINE_HALF_CHOOSER_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/half/convert.h"
#include "engine/ranges/graph_bounds.h"
#include "engine/ranges/requests.h"
#include "engine/ranges/samples.h"

namespace einloom::half {

class Chooser {
 public:
  // `wide` are the bounds of the graph before it is converted. `outline` must outlive this.
  Chooser(const Outline& outline, const ranges::GraphBounds& wide);

  Kept kept() const;
  const std::map<int, KeptNode>& choice() const { return choice_; }

  // Takes note of a run in float32.
  void See(const ranges::Extents& run);

  // Each returns whether the choice has changed. The first takes the bounds of the conversion that
  // keeps at least kept(), and the second a run of it and of the original on one feed.
  bool Mend(const Conversion& conversion, const ranges::GraphBounds& bounds);
  bool Mend(const ranges::Extents& wide, const ranges::Extents& converted);

  // Whether the bounds leave the conversion a fault that the original doesn't have.
  bool HasDoubts(const ranges::GraphBounds& bounds) const;

 private:
  // For one node at fault.
  struct Repair {
    Kept nodes;
    Kept needed;  // Those that are known to help, even if they don't clear the node.
    Kept guards;  // Those that decide where its NaN or Inf is discarded.
    int widenings = 0;
    bool proved = true;
  };

  const ranges::Extent* Find(const ranges::Extents& extents, int value) const;
  bool IsLost(int value, const ranges::Extents& wide, const ranges::Extents& narrow) const;
  bool TraceLoss(int node, const ranges::Extents& wide, const ranges::Extents& narrow,
                 Kept& nodes) const;
  Kept GuardsOf(int fault, const Kept& nodes) const;
  int StartOfGrowth(int node, const ranges::Extents& narrow) const;
  bool Widen(int node, bool past_products, Kept& nodes) const;
  bool IsWide(int node) const;
  bool AddsTo(const Kept& nodes) const;
  ranges::Causes NewCauses(const ranges::Suspect& suspect) const;
  bool Exceeds(const ranges::Extents& extents, int value, double headroom = 1) const;
  void Choose();

  const Outline& outline_;
  ranges::Extents bounds_;  // In float32.
  ranges::Extents seen_;
  std::map<std::string, ranges::Causes> old_causes_;  // By the tensor at fault, in float32.
  std::set<std::string> old_masked_;
  std::set<std::string> old_spoilt_;  // The tensors that may hold NaN or Inf in float32.
  std::vector<bool> returns_;         // For each value: its bounds fit again before any deep node.
  std::map<int, Repair> repairs_;
  std::map<int, KeptNode> choice_;
};

}  // namespace einloom::half

#endif  // ENGINE_HALF_CHOOSER_H_
