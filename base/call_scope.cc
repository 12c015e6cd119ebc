#include "base/call_scope.h"

#include <fmt/format.h>

#include "base/error.h"

namespace einloom {
namespace {

thread_local CallScope* current = nullptr;

std::string_view FlagOf(Limit limit) {
  if (limit == &Limits::operands) return "--max-operands";
  if (limit == &Limits::rank) return "--max-rank";
  if (limit == &Limits::nodes) return "--max-nodes";
  return limit == &Limits::nesting ? "--max-nesting" : "--max-kernel-size";
}

}  // namespace

const CallContext& CurrentContext() {
  static const CallContext kOutside;
  return current != nullptr ? current->context_ : kOutside;
}

const Limits& CurrentLimits() {
  static constexpr Limits kOutside = {
      .operands = INT64_MAX, .rank = INT64_MAX, .kernel_instructions = INT64_MAX};
  return current != nullptr ? current->limits_ : kOutside;
}

CallScope::CallScope(const CallContext& context, const Limits& limits)
    : context_(context), limits_(limits), outer_(current) {
  current = this;
}

CallScope::~CallScope() { current = outer_; }

void Poll(int64_t work) {
  CallScope* const scope = current;
  if (scope == nullptr) return;
  scope->work_ += work;
  if (scope->work_ < kWorkOfPoll) return;
  scope->work_ = 0;
  scope->context_.ThrowIfStopped();
}

void RefusePast(Limit limit, std::string_view fact, std::string_view advice) {
  throw Error(
      ErrorCode::kResourceExhausted,
      fmt::format("{}, but the limit is {} (a daemon sets it with {}){}{}", fact,
                  CurrentLimits().*limit, FlagOf(limit), advice.empty() ? "" : "; ", advice));
}

void RefuseRank(std::string_view what, int64_t rank) {
  RefusePast(&Limits::rank, fmt::format("{} has rank {}", what, rank));
}

}  // namespace einloom
