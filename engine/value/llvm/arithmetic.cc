#include "engine/value/llvm/arithmetic.h"

#include <llvm/IR/Module.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "engine/value/elementary.h"
#include "engine/value/llvm/dot.h"
#include "engine/value/numbers.h"

namespace einloom::value::internal {
namespace {

using llvm::CmpInst;
using llvm::Instruction;
namespace intrinsic = llvm::Intrinsic;

// A float or an unsigned integer, of any number of lanes, whose operators emit instructions.
struct Wire {
  llvm::IRBuilderBase* builder;
  llvm::Value* value;

  Wire With(llvm::Value* other) const { return {builder, other}; }
  bool IsFloat() const { return value->getType()->isFPOrFPVectorTy(); }
  llvm::Type* Holding(llvm::Type* lane) const { return value->getType()->getWithNewType(lane); }

  static llvm::Value* Lift(Wire other) { return other.value; }
  llvm::Value* Lift(std::floating_point auto number) const {
    return llvm::ConstantFP::get(value->getType(), number);
  }
  llvm::Value* Lift(std::integral auto number) const {
    return llvm::ConstantInt::get(value->getType(), number);
  }

  Wire Binary(Instruction::BinaryOps real, Instruction::BinaryOps whole, auto other) const {
    return With(builder->CreateBinOp(IsFloat() ? real : whole, value, Lift(other)));
  }
  Wire Compare(CmpInst::Predicate real, CmpInst::Predicate whole, auto other) const {
    return With(builder->CreateCmp(IsFloat() ? real : whole, value, Lift(other)));
  }
  Wire Call(intrinsic::ID id, auto... others) const {
    return With(builder->CreateIntrinsic(id, {value->getType()}, {value, Lift(others)...}));
  }

