// Declares the messages of domain_spec.proto, so that headers need not include protobuf.
#ifndef OD_SPEC_FWD_H_
#define OD_SPEC_FWD_H_

namespace einloom::v1 {

class AttributeSpec;
class Constant;
class DomainSpec;
class Expression;
class FunctionSpec;
class OperatorSpec;
class SourcePlace;
class Statement;
class TypeSpec;

}  // namespace einloom::v1

#endif  // OD_SPEC_FWD_H_
