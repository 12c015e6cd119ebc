#include "engine/ranges/sizes/cover.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/model/wiring.h"
#include "engine/ranges/search/dataflow.h"
#include "engine/ranges/sizes/open_sizes.h"

namespace einloom::ranges {
namespace {

// How many walks may be made. It goes by their work and not by the clock, so verdicts repeat.
struct Allowance {
  double seconds = 0;
  double least_walks = 0;
};

// In the units of GraphBounds::work. It is tuned, on MiniLM and on the graphs of test_sizes.py.
constexpr double kWorkPerSecond = 2e6;
constexpr double kMostWalks = 10'000;
constexpr Allowance kForCovering = {60, 32};
constexpr Allowance kForQuickHalving = {0.5, 2};
// With this many, one size among 4,096 is found in a model of any size.
constexpr Allowance kForThoroughHalving = {8, 28};
// After so many walks in a row have fixed a name, its sizes are taken one by one from the start.
constexpr int kMostFixings = 4;

struct Piece {
  Box box;
  GraphBounds bounds;
};

struct Covering {
  std::optional<GraphBounds> clear;  // The join of the pieces that have no suspect.
  std::vector<Piece> suspect;
};

struct Task {
  Box box;
  std::vector<int> fixings;  // For each name.
};

auto KeyOf(const Suspect& suspect) { return std::tie(suspect.outer, suspect.node, suspect.tensor); }

void JoinSuspect(Suspect& total, const Suspect& other) {
  total.causes |= other.causes;
  total.follows = total.follows && other.follows;
  total.masked = total.masked && other.masked;
  if (total.why_unknown.empty()) total.why_unknown = other.why_unknown;
  if (total.peer_note.empty()) total.peer_note = other.peer_note;
  for (Link& link : total.chain) {
    const auto same = std::ranges::find(other.chain, link.tensor, &Link::tensor);
    if (same != other.chain.end()) link.range = Join(link.range, same->range);
  }
}

void JoinInto(std::optional<GraphBounds>& total, GraphBounds part) {
  if (!total) {
    total = std::move(part);
    return;
  }
  for (const auto& [name, own] : part.tensors) {
    TensorBounds& tensor = total->tensors.at(name);
    if (tensor.dtype != own.dtype) tensor.dtype.reset();
    tensor.hull = Join(tensor.hull, own.hull);
    tensor.unspoilt = Join(tensor.unspoilt, own.unspoilt);
    tensor.constant = tensor.constant && own.constant;
  }
  for (Suspect& own : part.suspects) {
    const auto same = std::ranges::find_if(
        total->suspects, [&](const Suspect& other) { return IsSameSuspect(own, other); });
    if (same == total->suspects.end()) {
      total->suspects.push_back(std::move(own));
    } else {
      JoinSuspect(*same, own);
    }
  }
}

Box CornerOf(Box box, bool greatest) {
  for (Progression& sizes : box) sizes = {greatest ? sizes.hi : sizes.lo()};
  return box;
}

class Coverer {
 public:
  Coverer(const Problem& problem, const model::Services& services)
      : problem_(problem), services_(services) {
    for (const auto& [name, range] : problem.dim_ranges) {
      names_.push_back(name);
      whole_.push_back({range.hi, range.hi - range.lo});
    }
    // With no node, a smaller input has no value that the greatest lacks.
    if (problem.graph.nodes.empty()) whole_ = CornerOf(whole_, true);
  }

  SizedBounds Bound(Effort effort) && {
    Covering covering;
    Allow(kForCovering);
    const bool covered = Cover({whole_}, covering);
    const double allowed = Allowed();
    if (covered) {
      Allow(effort == Effort::kQuick ? kForQuickHalving : kForThoroughHalving);
      Halve(covering);
    } else {
      for (const bool greatest : {true, false}) Keep(WalkCorner(whole_, greatest), covering);
    }
    std::vector<NamedSizes> places = PlacesToSearch(covering);
    for (Piece& piece : covering.suspect) JoinInto(covering.clear, std::move(piece.bounds));
    GraphBounds bounds = std::move(covering.clear).value_or(GraphBounds());
    if (!covered) GiveUp(allowed, bounds);
    SortSuspects(bounds.suspects);
    return {std::move(bounds), std::move(places)};
  }

