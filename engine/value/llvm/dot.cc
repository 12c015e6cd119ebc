// LLVM ends the process at an intrinsic that the CPU lacks, so each is guarded by its feature.
#include "engine/value/llvm/dot.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <array>

#include "engine/value/llvm/features.h"

namespace einloom::value::internal {
namespace {

namespace intrinsic = llvm::Intrinsic;

class Dot {
 public:
  Dot(llvm::IRBuilderBase& builder, Op op, llvm::Type* type)
      : builder_(builder),
        module_(*builder.GetInsertBlock()->getModule()),
        op_(op),
        lanes_(type->isVectorTy() ? llvm::cast<llvm::FixedVectorType>(type)->getNumElements() : 1) {
  }

  llvm::Value* Emit(llvm::Value* a, llvm::Value* b, llvm::Value* sum) {
    if (SuitsX86()) return OnX86(a, b, sum);
    if (lanes_ != 4 || !module_.getTargetTriple().starts_with("aarch64")) return Plain(a, b, sum);
    if (op_ == Op::kDotShorts) return ShortsOnNeon(a, b, sum);
    return Has("dotprod") ? BytesWithDotprod(a, b, sum) : BytesOnNeon(a, b, sum);
  }

 private:
  bool Has(std::string_view feature) const { return HasFeature(module_, feature); }

  llvm::Value* Parts(llvm::Value* words, unsigned bits) {
    return builder_.CreateBitCast(
        words, llvm::FixedVectorType::get(builder_.getIntNTy(bits), lanes_ * 32 / bits));
  }

  // The `bits` bits of each lane that lie `above` bits from its top.
  llvm::Value* Field(llvm::Value* lanes, unsigned above, unsigned bits, bool is_signed) {
    llvm::Value* top = builder_.CreateShl(lanes, above);
    const unsigned rest = lanes->getType()->getScalarSizeInBits() - bits;
    return is_signed ? builder_.CreateAShr(top, rest) : builder_.CreateLShr(top, rest);
  }

  llvm::Value* Plain(llvm::Value* a, llvm::Value* b, llvm::Value* sum) {
    const unsigned bits = op_ == Op::kDotShorts ? 16 : 8;
    for (unsigned above = 0; above < 32; above += bits) {
      llvm::Value* left = Field(a, above, bits, op_ == Op::kDotShorts);
      sum = builder_.CreateAdd(sum, builder_.CreateMul(left, Field(b, above, bits, true)));
    }
    return sum;
  }

  bool SuitsX86() const {
    if (!module_.getTargetTriple().starts_with("x86_64")) return false;
    if (op_ == Op::kDotBytes && !(Has("avx512vnni") && Has("avx512vl"))) return false;
    if (lanes_ == 4) return op_ == Op::kDotShorts || Has("ssse3");
    return (lanes_ == 8 && Has("avx2")) || (lanes_ == 16 && Has("avx512bw"));
  }

  llvm::Value* OnX86(llvm::Value* a, llvm::Value* b, llvm::Value* sum) {
    const auto call = [&](const std::array<intrinsic::ID, 3>& widths,
                          llvm::ArrayRef<llvm::Value*> in) {
      return builder_.CreateIntrinsic(widths[lanes_ / 8], {}, in);
    };
    if (op_ == Op::kDotBytes) {
      return call({intrinsic::x86_avx512_vpdpbusd_128, intrinsic::x86_avx512_vpdpbusd_256,
                   intrinsic::x86_avx512_vpdpbusd_512},
                  {sum, a, b});
    }
    llvm::Value* left = Parts(a, op_ == Op::kDotShorts ? 16 : 8);
    llvm::Value* right = Parts(b, op_ == Op::kDotShorts ? 16 : 8);
    if (op_ == Op::kDotSmallBytes) {
      left = call({intrinsic::x86_ssse3_pmadd_ub_sw_128, intrinsic::x86_avx2_pmadd_ub_sw,
                   intrinsic::x86_avx512_pmaddubs_w_512},
                  {left, right});
      right = llvm::ConstantInt::get(left->getType(), 1);
    }
    return builder_.CreateAdd(sum, call({intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                                         intrinsic::x86_avx512_pmaddw_d_512},
                                        {left, right}));
  }

  // A tile takes each operand apart once, which leaves two smlal for each sum.
  llvm::Value* ShortsOnNeon(llvm::Value* a, llvm::Value* b, llvm::Value* sum) {
    llvm::Type* shorts = sum->getType()->getWithNewBitWidth(16);
    for (const unsigned shift : {0, 16}) {
      llvm::Value* left = builder_.CreateTrunc(builder_.CreateLShr(a, shift), shorts);
      llvm::Value* right = builder_.CreateTrunc(builder_.CreateLShr(b, shift), shorts);
      sum = builder_.CreateAdd(sum, builder_.CreateIntrinsic(intrinsic::aarch64_neon_smull,
                                                             {sum->getType()}, {left, right}));
    }
    return sum;
  }

  llvm::Value* BytesWithDotprod(llvm::Value* a, llvm::Value* b, llvm::Value* sum) {
    llvm::Value* right = Parts(b, 8);
    const auto dot = [&](intrinsic::ID id, llvm::Value* onto, llvm::Value* left) {
      return builder_.CreateIntrinsic(id, {sum->getType(), right->getType()}, {onto, left, right});
    };
    if (Has("i8mm")) return dot(intrinsic::aarch64_neon_usdot, sum, Parts(a, 8));
    // sdot takes both with a sign, and a * b = (a - 128) * b - (-128 * b).
    llvm::Value* least = llvm::ConstantInt::get(right->getType(), 0x80);
    llvm::Value* excess =
        dot(intrinsic::aarch64_neon_sdot, llvm::Constant::getNullValue(sum->getType()), least);
    return dot(intrinsic::aarch64_neon_sdot, builder_.CreateSub(sum, excess),
               builder_.CreateXor(Parts(a, 8), least));
  }

  // A product of two bytes fits 16 bits, and so does a sum of two if they are small.
  llvm::Value* BytesOnNeon(llvm::Value* a, llvm::Value* b, llvm::Value* sum) {
    const auto products = [&](unsigned above) {
      // In whole words, since LLVM makes poor code for the halves of one that is broadcast.
      llvm::Value* left = builder_.CreateAnd(builder_.CreateLShr(a, 8 - above), 0x00ff00ff);
      return builder_.CreateMul(Parts(left, 16), Field(Parts(b, 16), above, 8, true));
    };
    const auto add_pairs = [&](llvm::Value* onto, llvm::Value* shorts) {
      return builder_.CreateAdd(
          onto, builder_.CreateIntrinsic(intrinsic::aarch64_neon_saddlp,
                                         {sum->getType(), shorts->getType()}, {shorts}));
    };
    llvm::Value* even = products(8);
    llvm::Value* odd = products(0);
    if (op_ == Op::kDotSmallBytes) return add_pairs(sum, builder_.CreateAdd(even, odd));
    return add_pairs(add_pairs(sum, even), odd);
  }

  llvm::IRBuilderBase& builder_;
  const llvm::Module& module_;
  Op op_;
  unsigned lanes_;
};

}  // namespace

llvm::Value* EmitDot(llvm::IRBuilderBase& builder, Op op, llvm::Value* a, llvm::Value* b,
                     llvm::Value* sum) {
  return Dot(builder, op, sum->getType()).Emit(a, b, sum);
}

}  // namespace einloom::value::internal
