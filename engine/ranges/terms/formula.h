// The elements that several Terms have at one index, as a graph of elementary operations in which
// equal values are one vertex. It starts with leaves, and opens those of maps and reductions as far
// as it is asked to, so it spans the nodes of a model however an exporter has cut them.
#ifndef ENGINE_RANGES_TERMS_FORMULA_H_
#define ENGINE_RANGES_TERMS_FORMULA_H_

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "engine/ranges/terms/term_index.h"

namespace einloom::ranges {

class Formula {
 public:
  using Id = int;
  using HullOf = std::function<Interval(const ops::Primitive&)>;

  // A leaf has the kind kInput, and a sight.
  struct Vertex : Operation {
    Sight sight = {};
    Id definition = -1;  // Of a map's leaf that was opened.
    std::optional<Interval> hull = {};

    bool IsLeaf() const { return kind == Kind::kInput; }
    bool IsLeafOf(ops::Primitive::Kind wanted) const {
      return IsLeaf() && sight.root->kind == wanted;
    }
  };

  // The operand of a reduction that stands at this very index. The others that are reduced with it
  // lie along `axes` of the frame.
  struct Member {
    Id element = 0;
    ops::Axes axes;
  };

  Formula(TermIndex& index, Sizes frame, HullOf hull_of)
      : index_(index), frame_(std::move(frame)), hull_of_(std::move(hull_of)) {}

  const Sizes& frame() const { return frame_; }
  int size() const { return static_cast<int>(vertices_.size()); }
  const Vertex& operator[](Id id) const { return vertices_[id]; }  // It stays valid.

  Id Of(Sight sight);
  // These two take what has the frame's shape.
  Id Of(const ops::Term& term) { return Of(index_.SightOf(term)); }
  Id Define(const ops::Primitive& map);

  Id Add(const Operation& operation);

  // The definition of a map's leaf, and otherwise `id`.
  Id Open(Id id);
  // Opens it, and passes over what the hulls show to have no effect, such as Max(-Inf, x).
  Id Resolve(Id id);
  const Vertex& Look(Id id) { return vertices_[Resolve(id)]; }
  bool Same(Id a, Id b) { return a == b || Resolve(a) == Resolve(b); }

  // Each way of lining up a reduction's leaf with the frame. Empty for any other vertex.
  std::vector<Member> MembersOf(Id id);

  // Whether both are reductions, of any kinds, of the very same elements.
  bool ReduceTheSame(Id a, Id b);

  // It holds at every index of the frame.
  Interval Hull(Id id);

 private:
  Id Instantiate(const ops::Primitive& map, const Sight* sight);

  TermIndex& index_;
  const Sizes frame_;
  const HullOf hull_of_;
  std::deque<Vertex> vertices_;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_FORMULA_H_
