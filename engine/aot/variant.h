// Lowers a graph for one example of its open sizes, as the engine lowers a stage, but to steps that
// can be taken away.
#ifndef ENGINE_AOT_VARIANT_H_
#define ENGINE_AOT_VARIANT_H_

#include <memory>
#include <optional>

#include "base/error.h"
#include "engine/aot/interface.h"
#include "engine/aot/region.h"
#include "engine/model/folder.h"
#include "engine/model/walk.h"

namespace einloom::aot {

// It serves the sizes that have its example's pattern and meet its symbols' conditions.
struct Variant {
  Point example;
  Symbols symbols;  // One for each open size, in order.
  // Why the engine refuses these sizes, if it does. Then the rest is empty.
  std::optional<Error> refusal;
  Sizes input_bytes;
  model::LoweredTerms lowered;
  Reservation reservation;  // For its steps.
};

// It serves the thread that made it. All that it is given must outlive it, and it its variants.
class VariantMaker {
 public:
  // Constants are folded by `host`.
  VariantMaker(const graph::Graph& graph, const Interface& interface, const model::Services& host,
               const Target& target);

  // Throws Error (kInvalidArgument), naming the node, if the graph would need a second stage.
  std::unique_ptr<Variant> Lower(const Point& example);

 private:
  ops::Terms InputsOf(Variant& variant) const;
  std::optional<model::Walk::Stop> Walk(const ops::Terms& inputs, Symbols& symbols,
                                        ops::Terms& outputs);

  const Interface& interface_;
  const model::Services& host_;
  model::Services ahead_;
  const model::Body body_;
  std::vector<model::TensorId> wanted_;
  model::SharedConstants constants_;
  Workers workers_;
  const model::Session session_;
  model::Folder folder_;
};

}  // namespace einloom::aot

#endif  // ENGINE_AOT_VARIANT_H_
