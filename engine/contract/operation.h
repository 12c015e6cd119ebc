// A step before its kernel is chosen: tensors whose axes are labels. The passes of lower_tree.cc
// work on a list of these, in which each intermediate is written by one and read by one later one.
#ifndef ENGINE_CONTRACT_OPERATION_H_
#define ENGINE_CONTRACT_OPERATION_H_

#include <cstdint>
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
    kZero,  // A 0 of any type.
    kOne,   // A 1 of the type `index`.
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

  bool Has(Label label) const;
  int64_t StrideOf(Label label) const;
  bool IsIntermediate() const { return place.kind == Place::Kind::kWorkspace; }

  // From the outermost in memory to the innermost.
  Labels Order() const;
  // Makes it dense, with its labels in this order.
  void LayOut(const Labels& order, const Shape& extents);
  double Bytes(const Shape& extents) const;
};

struct Operation {
  enum class Kind : uint8_t {
    kCopy,  // It may permute, convert, conjugate and scale.
    kSum,   // B is OnesFor(A's type).
    kMultiply,
  };

  Kind kind = Kind::kCopy;
  PerSide<View> views;
  int node = -1;  // Of the tree.

  bool IsProduct() const { return kind == Kind::kSum || kind == Kind::kMultiply; }
};

using Operations = std::vector<Operation>;

View OnesFor(DType dtype);

// Simplified. `extents` has one for each label.
Axes AxesOf(const Operation& operation, const Shape& extents);

Product ProductOf(const Operation& operation, const Shape& extents);

// Equal only for equal arguments.
std::vector<int64_t> KeyOf(const Product& product, int threads);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_OPERATION_H_