 private:
  // Of the sizes at which a walk with no symbol had some suspect.
  struct Sighting {
    NamedSizes least;
    NamedSizes greatest;
  };

  NamedSizes GreatestOf(const Box& box) const {
    NamedSizes sizes;
    for (size_t i = 0; i < box.size(); ++i) sizes[names_[i]] = box[i].hi;
    return sizes;
  }

  void Allow(const Allowance& allowance) {
    allowance_ = allowance;
    walks_ = 0;
  }

  double Allowed() const {
    return std::clamp(std::floor(allowance_.seconds * kWorkPerSecond / most_work_),
                      allowance_.least_walks, kMostWalks);
  }

  GraphBounds Walk(const Box& box, OpenSizes& sizes) {
    ++walks_;
    GraphBounds bounds =
        BoundInputs(problem_, AtSizes(problem_.inputs, GreatestOf(box)), sizes, services_);
    most_work_ = std::max(most_work_, bounds.work);
    for (auto& [name, tensor] : bounds.tensors) tensor.blocks.reset();
    return bounds;
  }

  Piece WalkCorner(const Box& box, bool greatest) {
    Piece piece{CornerOf(box, greatest)};
    const NamedSizes sizes = GreatestOf(piece.box);
    try {
      OpenSizes none;
      piece.bounds = Walk(piece.box, none);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      Refuse("with {}: {}", SizesText(sizes), error.what());
    }
    for (const Suspect& suspect : piece.bounds.suspects) {
      Sighting& seen = sightings_.try_emplace(KeyOf(suspect), Sighting{sizes, sizes}).first->second;
      seen = {std::min(seen.least, sizes), std::max(seen.greatest, sizes)};
    }
    return piece;
  }

  // `box` becomes the part that the walk served. If it gives nothing, that part has fewer symbols,
  // and is still to be walked.
  std::optional<GraphBounds> WalkOpen(Box& box) {
    OpenSizes sizes(box, names_, problem_.inputs);
    std::optional<GraphBounds> bounds;
    try {
      bounds = Walk(box, sizes);
      box = sizes.box();
    } catch (const SymbolFixed&) {
      box = sizes.box();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      box = CornerOf(box, true);  // Its own walk says what is wrong.
    }
    narrowing_node_ = sizes.narrowing_node().value_or(narrowing_node_);
    return bounds;
  }

  static void Keep(Piece piece, Covering& covering) {
    if (piece.bounds.suspects.empty()) {
      JoinInto(covering.clear, std::move(piece.bounds));
    } else {
      covering.suspect.push_back(std::move(piece));
    }
  }

  // Returns false if it takes more walks than are allowed.
  bool Cover(const std::vector<Box>& boxes, Covering& covering) {
    std::vector<Task> tasks;
    tasks.reserve(boxes.size());
    for (const Box& box : boxes) tasks.push_back({box, std::vector<int>(box.size())});
    while (!tasks.empty()) {
      CurrentContext().ThrowIfStopped();
      Task task = std::move(tasks.back());
      tasks.pop_back();
      Box part = task.box;
      for (size_t i = 0; i < part.size(); ++i) {
        if (task.fixings[i] >= kMostFixings) part[i].more = 0;
      }
      if (walks_ + VolumeOf(task.box) / VolumeOf(part) > Allowed()) return false;
      bool done = true;
      if (VolumeOf(part) == 1) {
        Keep(WalkCorner(part, true), covering);
      } else if (std::optional<GraphBounds> bounds = WalkOpen(part)) {
        Keep({part, *std::move(bounds)}, covering);
      } else {
        done = false;
      }
      for (size_t i = 0; i < part.size(); ++i)
        task.fixings[i] = part[i].more > 0 ? 0 : task.fixings[i] + 1;
      for (Box& rest : Without(task.box, part)) tasks.push_back({std::move(rest), task.fixings});
      if (!done) tasks.push_back({std::move(part), task.fixings});
    }
    return true;
  }

  // Whether each of its suspects is one at some single size too, so that no halving would clear it.
  bool IsSettled(const Piece& piece) const {
    return VolumeOf(piece.box) == 1 ||
           std::ranges::all_of(piece.bounds.suspects, [&](const Suspect& suspect) {
             return sightings_.contains(KeyOf(suspect));
           });
  }

