// A step before its kernel is chosen: tensors whose axes are labels. The passes of lower_tree.cc
// work on a list of these, in which each intermediate is written by one and read by one later one.
// Those that make gradients read some again.
#ifndef ENGINE_CONTRACT_OPERATION_H_
#define ENGINE_CONTRACT_OPERATION_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "engine/einsum/expression.h"
#include "engine/exec/program.h"
#include "engine/steps/blocking.h"

namespace einloom {

struct Place {
  enum class Kind : uint8_t {
    kOperand,
    kResult,
    kWorkspace,
    kZero,      // A 0 of any type.
    kEmptySum,  // A float64, in the semiring `index`.
    kOne,       // A 1 of the type `index`.
  };

  Kind kind = Kind::kZero;
  int index = 0;  // Of the operand, or of the operation that writes an intermediate.
};

// It doesn't vary along a label that it doesn't list.
struct View {
  struct Entry {
    Label label;
    int64_t stride;
  };

  Place place;
  DType dtype = DType::kFloat32;
  std::vector<Entry> entries;  // None has extent 1.
  bool conjugate = false;      // Still to be applied.
  int64_t bytes = 0;           // If it is in the workspace.
  bool scaled = false;         // Whether writing it applies alpha and beta.
  double far_bytes = 0;        // If it is a chunk of a tensor, the size of that.
  int output = 0;  // If it is of the kind kResult, which of the program's outputs it is.

  bool Has(Label label) const;
  int64_t StrideOf(Label label) const;
  bool IsIntermediate() const { return place.kind == Place::Kind::kWorkspace; }

  // From the outermost in memory to the innermost.
  Labels Order() const;
  // Makes it dense, with its labels in this order.
  void LayOut(const Labels& order, const Shape& extents);
  double Bytes(const Shape& extents) const;
};

// How a product must add, so that it gives the bits that it gave in another lowering.
struct FixedSum {
  struct Part {
    Labels labels;  // Those of one summed axis, innermost first.
    int64_t extent;
    int64_t block;
  };

  std::vector<Part> parts;
  // If not empty, the order depends on more than those, so the product must keep this key.
  std::vector<int64_t> key;
};

struct Operation {
  enum class Kind : uint8_t {
    kCopy,  // It may permute, convert, conjugate and scale.
    kSum,   // B is OnesFor(dtype, semiring).
    kMultiply,
    kLogSum,  // A product or a sum in the semiring kLog.
    // C is the gradient of A, for a product of A and B in the semiring. `more` has the product's
    // gradient, and then the product.
    kShare,
  };

  Kind kind = Kind::kCopy;
  PerSide<View> views;
  int node = -1;  // Of the tree.
  // Of a product's sums. If it is real, the parts of each complex view are worked on one by one.
  DType dtype = DType::kFloat32;
  double runs = std::numeric_limits<double>::infinity();  // As in Product.
  std::shared_ptr<const FixedSum> fixed_sum;
  Semiring semiring = Semiring::kPlusTimes;
  std::vector<View> more;

  bool Sums() const;  // Whether C lacks a label of A or B.
  bool IsProduct() const { return kind == Kind::kSum || kind == Kind::kMultiply; }
};

using Operations = std::vector<Operation>;

View OnesFor(DType dtype, Semiring semiring = Semiring::kPlusTimes);

template <typename Op, typename Visit>
void ForEachInput(Op& operation, const Visit& visit) {
  visit(operation.views[kSideA]);
  visit(operation.views[kSideB]);
  for (auto& view : operation.more) visit(view);
}

// Simplified. `extents` has one for each label.
Axes AxesOf(const Operation& operation, const Shape& extents);

Product ProductOf(const Operation& operation, const Shape& extents);

// That of the blocking that the product gets now.
FixedSum SumOf(const Operation& product, const Shape& extents, const Target& target);

// Whether the product, with its layouts as they are, can add as its `fixed_sum` says.
bool KeepsSum(const Operation& product, const Shape& extents, int threads);

// The type of its C, if that is to hold parts of the sums.
DType TypeOfParts(const Operation& product);

// Equal only for equal arguments.
std::vector<int64_t> KeyOf(const Product& product, int threads);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_OPERATION_H_
