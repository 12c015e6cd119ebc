#include "engine/exec/tuned_kernel.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace einloom {
namespace {

// It is named for the milliseconds that it pretends to take.
class FakeStep final : public StepKernel {
 public:
  explicit FakeStep(int milliseconds, int64_t scratch_bytes = 0) : milliseconds_(milliseconds) {
    size_ = {.scratch_bytes = scratch_bytes, .cycles = 1e12};
  }

  void RunTask(const StepCall& /*call*/, int64_t /*task*/, std::byte* /*scratch*/,
               WorkMeter& /*meter*/) const override {}
  std::string Describe() const override { return std::to_string(milliseconds_); }

 private:
  int milliseconds_;
};

TunedKernel::Maker Fake(int milliseconds, int64_t scratch_bytes = 0) {
  return [=] { return std::make_unique<FakeStep>(milliseconds, scratch_bytes); };
}

TunedKernel::Candidates ListOf(const std::vector<TunedKernel::Maker>& makers) {
  return {.list = [=] { return makers; }, .scratch_bytes = 100};
}

// Takes trials until none is offered, and returns how many there were.
int RunTrials(TunedKernel& tuned) {
  int trials = 0;
  for (TunedKernel::Trial trial; trials < 1000 && (trial = tuned.Begin()).kernel; ++trials)
    tuned.End(trial, 1e-3 * std::stod(trial.kernel->Describe()));
  return trials;
}

TEST(TunedKernelTest, TheFastestWinsAndItSettles) {
  TunedKernel tuned({}, Fake(30)(), ListOf({Fake(40), Fake(20), Fake(21), Fake(25)}));
  EXPECT_LT(RunTrials(tuned), 20);
  EXPECT_EQ(tuned.best().Describe(), "20");
  EXPECT_EQ(RunTrials(tuned), 0);
}

TEST(TunedKernelTest, PassesOverACandidateThatFailsOrIsMissingOrTooLarge) {
  const TunedKernel::Maker fails = []() -> std::unique_ptr<StepKernel> {
    throw Error(ErrorCode::kResourceExhausted, "no executable memory");
  };
  TunedKernel tuned({}, Fake(30)(),
                    ListOf({fails, [] { return nullptr; }, Fake(1, 101), Fake(20, 100)}));
  RunTrials(tuned);
  EXPECT_EQ(tuned.best().Describe(), "20");
  EXPECT_EQ(tuned.size().scratch_bytes, 100);
}

TEST(TunedKernelTest, TheFirstRunIsNoTrialAndTheSecondTimesTheFirstStep) {
  int lists = 0;
  TunedKernel tuned({}, Fake(30)(), {.list = [&] {
                      ++lists;
                      return std::vector{Fake(1)};
                    }});
  for (int run = 0; run < 2; ++run)
    tuned.Run([](const StepKernel& step) { EXPECT_EQ(step.Describe(), "30"); });
  EXPECT_EQ(lists, 0);
}

TEST(TunedKernelTest, CompilesOnlyAfterItHasWaited) {
  TunedKernel tuned({}, Fake(2)(), {.compiled = Fake(1)});
  RunTrials(tuned);
  EXPECT_EQ(tuned.best().Describe(), "2");
  RunTrials(tuned);
  EXPECT_EQ(tuned.best().Describe(), "1");
}

TEST(TunedKernelTest, IgnoresATrialThatEndsTooLate) {
  TunedKernel tuned({}, Fake(30)(), ListOf({Fake(20)}));
  const TunedKernel::Trial late = tuned.Begin();
  RunTrials(tuned);
  tuned.End(late, 1e-9);
  EXPECT_EQ(tuned.best().Describe(), "20");
}

}  // namespace
}  // namespace einloom
