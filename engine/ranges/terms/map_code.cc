#include "engine/ranges/terms/map_code.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "base/error.h"
#include "engine/value/fold.h"
#include "engine/value/ir/ir.h"
#include "engine/value/kernel.h"

namespace einloom::ranges {
namespace {

namespace ir = value::ir;
using Kind = Operation::Kind;

// ONNX Runtime computes Sigmoid and Tanh by rational functions, which pass 1. Sigmoid's error is
// absolute, so that it reaches 0 long before 1 / (1 + exp(-x)) does. These are in multiples of
// Format::unit, and were measured as 2.8 and 5.4.
constexpr double kSigmoidError = 4;
constexpr double kTanhError = 8;
// Its Tanh loses digits where the result is subnormal: up to 103 times the least float.
constexpr double kTanhUnderflow = 256;

// The function of a map that MapOf has made.
struct StatedCode {
  MapCode code;

  value::Scalar operator()(std::span<const value::Scalar> /*inputs*/) const {
    throw Error(ErrorCode::kInternal, "a map that only has bounds is run");
  }
};

Interval Loosened(Interval x, const Leeway& leeway, DType dtype) {
  if (!x.HasNumbers()) return x;
  const auto error = [&](double end) {
    return end == 0 ? (leeway.keeps_zero ? 0 : leeway.absolute)
                    : leeway.relative * std::abs(end) + leeway.absolute;
  };
  const Format& format = FormatOf(dtype);
  double lo = x.lo - error(x.lo);
  double hi = x.hi + error(x.hi);
  if (leeway.relative > 1) {
    lo = std::min(lo, x.hi - error(x.hi));
    hi = std::max(hi, x.lo + error(x.lo));
  }
  x.lo = std::min(x.lo, RoundDown(std::max({lo, leeway.least, format.least}), dtype) + 0.0);
  x.hi = std::max(x.hi, RoundUp(std::min({hi, leeway.most, format.most}), dtype) + 0.0);
  return x;
}

bool FitsInteger(const Interval& x, DType dtype) {
  const Format& format = FormatOf(dtype);
  return x.IsFinite() && std::trunc(x.lo) >= format.least && std::trunc(x.hi) < format.most + 1;
}

ir::Function Emitted(const ops::Primitive& map) {
  std::vector<value::Parameter> parameters;
  parameters.reserve(map.inputs.size() + 1);
  for (const ops::Term& input : map.inputs) parameters.push_back({"in", input.dtype(), {1}});
  parameters.push_back({"out", map.dtype, {1}});
  const auto definition = [&](const std::vector<value::Value>& arrays) {
    std::vector<value::Scalar> inputs;
    inputs.reserve(map.inputs.size());
    for (size_t i = 0; i < map.inputs.size(); ++i) inputs.push_back(arrays[i](0));
    arrays.back()(0) = map.map(inputs);
  };
  return value::Emit(definition, parameters, {.checked = false}).module().functions[0];
}

Interval LiteralOf(const value::internal::Datum& datum) {
  const auto wide = value::internal::Fold(Op::kCast, {DType::kFloat64}, {&datum, 1});
  const auto number = value::internal::FromBits<double>(wide ? wide->bits : 0);
  if (KindOf(datum.type.dtype) == DTypeKind::kInteger && std::abs(number) >= 0x1p53) {
    return Meet({std::nextafter(number, -kInfinity), std::nextafter(number, kInfinity)},
                AnyNumber(datum.type.dtype));
  }
  return Point(number);
}

bool IsWiderFloat(DType to, DType from) {
  return KindOf(from) == DTypeKind::kFloat && KindOf(to) == DTypeKind::kFloat &&
         ElementSize(to) > ElementSize(from);
}

class Reader {
 public:
  explicit Reader(const ops::Primitive& map)
      : function_(Emitted(map)),
        op_type_(map.site ? map.site->op_type : std::string()),
        positions_(function_.instructions.size(), -1) {}

  MapCode Read() && {
    for (const ir::Id id : function_.body) {
      const ir::Instruction& instruction = function_[id];
      if (instruction.kind == ir::Kind::kLoad) {
        const auto input = static_cast<int>(function_[instruction.operands[0]].number);
        positions_[id] =
            Add({.kind = Kind::kInput, .dtype = instruction.type.dtype, .operands = {input}});
      } else if (instruction.kind == ir::Kind::kApply) {
        positions_[id] = ReadApply(instruction);
      } else if (instruction.kind == ir::Kind::kStore) {
        code_.result = PositionOf(instruction.operands[3]);
      } else {
        throw Error(ErrorCode::kInternal, "a map does more than to compute one element");
      }
    }
    return std::move(code_);
  }

 private:
  int Add(const Operation& operation) {
    code_.operations.push_back(operation);
    return static_cast<int>(code_.operations.size()) - 1;
  }

  int PositionOf(ir::Id id) {
    if (positions_[id] < 0) {
      positions_[id] =
          Add({.dtype = function_[id].type.dtype, .literal = LiteralOf(function_.DatumOf(id))});
    }
    return positions_[id];
  }

