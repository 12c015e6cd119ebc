// What a caller sees of tuning, compiled kernels and the choice of kernels.
#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "engine/api/engine.h"
#include "engine/kernels/isa.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/store/store_fixture.h"

namespace einloom {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

ContractRequest RequestOf(const std::string& text, const std::vector<Shape>& shapes,
                          DType dtype = DType::kFloat32) {
  return {text, RandomOperands(text, shapes, dtype, 1)};
}

std::string BitsOf(Engine& engine, const ContractRequest& request) {
  const Tensor result = engine.Contract(request).tensor;
  return {static_cast<const char*>(result.data),
          static_cast<size_t>(ByteSize(result.dtype, result.shape))};
}

std::string TextOf(const std::string& text, const std::vector<Shape>& shapes,
                   DType dtype = DType::kFloat32) {
  return Engine().Plan({text, shapes, dtype, {}, PlanFormat::kText}).drawing;
}

TEST(EngineTuningTest, HundredsOfCallsFromSeveralThreadsNeverChangeABit) {
  for (const ContractRequest& request :
       {RequestOf("bij,bjk->bik", {{3001, 3, 5}, {3001, 5, 3}}, DType::kComplex64),
        RequestOf("ki,kj->ij", {{20001, 5}, {20001, 7}}, DType::kFloat64),
        RequestOf("abc,ai,bj,ck->kij", {{21, 22, 23}, {21, 20}, {22, 19}, {23, 24}}),
        RequestOf("ik,ik->i", {{61, 3001}, {61, 3001}}),
        RequestOf("akb,kc->cba", {{13, 701, 11}, {701, 37}}, DType::kComplex128)}) {
    Engine engine;
    const std::string first = BitsOf(engine, request);
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int run = 0; run < 200; ++run) ASSERT_TRUE(BitsOf(engine, request) == first);
      });
    }
  }
}

class StoredKernelTest : public StoreFixture {};

TEST_F(StoredKernelTest, ASecondEngineLoadsTheCodeThatTheFirstCompiled) {
  if (ChooseIsa("") < Isa::kNeon) GTEST_SKIP() << "this CPU compiles no kernels";
  const ContractRequest request = RequestOf("bij,bjk->bik", {{4001, 2, 2}, {4001, 2, 2}});
  const EngineOptions options{.store_path = path, .threads = 1, .max_isa = "avx2"};
  Engine first(options);
  const std::string bits = BitsOf(first, request);
  const auto code_of = [](Engine& engine) {
    return std::ranges::count(engine.ListCache(), "code", &CacheEntry::kind);
  };
  int runs = 0;
  for (; runs < 100000 && (runs % 100 != 0 || code_of(first) == 0); ++runs)
    ASSERT_TRUE(BitsOf(first, request) == bits);
  ASSERT_EQ(code_of(first), 1);

  // An engine that compiled again would write a new entry over this mark.
  Connect().Execute("UPDATE entries SET description = 'marked' WHERE kind = 'code'");
  Engine second(options);
  for (int run = 0; run < 100000 && second.Status().kernels_loaded == 0; ++run)
    ASSERT_TRUE(BitsOf(second, request) == bits);
  EXPECT_EQ(second.Status().kernels_loaded, 1);
  EXPECT_EQ(std::ranges::count(second.ListCache(), "marked", &CacheEntry::description), 1);
}

TEST(EngineTuningTest, RoomForCandidatesDoesNotCrowdACallOutOfASmallBudget) {
  Engine engine({.memory_budget_bytes = 512 << 10});
  EXPECT_NO_THROW(engine.Contract(RequestOf("ik,ik->i", {{100, 600}, {100, 600}})));
}

TEST(EngineTuningTest, AnEndlessSumAlongStridesOfZeroIsStoppedOrRefused) {
  for (const DType dtype : {DType::kFloat32, DType::kComplex128, DType::kInt8}) {
    for (const int64_t extent : {int64_t{1} << 58, INT64_MAX}) {
      Operand same = RequestOf("i", {{1}}, dtype).operands[0];
      same.tensor.shape = {extent};
      same.tensor.strides = {0};
      std::atomic<bool> started = false;
      const CallContext context{.is_cancelled = [&] { return started.load(); },
                                .on_progress =
                                    [&](std::string_view stage, double /*fraction*/) {
                                      if (stage == "contracting") started = true;
                                    }};
      ContractRequest request{"i,i", {same, same}};
      request.options.memory_limit_bytes = kNoMemoryLimit;
      EXPECT_THAT(
          [&] { Engine().Contract(request, context); },
          Fails(extent == INT64_MAX ? ErrorCode::kResourceExhausted : ErrorCode::kCancelled));
    }
  }
}

TEST(EngineTuningTest, APlanShowsKernelsForEveryTypeAndForManyAxes) {
  for (const DType dtype : kAllDTypes)
    EXPECT_THAT(TextOf("ij,jk,k->i", {{9, 8}, {8, 7}, {7}}, dtype), HasSubstr("kernels ("));
  EXPECT_THAT(
      TextOf("abcdefghijklmnopqrstuv,vkaxyz->ztrpnljhfdbyusqomigecx", {Shape(22, 2), Shape(6, 2)}),
      HasSubstr("kernels ("));
}

TEST(EngineTuningTest, APlanOfWhatIsHugeOrEmptyShowsNoKernels) {
  constexpr int64_t kHuge = int64_t{1} << 30;
  EXPECT_THAT(TextOf("ij,jk", {{kHuge, kHuge}, {kHuge, kHuge}}), Not(HasSubstr("kernels")));
  EXPECT_THAT(TextOf("ia,ib,ic->iabc", std::vector<Shape>(3, {0, kHuge})),
              Not(HasSubstr("kernels")));
}

}  // namespace
}  // namespace einloom
