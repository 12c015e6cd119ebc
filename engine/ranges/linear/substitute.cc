#include "engine/ranges/linear/substitute.h"

#include <algorithm>
#include <cmath>

#include "base/call_scope.h"
#include "engine/ranges/linear/coefficients.h"
#include "engine/ranges/linear/relaxation.h"
#include "engine/ranges/tensor/grid.h"

namespace einloom::ranges::linear {
namespace {

using Relaxations = std::map<const Step*, Relaxation>;

// Far more than all that can underflow in double, yet no subnormal number, which would be slow.
constexpr double kUnderflow = 0x1p-500;
// Beyond those of its terms, a sum may start from a bias or be scaled.
constexpr double kFurtherRoundings = 4;

// The bounds of one tile. At any time, row r of the tile is at most constants_[r] plus the sum of
// coefficient times element over the pending stops, in real numbers.
class Substitution {
 public:
  Substitution(const Route& route, const Premises& premises, Relaxations& relaxations,
               MemoryBudget& budget)
      : route_(route),
        premises_(premises),
        relaxations_(relaxations),
        budget_(budget),
        rows_(2 * route.begin()->second.patch.size()),
        constants_(rows_),
        best_(rows_, kInfinity) {
    double terms = 64;
    double greatest = 1;
    for (const auto& [serial, stop] : route) {
      terms += static_cast<double>(stop.patch.size());
      for (const std::optional<Patch>& read : stop.reads)
        terms += read ? static_cast<double>(read->size()) : 0;
      greatest = std::max(greatest, premises.hull_of(*stop.primitive).Magnitude());
    }
    own_error_ = terms * 0x1p-51;
    underflow_ = kUnderflow * std::max(1.0, kUnderflow * greatest);
  }

  // The upper bound of each element, and then that of its negation.
  std::vector<double> Run() {
    const Stop& tile = route_.begin()->second;
    Coefficients& start = PendingAt(*tile.primitive);
    for (int64_t element = 0; 2 * element < rows_; ++element) {
      start.Of(element)[2 * element] = 1;
      start.Of(element)[2 * element + 1] = -1;
    }
    for (const auto& [serial, stop] : route_) {
      CurrentContext().ThrowIfStopped();
      // Lines can be looser than the intervals of what they enclose.
      if (stop.step != nullptr && stop.step->bends) Conclude();
      Pass(stop, pending_.at(serial));
      pending_.erase(serial);
    }
    Conclude();
    return best_;
  }

  double extra_work() const { return extra_work_; }

 private:
  Coefficients& PendingAt(const ops::Primitive& primitive) {
    const int64_t size = route_.at(primitive.serial).patch.size();
    return pending_.try_emplace(primitive.serial, size, rows_, budget_).first->second;
  }

  std::vector<Interval> BoundsOf(const Stop& stop, size_t operand) const {
    const ops::Term& term = stop.step->operands[operand].term;
    return BoundsOver(premises_.blocks_of(SourceOf(term)), term, *stop.reads[operand]);
  }

  // Where the coefficients of a live operand go, and the place there of each element that is read.
  struct Destination {
    Coefficients* to = nullptr;
    std::vector<int64_t> places;
  };

  Destination DestinationOf(const Stop& stop, size_t operand) {
    const ops::Term& term = stop.step->operands[operand].term;
    const ops::Primitive& source = SourceOf(term);
    return {&PendingAt(source),
            PlacesIn(route_.at(source.serial).patch, term, *stop.reads[operand])};
  }

  // Adds the most that these coefficients make of a value that is at most `up`, and whose negation
  // is at most `down`. A NaN among them is passed on.
  void Charge(std::span<const double> coefficients, double up, double down,
              std::vector<double>& sums) const {
    up += own_error_ * std::abs(up) + underflow_;
    down += own_error_ * std::abs(down) + underflow_;
    for (size_t row = 0; row < sums.size(); ++row) {
      const double coefficient = coefficients[row];
      sums[row] += coefficient * (coefficient > 0 ? up : -down);
    }
    Poll(rows_);
  }

  void ChargeError(std::span<const double> coefficients, double error) {
    Charge(coefficients, error, error, constants_);
  }

  void ChargeBounds(const Stop& stop, const Coefficients& from, std::vector<double>& sums) const {
    const std::vector<Interval> bounds =
        BoundsOver(premises_.blocks_of(*stop.primitive), stop.patch);
    for (int64_t element = 0; element < std::ssize(bounds); ++element) {
      const Planes level = Level(bounds[element]);
      Charge(from.Of(element), level.up.offset, level.down.offset, sums);
    }
  }

