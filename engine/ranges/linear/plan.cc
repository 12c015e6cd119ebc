#include "engine/ranges/linear/plan.h"

#include <algorithm>
#include <array>

#include "base/call_scope.h"
#include "engine/ranges/tensor/grid.h"

namespace einloom::ranges::linear {
namespace {

using ops::Primitive;

// With both signs, that is wide enough for the product kernels to run at full speed.
constexpr int64_t kMostRows = 128;
constexpr double kMostTiles = 1024;
constexpr size_t kMostStops = 512;
constexpr double kMostCoefficients = 1 << 23;  // At one stop.
constexpr double kWorkOfPlanning = 20'000;     // One stop.
constexpr double kWorkOfStop = 100'000;        // However small its patch.
// What the bounds of one channel are worth, or of one tensor that has few. A long filter over a
// padded signal has hundreds of tiles, and would take more.
constexpr double kMostWorkOfRow = 1e8;
constexpr double kSmallWork = 3e8;
// In products and sums. Below 2, only an operand that is used twice can cancel.
constexpr std::array kDepths = {2, 3, 4, 8, 32};

double CountOf(const Shape& extents) {
  double count = 1;
  for (const int64_t extent : extents) count *= static_cast<double>(extent);
  return count;
}

int AxisWith(const Labels& labels, Label label) {
  const auto found = std::ranges::find(labels, label);
  return found == labels.end() ? -1 : static_cast<int>(found - labels.begin());
}

class Planner {
 public:
  Planner(const Primitive& target, Steps& steps, const Premises& premises, double allowance)
      : target_(target),
        shape_(target.shape),
        steps_(steps),
        premises_(premises),
        allowance_(allowance),
        by_rows_(shape_.size()),
        cuts_(shape_.size(), {0}) {}

  double spent() const { return spent_; }
  bool helps() const { return helps_; }
  bool was_cut_short() const { return cut_short_; }

  // Returns whether that is any news.
  bool CutAt(const Splits& splits) {
    const Splits before = cuts_;
    for (size_t axis = 0; axis < cuts_.size(); ++axis) {
      if (by_rows_[axis]) continue;
      cuts_[axis].insert(cuts_[axis].end(), splits[axis].begin(), splits[axis].end());
      SortStarts(cuts_[axis]);
    }
    return cuts_ != before;
  }

  // It starts again whenever a route shows that the tiles must be other than they are.
  std::optional<Plan> Try(int depth) {
    depth_ = depth;
    while (true) {
      retiled_ = cut_short_ = false;
      std::optional<Plan> plan = PlanTiles();
      if (!retiled_) return plan;
    }
  }

 private:
  Splits Tiles() const {
    Splits tiles = cuts_;
    int64_t room = kMostRows;
    for (size_t axis = 0; axis < tiles.size(); ++axis) {
      if (!by_rows_[axis]) continue;
      const int64_t count = CeilDiv(shape_[axis], room);
      if (static_cast<double>(count) > kMostTiles) return {};
      tiles[axis] = EvenStarts(shape_[axis], count);
      room /= CeilDiv(shape_[axis], count);
    }
    return tiles;
  }

  Patch TileAt(const Splits& tiles, int64_t number) const {
    const size_t rank = shape_.size();
    Patch tile{Shape(rank), Shape(rank, 1), std::vector<Slide>(rank)};
    for (size_t axis = rank; axis-- > 0;) {
      const int64_t block = number % std::ssize(tiles[axis]);
      number /= std::ssize(tiles[axis]);
      tile.origin[axis] = tiles[axis][block];
      const int64_t size = EndOf(tiles[axis], block, shape_[axis]) - tile.origin[axis];
      if (by_rows_[axis]) {
        tile.extents[axis] = size;
      } else if (size > 1) {
        tile.slides[axis] = {static_cast<int>(axis), 1, size};
      }
    }
    return tile;
  }

  std::optional<Plan> PlanTiles() {
    const Splits tiles = Tiles();
    if (tiles.size() != shape_.size() || CountBlocks(tiles) > kMostTiles) return std::nullopt;
    Plan plan{cuts_};
    work_ = 0;
    for (int64_t number = 0; number < ElementCount(CountsOf(tiles)); ++number) {
      tile_ = TileAt(tiles, number);
      if (!PlanRoute()) return std::nullopt;
      plan.routes.push_back(std::move(route_));
    }
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (by_rows_[axis]) plan.splits[axis] = EvenStarts(shape_[axis], shape_[axis]);
    }
    plan.work = work_;
    return plan;
  }

  bool PlanRoute() {
    route_ = {{target_.serial, {&target_, tile_}}};
    // Operands are added behind the stop at hand.
    for (auto& [serial, stop] : route_) {
      Poll();
      spent_ += kWorkOfPlanning;
      if (!Afford(stop.patch, *stop.primitive)) return false;
      stop.step = StepAt(stop);
      if (stop.step != nullptr && !Leave(stop)) return false;
    }
    return true;
  }

