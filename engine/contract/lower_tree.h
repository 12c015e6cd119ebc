// Turns an Einsum Tree into a program.
#ifndef ENGINE_CONTRACT_LOWER_TREE_H_
#define ENGINE_CONTRACT_LOWER_TREE_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/core/dtype.h"
#include "engine/core/semiring.h"
#include "engine/einsum/tree.h"
#include "engine/exec/program.h"

namespace einloom {

// What has a separate exponent.
enum class Exponents : uint8_t {
  kNone,
  kOfTensors,   // Operands and intermediates are normalised, as in rescale.h.
  kOfElements,  // Intermediates, normalised operands and the result are of wide numbers.
};

// How much to search. The last two give the same bits.
enum class Lowering : uint8_t {
  kThorough,
  kFirst,  // For one run. It leaves what else is worth a search to kAgain.
  kAgain,
};

// All that a program depends on in a call, beyond its expression.
struct CallLayout {
  struct Operand {
    DType dtype = DType::kFloat32;
    Strides strides;
    bool conjugate = false;
    bool is_normalized = false;  // Its exponent has been taken out already.
  };

  // The cotangent is the program's input after the operands, and the gradients are its outputs
  // after the result. They are row-major, and only their diagonals are written.
  struct Gradients {
    struct Wanted {
      int operand = 0;
      DType dtype = DType::kFloat32;
      Shape shape;
    };

    std::vector<Wanted> wanted;
    Operand cotangent;
    bool needs_value = true;
  };

  std::vector<Operand> operands;
  DType compute_dtype = DType::kFloat32;  // Never a 16-bit float.
  DType result_dtype = DType::kFloat32;
  Strides result_strides;
  bool scales = false;           // Alpha is not 1, or beta is not 0.
  bool complex_factors = false;  // One of them has an imaginary part.
  bool result_overlaps = false;  // The result may share memory with an operand.
  bool optimize_layout = true;   // Whether intermediates may leave the tree's layouts.
  int64_t spare_bytes = 0;       // What a sum of slices may take to be more accurate.
  bool is_copy = false;          // Of one operand, with nothing summed: it needs no intermediate.
  Exponents exponents = Exponents::kNone;
  bool shares_operand = false;  // There are two, and they start at the same element.
  Lowering lowering = Lowering::kThorough;
  Semiring semiring = Semiring::kPlusTimes;
  std::optional<Gradients> gradients;

  bool is_plain() const { return semiring == Semiring::kPlusTimes && !gradients; }
  bool keeps_exponent() const { return exponents != Exponents::kNone; }
  bool is_wide() const { return exponents == Exponents::kOfElements; }
};

// Those of one element by default. Throws as ByteSize does.
int64_t IntermediateBytes(const CallLayout& call, const Shape& shape = {});

// Whether the kernels of products apply the call's alpha and beta.
bool KernelsScale(const CallLayout& call, const Target& target);

// Whether the kernels read it as it is, in place of a converted copy.
bool IsReadInPlace(const CallLayout::Operand& operand, const CallLayout& call,
                   const Target& target);

Program LowerTree(const Expression& expr, const EinsumTree& tree, const CallLayout& call,
                  const Target& target);

// One line for each step, with the kernel that it runs on.
std::string DescribeKernelsOf(const Program& program, int operands);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_LOWER_TREE_H_
