// Turns the declarations of a validated DomainSpec into the tables that rules run against and that
// the generator prints. The tables borrow their texts from the messages.
#ifndef OD_CPP_DESCRIBE_H_
#define OD_CPP_DESCRIBE_H_

#include <vector>

#include "od/cpp/runtime/model.h"
#include "od/spec_fwd.h"

namespace einloom::od {

// Without its operators.
rules::DomainInfo DescribeDomain(const v1::DomainSpec& domain);

// Without its opcode.
rules::OperatorInfo DescribeOperator(const v1::OperatorSpec& op);

std::vector<rules::AttributeInfo> DescribeAttributes(const v1::OperatorSpec& op);

}  // namespace einloom::od

#endif  // OD_CPP_DESCRIBE_H_
