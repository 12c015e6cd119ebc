#include "engine/value/context.h"

#include <atomic>
#include <bit>
#include <utility>

#include "base/refuse.h"
#include "engine/value/error_place.h"
#include "engine/value/numbers.h"
#include "engine/value/semantics.h"

namespace einloom::value {
namespace internal {
namespace {

thread_local Semantics* current = nullptr;

int WidestVectorBytes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw")) return 64;
  if (__builtin_cpu_supports("avx2")) return 32;
#endif
  return 16;
}

}  // namespace

Semantics& Current() {
  if (current == nullptr) {
    thread_local ComputeContext plain;
    thread_local const ContextGuard guard(plain);
  }
  return *current;
}

void RefuseOutsideKernel() {
  Refuse("a Scalar or a Value of an emit context is used outside that context");
}

ScopeId NewScope() {
  static std::atomic<ScopeId> last = 0;
  return ++last;
}

Complaint TooDeep(const std::string& function) {
  return {fmt::format("calls are nested more than {} deep at '{}'", kMaxCallDepth, function)};
}

Semantics::Semantics(ContextOptions options) : options_(std::move(options)) {
  int& bytes = options_.vector_bytes;
  if (bytes == 0) bytes = WidestVectorBytes();
  if (bytes < 8 || bytes > 64 || !std::has_single_bit(static_cast<unsigned>(bytes))) {
    Refuse("vector_bytes is {}, but must be 8, 16, 32 or 64", bytes);
  }
}

void Semantics::CheckAssignable(Home home) const {
  if (home.scope < parallel_scope_) {
    Refuse(
        "the body of a ParallelFor assigns to a Scalar from outside it, which threads would "
        "race for; write to an array instead");
  }
}

Datum Semantics::Record(Op /*op*/, Type /*type*/, std::span<const Datum> /*operands*/) {
  RefuseOutsideKernel();
}

Datum Semantics::RecordShuffle(const Datum& /*first*/, const Datum& /*second*/,
                               std::span<const uint64_t> /*picks*/) {
  RefuseOutsideKernel();
}

Datum Semantics::RecordSpecial(int64_t /*function*/, std::span<const Datum> /*operands*/) {
  RefuseOutsideKernel();
}

void Semantics::RecordAllocation(Storage& /*storage*/, const Datum& /*count*/) {
  RefuseOutsideKernel();
}

int32_t Semantics::RecordIf(const Datum& /*condition*/, const Body& /*body*/) {
  RefuseOutsideKernel();
}

void Semantics::RecordElse(std::span<const int32_t> /*branches*/, const Body& /*body*/) {
  RefuseOutsideKernel();
}

std::optional<Scalar> Semantics::RunBody(const FunctionBody& function,
                                         const std::vector<Value>& arguments) {
  if (!function.definition) Refuse("the function '{}' has no body yet", function.name);
  const Override no_mask(Current().tail_mask, std::optional<Datum>());
  const std::vector<Value> results = function.definition(arguments);
  if (results.empty() && !function.result) return std::nullopt;
  if (results.size() != 1 || results[0].Rank() != 0) {
    Refuse("the function '{}' must return one Scalar; pass it an array to fill instead",
           function.name);
  }
  const Scalar result = results[0];
  const Type type{function.result.value_or(result.Type())};
  return Scalar(ForAssignment(Operand(result).Read(), type, "the result"));
}

}  // namespace internal

Context::Context(std::unique_ptr<internal::Semantics> semantics)
    : semantics_(std::move(semantics)) {}

Context::~Context() = default;

const ContextOptions& Context::options() const { return semantics_->options(); }

std::vector<Value> Context::Globals() const {
  std::vector<Value> globals;
  for (const auto& [name, value] : semantics_->globals) globals.push_back(value);
  return globals;
}

ErrorPlace::ErrorPlace(std::string_view place)
    : place_(internal::Current().place), previous_(std::exchange(place_, place)) {}

ContextGuard::ContextGuard(Context& context)
    : previous_(std::exchange(internal::current, context.semantics_.get())) {}

ContextGuard::~ContextGuard() { internal::current = previous_; }

}  // namespace einloom::value