  Wire operator+(auto b) const { return Binary(Instruction::FAdd, Instruction::Add, b); }
  Wire operator-(auto b) const { return Binary(Instruction::FSub, Instruction::Sub, b); }
  Wire operator*(auto b) const { return Binary(Instruction::FMul, Instruction::Mul, b); }
  Wire operator/(auto b) const { return Binary(Instruction::FDiv, Instruction::UDiv, b); }
  Wire operator&(auto b) const { return With(builder->CreateAnd(value, Lift(b))); }
  Wire operator|(auto b) const { return With(builder->CreateOr(value, Lift(b))); }
  Wire operator<<(auto b) const { return With(builder->CreateShl(value, Lift(b))); }
  Wire operator>>(auto b) const { return With(builder->CreateLShr(value, Lift(b))); }
  Wire operator<(auto b) const { return Compare(CmpInst::FCMP_OLT, CmpInst::ICMP_ULT, b); }
  Wire operator>(auto b) const { return Compare(CmpInst::FCMP_OGT, CmpInst::ICMP_UGT, b); }
  Wire operator==(auto b) const { return Compare(CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, b); }
};

Wire Like(Wire model, auto number) { return model.With(model.Lift(number)); }
Wire MulAdd(Wire a, Wire b, Wire c) { return a.Call(intrinsic::fma, b, c); }
Wire Magnitude(Wire x) { return x.Call(intrinsic::fabs); }
Wire WithSign(Wire x, Wire sign) { return x.Call(intrinsic::copysign, sign); }
Wire Choose(Wire condition, Wire a, Wire b) {
  return a.With(a.builder->CreateSelect(condition.value, a.value, b.value));
}
Wire Resized(Wire x, int bits) {
  return x.With(x.builder->CreateZExtOrTrunc(x.value, x.Holding(x.builder->getIntNTy(bits))));
}
Wire BitsOf(Wire x) {
  return x.With(x.builder->CreateBitCast(
      x.value, x.Holding(x.builder->getIntNTy(x.value->getType()->getScalarSizeInBits()))));
}
Wire FloatOf(Wire x) {
  const bool single = x.value->getType()->getScalarSizeInBits() == 32;
  return x.With(x.builder->CreateBitCast(
      x.value, x.Holding(single ? x.builder->getFloatTy() : x.builder->getDoubleTy())));
}

Wire WidenHalf(Wire half, DType dtype) {
  const Wire bits = Resized(half, 32);
  if (dtype == DType::kBFloat16) return FloatOf(bits << 16);
  const Wire size = bits & 0x7fff;
  const Wire normal = (size << 13) + (112 << 23);
  // Subtracting the least normal number normalises a subnormal one.
  const Wire subnormal = BitsOf(FloatOf(normal + (1 << 23)) - 0x1p-14);
  const Wire wide =
      Choose(size < 0x400, subnormal, Choose(size < 0x7c00, normal, normal | 0x7f800000));
  return FloatOf(wide | ((bits & 0x8000) << 16));
}

// Rounding an inexact result to an odd float keeps a second rounding, to 16 bits, correct.
Wire RoundToOddFloat(Wire x) {
  const Wire near = x.With(x.builder->CreateFPTrunc(x.value, x.Holding(x.builder->getFloatTy())));
  const Wire back = Magnitude(x.With(x.builder->CreateFPExt(near.value, x.value->getType())));
  const Wire bits = BitsOf(near);
  return FloatOf(
      Choose(back > Magnitude(x), (bits - 1) | 1, Choose(back < Magnitude(x), bits | 1, bits)));
}

Wire NarrowToHalf(Wire x, DType dtype) {
  const Wire size = BitsOf(x) & 0x7fffffff;
  const bool brain = dtype == DType::kBFloat16;
  const int dropped = brain ? 16 : 13;
  Wire narrow = (size + ((1 << (dropped - 1)) - 1) + ((size >> dropped) & 1)) >> dropped;
  if (!brain) {
    // Beside 0.5, a float has the spacing of the subnormal halves.
    narrow = Choose(size < (113 << 23), BitsOf(FloatOf(size) + 0.5) - 0x3f000000,
                    (narrow - (112 << 10)).Call(intrinsic::umin, 0x7c00));
  }
  narrow = Choose(size > 0x7f800000, Like(narrow, brain ? 0x7fc0 : 0x7e00), narrow);
  return Resized(narrow | ((BitsOf(x) >> 16) & 0x8000), 16);
}

bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

Wire Convert(Wire x, DType from, DType to) {
  llvm::IRBuilderBase& builder = *x.builder;
  if (IsHalf(from)) return Convert(WidenHalf(x, from), DType::kFloat32, to);
  if (IsHalf(to)) {
    return NarrowToHalf(
        from == DType::kFloat32 ? x : RoundToOddFloat(Convert(x, from, DType::kFloat64)), to);
  }
  if (to == DType::kBool) {
    return x.Compare(CmpInst::FCMP_UNE, CmpInst::ICMP_NE,
                     x.With(llvm::Constant::getNullValue(x.value->getType())));
  }
  llvm::Type* type = x.Holding(LlvmType(builder.getContext(), {to}));
  if (x.IsFloat() && KindOf(to) == DTypeKind::kInteger && ElementSize(to) <= 2) {
    // LLVM would saturate one lane at a time.
    const int bits = 8 * static_cast<int>(ElementSize(to));
    const double low = IsSignedInteger(to) ? -(1 << (bits - 1)) : 0;
    const double high = low + (1 << bits) - 1;
    if (IsSignedInteger(to))
      x = Choose(x == x, x, Like(x, 0.0));  // NOLINT(misc-redundant-expression)
    x = Choose(x > low, x, Like(x, low));
    x = Choose(x < high, x, Like(x, high));
    return Resized(x.With(builder.CreateFPToSI(x.value, x.Holding(builder.getInt32Ty()))), bits);
  }
  if (x.IsFloat() && KindOf(to) == DTypeKind::kInteger) {
    return x.With(
        builder.CreateIntrinsic(IsSignedInteger(to) ? intrinsic::fptosi_sat : intrinsic::fptoui_sat,
                                {type, x.value->getType()}, {x.value}));
  }
  return x.With(builder.CreateCast(
      llvm::CastInst::getCastOpcode(x.value, IsSignedInteger(from), type, IsSignedInteger(to)),
      x.value, type));
}

// Calls the C library for each lane. As a built-in, LLVM would fold it with other rounding.
Wire CallLibrary(Op op, Wire a, std::span<llvm::Value* const> in) {
  llvm::IRBuilderBase& builder = *a.builder;
  llvm::Type* lane_type = a.value->getType()->getScalarType();
  const std::string name =
      std::string(op == Op::kRem ? "fmod" : OpName(op)) + (lane_type->isFloatTy() ? "f" : "");
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(lane_type, std::vector(in.size(), lane_type), false));
  const auto call = [&](llvm::ArrayRef<llvm::Value*> arguments) {
    llvm::CallInst* result = builder.CreateCall(callee, arguments);
    for (const auto attribute :
         {llvm::Attribute::NoBuiltin, llvm::Attribute::NoUnwind, llvm::Attribute::WillReturn})
      result->addFnAttr(attribute);
    result->setDoesNotAccessMemory();
    return result;
  };
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(a.value->getType());
  if (vector == nullptr) return a.With(call({in.data(), in.size()}));
  for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
    std::vector<llvm::Value*> arguments;
    for (llvm::Value* operand : in)
      arguments.push_back(builder.CreateExtractElement(operand, lane));
    a.value = builder.CreateInsertElement(a.value, call(arguments), lane);
  }
  return a;
}

