#include "engine/rewrite/opsets.h"

#include <algorithm>

#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/graph/visit.h"
#include "engine/registry/attributes.h"
#include "engine/registry/onnx_domain.h"
#include "od/checks/vocabulary.h"

namespace einloom::rewrite {
namespace {

using od::IsAmong;
using ops::arrays::NodeSink;
using ops::arrays::OnnxNode;
using ops::arrays::Wire;
using Integers = std::vector<int64_t>;

// From opset 11 on, their versions differ only in having more attributes or inputs, whose defaults
// keep the old meaning, and in whether a list of integers is an attribute or an input.
constexpr std::string_view kAlikeInAllVersions =
    "ArgMax ArgMin AveragePool Cast CastLike DequantizeLinear GatherND Gemm LpPool MaxPool Mod Pad "
    "QuantizeLinear Reshape ScatterElements ScatterND Shape Split Squeeze Unsqueeze BitShift";
constexpr std::string_view kSoftmaxes = "Softmax LogSoftmax Hardmax";

// Those that wrap alike with and without a sign come first.
constexpr std::string_view kModular =
    "Add Sub Mul Neg Where Pad MatMul Einsum ReduceSum ReduceProd CumSum";
constexpr std::string_view kOtherArithmetic =
    "Div Mod Pow Abs Sign Max Min Clip Relu Equal Less Greater LessOrEqual GreaterOrEqual ArgMax "
    "ArgMin ReduceMax ReduceMin ReduceMean Exp Log Sqrt Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh "
    "Asinh Acosh Atanh Erf Floor Ceil Round IsNaN Sigmoid Softmax";

bool IsSame(const graph::Attribute& a, const graph::Attribute& b) {
  const auto equals = [&]<typename T>(const T& first) {
    if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, std::vector<Tensor>>) {
      return false;
    } else {
      return std::holds_alternative<T>(b) && first == std::get<T>(b);
    }
  };
  return std::visit(equals, a);
}

template <typename Specs>
int PositionOf(const Specs& specs, std::string_view name) {
  const auto found = std::ranges::find_if(specs, [&](const auto& it) { return it.name() == name; });
  return found == specs.end() ? -1 : static_cast<int>(found - specs.begin());
}

class Converter {
 public:
  Converter(OnnxNode node, int64_t opset, NodeSink& sink)
      : node_(std::move(node)),
        opset_(opset),
        sink_(sink),
        from_(sink.Find(node_.op_type, node_.opset)),
        to_(registry::OnnxDomain()->FindOperator(node_.op_type, opset)) {}

  OnnxNode Convert() && {
    if (to_ == nullptr) Refuse("the model's opset, {}, has no {}", opset_, node_.op_type);
    const graph::Attributes complete = registry::CompleteAttributes(from_, node_.attributes);
    for (auto& [name, value] : node_.attributes) value = complete.at(name);
    ExpectTypes();
    if (to_ != &from_) {
      if (IsAmong(node_.op_type, kSoftmaxes)) {
        KeepLastAxis(std::get<int64_t>(complete.at("axis")));
      } else if (!IsAmong(node_.op_type, kAlikeInAllVersions) &&
                 !node_.op_type.starts_with("Reduce")) {
        Fail();
      }
      MoveInputs();
      MoveAttributes();
      ExpectAccepted();
    }
    while (!node_.inputs.empty() && node_.inputs.back().id < 0) node_.inputs.pop_back();
    return std::move(node_);
  }

 private:
  [[noreturn]] void Fail() const {
    Refuse("this {} of opset {} has no form in the model's opset, {}", node_.op_type, node_.opset,
           opset_);
  }

  // The descriptions allow these in every version.
  void ExpectTypes() const {
    constexpr int64_t kIntegerExtremes = 12;
    constexpr int64_t kIntegerRelu = 14;
    constexpr int64_t kWrappingPad = 19;
    const bool of_integers =
        !node_.inputs.empty() && KindOf(node_.inputs[0].dtype) == DTypeKind::kInteger;
    const auto* mode = graph::FindAttribute<std::string>(node_.attributes, "mode");
    if ((of_integers && opset_ < kIntegerExtremes && IsAmong(node_.op_type, "Max Min Pow Clip")) ||
        (of_integers && opset_ < kIntegerRelu && node_.op_type == "Relu") ||
        (mode != nullptr && *mode == "wrap" && opset_ < kWrappingPad))
      Fail();
  }

