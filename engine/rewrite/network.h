// An Einsum node with what is known of its operands. Unlike in an Expression, a size may be
// unknown, and may then turn out to be 1 and broadcast.
#ifndef ENGINE_REWRITE_NETWORK_H_
#define ENGINE_REWRITE_NETWORK_H_

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "engine/einsum/tree.h"
#include "engine/model/infer_graph.h"
#include "engine/rewrite/requests.h"

namespace einloom::rewrite {

// Why a node is left as it is.
class LeftAlone : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Network {
  struct Operand {
    std::string name;
    Labels labels;
    std::vector<graph::Dim> dims;
    std::optional<Tensor> value;  // If it is a constant that may be changed or copied.
    bool owned = false;           // Nothing else reads it.
  };

  std::vector<Operand> operands;
  Labels output;
  Shape extents;  // By label. A guess, where no operand has a fixed size.
  std::optional<DType> dtype;
};

using FactsOf = std::function<const model::TensorFacts&(const std::string& name)>;

std::string EquationOf(const graph::Node& node);

// Throws LeftAlone, or Error (kInvalidArgument) if the equation disagrees with the operands.
Network ReadEinsum(const graph::Node& node, const FactsOf& facts, const RewriteOptions& options);

// Puts the operands of `inner` in place of its result, which is an operand of `outer`.
void Substitute(Network& outer, size_t operand, const Network& inner);

// With labels numbered from 0, which `labels` translates back.
Expression ExpressionOf(const std::vector<Labels>& inputs, const Labels& output,
                        const Shape& extents, Labels& labels);

// The tree of a good path, in the given labels.
EinsumTree PlanTree(const std::vector<Labels>& inputs, const Labels& output, const Shape& extents,
                    DType dtype, bool optimize_layout);

bool Has(const Labels& labels, Label label);
Labels Joined(Labels first, const Labels& second);

// Each once.
template <typename Predicate>
Labels Filtered(const Labels& labels, const Predicate& wanted) {
  Labels found;
  for (const Label label : labels) {
    if (wanted(label) && !Has(found, label)) found.push_back(label);
  }
  return found;
}

double CountOf(const Labels& labels, const Shape& extents);

// What one Einsum node costs a runtime that goes from left to right, and transposes each pair into
// a batch of matrices.
RewriteCost CostAsEinsum(const std::vector<Labels>& inputs, const Labels& output,
                         const Shape& extents, DType dtype);

std::vector<Labels> LabelsOf(const Network& network);

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_NETWORK_H_
