// The state of LowerTerms. lower_product.cc has its products, lower_ahead.cc what differs for code
// that is compiled ahead of time, and lower_terms.cc the rest.
#ifndef ENGINE_MODEL_LOWERER_H_
#define ENGINE_MODEL_LOWERER_H_

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/model/fusion.h"
#include "engine/model/layout.h"
#include "engine/model/lower_terms.h"
#include "engine/steps/blocked_plan.h"
#include "engine/steps/generated_steps.h"
#include "engine/steps/row_tile.h"

namespace einloom::model {

// Constants are folded here and now, so their steps may be prebuilt whatever the target is.
inline bool IsAhead(const LowerOptions& options) {
  return options.compiles() && options.services.target.ahead != nullptr;
}

// A kernel that is being put together.
struct Draft {
  explicit Draft(const Group& group) {
    for (size_t axis = 0; axis < group.extents.size(); ++axis) {
      nest.axes.push_back({group.extents[axis], group.reduced[axis] ? Role::kDepth : Role::kBatch});
    }
  }

  int AddArray(DType dtype, const Placed& placed, const ops::AxisMap& map) {
    arrays.push_back(placed.location);
    return nest.AddArray({dtype}, ops::StridesAlong(map, placed.strides));
  }

  int Add(Nest::Formula formula) {
    nest.formulas.push_back(std::move(formula));
    return static_cast<int>(nest.formulas.size()) - 1;
  }

  Nest nest;
  std::vector<Location> arrays;
  std::unordered_map<const ops::Primitive*, int> formula_of;
};

class Lowerer {
 public:
  Lowerer(const ops::Terms& outputs, const LowerOptions& options);

  LoweredTerms Run(const ops::Terms& inputs, const ops::Terms& outputs) &&;

 private:
  using Primitive = ops::Primitive;
  using Term = ops::Term;

  Location AddConstant(Tensor tensor);
  Placed Locate(const Term& term);
  Placed CopyToReshape(const Primitive& reshape, const Placed& source);
  Placed LocateDense(const Term& term);
  Placed CopyInOrder(const Term& term, const AxisOrder& order);
  int AddLoad(Draft& draft, const Term& term, const ops::AxisMap& map);
  Draft Copy(const Term& term, const Placed& target);
  bool AddTransposingCopy(const Draft& copy, const Primitive& reason);
  void AddCopies(std::vector<Draft> copies, const Primitive& reason);
  void CheckInside(const Draft& draft, int skipped = -1) const;
  void Append(Step step, const std::vector<Member>& members);
  void AddFormula(Draft& draft, const Member& member);
  void AddStores(Draft& draft, const Group& group, const AxisOrder& loops);
  AxisOrder Allowed(const AxisOrder& order) const;
  void AddLoops(const Group& group);
  void AddJoin(const Primitive& join);
  void AddOpaque(const Primitive& opaque);
  std::shared_ptr<TunedKernel> OpaqueKernel(const Primitive& opaque,
                                            const std::vector<OpenArray>& arrays);
  LoweredTerms::Result AddOutput(const Term& term, int64_t position);

  void WantWords(const Primitive& product);
  void AddProduct(Group group);
  void AddContraction(const Primitive& product);
  bool AddOpenLoops(const Primitive& product);
  std::optional<Draft> DraftProduct(Group& group, std::array<Tensor, 2>& constants);
  bool AddTiles(Group group);
  void ReadFromCopy(Draft& product, const RowTile& tile, const Primitive& reason);
  Location Packed(const Nest& nest, const RowTile& tile, const Tensor& weights);

  static bool SuitsTiles(const Group& group);
  Draft DraftOperands(const Primitive& product);
  AxisOrder OrderOfProduct(const Primitive& product, const Nest& nest) const;
  void AddGeneratedProduct(const Primitive& product);
  bool AddBlockedCopy(const Draft& copy, const Primitive& reason);
  void AddBlocks(const BlockedPlan& plan, const std::vector<Location>& arrays,
                 const Primitive& reason);

  const LowerOptions& options_;
  std::vector<std::function<void()>> to_compile_;
  const CodeOptions code_;
  Fusion fusion_;
  Program program_;
  Layout layout_;
  std::unordered_map<const Primitive*, std::vector<Placed>> results_;  // Of opaque kernels.
  // By the address of the weights and their PackingKey, for the steps that an operator unrolls
  // into.
  std::map<std::pair<const void*, std::vector<int64_t>>, Location> packed_;
  int64_t constant_bytes_ = 0;
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_LOWERER_H_