  double rows() const { return 2 * static_cast<double>(tile_.size()); }

  bool Afford(const Patch& patch, const Primitive& source) {
    const double count = CountOf(patch.extents);
    const auto blocks = static_cast<double>(premises_.blocks_of(source).blocks.size());
    work_ += kWorkOfStop + count * (rows() * kWorkOfCoefficient + kWorkOfInterval) +
             blocks * kWorkOfCoefficient;
    return count * rows() <= kMostCoefficients && work_ + spent_ <= allowance_ &&
           work_ <= std::max(kSmallWork, kMostWorkOfRow * all_rows_);
  }

  bool IsNumbers(const Primitive& primitive) const {
    const Interval hull = premises_.hull_of(primitive);
    return hull.IsFinite() && hull.HasNumbers();
  }

  const Step* StepAt(const Stop& stop) {
    const Step& step = steps_.Of(*stop.primitive);
    const auto is_finite = [&](const Operand& it) {
      return !it.live || IsNumbers(SourceOf(it.term));
    };
    if (step.kind == Step::Kind::kNone || route_.size() >= kMostStops ||
        !IsNumbers(*stop.primitive) || !std::ranges::all_of(step.operands, is_finite))
      return nullptr;
    cut_short_ = cut_short_ || stop.depth >= depth_;
    return stop.depth < depth_ ? &step : nullptr;
  }

  bool Leave(Stop& stop) {
    const Step& step = *stop.step;
    const bool mixes = step.kind == Step::Kind::kProduct || step.kind == Step::Kind::kSum;
    helps_ = helps_ || (mixes && stop.depth > 0);
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const std::optional<Patch>& read = stop.reads.emplace_back(Read(stop, i));
      if (retiled_) return false;
      if (!read) continue;
      const ops::Term& term = step.operands[i].term;
      const Patch seen = InSource(term, *read);
      if (!step.operands[i].live) {
        work_ += (CountOf(read->extents) + CountOf(seen.extents)) * kWorkOfInterval;
        if (CountOf(seen.extents) > kMostCoefficients) return false;
      } else if (!Afford(*read, SourceOf(term)) ||
                 !Arrive(SourceOf(term), seen, stop.depth + (mixes ? 1 : 0))) {
        return false;
      }
    }
    work_ += CountOf(stop.patch.extents) * static_cast<double>(step.code.operations.size()) *
             kWorkOfOperation;
    return true;
  }

  bool Arrive(const Primitive& primitive, const Patch& patch, int depth) {
    const auto [entry, is_new] = route_.try_emplace(primitive.serial, &primitive, patch, depth);
    if (is_new) return true;
    Stop& stop = entry->second;
    for (size_t slide = 0; slide < patch.slides.size(); ++slide) {
      if (patch.slides[slide] != stop.patch.slides[slide]) GiveRows(slide);
    }
    stop.patch = Around(stop.patch, patch);
    stop.depth = std::max(stop.depth, depth);
    helps_ = true;
    return !retiled_;
  }

  void GiveRows(size_t slide) {
    if (!by_rows_[slide]) all_rows_ *= static_cast<double>(shape_[slide]);
    by_rows_[slide] = true;
    retiled_ = true;
  }

  std::optional<Patch> Read(const Stop& stop, size_t operand) {
    const Shape shape = stop.step->operands[operand].term.shape();
    switch (stop.step->kind) {
      case Step::Kind::kProduct:
        if (!stop.step->operands[operand].live) return std::nullopt;
        return ReadFactor(stop, operand, shape);
      case Step::Kind::kSum:
        return ReadTerms(stop, shape);
      case Step::Kind::kReshape:
        return ReadReshaped(stop, shape);
      case Step::Kind::kJoin:
        return ReadPart(stop.patch, stop.primitive->origins[operand], shape);
      default:
        return stop.patch;
    }
  }

