// What a step computes: a nest of loops, the strided arrays that they go through, and what is
// worked out at each point.
#ifndef ENGINE_EXEC_NEST_H_
#define ENGINE_EXEC_NEST_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/core/size.h"
#include "engine/core/tensor.h"
#include "engine/exec/axes.h"
#include "engine/exec/formula.h"

namespace einloom {

struct Nest {
  struct Axis {
    Size extent = 1;
    Role role = Role::kBatch;
    Sizes strides;  // For each array.
  };

  struct Array {
    DType dtype = DType::kFloat32;
    // The source of a gather has these axes too, before the nest's.
    Sizes indexed_shape;
    Sizes indexed_strides;
  };

  struct Formula {
    enum class Kind : uint8_t {
      kLiteral,
      kLoad,  // Its operands, if any, are the indices of a gather.
      kMap,
      kReduce,
      kProduct,  // Of the first two arrays, summed over the reduced axes.
    };

    Kind kind = Kind::kLoad;
    DType dtype = DType::kFloat32;
    std::vector<int> operands;  // Earlier formulas.
    int array = -1;             // That it loads.
    int stored_in = -1;
    // How a product adds its terms. Other than by kFma, each int32 of an operand holds several.
    value::internal::Op multiply_add = value::internal::Op::kFma;
    bool per_row = false;  // It is the same along the reduced axes.
    Tensor literal;
    MapFunction map;
    Reduction reduction = Reduction::kSum;
  };

  // Returns its position.
  int AddArray(Array array, const Sizes& strides);

  // Puts the axes in the order of their roles, and those of `role` in the order of an array's
  // strides, the largest first.
  void SortAxes(Role role, int array);
  // Joins the neighbours of one role that every array steps through as through one axis.
  void MergeAxes();

  std::vector<int> AxesOf(Role role) const;
  Size CountOf(Role role) const;
  double LikelyCountOf(Role role) const;
  bool IsFixed() const;  // Whether all its extents and strides are.

  std::vector<Axis> axes;
  std::vector<Array> arrays;
  std::vector<Formula> formulas;
};

// C = the sum of A * B, and C = A.
Nest NestOfProduct(const Axes& axes, DType dtype, const PerSide<DType>& stored);
Nest NestOfCopy(const Axes& axes, DType from, DType to);

}  // namespace einloom

#endif  // ENGINE_EXEC_NEST_H_