template <typename Real>
Wire OnFloats(Op op, Wire a, Wire b, std::span<llvm::Value* const> in) {
  using Elementary = elementary::Functions<Real, Wire>;
  const auto compare = [&](CmpInst::Predicate test, Wire other) {
    return a.Compare(test, test, other);
  };
  // clang-format off
  switch (op) {
    case Op::kDiv: return a / b;
    case Op::kMin: return Choose(compare(CmpInst::FCMP_UNO, a), a, Choose(a < b, a, b));
    case Op::kMax: return Choose(compare(CmpInst::FCMP_UNO, a), a, Choose(a > b, a, b));
    case Op::kLess: return a < b;
    case Op::kLessEqual: return compare(CmpInst::FCMP_OLE, b);
    case Op::kNeg: return a.With(a.builder->CreateFNeg(a.value));
    case Op::kAbs: return Magnitude(a);
    case Op::kSqrt: return a.Call(intrinsic::sqrt);
    case Op::kExp: return Elementary::Exp(a);
    case Op::kLog: return Elementary::Log(a);
    case Op::kTanh: return Elementary::Tanh(a);
    case Op::kErf: return Elementary::Erf(a);
    case Op::kFloor: return a.Call(intrinsic::floor);
    case Op::kCeil: return a.Call(intrinsic::ceil);
    case Op::kRound: return a.Call(intrinsic::nearbyint);
    case Op::kFma: return MulAdd(a, b, a.With(in[2]));
    default: return CallLibrary(op, a, in);
  }
  // clang-format on
}

// The CPU would trap on a divisor of 0, and on the least integer over -1.
Wire Divide(Op op, bool is_signed, Wire a, Wire b) {
  llvm::IRBuilderBase& builder = *a.builder;
  const Wire by_minus_one = b == b.With(llvm::Constant::getAllOnesValue(b.value->getType()));
  llvm::Value* safe = Choose(is_signed ? (b == 0) | by_minus_one : b == 0, Like(b, 1), b).value;
  if (op == Op::kRem)
    return a.With(is_signed ? builder.CreateSRem(a.value, safe)
                            : builder.CreateURem(a.value, safe));
  const Wire quotient =
      is_signed ? Choose(by_minus_one, Like(a, 0) - a, a.With(builder.CreateSDiv(a.value, safe)))
                : a / a.With(safe);
  return Choose(b == 0, Like(a, 0), quotient);
}

