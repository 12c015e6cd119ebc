// A network under one slicing after another: what a slice looks like, and which label to cut next.
#ifndef ENGINE_EINSUM_SLICED_NETWORK_H_
#define ENGINE_EINSUM_SLICED_NETWORK_H_

#include <cstdint>
#include <vector>

#include "engine/einsum/network.h"
#include "engine/einsum/slices.h"

namespace einloom {

class SlicedNetwork {
 public:
  // One slice, and a scorer that counts each step as often as it runs.
  struct OneView {
    Network network;
    Scorer scorer;
  };

  struct Option {
    Slicing sliced;
    double gain = 0;      // The logarithm of the factor by which large intermediates shrink.
    double overhead = 0;  // That of the factor by which the score grows, estimated.
  };

  // `given` is part of every slicing, and is neither listed in one nor changed. `varies` is by
  // operand. The scorer's room is ignored.
  SlicedNetwork(const Expression& expr, const Slicing& given, const std::vector<Varies>& varies,
                const Staging& staging, const Scorer& scorer);

  OneView Under(const Slicing& sliced) const;

  // The ways to halve one label, or nearly so, that shrink an intermediate of `tree`. The best
  // `most` are returned, the best first. `random` may be null; it adds noise to their order.
  std::vector<Option> Options(const Slicing& sliced, const OneView& view, const SearchTree& tree,
                              size_t most, Random* random) const;

  // Whether the slicing is within the limits of CheckSlicing.
  bool Allows(const Slicing& sliced) const;

  int64_t extent(Label label) const { return extents_[label]; }

 private:
  int64_t BlockOf(const Slicing& sliced, Label label) const;
  bool Halve(Slicing& sliced, Label label) const;

  Shape extents_;
  Slicing given_;
  Scorer scorer_;
  std::vector<Labels> labels_;  // By edge.
  Network network_;
  std::vector<std::vector<int>> holders_;
  std::vector<int> edges_;  // By label.
};

// How much a cut gains for what it costs.
inline double Merit(double gain, double overhead) {
  return gain / (std::max(overhead, 0.0) + 0.01);
}

}  // namespace einloom

#endif  // ENGINE_EINSUM_SLICED_NETWORK_H_
