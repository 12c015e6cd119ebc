// Goes through a body node by node, giving each tensor a Term, and into the branch that an If
// takes. On constants that is compute mode. Otherwise it stops where it needs what only running can
// tell, and a copy of it can go on from there later.
#ifndef ENGINE_MODEL_WALK_H_
#define ENGINE_MODEL_WALK_H_

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/error.h"
#include "engine/model/lower_terms.h"
#include "engine/model/model_requests.h"
#include "engine/model/wiring.h"

namespace einloom::model {

class NonFiniteFinder;

// One run of a model.
struct Session {
  const Services& services;
  value::RunOptions limits;  // With all its parts.
  SharedConstants& constants;
  std::vector<ProfileEntry>* profile = nullptr;
  NonFiniteFinder* non_finite = nullptr;
  Dump* dump = nullptr;

  Session WithoutProfile() const {
    return {services, limits, constants, nullptr, non_finite, dump};
  }
};

class Walk {
 public:
  struct Stop {
    const Op* op = nullptr;
    // Once these are known it can go on. If there are none, the op has to be run apart.
    std::vector<TensorId> needed;
  };

  // `values` has the body's inputs and what it captures. `kept` are not released.
  Walk(const Body& body, std::map<TensorId, ops::Term> values, std::set<TensorId> kept = {});

  // Gives nothing at the end of the body.
  std::optional<Stop> Advance(const Session& session, Symbols* symbols = nullptr);

  ops::Terms InputsOf(const Op& op) const;

  // Moves past the op at which it stopped, whose outputs are among the values now.
  void Skip();

  std::map<TensorId, ops::Term> values;

 private:
  struct Frame {
    const Body* body = nullptr;
    size_t next = 0;
  };

  const Op& Next() const { return frames_.back().body->ops[frames_.back().next]; }
  void Enter(const Body& body);
  void Leave(const Session& session);
  std::optional<Stop> Step(const Op& op, const Session& session);
  void Assign(const Op& op, const ops::Terms& results);

  std::vector<Frame> frames_;
  std::set<TensorId> kept_;
};

// Throws the error again, with the op's name in front.
[[noreturn]] void RethrowAt(const Op& op, const Error& error);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_WALK_H_
