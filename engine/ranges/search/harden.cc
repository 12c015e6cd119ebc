#include "engine/ranges/search/harden.h"

#include <algorithm>

namespace einloom::ranges {
namespace {

constexpr int kShuffles = 4;

// Witnesses are compared by these, in this order.
struct Strength {
  int doubts = 0;    // 0, less a weight for each variant that didn't fail.
  double share = 0;  // The least, over the variants that did.
  double depth = 0;  // Likewise.

  auto operator<=>(const Strength&) const = default;
};

class Jury {
 public:
  Jury(size_t suspect, Probe& probe, InputSpace& space)
      : suspect_(suspect), probe_(probe), space_(space) {
    if (!probe.compiles()) wide_.emplace(probe.subject(), ProbeOptions{.wide_sums = true});
  }

  // Returns the failure, if there is one, and weakens `strength` by what it sees.
  std::optional<Failure> Ask(Probe& probe, const Trial& trial, int weight, Strength& strength) {
    ++runs;
    const std::optional<Observation> seen = probe.Run(trial);
    const Failure* failure = seen ? seen->Find(suspect_) : nullptr;
    if (failure == nullptr) {
      strength.doubts -= weight;
      return std::nullopt;
    }
    strength.share = std::min(strength.share, failure->share);
    strength.depth = std::min(strength.depth, -probe.GapOf(suspect_, *seen).distance);
    return *failure;
  }

  // It stops once `strength` is below `to_beat`.
  void AskVariants(const Trial& trial, bool scales, const Strength& to_beat, Strength& strength) {
    if (wide_ && strength > to_beat) Ask(*wide_, trial, kShuffles + 2, strength);
    for (int i = 0; i < kShuffles && strength > to_beat; ++i)
      Ask(probe_, space_.Shuffled(trial), 1, strength);
    for (const double factor : {0.99, 0.9}) {
      if (scales && strength > to_beat) Ask(probe_, space_.Scaled(trial, factor), 1, strength);
    }
  }

  int runs = 0;

 private:
  const size_t suspect_;
  Probe& probe_;
  std::optional<Probe> wide_;
  InputSpace& space_;
};

// Whether the operand left the domain by so little that rounding may have done it.
bool IsByRounding(const Suspect& suspect, const Failure& failure, double depth) {
  return (failure.causes & kOutsideDomain) != 0 && !suspect.chain.empty() && depth > 0 &&
         depth < 0x1p-10 * suspect.chain.back().range.Magnitude();
}

}  // namespace

void Harden(Witness witness, const std::vector<size_t>& levers, int runs, Probe& probe,
            InputSpace& space, const std::function<void(const Witness&)>& adopt) {
  constexpr Strength kUntried{0, kInfinity, kInfinity};
  constexpr Strength kWeakest{std::numeric_limits<int>::min()};
  const size_t suspect = witness.failure.suspect;
  Jury jury(suspect, probe, space);
  Strength best = kUntried;
  if (!jury.Ask(probe, witness.trial, 0, best)) return;
  const bool by_rounding =
      IsByRounding(probe.subject().bounds.suspects[suspect], witness.failure, best.depth);
  // The errors in a sum of equal terms all lean one way, which the order of the sum chooses, and
  // no shuffle shows it. So such a witness gives way to any whose terms differ a little.
  if (by_rounding) {
    best = kWeakest;
  } else {
    jury.AskVariants(witness.trial, true, kWeakest, best);
  }
  const Trial first = witness.trial;
  for (int turn = 0; jury.runs < runs && (by_rounding || best.doubts < 0); ++turn) {
    Trial trial = by_rounding     ? space.Jittered(first)
                  : turn % 8 == 0 ? space.Scaled(witness.trial, 1.25)
                  : turn % 2 == 1 ? space.Opening(turn / 2)
                                  : space.Move(witness.trial, levers);
    Strength strength = kUntried;
    const std::optional<Failure> failure = jury.Ask(probe, trial, 0, strength);
    if (!failure || (witness.failure.reaches && !failure->reaches)) continue;
    jury.AskVariants(trial, !by_rounding, best, strength);
    if (!(strength > best)) continue;
    best = strength;
    witness = {std::move(trial), *failure};
    adopt(witness);
  }
}

}  // namespace einloom::ranges
