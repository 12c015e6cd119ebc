// A kernel before it is written: a nest of loops, the arrays that they step through, and what is
// worked out at each point. Every size and stride is fixed.
#ifndef ENGINE_MODEL_NEST_H_
#define ENGINE_MODEL_NEST_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/ops/term.h"
#include "engine/value/program.h"

namespace einloom::model {

struct Nest {
  // Only axes of one role are ever merged.
  enum class Role : uint8_t {
    kKept,
    kRows,   // Of a product's tile.
    kLanes,  // Of a product's tile.
    kReduced,
  };

  struct Axis {
    int64_t extent = 1;
    Role role = Role::kKept;
    Strides strides;  // For each array.
  };

  struct Array {
    DType dtype = DType::kFloat32;
    // The source of a gather has these axes too, before the nest's.
    Shape indexed_shape;
    Strides indexed_strides;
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
    bool per_row = false;  // It is the same along the reduced axes.
    Tensor literal;
    ops::MapFunction map;
    ops::Reduction reduction = ops::Reduction::kSum;
  };

  // Returns its position.
  int AddArray(Array array, const Strides& strides);

  // Puts the axes in the order of their roles, and those of `role` in the order of an array's
  // strides, the largest first.
  void SortAxes(Role role, int array);
  // Joins the neighbours that every array steps through as through one axis.
  void MergeAxes();

  std::vector<int> AxesOf(Role role) const;
  int64_t CountOf(Role role) const;
  value::Parameter ParameterOf(int array) const;

  std::vector<Axis> axes;
  std::vector<Array> arrays;
  std::vector<Formula> formulas;
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_NEST_H_
