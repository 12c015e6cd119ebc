// Tells when two Terms hold the same numbers. It sees through views, through casts that change no
// value, and through work that a model does twice. Relations such as x * x >= 0 rest on this.
#ifndef ENGINE_RANGES_TERMS_TERM_INDEX_H_
#define ENGINE_RANGES_TERMS_TERM_INDEX_H_

#include <string>
#include <unordered_map>

#include "engine/ranges/terms/map_code.h"

namespace einloom::ranges {

// The element of `root` that belongs to each index of some shape, which is called the frame.
struct Sight {
  const ops::Primitive* root = nullptr;  // Not of the kind kView.
  ops::AxisMap axes;                     // One for each axis of the frame.
  Sizes origin;

  // In every run.
  bool operator==(const Sight& other) const {
    return root == other.root && axes == other.axes && Same(origin, other.origin);
  }
};

// `inner` as seen from another frame, whose `axes` and `origin` lead into that of `inner`.
Sight Through(const ops::AxisMap& axes, const Sizes& origin, const Sight& inner);

// Whether it is a constant that has one value all over.
bool IsLiteral(const ops::Primitive& primitive);

class TermIndex {
 public:
  // Its inputs come first. Constants and views need not be added. It is kept alive.
  void Add(const ops::Term& term);
  // From now on `term` is seen as `equal`, which has been added.
  void Identify(const ops::Term& term, const ops::Term& equal);

  // In the frame of its own shape.
  Sight SightOf(const ops::Term& term);
  const MapCode& CodeOf(const ops::Primitive& map) const { return entries_.at(&map).code; }

 private:
  struct Entry {
    ops::Term term;
    Sight sight;
    MapCode code;
  };

  std::string KeyOf(const ops::Primitive& primitive, const MapCode& code);
  bool Fits(const ops::Term& term, DType dtype, int depth);

  std::unordered_map<const ops::Primitive*, Entry> entries_;
  std::unordered_map<std::string, Sight> by_key_;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_TERM_INDEX_H_