  // Before opset 13, they take in all the axes from theirs on.
  void KeepLastAxis(int64_t axis) {
    const int64_t last = std::ssize(node_.inputs.at(0).shape) - 1;
    if (axis != -1 && axis != last) Fail();
    node_.attributes["axis"] = last;
  }

  void MoveInputs() {
    for (int i = to_->arguments_size(); i < std::ssize(node_.inputs); ++i) {
      const Wire input = std::exchange(node_.inputs[i], {});
      if (input.id < 0) continue;
      const std::string& name = from_.arguments(i).name();
      const std::optional<Tensor> value = sink_.Settle(input);
      if (!value || value->dtype != DType::kInt64 || PositionOf(to_->attributes(), name) < 0)
        Fail();
      const auto* first = static_cast<const int64_t*>(value->data);
      if (ElementCount(value->shape) > 0)
        node_.attributes[name] = Integers(first, first + ElementCount(value->shape));
    }
  }

  // Without allowzero, Reshape differs only where a size is 0.
  bool CanGo(const std::string& name, const graph::Attribute& value) const {
    if (name == "allowzero") {
      const std::optional<Tensor> shape = sink_.Settle(node_.inputs.at(1));
      if (!shape) return true;
      const std::span sizes(static_cast<const int64_t*>(shape->data), ElementCount(shape->shape));
      return std::ranges::count(sizes, 0) == 0;
    }
    graph::Attributes others = node_.attributes;
    others.erase(name);
    const graph::Attributes defaults = registry::CompleteAttributes(from_, others);
    return defaults.contains(name) && IsSame(defaults.at(name), value);
  }

  void MoveAttributes() {
    graph::Attributes kept;
    for (const auto& [name, value] : node_.attributes) {
      const int input = PositionOf(to_->arguments(), name);
      const auto* numbers = std::get_if<Integers>(&value);
      if (PositionOf(to_->attributes(), name) >= 0) {
        kept[name] = value;
      } else if (input >= 0 && numbers != nullptr) {
        const Tensor list = AllocateTensor(DType::kInt64, {std::ssize(*numbers)});
        std::ranges::copy(*numbers, static_cast<int64_t*>(list.data));
        node_.inputs.resize(std::max<size_t>(node_.inputs.size(), input + 1));
        node_.inputs[input] = sink_.Constant(list);
      } else if (!CanGo(name, value)) {
        Fail();
      }
    }
    node_.attributes = std::move(kept);
    // From opset 18 on, Split has to be told that its parts are equal.
    if (PositionOf(to_->attributes(), "num_outputs") >= 0 &&
        (node_.inputs.size() < 2 || node_.inputs[1].id < 0))
      node_.attributes["num_outputs"] = static_cast<int64_t>(node_.outputs);
  }

  // An older version's rule may be stricter.
  void ExpectAccepted() const {
    std::vector<std::optional<registry::TensorType>> types;
    for (const Wire& input : node_.inputs) {
      types.emplace_back();
      if (input.id < 0) continue;
      std::vector<graph::Dim> dims(input.shape.begin(), input.shape.end());
      std::ranges::replace(dims, graph::Dim(ops::arrays::kOpen), graph::Dim());
      types.back() = {input.dtype, std::move(dims), sink_.Settle(input)};
    }
    while (!types.empty() && !types.back()) types.pop_back();
    const int count = to_->variadic_results() ? static_cast<int>(node_.outputs) : 0;
    registry::OnnxDomain()->rules().Infer(*to_, types, node_.attributes, count, CurrentContext());
  }

  OnnxNode node_;
  int64_t opset_;
  NodeSink& sink_;
  const v1::OperatorSpec& from_;
  const v1::OperatorSpec* to_;
};

}  // namespace

OnnxNode InOpset(const OnnxNode& node, int64_t opset, NodeSink& sink) {
  return Converter(node, opset, sink).Convert();
}

DType PortableType(const OnnxNode& node, size_t input) {
  const DType dtype = node.inputs[input].dtype;
  const bool is_modular = IsAmong(node.op_type, kModular);
  if ((!is_modular && !IsAmong(node.op_type, kOtherArithmetic)) ||
      (node.op_type == "Where" && input == 0))
    return dtype;
  if (dtype == DType::kBFloat16) return DType::kFloat32;
  if (dtype == DType::kUint32 || (dtype == DType::kUint64 && is_modular)) return DType::kInt64;
  return dtype < DType::kInt32 ? DType::kInt32 : dtype;
}

}  // namespace einloom::rewrite
