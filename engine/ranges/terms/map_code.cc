#include "engine/ranges/terms/map_code.h"

#include <cmath>

#include "engine/core/error.h"
#include "engine/value/fold.h"
#include "engine/value/ir/ir.h"
#include "engine/value/kernel.h"

namespace einloom::ranges {
namespace {

namespace ir = value::ir;
using Kind = Operation::Kind;

// Runtimes compute Sigmoid by a rational function whose error is absolute, so that it reaches 0
// long before 1 / (1 + exp(-x)) does. In multiples of Format::unit.
constexpr double kSigmoidError = 4;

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
      : function_(Emitted(map)), positions_(function_.instructions.size(), -1) {}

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
    if (apply.op != Op::kFma) return Add(apply);
    const auto [a, b, c] = apply.operands;
    const int product = Add({Kind::kApply, Op::kMul, apply.dtype, apply.from, 2, {a, b}});
    return Add({Kind::kApply, Op::kAdd, apply.dtype, apply.from, 2, {product, c}});
  }

  const ir::Function function_;
  std::vector<int> positions_;
  MapCode code_;
};

}  // namespace

MapCode CodeOf(const ops::Primitive& map) {
  const auto is_complex = [](const ops::Term& input) { return IsComplex(input.dtype()); };
  if (IsComplex(map.dtype) || std::ranges::any_of(map.inputs, is_complex))
    return {{{.dtype = map.dtype, .literal = Anything(map.dtype)}}};
  MapCode code = Reader(map).Read();
  if (map.site && map.site->op_type == "Sigmoid" && code.operations[code.result].Is(Op::kDiv)) {
    code.operations.push_back(
        {.kind = Kind::kApproximate, .dtype = map.dtype, .arity = 1, .operands = {code.result}});
    code.result = static_cast<int>(code.operations.size()) - 1;
  }
  return code;
}

Interval Perform(const Operation& operation, const std::array<Interval, 3>& operands, bool same) {
  if (operation.kind == Kind::kApply) {
    const std::span<const Interval> used(operands.data(), operation.arity);
    return same ? ApplyToSame(operation.op, operation.dtype, operation.from, used)
                : Apply(operation.op, operation.dtype, operation.from, used);
  }
  Interval result = operands[0];
  if (result.HasNumbers()) {
    const double error = kSigmoidError * FormatOf(operation.dtype).unit;
    result.lo = std::max(RoundDown(result.lo - error, operation.dtype), 0.0);
    result.hi = std::min(RoundUp(result.hi + error, operation.dtype), 1.0);
  }
  return result;
}

}  // namespace einloom::ranges
