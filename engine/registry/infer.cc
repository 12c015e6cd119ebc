#include "engine/registry/infer.h"

#include <fmt/format.h>

#include <mutex>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/registry/interpreter.h"
#include "engine/registry/rule_inputs.h"
#include "od/cpp/describe.h"
#include "od/cpp/runtime/call.h"

namespace einloom::registry {
namespace {

namespace rules = od::rules;

struct Prepared {
  rules::OperatorInfo info;
  const od::Function* rule = nullptr;  // Null for an einsum.
};

rules::Arguments RuleArguments(std::span<const std::optional<TensorType>> arguments) {
  rules::Arguments converted(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<TensorType>& type = arguments[i];
    if (!type) continue;
    converted[i] = type->value ? ConstantType(*type->value)
                               : rules::TensorType{PrimeTypeOf(type->dtype), type->dims, nullptr,
                                                   type->type_name};
  }
  return converted;
}

Inference EngineInference(rules::Inference found) {
  Inference inference;
  for (rules::TensorType& type : found.results) {
    inference.results.push_back(
        {DTypeOf(type.prime_type), std::move(type.dims), std::nullopt, std::move(type.type_name)});
  }
  for (rules::PendingCheck& check : found.pending) {
    inference.pending.push_back({std::move(check.file), check.line, std::move(check.text)});
  }
  return inference;
}

}  // namespace

class Rules::Impl {
 public:
  explicit Impl(std::shared_ptr<const v1::DomainSpec> spec)
      : spec_(std::move(spec)), domain_(od::DescribeDomain(*spec_)), functions_(*spec_) {
    for (const v1::OperatorSpec& op : spec_->operators()) operators_[&op];
  }

  const rules::DomainInfo& domain() const { return domain_; }

  const Prepared& Prepare(const v1::OperatorSpec& op) {
    const auto found = operators_.find(&op);
    if (found == operators_.end()) {
      throw Error(ErrorCode::kInternal,
                  fmt::format("{} is not an operator of {}", op.name(), domain_.name));
    }
    const std::lock_guard lock(mutex_);
    if (!found->second) {
      const od::Function* rule = op.einsum().empty() ? &functions_.Get(op.rule()) : nullptr;
      found->second = Prepared{od::DescribeOperator(op), rule};
    }
    return *found->second;
  }

 private:
  const std::shared_ptr<const v1::DomainSpec> spec_;
  const rules::DomainInfo domain_;
  std::mutex mutex_;  // Guards `functions_`, and each value of `operators_` until it is set.
  od::Functions functions_;
  std::unordered_map<const v1::OperatorSpec*, std::optional<Prepared>> operators_;
};

std::optional<Shape> ShapeOf(const TensorType& type) {
  if (!type.dims || !type.type_name.empty()) return std::nullopt;
  Shape shape;
  for (const graph::Dim& dim : *type.dims) {
    if (!std::holds_alternative<int64_t>(dim)) return std::nullopt;
    shape.push_back(std::get<int64_t>(dim));
  }
  return shape;
}

Rules::Rules(std::shared_ptr<const v1::DomainSpec> domain)
    : impl_(std::make_unique<Impl>(std::move(domain))) {}

Rules::~Rules() = default;

Inference Rules::Infer(const v1::OperatorSpec& op,
                       std::span<const std::optional<TensorType>> arguments,
                       const graph::Attributes& attributes, int num_results,
                       const CallContext& context, SizeTracer* tracer) const {
  const Prepared& prepared = impl_->Prepare(op);
  std::optional<rules::Attributes> given;
  try {
    given = RuleAttributes(prepared.info.attributes, attributes);
    return EngineInference(rules::RunRule(
        impl_->domain(), prepared.info,
        [&](rules::Args args) { return Interpret(*prepared.rule, args, tracer); },
        RuleArguments(arguments), *given, num_results, [&] { context.ThrowIfStopped(); }));
  } catch (const rules::RuleError& error) {
    // Only a run's own failures name the operator.
    const std::string subject =
        given ? "" : fmt::format("{}.{}: ", impl_->domain().name, op.name());
    Refuse(subject + error.what());
  }
}

}  // namespace einloom::registry
