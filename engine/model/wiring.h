// A graph made ready to be walked: its nodes in order, each with its operator looked up, and its
// tensors numbered through all the subgraphs, so that no number hides another.
#ifndef ENGINE_MODEL_WIRING_H_
#define ENGINE_MODEL_WIRING_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model/services.h"
#include "engine/ops/definition.h"
#include "engine/ops/primitive.h"
#include "od/spec_fwd.h"

namespace einloom::model {

using TensorId = int;
inline constexpr TensorId kLeftOut = -1;

struct Operator {
  std::shared_ptr<const registry::Domain> domain;
  const v1::OperatorSpec* spec = nullptr;
  const ops::Definition* definition = nullptr;  // Null for a user's.
  // Of a user's operator that is called by itself: what its rule gave on the arguments' elements.
  const registry::Inference* inference = nullptr;
  std::shared_ptr<std::atomic<uint64_t>> draws;  // Of a random operator: where its numbers go on.
};

// Only the domain and the spec, each null if there is none.
Operator FindDescription(const graph::Node& node, int64_t opset, const DomainFinder& find_domain);

// Throws Error (kNotFound), with a short reason, unless the operator can run.
Operator FindOperator(const graph::Node& node, int64_t opset, const DomainFinder& find_domain);

std::shared_ptr<const Site> SiteOf(const graph::Node& node);

struct Body;

struct Op {
  const graph::Node* node = nullptr;
  Operator what;
  std::shared_ptr<const Site> site;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<Body> bodies;        // "then" and "else", or a loop's.
  std::vector<TensorId> reads;     // Its inputs, and what its bodies take from around them.
  std::vector<TensorId> releases;  // What nothing after it needs.
  bool varies = false;             // It depends on the model's inputs, or on chance.
  bool is_random = false;          // It draws numbers, or one of its bodies does.

  bool IsIf() const;
  bool IsLoop() const;
};

struct Body {
  const graph::Graph* graph = nullptr;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<std::pair<TensorId, ops::Term>> constants;
  std::vector<Op> ops;
  std::map<std::string, TensorId> names;     // Of those that it defines.
  std::map<std::string, TensorId> captures;  // Those of the graphs around it that it reads.
  const std::map<std::string, int64_t>* opsets = nullptr;  // The outermost graph's.
  TensorId first = 0;  // Lower numbers belong to the graphs around it.
};

inline bool Op::IsIf() const { return bodies.size() == 2; }
inline bool Op::IsLoop() const { return bodies.size() == 1; }

// An op whose operator is unknown, and is kept, has no spec and no bodies.
enum class Unknowns : uint8_t { kRefuse, kKeep };

// It points into `graph`. Throws Error (kInvalidArgument), listing all that can't run.
Body Wire(const graph::Graph& graph, const DomainFinder& find_domain,
          Unknowns unknowns = Unknowns::kRefuse);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_WIRING_H_
