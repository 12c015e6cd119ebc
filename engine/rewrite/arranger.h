// Moves labelled tensors into the shapes that a step needs, with as few nodes as it can. A Reshape
// is put off until something reads the tensor, and a constant is rearranged here and now. Sizes
// that aren't fixed are read from the tensors when the model runs.
#ifndef ENGINE_REWRITE_ARRANGER_H_
#define ENGINE_REWRITE_ARRANGER_H_

#include <map>
#include <string>
#include <vector>

#include "engine/ops/term.h"
#include "engine/rewrite/network.h"
#include "engine/rewrite/node_writer.h"

namespace einloom::rewrite {

struct AxisSize {
  int64_t fixed = -1;
  // Otherwise: the model's name for it, if any, and a tensor that has it as an axis.
  std::string symbol;
  std::string tensor;
  int64_t axis = 0;

  bool IsSurely(const AxisSize& other) const;
};

// Each of a tensor's real axes holds some labels. One that holds none has size 1.
using Grouping = std::vector<Labels>;

struct Labelled {
  std::string name;  // Empty for a constant that has changed.
  Grouping axes;
  std::map<Label, AxisSize> sizes;
  ops::Term value;  // If it is a constant, with an axis for each label.
  bool owned = false;
  bool narrow = false;  // It has yet to be cast to the working type.

  Labels labels() const;
};

// One axis for each of `labels`, which has size 1 if `present` lacks the label.
Grouping Apart(const Labels& labels, const Labels& present);

class Arranger {
 public:
  Arranger(NodeWriter& writer, const Shape& extents, DType dtype)
      : writer_(writer), extents_(extents), dtype_(dtype) {}

  // Without its diagonals, and the axes whose size is fixed at 1.
  Labelled Take(const Network::Operand& operand);

  // The name of the tensor with these axes, whose labels are in its own order.
  std::string Shaped(const Labelled& tensor, const Grouping& axes);
  void Transpose(Labelled& tensor, const Labels& order);
  // Broadcasts two tensors against each other along a label, unless their sizes surely agree.
  void Equalise(Labelled& first, Labelled& second, Label label);

  // The name of a list of one integer.
  std::string SizeOf(const Labelled& tensor, const Labels& labels);

  double transposed_bytes = 0;
  DType working = DType::kFloat32;

 private:
  std::string ShapeFor(const Labelled& tensor, const Grouping& axes);
  void AddTranspose(Labelled& tensor, const Labels& order);
  void Expand(Labelled& tensor, Label label, const Labelled& other);
  void TakeDiagonal(Labelled& tensor, Label label, Label twin);

  NodeWriter& writer_;
  const Shape& extents_;
  DType dtype_;
  std::map<std::pair<std::string, int64_t>, std::string> sizes_;  // That have been read.
  std::map<std::string, std::string> shapes_;
  NameSet large_transposes_;
};

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_ARRANGER_H_
