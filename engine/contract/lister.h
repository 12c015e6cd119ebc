// Lists a tree's operations. Its forward pass is in list_operations.cc, and the pass that makes
// gradients of those operations is in list_gradients.cc.
#ifndef ENGINE_CONTRACT_LISTER_H_
#define ENGINE_CONTRACT_LISTER_H_

#include <functional>
#include <vector>

#include "engine/contract/passes.h"

namespace einloom {

class Lister {
 public:
  Lister(const Expression& expr, const CallLayout& call, const Target& target);

  Operations Run(const EinsumTree& tree);

 private:
  using Kind = Operation::Kind;
  using Keep = std::function<bool(const View::Entry&)>;

  static bool Any(const View::Entry& /*entry*/) { return true; }

  View Strided(const Labels& labels, const Strides& strides, DType dtype) const;
  View Intermediate(const Labels& labels, DType dtype) const;
  // An intermediate with the labels of `view` that pass `keep`, in the same order in memory.
  View IntermediateLike(View view, DType dtype, const Keep& keep = Any) const;
  View Ones() const;
  DType TypeOfProduct(const View& a, const View& b) const;
  bool CanWriteResult() const;

  void ContractTree(const EinsumTree& tree, View& result);
  View Load(int index, const Labels& labels, const CallLayout::Operand& operand);
  View Load(int index) { return Load(index, expr_.inputs[index], call_.operands[index]); }
  View Converted(View view);
  View Conjugated(const View& view);
  View SumOutOwnLabels(View view, const View& other, const View& result);
  void Convert(const View& from, View& to) { Append(Kind::kCopy, from, {}, to); }
  void Reduce(View from, View& to);
  void Multiply(View a, View b, View& c);
  void AppendSum(Kind kind, const View& a, const View& b, View& c);
  Labels LabelsOfLongRun(const View& a, const View& b, const View& c) const;
  void Append(Kind kind, const View& a, const View& b, View& c);

  void ListGradients(const CallLayout::Gradients& gradients);
  View GradientOfFactor(const Operation& product, Side side, View gradient, const View* output);
  View Shares(const Operation& product, Side side, const View& gradient);
  void DropUnread();

  const Expression& expr_;
  const CallLayout& call_;
  bool simd_;
  const Target& target_;
  Semiring semiring_;  // Of the operations that are listed next.
  Operations operations_;
  int node_ = -1;
};

}  // namespace einloom

#endif  // ENGINE_CONTRACT_LISTER_H_
