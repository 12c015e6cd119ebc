// Says of each primitive how a linear bound on it is put in terms of its operands, if it can be.
#ifndef ENGINE_RANGES_LINEAR_STEPS_H_
#define ENGINE_RANGES_LINEAR_STEPS_H_

#include <unordered_map>
#include <vector>

#include "engine/ranges/terms/term_index.h"

namespace einloom::ranges::linear {

inline constexpr size_t kMostLiveOperands = 3;  // Of a map.

// How far each use of an element may be from it. engine/ranges/peer puts the error of a folded
// weight on the other operand, which is the same to intervals. But each term of each sum has an
// error of its own, so these must not cancel as the element's would.
struct Doubt {
  double relative = 0;
  double absolute = 0;

  double Of(const Interval& x) const { return relative * x.Magnitude() + absolute; }
};

struct Operand {
  ops::Term term;
  bool live = false;  // It is substituted. Otherwise only its bounds count.
  Doubt doubt = {};
};

struct Step {
  enum class Kind : uint8_t { kNone, kMap, kProduct, kSum, kReshape, kJoin };

  Kind kind = Kind::kNone;
  std::vector<Operand> operands = {};  // A product has a live one and a constant.
  MapCode code = {};                   // It may take in earlier maps, and then has their operands.
  bool bends = false;                  // It is a map that is not affine.

  size_t CountLive() const;
};

// Whether its shape, and how it reads its inputs, have no open size.
bool HasFixedSizes(const ops::Primitive& primitive);

class Steps {
 public:
  explicit Steps(const TermIndex& index) : index_(index) {}

  // Each primitive that is bounded, once it is in the index.
  void Add(const ops::Primitive& primitive);

  // Whether it depends on an input.
  bool Varies(const ops::Primitive& primitive) const;
  // The reference stays valid.
  const Step& Of(const ops::Primitive& primitive);

 private:
  struct Facts {
    bool varies = false;
    Doubt doubt;  // It is infinite if that can't be told.
  };

  bool IsLive(const ops::Term& term) const;
  Doubt DoubtOf(const ops::Term& term) const;
  Doubt DoubtWithin(const ops::Primitive& reader, const ops::Term& term) const;
  Operand OperandOfMap(const ops::Term& term) const;
  std::vector<const ops::Primitive*> MapsOfOneValue(const ops::Primitive& last) const;
  Step Chain(const std::vector<const ops::Primitive*>& maps) const;
  Step OfMap(const ops::Primitive& map) const;
  Step Make(const ops::Primitive& primitive) const;

  const TermIndex& index_;
  std::unordered_map<const ops::Primitive*, Facts> facts_;
  std::unordered_map<const ops::Primitive*, Step> steps_;
};

}  // namespace einloom::ranges::linear

#endif  // ENGINE_RANGES_LINEAR_STEPS_H_
