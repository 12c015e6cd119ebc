// Follows sizes through the nodes with which exporters compute shapes: from Shape, through Gather,
// Concat and arithmetic, to Reshape or Expand. Rules can't, as they see all of a value or none.
#ifndef ENGINE_MODEL_INFER_SIZES_H_
#define ENGINE_MODEL_INFER_SIZES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/model/infer_graph.h"

namespace einloom::model {

using Dims = std::vector<graph::Dim>;

inline constexpr size_t kMaxInferredRank = 64;

// Empty unless every dimension is a number.
std::optional<Shape> KnownShape(const std::optional<Dims>& dims);

TensorFacts FactsOf(const Tensor& constant);

// Makes up names for unknown sizes, so that a size is recognised when it is met again, and
// remembers those that stand for products. Like any name, they stand for no negative number.
class SizeNames {
 public:
  static bool IsMadeUp(const graph::Dim& dim);

  graph::Dim Fresh();

  // Both are unknown if they can't be expressed, as for a quotient that may have a remainder.
  graph::Dim Product(std::span<const graph::Dim> factors);
  graph::Dim Quotient(const graph::Dim& dividend, const graph::Dim& divisor);

 private:
  using Monomial = std::pair<int64_t, std::vector<std::string>>;  // The names are sorted.

  std::optional<Monomial> MonomialOf(const graph::Dim& dim) const;
  graph::Dim DimOf(const Monomial& monomial);

  int64_t count_ = 0;
  std::map<std::string, Monomial> products_;
  std::map<Monomial, graph::Dim> names_;
};

using FoldFunction = std::function<std::vector<Tensor>(const std::vector<std::optional<Tensor>>&)>;

// Adds to the `results` of a node of ONNX's that its rule has accepted. An input that is left out
// is null. `fold` computes the node on other inputs.
void FollowSizes(const graph::Node& node, std::span<const TensorFacts* const> inputs,
                 const FoldFunction& fold, SizeNames& names, std::vector<TensorFacts>& results);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_INFER_SIZES_H_