  Patch ReadFactor(const Stop& stop, size_t side, const Shape& shape) {
    const Expression& expression = stop.primitive->expression;
    const Labels& own = expression.inputs[side];
    Patch read{Shape(own.size()), shape, stop.patch.slides};
    double terms = 1;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (const int kept = AxisWith(expression.output, own[axis]); kept >= 0) {
        read.origin[axis] = stop.patch.origin[kept];
        read.extents[axis] = stop.patch.extents[kept];
      } else {
        terms *= static_cast<double>(shape[axis]);
      }
    }
    for (size_t i = 0; i < read.slides.size(); ++i) {
      Slide& slide = read.slides[i];
      if (slide.axis < 0) continue;
      const Label label = expression.output[slide.axis];
      if (AxisWith(expression.inputs[1 - side], label) >= 0) GiveRows(i);
      slide.axis = AxisWith(own, label);
    }
    work_ += CountOf(stop.patch.extents) * terms * (rows() + 2 * kWorkOfCoefficient);
    return read;
  }

  static Patch ReadTerms(const Stop& stop, const Shape& shape) {
    Patch read = stop.patch;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (stop.primitive->shape[axis] == 1) read.extents[axis] = shape[axis];
    }
    return read;
  }

  // A slide stays one if it moves along one axis of the operand, and never over its end.
  Patch ReadReshaped(const Stop& stop, const Shape& shape) {
    const Strides strides = RowMajorStrides(shape);
    const std::vector<int64_t> positions = PositionsOf(stop.patch, stop.primitive->shape);
    spent_ += static_cast<double>(positions.size() * shape.size()) * kWorkOfCoefficient;
    Patch read{Shape(shape.size()), shape, stop.patch.slides};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Reach reach{shape[axis], 0};
      for (const int64_t position : positions) {
        const int64_t index = position / strides[axis] % shape[axis];
        reach = {std::min(reach.first, index), std::max(reach.last, index)};
      }
      read.origin[axis] = reach.first;
      read.extents[axis] = reach.last - reach.first + 1;
    }
    const Strides own = RowMajorStrides(Shape(stop.primitive->shape));
    for (Slide& slide : read.slides) {
      if (slide.axis < 0) continue;
      const int64_t jump = slide.step * own[slide.axis];
      const auto fits = std::ranges::find_if(strides, [&](int64_t it) { return jump % it == 0; });
      slide = {static_cast<int>(fits - strides.begin()), jump / *fits, slide.count};
    }
    for (size_t i = 0; i < read.slides.size(); ++i) {
      const int axis = read.slides[i].axis;
      if (axis < 0) continue;
      const Reach reach = ReachOf(read, axis);
      if (reach.first < 0 || reach.last >= shape[axis]) GiveRows(i);
    }
    return read;
  }

  // Cuts the tile wherever an element of the patch slides across this border.
  void CutAtBorder(const Patch& patch, int axis, int64_t border) {
    const Reach reach = ReachOf(patch, axis);
    if (reach.first >= border || reach.last < border) return;
    const bool is_alone = std::ranges::count(patch.slides, axis, &Slide::axis) == 1;
    for (size_t i = 0; i < patch.slides.size(); ++i) {
      const Slide& slide = patch.slides[i];
      if (slide.axis != axis) continue;
      if (!is_alone) GiveRows(i);
      for (int64_t element = 0; element < patch.extents[axis]; ++element) {
        const int64_t gap = border - patch.origin[axis] - element;
        if ((gap > 0) != (slide.step > 0)) continue;
        const int64_t crossing = gap > 0 ? CeilDiv(gap, slide.step) : gap / slide.step + 1;
        if (crossing >= slide.count) continue;
        cuts_[i].push_back(tile_.origin[i] + crossing);
        retiled_ = true;
      }
      SortStarts(cuts_[i]);
    }
  }

  std::optional<Patch> ReadPart(const Patch& patch, const Shape& origin, const Shape& shape) {
    Patch read = patch;
    bool touches = true;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const int64_t end = origin[axis] + shape[axis];
      CutAtBorder(patch, axis, origin[axis]);
      CutAtBorder(patch, axis, end);
      const int64_t first = std::max(patch.origin[axis], origin[axis]);
      read.origin[axis] = first - origin[axis];
      read.extents[axis] = std::min(patch.origin[axis] + patch.extents[axis], end) - first;
      touches = touches && read.extents[axis] > 0;
    }
    return touches ? std::optional(read) : std::nullopt;
  }

  const Primitive& target_;
  const Shape shape_;
  Steps& steps_;
  const Premises& premises_;
  const double allowance_;

  std::vector<bool> by_rows_;  // For each axis of the target.
  Splits cuts_;                // Of the other axes.
  double all_rows_ = 1;
  int depth_ = 0;
  bool retiled_ = false;
  bool cut_short_ = false;
  bool helps_ = false;  // Some value is reached in two ways.
  double spent_ = 0;
  double work_ = 0;
  Patch tile_;
  Route route_;
};

}  // namespace

std::optional<Plan> PlanFor(const Primitive& target, Steps& steps, const Premises& premises,
                            double allowance, double& spent) {
  Planner planner(target, steps, premises, allowance);
  std::optional<Plan> best;
  int reached = 0;
  for (const int depth : kDepths) {
    std::optional<Plan> plan = planner.Try(depth);
    if (!plan || !planner.helps()) break;
    best = std::move(plan);
    reached = depth;
    if (!planner.was_cut_short()) break;
  }
  // Where it costs little, no tile spans two blocks, so that each has bounds of its own.
  if (best && planner.CutAt(premises.blocks_of(target).splits)) {
    std::optional<Plan> finer = planner.Try(reached);
    if (finer && finer->work <= std::max(kSmallWork, 2 * best->work)) best = std::move(finer);
  }
  spent += planner.spent();
  return best;
}

}  // namespace einloom::ranges::linear
