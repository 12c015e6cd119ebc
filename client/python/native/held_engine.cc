#include "client/python/native/held_engine.h"

#include <algorithm>

#include "client/python/native/interpreter.h"
#include "engine/core/affinity.h"

namespace einloom::python {
namespace {

// The product of the operands' sizes bounds the multiply-adds. So many take some microseconds.
constexpr double kMostTermsOfSmallCall = 1 << 18;

}  // namespace

// Ctrl-C ends what would run for ever, so there is no call for a default timeout.
HeldEngine::HeldEngine(int64_t most_threads)
    : engine_(std::make_shared<Engine>(EngineOptions{.store_path = DefaultStorePath(),
                                                     .on_warning = Warn,
                                                     .default_timeout_seconds = 1e9,
                                                     .keeps_quick_plans = false})) {
  LimitThreads(most_threads);
}

void HeldEngine::LimitThreads(int64_t most) {
  most_threads_ = most > 0 && most < CoresOfMachine() ? static_cast<int>(most) : CoresOfMachine();
  threads_ = SetThreads(most_threads_);
}

std::shared_ptr<Engine> HeldEngine::Get() {
  if (threads_ < most_threads_ && threads_ < CoresOfCaller()) threads_ = SetThreads(most_threads_);
  return engine_;
}

std::shared_ptr<Engine> HeldEngine::GetFor(std::span<const Operand> operands) {
  double terms = 1;
  for (const Operand& operand : operands) {
    for (const int64_t size : operand.tensor.shape) terms *= static_cast<double>(size);
  }
  return terms <= kMostTermsOfSmallCall ? engine_ : Get();
}

int HeldEngine::ThreadsOfCaller() {
  Get();
  return std::min(threads_, CoresOfCaller());
}

}  // namespace einloom::python
