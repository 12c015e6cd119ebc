#include "engine/ranges/search/descent.h"

#include <algorithm>
#include <cmath>

#include "engine/ranges/search/elements.h"
#include "engine/ranges/search/strided.h"

namespace einloom::ranges {
namespace {

// Of a range. Steps that have shrunk to this are left to Newton's method.
constexpr double kShortestStep = 0x1p-10;
constexpr int kMostLongSteps = 100;
// A long step counts as a setback unless it takes this share off the least gap so far.
constexpr double kLeastGain = 0.005;
// The share of the last direction that is kept. It carries steps across the kinks of Relus.
constexpr double kMomentum = 0.75;
constexpr int kMostNewtonSteps = 24;
// Newton's steps go on while each leaves less than this share of the gap.
constexpr double kLeastProgress = 0.8;

// For each input, a tensor of float64, in units of half of its range.
using Direction = std::vector<Tensor>;

struct Place {
  Trial trial;
  Gap gap;
};

class Descent {
 public:
  Descent(const Landscape& landscape, InputSpace& space) : landscape_(landscape), space_(space) {}

  // The nearest place on the way, unless there is no need to go on.
  std::optional<Place> TakeLongSteps(const Trial& start, const Pace& pace) {
    std::optional<Place> here = Measure(start);
    std::optional<Place> best = here;
    Direction last;
    double length = pace.first;
    for (int step = 0, setbacks = 0; here && step < kMostLongSteps && setbacks < pace.setbacks;
         ++step) {
      Direction direction = Downhill(*here);
      if (Normalise(direction) == 0) break;
      for (const size_t input : landscape_.levers) {
        if (!last.empty()) Accumulate(last[input], direction[input], kMomentum);
      }
      here = SearchLine(here->trial, direction, pace.signs, length);
      if (!here) break;
      const double gain = best->gap.distance - here->gap.distance;
      if (gain <= kLeastGain * std::abs(best->gap.distance)) ++setbacks;
      if (gain > 0) best = here;
      last = std::move(direction);
    }
    return best;
  }

  // Twice the step reaches a double root, and passes a simple one into what lies beyond a domain.
  void TakeNewtonSteps(Place here) {
    for (int step = 0; step < kMostNewtonSteps && std::isfinite(here.gap.residual); ++step) {
      Direction direction = Downhill(here);
      Block(here.trial, direction);
      const double slope = Normalise(direction);
      if (slope == 0 || here.gap.distance <= 0) return;
      const double length = here.gap.distance / slope / elements_;
      Place best = here;
      for (const double factor : {2.0, 1.0, 0.25, 0.05}) {
        if (factor < 1 && best.gap.distance < here.gap.distance) break;
        std::optional<Place> next = Measure(Moved(here.trial, direction, factor * length, false));
        if (next && next->gap.distance < best.gap.distance) best = *std::move(next);
      }
      if (!(best.gap.distance < kLeastProgress * here.gap.distance)) return;
      here = std::move(best);
    }
  }

 private:
  double HalfRange(size_t input) const {
    const GivenRange& range = landscape_.inputs[input].range;
    return range.hi / 2 - range.lo / 2;
  }

  std::optional<Place> Measure(Trial trial) const {
    const std::optional<Gap> gap = landscape_.measure(trial);
    if (!gap || gap->element < 0) return std::nullopt;
    return Place{std::move(trial), *gap};
  }

  // A run costs far less than a gradient, so the length is doubled, or else halved, while that
  // helps. The step is taken even if it leads uphill, which leaves shallow dips behind.
  std::optional<Place> SearchLine(const Trial& from, const Direction& direction, bool signs,
                                  double& length) const {
    const auto step = [&](double share) {
      return Measure(Moved(from, direction, 2 * share, signs));
    };
    std::optional<Place> best = step(length);
    const double first = length;
    for (const double factor : {2.0, 0.5}) {
      if (length != first) break;
      for (double next = length * factor; next <= 1 && next >= kShortestStep; next *= factor) {
        std::optional<Place> place = step(next);
        if (best && !(place && place->gap.distance < best->gap.distance)) break;
        best = std::move(place);
        length = next;
      }
    }
    return best;
  }

  Direction Downhill(const Place& place) const {
    Direction direction = landscape_.gradient(place.trial, place.gap.element);
    for (const size_t input : landscape_.levers) {
      const double factor = -place.gap.slope * HalfRange(input);
      for (double& it : Doubles(direction[input])) it = std::clamp(it * factor, -kMost, kMost);
    }
    return direction;
  }

  // Leaves out the elements that it would push beyond the ends at which they are.
  void Block(const Trial& trial, const Direction& direction) const {
    for (const size_t input : landscape_.levers) {
      const GivenRange& range = landscape_.inputs[input].range;
      const std::span<double> moves = Doubles(direction[input]);
      ForEachElement(trial[input], [&](int64_t i, double x) {
        if (moves[i] > 0 ? x >= range.hi : x <= range.lo) moves[i] = 0;
      });
    }
  }

  // Divides it by its root mean square, which it returns.
  double Normalise(const Direction& direction) {
    double most = 0;
    for (const size_t input : landscape_.levers)
      most = std::max(most, GreatestFinite(Doubles(direction[input])));
    if (most == 0) return 0;
    double squares = 0;
    elements_ = 0;
    for (const size_t input : landscape_.levers) {
      for (double& it : Doubles(direction[input])) {
        it /= most;
        squares += it * it;
        elements_ += it != 0 ? 1 : 0;
      }
    }
    const double mean = std::sqrt(squares / elements_);
    for (const size_t input : landscape_.levers) {
      for (double& it : Doubles(direction[input])) it /= mean;
    }
    return mean * most;
  }

  Trial Moved(Trial trial, const Direction& direction, double length, bool signs) const {
    for (const size_t input : landscape_.levers) {
      const std::span<const double> moves = Doubles(direction[input]);
      trial = space_.Changed(std::move(trial), input, [&](int64_t i, double old) {
        const double move = signs && moves[i] != 0 ? std::copysign(1.0, moves[i]) : moves[i];
        return old + move * length * HalfRange(input);
      });
    }
    return trial;
  }

  static constexpr double kMost = std::numeric_limits<double>::max();

  const Landscape& landscape_;
  InputSpace& space_;
  double elements_ = 0;  // Those that move, in the direction that was last normalised.
};

}  // namespace

void Descend(const Trial& start, const Pace& pace, const Landscape& landscape, InputSpace& space) {
  Descent descent(landscape, space);
  if (std::optional<Place> best = descent.TakeLongSteps(start, pace))
    descent.TakeNewtonSteps(*std::move(best));
}

}  // namespace einloom::ranges