  int ReadApply(const ir::Instruction& instruction) {
    Operation apply{Kind::kApply, instruction.op, instruction.type.dtype,
                    function_[instruction.operands.back()].type.dtype};
    for (const ir::Id operand : instruction.operands)
      apply.operands[apply.arity++] = PositionOf(operand);
    if (apply.op == Op::kCast && IsWiderFloat(apply.dtype, apply.from)) return apply.operands[0];
    // Only the quantising operators promise to saturate.
    apply.wraps = apply.op == Op::kCast && KindOf(apply.from) == DTypeKind::kFloat &&
                  KindOf(apply.dtype) == DTypeKind::kInteger && !op_type_.starts_with("QLinear") &&
                  !op_type_.ends_with("QuantizeLinear");
    if (const std::optional<Leeway> leeway = LeewayOf(apply)) {
      return Add({Kind::kLoosen, {}, apply.dtype, apply.dtype, 1, {Add(apply)}, {}, *leeway});
    }
    if (apply.op != Op::kFma) return Add(apply);
    const auto [a, b, c] = apply.operands;
    const int product = Add({Kind::kApply, Op::kMul, apply.dtype, apply.from, 2, {a, b}});
    return Add({Kind::kApply, Op::kAdd, apply.dtype, apply.from, 2, {product, c}});
  }

  // Whether it is 1 / (1 + exp(x)).
  bool IsSigmoid(const Operation& apply) const {
    const auto operand = [&](const Operation& of, int i) -> const Operation& {
      return code_.operations[of.operands[i]];
    };
    if (!apply.Is(Op::kDiv) || operand(apply, 0).literal != Point(1)) return false;
    const Operation& sum = operand(apply, 1);
    return sum.Is(Op::kAdd) && (operand(sum, 0).Is(Op::kExp) || operand(sum, 1).Is(Op::kExp));
  }

  // Other operators use Tanh only on the way to some function that ONNX Runtime has by itself.
  std::optional<Leeway> LeewayOf(const Operation& apply) const {
    const Format& format = FormatOf(apply.dtype);
    const bool recurrent = op_type_ == "RNN" || op_type_ == "GRU" || op_type_ == "LSTM";
    if ((recurrent || op_type_ == "Sigmoid" || op_type_ == "Swish" || op_type_ == "SwiGLU" ||
         op_type_ == "CausalConvWithState") &&
        IsSigmoid(apply))
      return Leeway{.absolute = kSigmoidError * format.unit, .least = recurrent ? -kInfinity : 0};
    // The plain RNN takes 2 * Sigmoid(2 * x) - 1, which cancels near 0.
    if (apply.Is(Op::kTanh) && op_type_ == "RNN")
      return Leeway{kTanhError * format.unit, kTanhError * format.unit, true};
    if (apply.Is(Op::kTanh) &&
        (recurrent || op_type_ == "Tanh" || op_type_ == "Gelu" || op_type_ == "GeGLU" ||
         op_type_ == "Mish" || op_type_ == "Attention"))
      return Leeway{kTanhError * format.unit, kTanhUnderflow * format.tiny, true};
    return std::nullopt;
  }

  const ir::Function function_;
  const std::string op_type_;
  std::vector<int> positions_;
  MapCode code_;
};

}  // namespace

MapCode CodeOf(const ops::Primitive& map) {
  if (const auto* stated = map.map.target<StatedCode>()) return stated->code;
  const auto is_complex = [](const ops::Term& input) { return IsComplex(input.dtype()); };
  if (IsComplex(map.dtype) || std::ranges::any_of(map.inputs, is_complex))
    return {{{.dtype = map.dtype, .literal = Anything(map.dtype)}}};
  return Reader(map).Read();
}

ops::Term MapOf(MapCode code, DType dtype, const ops::Terms& inputs) {
  std::vector<Sizes> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &ops::Term::shape);
  ops::Primitive map{ops::Primitive::Kind::kMap, dtype, ops::BroadcastShapes(shapes)};
  if (ElementCount(map.shape) == 0) return ops::Full(dtype, map.shape, 0);
  for (const ops::Term& input : inputs) map.inputs.push_back(Broadcast(input, map.shape));
  map.map = StatedCode{std::move(code)};
  return Record(std::move(map));
}

Interval Perform(const Operation& operation, const std::array<Interval, 3>& operands, bool same) {
  if (operation.kind == Kind::kLoosen)
    return Loosened(operands[0], operation.leeway, operation.dtype);
  if (operation.kind == Kind::kBetween) return Join(operands[0], operands[1]);
  const std::span<const Interval> used(operands.data(), operation.arity);
  const Interval result = same ? ApplyToSame(operation.op, operation.dtype, operation.from, used)
                               : Apply(operation.op, operation.dtype, operation.from, used);
  if (operation.wraps && !FitsInteger(operands[0], operation.dtype))
    return AnyNumber(operation.dtype);
  // ONNX Runtime computes float16 nodes in float32, and mostly drops the casts between them.
  if (operation.op == Op::kCast && operation.dtype == DType::kFloat16) {
    const Interval wide = Apply(Op::kCast, DType::kFloat32, operation.from, used);
    return Join(result, {wide.lo, wide.hi});
  }
  return result;
}

}  // namespace einloom::ranges