  // Depth first, so that it soon comes to a single size that has the suspect, if there is one.
  void Halve(Covering& covering) {
    std::vector<Piece> pending = std::exchange(covering.suspect, {});
    for (const bool greatest : {true, false}) {
      for (const Piece& piece : pending) {
        if (!IsSettled(piece) && walks_ < Allowed()) WalkCorner(piece.box, greatest);
      }
    }
    while (!pending.empty()) {
      Piece piece = std::move(pending.back());
      pending.pop_back();
      Covering halves;
      if (IsSettled(piece) || !Cover(HalvesOf(piece.box), halves)) {
        covering.suspect.push_back(std::move(piece));
        continue;
      }
      if (halves.clear) JoinInto(covering.clear, *std::move(halves.clear));
      std::ranges::move(halves.suspect, std::back_inserter(pending));
    }
  }

  static std::vector<Box> HalvesOf(const Box& box) {
    const size_t longest = std::ranges::max_element(box, {}, &Progression::more) - box.begin();
    std::vector<Box> halves(2, box);
    halves[0][longest] = box[longest].After(box[longest].more / 2);
    halves[1][longest] = box[longest].First(box[longest].more / 2);
    return halves;
  }

  // Sums overflow at the greatest sizes, and spreads vanish at the least.
  std::vector<NamedSizes> PlacesToSearch(const Covering& covering) const {
    std::vector<NamedSizes> places;
    std::set<NamedSizes> listed;
    const auto list = [&](const NamedSizes& sizes) {
      if (listed.insert(sizes).second) places.push_back(sizes);
    };
    for (const auto& [key, seen] : sightings_) list(seen.least);
    for (const auto& [key, seen] : sightings_) list(seen.greatest);
    for (const bool greatest : {true, false}) {
      for (const Piece& piece : covering.suspect) list(GreatestOf(CornerOf(piece.box, greatest)));
    }
    return places;
  }

  void GiveUp(double allowed, GraphBounds& bounds) const {
    for (auto& [name, tensor] : bounds.tensors) {
      const auto is_own = [&name](const Assumption& input) { return input.range.name == name; };
      if (std::ranges::any_of(problem_.inputs, is_own)) continue;
      tensor.hull = tensor.unspoilt = Anything(tensor.dtype.value_or(DType::kFloat64));
      tensor.constant = false;
    }
    for (Suspect& suspect : bounds.suspects) suspect.masked = false;
    const graph::Node& node = problem_.graph.nodes[narrowing_node_];
    bounds.suspects.push_back(
        {.node = model::SiteOf(node)->name,
         .op_type = node.op_type,
         .tensor = node.outputs.empty() ? "" : node.outputs[0],
         .outer = narrowing_node_,
         .causes = kNothingKnown,
         .why_unknown = fmt::format("it is bounded for only a few sizes at a time, and the ranges "
                                    "of sizes would take more than {} passes over the model; give "
                                    "--dim narrower ranges",
                                    allowed)});
  }

  void SortSuspects(std::vector<Suspect>& suspects) const {
    if (suspects.size() < 2) return;
    const Dataflow flow(problem_.graph);
    std::map<size_t, size_t> turns;
    for (const size_t position : flow.order()) turns.emplace(position, turns.size());
    std::ranges::stable_sort(suspects, {}, [&](const Suspect& it) { return turns[it.outer]; });
  }

  const Problem& problem_;
  const model::Services& services_;
  std::vector<std::string> names_;
  Box whole_;
  Allowance allowance_;
  double walks_ = 0;  // Under that allowance.
  double most_work_ = 1;
  size_t narrowing_node_ = 0;
  std::map<std::tuple<size_t, std::string, std::string>, Sighting> sightings_;
};

}  // namespace

SizedBounds BoundSizes(const Problem& problem, Effort effort, const model::Services& services) {
  return Coverer(problem, services).Bound(effort);
}

bool IsSameSuspect(const Suspect& a, const Suspect& b) { return KeyOf(a) == KeyOf(b); }

std::string SizesText(const NamedSizes& sizes) {
  std::string text;
  for (const auto& [name, size] : sizes)
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, size);
  return text;
}

}  // namespace einloom::ranges
