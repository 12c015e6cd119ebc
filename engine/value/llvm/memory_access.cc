#include "engine/value/llvm/memory_access.h"

#include <llvm/IR/InlineAsm.h>

#include <array>
#include <vector>

#include "engine/value/llvm/arithmetic.h"

namespace einloom::value::internal {
namespace {

// How an access is made: plainly if `mask` is null, and lane by lane if `pointer` is a vector.
struct Route {
  llvm::Type* type;
  llvm::Value* pointer;
  llvm::Value* mask;
  llvm::Align align;

  bool IsScattered() const { return pointer->getType()->isVectorTy(); }
};

Route RouteOf(llvm::IRBuilderBase& builder, const LaneAddresses& at) {
  const int lanes = at.type.lanes;
  llvm::Type* element = StoredType(builder, at.type.dtype);
  llvm::Type* vector = llvm::FixedVectorType::get(element, lanes);
  const llvm::Align align(ElementSize(at.type.dtype));
  const bool contiguous = lanes == 1 || at.stride == 1;
  if (contiguous && at.count == builder.getInt64(lanes)) {
    return {lanes == 1 ? element : vector, builder.CreateInBoundsGEP(element, at.array, at.offset),
            nullptr, align};
  }
  std::vector<llvm::Constant*> numbers;
  std::vector<llvm::Constant*> offsets;
  for (int lane = 0; lane < lanes; ++lane) {
    numbers.push_back(builder.getInt32(lane));
    offsets.push_back(builder.getInt64(lane * static_cast<uint64_t>(at.stride)));
  }
  llvm::Value* count =
      builder.CreateVectorSplat(lanes, builder.CreateTrunc(at.count, builder.getInt32Ty()));
  llvm::Value* pointer = builder.CreateGEP(element, at.array, at.offset);
  if (!contiguous)
    pointer = builder.CreateGEP(element, pointer, llvm::ConstantVector::get(offsets));
  return {vector, pointer, builder.CreateICmpSLT(llvm::ConstantVector::get(numbers), count), align};
}

// What the lanes that are off read as. LLVM 19's back end can make garbage of an "and" between a
// splat and integers that it knows to be zero in all lanes but one, so those zeros are hidden.
llvm::Value* ZerosFor(llvm::IRBuilderBase& builder, const Route& route) {
  auto* type = llvm::cast<llvm::FixedVectorType>(route.type);
  if (type->isFPOrFPVectorTy() || type->getNumElements() == 1) {
    return llvm::Constant::getNullValue(type);
  }
  auto* identity = llvm::FunctionType::get(builder.getInt32Ty(), {builder.getInt32Ty()}, false);
  llvm::CallInst* zero =
      builder.CreateCall(llvm::InlineAsm::get(identity, "", "=r,0", false), {builder.getInt32(0)});
  zero->setDoesNotAccessMemory();
  zero->setDoesNotThrow();
  zero->addFnAttr(llvm::Attribute::WillReturn);
  return builder.CreateVectorSplat(type->getNumElements(),
                                   builder.CreateZExtOrTrunc(zero, type->getElementType()));
}

// Two plain loads, from the first lane on and up to the last, are much quicker than a gather.
llvm::Value* LoadEveryOther(llvm::IRBuilderBase& builder, const LaneAddresses& at,
                            const Route& route) {
  const int lanes = at.type.lanes;
  llvm::Type* element = route.type->getScalarType();
  llvm::Value* first = builder.CreateInBoundsGEP(element, at.array, at.offset);
  llvm::Value* low = builder.CreateAlignedLoad(route.type, first, route.align);
  llvm::Value* high = builder.CreateAlignedLoad(
      route.type, builder.CreateConstInBoundsGEP1_64(element, first, lanes - 1), route.align);
  std::vector<int> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = 2 * lane + (2 * lane < lanes ? 0 : 1);
  return builder.CreateShuffleVector(low, high, picks);
}

// Masks are slow, but for loads of wide neighbours. So where only running tells the count, a whole
// vector takes a path of its own. `access` returns what it has loaded, or null.
template <typename Access>
llvm::Value* WholeOrPart(llvm::IRBuilderBase& builder, const LaneAddresses& at,
                         const Access& access) {
  if (llvm::isa<llvm::Constant>(at.count) || at.type.lanes == 1) return access(at);
  llvm::Function* function = builder.GetInsertBlock()->getParent();
  const auto block = [&] { return llvm::BasicBlock::Create(builder.getContext(), "", function); };
  LaneAddresses whole = at;
  whole.count = builder.getInt64(at.type.lanes);
  const std::array paths = {block(), block()};
  llvm::BasicBlock* after = block();
  builder.CreateCondBr(builder.CreateICmpEQ(at.count, whole.count), paths[0], paths[1]);
  std::array<llvm::Value*, 2> loaded = {};
  for (size_t path = 0; path < paths.size(); ++path) {
    builder.SetInsertPoint(paths[path]);
    loaded[path] = access(path == 0 ? whole : at);
    builder.CreateBr(after);
  }
  builder.SetInsertPoint(after);
  if (loaded[0] == nullptr) return nullptr;
  llvm::PHINode* either = builder.CreatePHI(loaded[0]->getType(), paths.size());
  for (size_t path = 0; path < paths.size(); ++path) either->addIncoming(loaded[path], paths[path]);
  return either;
}

llvm::Value* Load(llvm::IRBuilderBase& builder, const LaneAddresses& at) {
  const Route route = RouteOf(builder, at);
  llvm::Value* value = nullptr;
  if (route.mask == nullptr) {
    value = builder.CreateAlignedLoad(route.type, route.pointer, route.align);
  } else if (route.IsScattered() && at.stride == 2 && at.count == builder.getInt64(at.type.lanes)) {
    value = LoadEveryOther(builder, at, route);
  } else if (route.IsScattered()) {
    value = builder.CreateMaskedGather(route.type, route.pointer, route.align, route.mask,
                                       ZerosFor(builder, route));
  } else {
    value = builder.CreateMaskedLoad(route.type, route.pointer, route.align, route.mask,
                                     ZerosFor(builder, route));
    if (at.type.lanes == 1) value = builder.CreateExtractElement(value, uint64_t{0});
  }
  return at.type.dtype == DType::kBool ? builder.CreateIsNotNull(value) : value;
}

void Store(llvm::IRBuilderBase& builder, const LaneAddresses& at, llvm::Value* value) {
  const Route route = RouteOf(builder, at);
  if (at.type.dtype == DType::kBool)
    value = builder.CreateZExt(value, value->getType()->getWithNewBitWidth(8));
  if (route.mask == nullptr) {
    builder.CreateAlignedStore(value, route.pointer, route.align);
  } else if (route.IsScattered()) {
    builder.CreateMaskedScatter(value, route.pointer, route.align, route.mask);
  } else {
    if (at.type.lanes == 1) value = builder.CreateVectorSplat(1, value);
    builder.CreateMaskedStore(value, route.pointer, route.align, route.mask);
  }
}

}  // namespace

llvm::Type* StoredType(llvm::IRBuilderBase& builder, DType dtype) {
  return dtype == DType::kBool ? builder.getInt8Ty() : LlvmType(builder.getContext(), {dtype});
}

llvm::Value* EmitLoad(llvm::IRBuilderBase& builder, const LaneAddresses& at) {
  if (at.stride == 1 && ElementSize(at.type.dtype) >= 4) return Load(builder, at);
  return WholeOrPart(builder, at, [&](const LaneAddresses& part) { return Load(builder, part); });
}

void EmitStore(llvm::IRBuilderBase& builder, const LaneAddresses& at, llvm::Value* value) {
  WholeOrPart(builder, at, [&](const LaneAddresses& part) -> llvm::Value* {
    Store(builder, part, value);
    return nullptr;
  });
}

void EmitPrefetch(llvm::IRBuilderBase& builder, const LaneAddresses& at) {
  llvm::Value* address = builder.CreateGEP(StoredType(builder, at.type.dtype), at.array, at.offset);
  // To be read, into the second-level cache, as data.
  builder.CreateIntrinsic(llvm::Intrinsic::prefetch, {address->getType()},
                          {address, builder.getInt32(0), builder.getInt32(2), builder.getInt32(1)});
}

void EmitFill(llvm::IRBuilderBase& builder, llvm::Value* array, llvm::Value* source, DType dtype,
              int64_t count) {
  const llvm::Align align(ElementSize(dtype));
  if (source == nullptr) {
    builder.CreateMemSet(array, builder.getInt8(0), count * align.value(), align);
  } else {
    builder.CreateMemCpy(array, align, source, align, count * align.value());
  }
}

}  // namespace einloom::value::internal
