#include "engine/ranges/linear/steps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string_view>

#include "engine/ranges/linear/patch.h"

namespace einloom::ranges::linear {
namespace {

using ops::Primitive;
using ops::Term;
using Kind = Primitive::Kind;

// Enough for a GELU that is written out in float16, with its casts.
constexpr size_t kMostChainedMaps = 40;

bool IsFloat(DType dtype) { return KindOf(dtype) == DTypeKind::kFloat; }

// ONNX Runtime computes these as their primitives do, but for a leeway of each element. Of other
// operators it is only known that the results lie within the intervals.
bool FollowsItsPrimitives(const Primitive& primitive) {
  // clang-format off
  static const std::set<std::string_view> kOperators = {
      "Add", "AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "Div", "Einsum", "Gemm",
      "GlobalAveragePool", "MatMul", "Mean", "Mul", "Neg", "ReduceMean", "ReduceSum", "Sub", "Sum",
      "Cast", "CastLike", "Concat", "DepthToSpace", "Dropout", "Expand", "Flatten", "Gather",
      "Identity", "Pad", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile",
      "Transpose", "Unsqueeze",
      "Abs", "Atan", "Celu", "Clip", "Cos", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish",
      "LeakyRelu", "Log", "Max", "Min", "Mish", "Pow", "PRelu", "Reciprocal", "Relu", "Selu",
      "Sigmoid", "Sin", "Softplus", "Softsign", "Sqrt", "Swish", "Tanh", "Where"};
  // clang-format on
  return primitive.site && kOperators.contains(primitive.site->op_type);
}

bool IsFollowed(const Primitive& primitive) {
  return IsFloat(primitive.dtype) && FollowsItsPrimitives(primitive) && HasFixedSizes(primitive);
}

bool IsFixedView(const Primitive& primitive) {
  return primitive.shape.IsFixed() && std::ranges::all_of(primitive.origins, &Sizes::IsFixed) &&
         std::ranges::all_of(primitive.axes, &Size::IsFixed, &ops::AxisStep::step);
}

// The doubt of a map's result, from that of its inputs.
Doubt DoubtAfter(const MapCode& code, Doubt doubt) {
  bool only_passes = true;
  for (const Operation& operation : code.operations) {
    if (operation.kind == Operation::Kind::kLoosen) {
      const Leeway& leeway = operation.leeway;
      doubt = {doubt.relative * (1 + leeway.relative) + leeway.relative,
               doubt.absolute * (1 + leeway.relative) + leeway.absolute};
    } else if (operation.kind != Operation::Kind::kInput && !operation.Is(Op::kCast)) {
      only_passes = false;
    }
  }
  if (!only_passes && doubt.relative + doubt.absolute > 0) doubt.absolute = kInfinity;
  return doubt;
}

struct Curvature {
  bool bends = false;
  bool multiplies = false;  // Two values that are both live, or it divides by one.
};

Curvature CurvatureOf(const Step& step) {
  Curvature curvature;
  std::vector<bool> live;
  for (const Operation& operation : step.code.operations) {
    const auto operands = std::span(operation.operands).first(operation.arity);
    const auto count = std::ranges::count_if(operands, [&](int at) { return live[at]; });
    live.push_back(operation.kind == Operation::Kind::kInput
                       ? step.operands[operation.operands[0]].live
                       : count > 0);
    if (count == 0 || operation.kind == Operation::Kind::kLoosen) continue;
    const bool scales = operation.Is(Op::kMul) || operation.Is(Op::kDiv);
    const bool multiplies = scales && (operation.Is(Op::kMul) ? count == 2 : live[operands[1]]);
    const bool adds = operation.Is(Op::kAdd) || operation.Is(Op::kSub) || operation.Is(Op::kNeg);
    curvature.multiplies |= multiplies;
    curvature.bends |= multiplies || !(scales || adds || operation.Is(Op::kCast));
  }
  return curvature;
}

// Each label is on two of the three tensors at least, and once on each.
bool IsMatrixProduct(const Primitive& product) {
  const Expression& expression = product.expression;
  if (product.inputs.size() != 2) return false;
  for (Label label = 0; label < std::ssize(expression.extents); ++label) {
    const auto left = std::ranges::count(expression.inputs[0], label);
    const auto right = std::ranges::count(expression.inputs[1], label);
    const auto result = std::ranges::count(expression.output, label);
    if (std::max({left, right, result}) > 1 ||
        (left + right + result == 1 && expression.extents[label] > 1))
      return false;
  }
  return true;
}

}  // namespace

size_t Step::CountLive() const { return std::ranges::count(operands, true, &Operand::live); }

bool HasFixedSizes(const Primitive& primitive) {
  return IsFixedView(primitive) && primitive.extents.IsFixed() &&
         std::ranges::all_of(primitive.inputs, [](const Term& input) {
           return IsFixedView(input.primitive()) && SourceOf(input).shape.IsFixed();
         });
}

void Steps::Add(const Primitive& primitive) {
  Facts facts;
  for (const Term& input : primitive.inputs) {
    facts.varies = facts.varies || Varies(SourceOf(input));
    const Doubt doubt = DoubtWithin(primitive, input);
    facts.doubt = {std::max(facts.doubt.relative, doubt.relative),
                   std::max(facts.doubt.absolute, doubt.absolute)};
  }
  if (primitive.kind == Kind::kMap) {
    facts.doubt = DoubtAfter(index_.CodeOf(primitive), facts.doubt);
  } else if (primitive.kind != Kind::kReshape && primitive.kind != Kind::kAssemble) {
    facts.doubt = {};
  }
  facts_[&primitive] = facts;
}

bool Steps::Varies(const Primitive& primitive) const {
  const auto found = facts_.find(&primitive);
  return found != facts_.end() ? found->second.varies : primitive.kind != Kind::kConstant;
}

const Step& Steps::Of(const Primitive& primitive) {
  if (const auto found = steps_.find(&primitive); found != steps_.end()) return found->second;
  return steps_[&primitive] = Make(primitive);
}

bool Steps::IsLive(const Term& term) const {
  return IsFloat(term.dtype()) && Varies(SourceOf(term));
}

Doubt Steps::DoubtOf(const Term& term) const {
  const auto found = facts_.find(&SourceOf(term));
  return found == facts_.end() ? Doubt() : found->second.doubt;
}

// What another node made is a tensor that all its readers share.
Doubt Steps::DoubtWithin(const Primitive& reader, const Term& term) const {
  return SourceOf(term).site == reader.site ? DoubtOf(term) : Doubt();
}

// A map uses an element once, unless a view repeats it.
Operand Steps::OperandOfMap(const Term& term) const {
  const Doubt doubt = term.primitive().kind == Kind::kView ? DoubtOf(term) : Doubt();
  return std::isfinite(doubt.absolute) ? Operand{term, IsLive(term), doubt} : Operand{term};
}

// The maps that make `last` of one live value, in order, as x * Sigmoid(x) is made. Or else none.
std::vector<const Primitive*> Steps::MapsOfOneValue(const Primitive& last) const {
  std::vector<const Primitive*> maps;
  std::map<uint64_t, const Primitive*> frontier = {{last.serial, &last}};
  do {
    const Primitive* map = frontier.rbegin()->second;
    if (map->kind != Kind::kMap || !IsFollowed(*map) || maps.size() == kMostChainedMaps) return {};
    frontier.erase(map->serial);
    maps.insert(maps.begin(), map);
    for (const Term& input : map->inputs) {
      if (IsLive(input)) frontier[input.primitive().serial] = &input.primitive();
    }
  } while (frontier.size() > 1);
  return maps;
}

// One step for maps that are in order. Its result is that of the last.
Step Steps::Chain(const std::vector<const Primitive*>& maps) const {
  Step step{Step::Kind::kMap};
  std::vector<Operation>& operations = step.code.operations;
  std::map<const Primitive*, int> values;
  for (const Primitive* map : maps) {
    const MapCode& code = index_.CodeOf(*map);
    std::vector<int> positions;
    for (Operation operation : code.operations) {
      const int next = static_cast<int>(operations.size());
      if (operation.kind == Operation::Kind::kInput) {
        const Term& input = map->inputs[operation.operands[0]];
        const auto [value, is_new] = values.try_emplace(&input.primitive(), next);
        positions.push_back(value->second);
        if (!is_new) continue;
        operation.operands[0] = static_cast<int>(step.operands.size());
        step.operands.push_back(OperandOfMap(input));
      } else {
        for (int& at : std::span(operation.operands).first(operation.arity)) at = positions[at];
        positions.push_back(next);
      }
      operations.push_back(operation);
    }
    step.code.result = values[map] = positions[code.result];
  }
  return step;
}

Step Steps::OfMap(const Primitive& map) const {
  Step step = Chain({&map});
  const Curvature curvature = CurvatureOf(step);
  if (curvature.bends && step.CountLive() > 1) {
    if (const std::vector<const Primitive*> maps = MapsOfOneValue(map); !maps.empty()) {
      step = Chain(maps);
    } else if (curvature.multiplies) {
      return {};
    }
  }
  step.bends = curvature.bends;
  return step.CountLive() == 0 || step.CountLive() > kMostLiveOperands ? Step() : step;
}

Step Steps::Make(const Primitive& primitive) const {
  if (!Varies(primitive) || !IsFollowed(primitive)) return {};
  if (primitive.kind == Kind::kMap) return OfMap(primitive);
  Step step;
  for (const Term& input : primitive.inputs)
    step.operands.push_back({input, IsLive(input), DoubtWithin(primitive, input)});
  if (primitive.kind == Kind::kReshape) step.kind = Step::Kind::kReshape;
  if (primitive.kind == Kind::kAssemble) step.kind = Step::Kind::kJoin;
  const auto is_vague = [](const Operand& it) { return !std::isfinite(it.doubt.absolute); };
  if (step.CountLive() != 1 || std::ranges::any_of(step.operands, is_vague)) return step;
  if (primitive.kind == Kind::kReduce && primitive.reduction == ops::Reduction::kSum)
    step.kind = Step::Kind::kSum;
  if (primitive.kind == Kind::kContract && IsMatrixProduct(primitive) &&
      std::ranges::any_of(primitive.inputs, &Term::IsConstant))
    step.kind = Step::Kind::kProduct;
  return step;
}

}  // namespace einloom::ranges::linear
