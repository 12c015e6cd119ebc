#include <algorithm>
#include <numeric>

#include "engine/rewrite/arranger.h"
#include "engine/rewrite/choose_steps.h"
#include "engine/rewrite/lower.h"

namespace einloom::rewrite {
namespace {

class Lowering {
 public:
  Lowering(const Network& network, NodeWriter& writer)
      : network_(network),
        writer_(writer),
        dtype_(network.dtype.value_or(DType::kFloat32)),
        arranger_(writer, network.extents, dtype_) {
    if (dtype_ == DType::kBool || IsComplex(dtype_))
      throw LeftAlone("MatMul doesn't take " + std::string(DTypeName(dtype_)));
    arranger_.working = dtype_;
    for (const Network::Operand& operand : network.operands)
      tensors_.push_back(arranger_.Take(operand));
  }

  RewriteCost Run(const std::string& output, const RewriteOptions& options) {
    if (WorkingType(dtype_) == dtype_) ContractConstants();
    ChooseWorkingType(options);
    SumPrivateLabels();
    Labels kept = network_.output;
    std::erase_if(kept, [&](Label label) { return Holders(label) == 0; });
    if (tensors_.size() > 1) Multiply(kept);
    Labelled& result = tensors_.back();
    arranger_.Transpose(result, kept);
    const std::string name = arranger_.Shaped(result, Apart(network_.output, kept));
    writer_.Finish(arranger_.working == dtype_ || result.narrow ? name : writer_.Cast(name, dtype_),
                   output);
    return {multiply_adds_, arranger_.transposed_bytes};
  }

 private:
  int64_t Holders(Label label) const {
    return std::ranges::count_if(tensors_,
                                 [&](const Labelled& each) { return each.sizes.contains(label); });
  }

  Labels PrivateLabels(const Labelled& tensor) const {
    Labels labels = tensor.labels();
    std::erase_if(labels,
                  [&](Label label) { return Holders(label) > 1 || Has(network_.output, label); });
    return labels;
  }

  // Joins two constants, if they are related and their product is no larger than what it replaces.
  bool Contract(size_t first, size_t second) {
    const Labelled& a = tensors_[first];
    const Labelled& b = tensors_[second];
    if (!a.value || !b.value) return false;
    Labelled product{.sizes = a.sizes, .owned = true};
    product.sizes.insert(b.sizes.begin(), b.sizes.end());
    if (product.sizes.size() == a.sizes.size() + b.sizes.size() && !a.sizes.empty() &&
        !b.sizes.empty())
      return false;
    std::erase_if(product.sizes, [&](const auto& entry) {
      const auto here =
          static_cast<int64_t>(a.sizes.count(entry.first) + b.sizes.count(entry.first));
      return Holders(entry.first) == here && !Has(network_.output, entry.first);
    });
    Labels labels;
    for (const auto& [label, size] : product.sizes) labels.push_back(label);
    const int64_t freed =
        (a.owned ? a.value.count() : Size(0)) + (b.owned ? b.value.count() : Size(0));
    if (CountOf(labels, network_.extents) > static_cast<double>(freed)) return false;
    product.value = ops::Contract({a.value, b.value}, {a.labels(), b.labels()}, labels);
    product.axes = Apart(labels, labels);
    tensors_[first] = std::move(product);
    tensors_.erase(tensors_.begin() + static_cast<ptrdiff_t>(second));
    return true;
  }

  void ContractConstants() {
    for (size_t first = 0; first < tensors_.size(); ++first) {
      for (size_t second = first + 1; second < tensors_.size();)
        second = Contract(first, second) ? first + 1 : second + 1;
    }
    for (Labelled& tensor : tensors_) {
      const Labels summed = PrivateLabels(tensor);
      if (!tensor.value || !tensor.owned || summed.empty()) continue;
      const Labels old = tensor.labels();
      Drop(tensor, summed);
      tensor.value = ops::Contract({tensor.value}, {old}, tensor.labels());
      tensor.name.clear();
    }
  }

  static void Drop(Labelled& tensor, const Labels& summed) {
    Labels left = tensor.labels();
    std::erase_if(left, [&](Label label) { return Has(summed, label); });
    for (const Label label : summed) tensor.sizes.erase(label);
    tensor.axes = Apart(left, left);
  }

  // MatMul takes no integer of under 32 bits. Wrapping late gives the same result.
  void ChooseWorkingType(const RewriteOptions& options) {
    const int64_t operations =
        std::ssize(tensors_) - 1 + std::ranges::count_if(tensors_, [&](const Labelled& each) {
          return !PrivateLabels(each).empty();
        });
    if (operations > 1 && NeedsWideIntermediates(network_, options))
      arranger_.working = DType::kFloat32;
    if (KindOf(dtype_) == DTypeKind::kInteger && ElementSize(dtype_) < 4)
      arranger_.working = DType::kInt32;
    for (Labelled& tensor : tensors_) tensor.narrow = arranger_.working != dtype_;
  }

  std::string Use(const Labelled& tensor, const Grouping& axes) {
    const std::string name = arranger_.Shaped(tensor, axes);
    return tensor.narrow ? writer_.Cast(name, arranger_.working) : name;
  }

  void Sum(Labelled& tensor, const Labels& summed) {
    const Labels labels = tensor.labels();
    std::vector<int64_t> axes;
    for (const Label label : summed)
      axes.push_back(std::ranges::find(labels, label) - labels.begin());
    tensor.name = writer_.ReduceSum(Use(tensor, Apart(labels, labels)), axes);
    tensor.value = {};
    tensor.narrow = false;
    Drop(tensor, summed);
  }

