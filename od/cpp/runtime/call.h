// Runs a rule for one call of an operator, after checking the call against its declaration.
#ifndef OD_CPP_RUNTIME_CALL_H_
#define OD_CPP_RUNTIME_CALL_H_

#include <functional>

#include "od/cpp/runtime/run.h"

namespace einloom::od::rules {

// `rule` takes ctx, args and attrs, and is not called for an operator with an einsum. Throws
// RuleError, or whatever `poll` throws.
Inference RunRule(const DomainInfo& domain, const OperatorInfo& op,
                  const std::function<Value(Args)>& rule, const Arguments& arguments,
                  const Attributes& attributes, int num_results,
                  const std::function<void()>& poll = {});

// The version of an operator that holds at `version`, where 0 is the newest. Null if none does.
const OperatorInfo* FindVersion(const DomainInfo& domain, uint32_t opcode, uint32_t version);

// The same, but throws RuleError if there is none.
const OperatorInfo& RequireVersion(const DomainInfo& domain, uint32_t opcode, uint32_t version);

const TypeInfo* FindType(const DomainInfo& domain, std::string_view name);

// Empty if `given` can't be read as one of that type.
std::optional<Attribute> CoerceAttribute(const Attribute& given, AttributeType type);

// Parallel to `declared`, of the declared types, and with the defaults. Throws RuleError, with a
// message that doesn't name the operator.
std::vector<std::optional<Attribute>> CheckAttributes(std::span<const AttributeInfo> declared,
                                                      const Attributes& given);

std::string AttributeRepr(const Attribute& attribute);

// Sets the number of results of the current run. New ones are like the first argument.
void ResizeResults(int64_t count);

// Without the elements, and charged to the current run.
TensorType CopyType(const TensorType& type);

// The rule that the einsum of the current run's operator implies.
void InferEinsum(Args arguments);

}  // namespace einloom::od::rules

#endif  // OD_CPP_RUNTIME_CALL_H_