  // Takes the bounds that the intervals of the pending stops give, where they are the best so far.
  void Conclude() {
    std::vector<double> sums = constants_;
    for (const auto& [serial, coefficients] : pending_) {
      const Stop& stop = route_.at(serial);
      ChargeBounds(stop, coefficients, sums);
      extra_work_ += static_cast<double>(stop.patch.size()) *
                     (static_cast<double>(rows_) * kWorkOfCoefficient + kWorkOfInterval);
    }
    for (int64_t row = 0; row < rows_; ++row) {
      if (!std::isfinite(sums[row])) continue;
      best_[row] = std::min(best_[row], std::nextafter(sums[row] + underflow_, kInfinity));
    }
  }

  void Pass(const Stop& stop, const Coefficients& from) {
    switch (stop.step != nullptr ? stop.step->kind : Step::Kind::kNone) {
      case Step::Kind::kNone:
        return ChargeBounds(stop, from, constants_);
      case Step::Kind::kMap:
        return PassMap(stop, from);
      case Step::Kind::kProduct:
        return PassProduct(stop, from);
      case Step::Kind::kSum:
        return PassSum(stop, from);
      case Step::Kind::kReshape:
        return PassReshape(stop, from);
      case Step::Kind::kJoin:
        for (size_t part = 0; part < stop.reads.size(); ++part) {
          if (stop.reads[part]) PassPart(stop, part, from);
        }
    }
  }

  // With room for the rounding of the coefficients that they make.
  Planes Relax(const Stop& stop, Relaxation& relaxation, std::span<const Interval> box) const {
    Planes planes = relaxation.Over(box);
    for (Plane* plane : {&planes.up, &planes.down}) {
      double size = std::abs(plane->offset);
      for (size_t i = 0, slot = 0; i < box.size(); ++i) {
        if (stop.step->operands[i].live)
          size += std::abs(plane->slopes[slot++]) * box[i].Magnitude();
      }
      if (!std::isfinite(size)) return Level(premises_.hull_of(*stop.primitive));
      plane->offset += own_error_ * size;
    }
    return planes;
  }

  void PassMap(const Stop& stop, const Coefficients& from) {
    std::vector<std::vector<Interval>> bounds;
    std::vector<Destination> destinations;
    for (size_t i = 0; i < stop.reads.size(); ++i) {
      bounds.push_back(BoundsOf(stop, i));
      if (stop.step->operands[i].live) destinations.push_back(DestinationOf(stop, i));
    }
    Relaxation& relaxation = relaxations_.try_emplace(stop.step, *stop.step).first->second;
    std::vector<Interval> box(bounds.size());
    Planes planes;
    const int64_t size = stop.patch.size();
    for (int64_t element = 0; element < size; ++element) {
      bool is_news = element == 0;
      for (size_t i = 0; i < box.size(); ++i) {
        is_news = is_news || box[i] != bounds[i][element];
        box[i] = bounds[i][element];
      }
      if (is_news) planes = Relax(stop, relaxation, box);
      const std::span<const double> given = from.Of(element);
      Charge(given, planes.up.offset, planes.down.offset, constants_);
      for (size_t slot = 0; slot < destinations.size(); ++slot) {
        const std::span<double> to = destinations[slot].to->Of(destinations[slot].places[element]);
        const double rising = planes.up.slopes[slot];
        const double falling = -planes.down.slopes[slot];
        for (size_t row = 0; row < to.size(); ++row)
          to[row] += given[row] * (given[row] > 0 ? rising : falling);
      }
    }
    extra_work_ += static_cast<double>(relaxation.TakeExtraWork()) * kWorkOfOperation;
  }

  // For each element that is read, its share of the error of a sum of so many terms, in any order.
  std::vector<double> ErrorsOfTerms(const Stop& stop, size_t operand, double terms) const {
    const double relative =
        RoundingError(terms + kFurtherRoundings, stop.primitive->dtype) + own_error_;
    std::vector<double> errors;
    errors.reserve(stop.reads[operand]->size());
    for (const Interval& x : BoundsOf(stop, operand)) {
      const double doubt = stop.step->operands[operand].doubt.Of(x);
      errors.push_back((relative * (x.Magnitude() + doubt) + doubt) * (1 + own_error_) +
                       kUnderflow);
    }
    return errors;
  }

  void ChargeSums(const Stop& stop, const Coefficients& from, std::span<const double> errors,
                  double terms) {
    const DType dtype = stop.primitive->dtype;
    const double lost = 2 * terms * FormatOf(dtype).tiny * (1 + RoundingError(terms, dtype));
    for (int64_t element = 0; element < std::ssize(errors); ++element)
      ChargeError(from.Of(element), errors[element] + lost);
  }