Wire OnIntegers(Op op, bool is_signed, Wire a, Wire b, std::span<llvm::Value* const> in) {
  llvm::IRBuilderBase& builder = *a.builder;
  const unsigned width = a.value->getType()->getScalarSizeInBits();
  const auto compare = [&](CmpInst::Predicate test) {
    return a.Compare(test, is_signed ? CmpInst::getSignedPredicate(test) : test, b);
  };
  // clang-format off
  switch (op) {
    case Op::kDiv: case Op::kRem: return Divide(op, is_signed, a, b);
    case Op::kFma: return a * b + a.With(in[2]);
    case Op::kDotShorts: case Op::kDotBytes: case Op::kDotSmallBytes:
      return a.With(EmitDot(builder, op, a.value, b.value, in[2]));
    case Op::kMin: return a.Call(is_signed ? intrinsic::smin : intrinsic::umin, b);
    case Op::kMax: return a.Call(is_signed ? intrinsic::smax : intrinsic::umax, b);
    case Op::kAnd: return a & b;
    case Op::kOr: return a | b;
    case Op::kXor: return a.With(builder.CreateXor(a.value, b.value));
    case Op::kShiftLeft: return Choose(b < width, a << b, Like(a, 0));
    case Op::kShiftRight:
      if (!is_signed) return Choose(b < width, a >> b, Like(a, 0));
      return a.With(builder.CreateAShr(a.value, b.Call(intrinsic::umin, width - 1).value));
    case Op::kLess: return compare(CmpInst::ICMP_ULT);
    case Op::kLessEqual: return compare(CmpInst::ICMP_ULE);
    case Op::kNeg: return Like(a, 0) - a;
    case Op::kNot: return a.With(builder.CreateNot(a.value));
    case Op::kAbs: return is_signed ? a.Call(intrinsic::abs, a.With(builder.getFalse())) : a;
    default: throw Error(ErrorCode::kInternal, "value: a float operation was given integers");
  }
  // clang-format on
}

}  // namespace

llvm::Type* LlvmType(llvm::LLVMContext& context, Type type) {
  llvm::Type* lane =
      llvm::Type::getIntNTy(context, type.dtype == DType::kBool ? 1 : 8 * ElementSize(type.dtype));
  if (type.dtype == DType::kFloat32) lane = llvm::Type::getFloatTy(context);
  if (type.dtype == DType::kFloat64) lane = llvm::Type::getDoubleTy(context);
  return type.lanes == 1 ? lane : llvm::FixedVectorType::get(lane, type.lanes);
}

llvm::Constant* LlvmConstant(llvm::LLVMContext& context, Type type,
                             std::span<const uint64_t> lanes) {
  llvm::Type* lane_type = LlvmType(context, {type.dtype});
  std::vector<llvm::Constant*> constants;
  for (int lane = 0; lane < type.lanes; ++lane) {
    const llvm::APInt bits =
        llvm::APInt(64, lanes[lane % lanes.size()]).trunc(lane_type->getScalarSizeInBits());
    constants.push_back(
        llvm::ConstantExpr::getBitCast(llvm::ConstantInt::get(context, bits), lane_type));
  }
  return type.lanes == 1 ? constants[0] : llvm::ConstantVector::get(constants);
}

llvm::Value* EmitOperation(llvm::IRBuilderBase& builder, Op op, DType operand, Type result,
                           std::span<llvm::Value* const> in) {
  const Wire a{&builder, in[0]};
  const Wire b{&builder, in[in.size() > 1 ? 1 : 0]};
  // clang-format off
  switch (op) {
    case Op::kAdd: return (a + b).value;
    case Op::kSub: return (a - b).value;
    case Op::kMul: return (a * b).value;
    case Op::kEqual: return (a == b).value;
    case Op::kNotEqual: return a.Compare(CmpInst::FCMP_UNE, CmpInst::ICMP_NE, b).value;
    case Op::kSelect: return builder.CreateSelect(in[0], in[1], in[2]);
    case Op::kCast: return Convert(a, operand, result.dtype).value;
    case Op::kBitCast: return builder.CreateBitCast(in[0], LlvmType(builder.getContext(), result));
    default: break;
  }
  // clang-format on
  if (operand == DType::kFloat32) return OnFloats<float>(op, a, b, in).value;
  if (operand == DType::kFloat64) return OnFloats<double>(op, a, b, in).value;
  return OnIntegers(op, IsSignedInteger(operand), a, b, in).value;
}

llvm::Value* EmitShuffle(llvm::IRBuilderBase& builder, llvm::Value* first, llvm::Value* second,
                         std::span<const uint64_t> picks) {
  const auto as_vector = [&](llvm::Value* value) {
    return value->getType()->isVectorTy() ? value : builder.CreateVectorSplat(1, value);
  };
  llvm::Value* result = builder.CreateShuffleVector(as_vector(first), as_vector(second),
                                                    std::vector<int>(picks.begin(), picks.end()));
  return picks.size() == 1 ? builder.CreateExtractElement(result, uint64_t{0}) : result;
}

}  // namespace einloom::value::internal
