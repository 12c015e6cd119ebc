// Who makes and who reads each tensor of a graph and its subgraphs, which decides what an optimiser
// can fuse. It errs towards fusion: it doesn't ask whether a tensor has other readers.
#ifndef ENGINE_RANGES_PEER_NEIGHBOURS_H_
#define ENGINE_RANGES_PEER_NEIGHBOURS_H_

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/model/wiring.h"

namespace einloom::ranges::peer {

using model::TensorId;

// Whether there is an op, and it is one of these built-in operators.
bool Is(const model::Op* op, std::initializer_list<std::string_view> op_types);

class Neighbours {
 public:
  // `weights` names the inputs that are constants in the model that will run.
  Neighbours(const model::Body& body, const std::set<std::string>& weights);

  // Whether it follows from weights and shapes alone, so that it may be folded to a constant.
  bool IsFixed(TensorId id) const { return id == model::kLeftOut || fixed_.contains(id); }
  // Whether it is the default of an input, which is never folded.
  bool IsDefault(TensorId id) const { return defaults_.contains(id); }

  // These look past the casts, transposes and reshapes that an optimiser may remove or move.
  const model::Op* MakerOf(TensorId id) const;  // Null for an input or an initializer.
  std::vector<const model::Op*> ReadersOf(TensorId id) const;
  // Whether it is an input or an initializer, at most in another shape.
  bool IsStored(TensorId id) const;

 private:
  struct Origin {
    const model::Op* maker = nullptr;
    bool cast = false;
  };

  void Add(const model::Body& body);
  Origin OriginOf(TensorId id) const;

  std::unordered_map<TensorId, Origin> origins_;
  std::unordered_map<TensorId, std::vector<const model::Op*>> readers_;
  std::unordered_set<TensorId> fixed_;
  std::unordered_set<TensorId> defaults_;
};

}  // namespace einloom::ranges::peer

#endif  // ENGINE_RANGES_PEER_NEIGHBOURS_H_