  void PassProduct(const Stop& stop, const Coefficients& from) {
    const size_t side = stop.step->operands[0].live ? 0 : 1;
    const PatchProduct product(*stop.primitive, side, stop.patch, *stop.reads[side]);
    const auto terms = static_cast<double>(product.terms());
    ChargeSums(stop, from, product.Weigh(ErrorsOfTerms(stop, side, terms)), terms);
    const Destination destination = DestinationOf(stop, side);
    product.Substitute(from, destination.places, *destination.to);
  }

  void PassSum(const Stop& stop, const Coefficients& from) {
    const Patch& read = *stop.reads[0];
    Strides strides = RowMajorStrides(stop.patch.extents);
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (stop.patch.extents[axis] == 1) strides[axis] = 0;
    }
    const std::vector<int64_t> sums = OffsetTable(read.extents, strides);
    const double terms = static_cast<double>(read.size()) / static_cast<double>(stop.patch.size());
    const std::vector<double> shares = ErrorsOfTerms(stop, 0, terms);
    const Destination destination = DestinationOf(stop, 0);
    std::vector<double> errors(stop.patch.size());
    for (size_t term = 0; term < sums.size(); ++term) {
      errors[sums[term]] += shares[term];
      destination.to->Add(destination.places[term], from.Of(sums[term]).data());
    }
    ChargeSums(stop, from, errors, terms);
  }

  // It changes no value, but coefficients may be added to others.
  void Move(std::span<const double> coefficients, const Destination& destination, int64_t read,
            const Interval& bounds) {
    destination.to->Add(destination.places[read], coefficients.data());
    ChargeError(coefficients, own_error_ * bounds.Magnitude());
  }

  void PassReshape(const Stop& stop, const Coefficients& from) {
    const std::vector<int64_t> all =
        PositionsOf(*stop.reads[0], stop.step->operands[0].term.shape());
    const std::vector<Interval> bounds = BoundsOf(stop, 0);
    const Destination destination = DestinationOf(stop, 0);
    // Both lists rise.
    int64_t read = 0;
    for (int64_t element = 0; const int64_t at : PositionsOf(stop.patch, stop.primitive->shape)) {
      while (all[read] != at) ++read;
      Move(from.Of(element++), destination, read, bounds[read]);
    }
  }

  void PassPart(const Stop& stop, size_t part, const Coefficients& from) {
    Patch within = *stop.reads[part];
    for (size_t axis = 0; axis < within.origin.size(); ++axis)
      within.origin[axis] += int64_t{stop.primitive->origins[part][axis]} - stop.patch.origin[axis];
    const std::vector<int64_t> elements = PositionsOf(within, stop.patch.extents);
    const std::vector<Interval> bounds = BoundsOf(stop, part);
    const bool live = stop.step->operands[part].live;
    const Destination destination = live ? DestinationOf(stop, part) : Destination();
    for (int64_t read = 0; read < std::ssize(elements); ++read) {
      if (live) {
        Move(from.Of(elements[read]), destination, read, bounds[read]);
      } else {
        const Planes level = Level(bounds[read]);
        Charge(from.Of(elements[read]), level.up.offset, level.down.offset, constants_);
      }
    }
  }

  const Route& route_;
  const Premises& premises_;
  Relaxations& relaxations_;
  MemoryBudget& budget_;
  const int64_t rows_;
  // No sum here has more terms than the route has elements. So this share of the magnitudes of its
  // terms covers its roundings, and is charged with each term.
  double own_error_ = 0;
  double underflow_ = 0;
  std::map<uint64_t, Coefficients> pending_;  // By serial.
  std::vector<double> constants_;
  std::vector<double> best_;
  double extra_work_ = 0;  // What the plan could not foresee.
};

}  // namespace

AbstractTensor Substitute(const ops::Primitive& target, const Plan& plan, const Premises& premises,
                          MemoryBudget& budget, double limit, double& spent) {
  const DType dtype = target.dtype;
  const Shape counts = CountsOf(plan.splits);
  AbstractTensor result{dtype, target.shape, plan.splits};
  result.blocks.assign(ElementCount(counts), AnyNumber(dtype));
  Relaxations relaxations;
  for (const Route& route : plan.routes) {
    if (spent > limit) break;
    Substitution substitution(route, premises, relaxations, budget);
    const std::vector<double> tops = substitution.Run();
    spent += plan.work / static_cast<double>(plan.routes.size()) + substitution.extra_work();
    Patch tile = route.begin()->second.patch;
    for (size_t axis = 0; axis < counts.size(); ++axis)
      tile.origin[axis] = BlockAt(plan.splits[axis], tile.origin[axis]);
    for (size_t row = 0; const int64_t block : PositionsOf(tile, counts)) {
      result.blocks[block] = Meet(AnyNumber(dtype), {RoundDown(-tops[row + 1], dtype) + 0.0,
                                                     RoundUp(tops[row], dtype) + 0.0});
      row += 2;
    }
  }
  return result;
}

}  // namespace einloom::ranges::linear
