#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/TargetSelect.h>

#include "einloom/value_llvm.h"
#include "tests/engine/value/both_contexts.h"

namespace einloom::value {
namespace {

using ::testing::ElementsAre;

// Builds `int host(float* data, int number)`, which returns the status of what is emitted into it.
class EmitIntoTest : public ::testing::Test {
 protected:
  using Host = int(float*, int);

  EmitIntoTest() { builder.SetInsertPoint(llvm::BasicBlock::Create(*context, "", host)); }

  Host* Link(llvm::Value* status) {
    builder.CreateRet(status);
    EXPECT_FALSE(llvm::verifyModule(*module, &llvm::errs()));
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    jit = llvm::cantFail(llvm::orc::LLJITBuilder().create());
    llvm::cantFail(jit->addIRModule({std::move(module), std::move(context)}));
    return llvm::cantFail(jit->lookup("host")).toPtr<Host>();
  }

  std::unique_ptr<llvm::LLVMContext> context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> module = std::make_unique<llvm::Module>("test", *context);
  llvm::IRBuilder<> builder{*context};
  llvm::Function* host = llvm::Function::Create(
      llvm::FunctionType::get(builder.getInt32Ty(), {builder.getPtrTy(), builder.getInt32Ty()},
                              false),
      llvm::Function::ExternalLinkage, "host", *module);
  std::unique_ptr<llvm::orc::LLJIT> jit;
};

TEST_F(EmitIntoTest, RunsOnTheCallersValuesAndReportsAFailedCheck) {
  Host* const run = Link(EmitInto(builder, [&] {
    const Vector v = Value(host->getArg(0), DType::kFloat32, 3);
    const Scalar count = Value(host->getArg(1));
    const Vector large = Allocate(v.Type(), 5000);
    ParallelFor(count, [&](const Scalar& i) { large(i) = Sqrt(v(i)); });
    v += large.SubVector(0, 3);
  }));
  std::array<float, 3> data = {4, 9, 16};
  EXPECT_EQ(run(data.data(), 2), 0);
  EXPECT_THAT(data, ElementsAre(6, 12, 16));
  EXPECT_GT(run(data.data(), 4), 0);
}

TEST_F(EmitIntoTest, LearnsTheLayoutOfAnAllocaThatTwoKernelsShare) {
  llvm::Value* local =
      builder.CreateAlloca(llvm::ArrayType::get(llvm::ArrayType::get(builder.getInt16Ty(), 3), 2));
  EmitInto(builder, [&] {
    const Matrix m = Value(local);
    EXPECT_EQ(m.Type(), DType::kInt16);
    EXPECT_FALSE(m.IsConstant());
    For(m, [&](const Scalar& i, const Scalar& j) { m(i, j) = 10 * i + j; });
  });
  Host* const run = Link(EmitInto(
      builder, [&] { Value(host->getArg(0), DType::kFloat32, {})() = Sum(Value(local)); }));
  float sum = 0;
  EXPECT_EQ(run(&sum, 0), 0);
  EXPECT_EQ(sum, 36);
}

TEST_F(EmitIntoTest, RefusesValuesThatItCannotDescribe) {
  const auto wrap = [&] { const Value pointer(host->getArg(0)); };
  EXPECT_THAT(wrap, Refused("only within EmitInto"));
  EXPECT_THAT([&] { EmitInto(builder, wrap); }, Refused("doesn't tell its elements"));
}

}  // namespace
}  // namespace einloom::value