  // ONNX Runtime sums integers in floating point, so they are multiplied by ones instead.
  void SumPrivateLabels() {
    for (size_t i = tensors_.size(); i-- > 0;) {
      const Labels summed = PrivateLabels(tensors_[i]);
      if (summed.empty()) continue;
      if (KindOf(dtype_) != DTypeKind::kInteger) {
        Sum(tensors_[i], summed);
        continue;
      }
      for (const Label label : summed) {
        const Tensor one = ops::Full(arranger_.working, {1}, 1).tensor();
        tensors_.push_back({writer_.Add("ConstantOfShape", {arranger_.SizeOf(tensors_[i], {label})},
                                        {{"value", ToRowMajor(one)}}),
                            {{label}},
                            {{label, tensors_[i].sizes.at(label)}}});
      }
    }
  }

  void Multiply(const Labels& output) {
    std::vector<Labels> inputs;
    const DType working = arranger_.working;
    floats_ = network_.dtype && (working == DType::kFloat32 || working == DType::kFloat64);
    StepOptions options{.floats = floats_};
    for (const Labelled& tensor : tensors_) {
      inputs.push_back(tensor.labels());
      options.constant.push_back(static_cast<bool>(tensor.value));
    }
    const EinsumTree tree = PlanTree(inputs, output, network_.extents, working, false);
    for (const ProductStep& step : ChooseSteps(tree, network_.extents, options)) {
      Labelled first = std::move(tensors_[step.sides[0].node]);
      Labelled second = std::move(tensors_[step.sides[1].node]);
      tensors_.push_back(Product(step, std::move(first), std::move(second)));
    }
  }

  Labelled Product(const ProductStep& step, Labelled first, Labelled second) {
    arranger_.Transpose(first, step.sides[0].order);
    arranger_.Transpose(second, step.sides[1].order);
    for (const Label label : step.summed) arranger_.Equalise(first, second, label);
    Labelled product{.axes = Apart(step.batch, step.batch), .sizes = first.sizes};
    product.sizes.insert(second.sizes.begin(), second.sizes.end());
    if (step.elementwise) {
      product.name = writer_.Add("Mul", {Use(first, Broadcasting(step.batch, first)),
                                         Use(second, Broadcasting(step.batch, second))});
    } else {
      product.name = MatMul(step, {&first, &second});
      product.axes.insert(product.axes.end(), {step.sides[0].own, step.sides[1].own});
    }
    multiply_adds_ +=
        CountOf(product.labels(), network_.extents) * CountOf(step.summed, network_.extents);
    for (const Label label : step.summed) product.sizes.erase(label);
    // Either side's size may be a 1 that the other's overrides.
    for (int64_t axis = 0; axis < std::ssize(step.batch); ++axis) {
      AxisSize& size = product.sizes.at(step.batch[axis]);
      const auto other = second.sizes.find(step.batch[axis]);
      if (other != second.sizes.end() && !size.IsSurely(other->second))
        size = {std::max(size.fixed, other->second.fixed), "", product.name, axis};
    }
    Labels summed = product.labels();
    std::erase_if(summed, [&](Label label) { return Has(step.result, label); });
    if (!summed.empty()) Sum(product, summed);
    return product;
  }

  // Leading axes of size 1 go without saying.
  static Grouping Broadcasting(const Labels& labels, const Labelled& tensor) {
    Grouping axes = Apart(labels, tensor.labels());
    axes.erase(axes.begin(), std::ranges::find_if_not(axes, &Labels::empty));
    return axes;
  }

  std::string MatMul(const ProductStep& step, const std::array<const Labelled*, 2>& tensors) {
    const bool gemm =
        floats_ && step.batch.empty() && (step.sides[0].flipped || step.sides[1].flipped);
    std::vector<std::string> inputs;
    graph::Attributes attributes;
    for (const int index : {0, 1}) {
      const ProductStep::Side& side = step.sides[index];
      Grouping axes = Broadcasting(step.batch, *tensors[index]);
      const bool summed_last = (index == 0) != side.flipped;
      axes.insert(axes.end(),
                  {summed_last ? side.own : step.summed, summed_last ? step.summed : side.own});
      inputs.push_back(Use(*tensors[index], axes));
      if (!side.flipped) continue;
      if (gemm) {
        attributes[index == 0 ? "transA" : "transB"] = int64_t{1};
        continue;
      }
      std::vector<int64_t> order(axes.size());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order.back(), order[order.size() - 2]);
      inputs.back() = writer_.Add("Transpose", {inputs.back()}, {{"perm", order}});
      arranger_.transposed_bytes += CountOf(side.order, network_.extents) *
                                    static_cast<double>(ElementSize(arranger_.working));
    }
    return writer_.Add(gemm ? "Gemm" : "MatMul", std::move(inputs), std::move(attributes));
  }

  const Network& network_;
  NodeWriter& writer_;
  DType dtype_;
  Arranger arranger_;
  std::vector<Labelled> tensors_;  // The operands, and then the steps' results, as in a tree.
  bool floats_ = false;
  double multiply_adds_ = 0;
};

}  // namespace

RewriteCost LowerToMatMuls(const Network& network, const std::string& output,
                           const RewriteOptions& options, NodeWriter& writer) {
  return Lowering(network, writer).Run(output, options);
}

}  // namespace einloom::rewrite
