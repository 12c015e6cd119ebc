// The sizes that one walk through a graph serves. It starts with a box, and has a symbol for each
// name with several sizes, whose example is the greatest. Each condition that the walk meets
// narrows the box, so whatever it has found so far holds for the box as it is now.
#ifndef ENGINE_RANGES_SIZES_OPEN_SIZES_H_
#define ENGINE_RANGES_SIZES_OPEN_SIZES_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/ranges/sizes/box.h"

namespace einloom::ranges {

// Its example, on the condition that it is never greater. For bounds that grow with a size.
inline int64_t Greatest(const Size& size) {
  static_cast<void>(size <= size.example());
  return size.example();
}
Shape Greatest(const Sizes& sizes);

// A symbol has only one value left. A walk in which that is a number is tighter, and takes over.
struct SymbolFixed {};

class OpenSizes {
 public:
  OpenSizes() = default;  // All sizes are fixed.
  // `box` has a progression for each of `names`, which are those in Assumption::dims.
  OpenSizes(Box box, const std::vector<std::string>& names, const std::vector<Assumption>& inputs);

  bool HasSymbols() const { return has_symbols_; }
  // Null if the input has no range of sizes.
  const Sizes* ShapeOfInput(const std::string& name) const;

  const Box& box();
  SizeRange Span(const Size& size);
  // In the runs in which `extent` exceeds `index`, as it does at its example.
  SizeRange SpanWhere(const Size& size, const Size& extent, int64_t index);

  // The node at this position in the graph has been walked. Throws SymbolFixed.
  void Pass(size_t node);
  // The last that narrowed the box.
  std::optional<size_t> narrowing_node() const { return narrowing_node_; }

  // An open size as a name for the rules of operators, and back.
  graph::Dim DimOf(const Size& size);
  std::optional<Size> SizeOf(const graph::Dim& dim) const;

 private:
  Symbols symbols_;
  bool has_symbols_ = false;
  Box box_;
  Box first_;
  Box passed_;
  size_t conditions_ = 0;  // That the box meets.
  std::optional<size_t> narrowing_node_;
  std::map<std::string, Sizes> inputs_;
  std::map<std::string, std::string> names_;  // By formula.
  std::map<std::string, Size> named_;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SIZES_OPEN_SIZES_H_
