#include "od/cpp/primitives.h"

#include "od/cpp/runtime/control.h"

namespace einloom::od {
namespace {

using enum Syntax;
using enum Behaviour;

constexpr size_t kAny = SIZE_MAX;

#define FUNCTION(name) #name, rules::name
constexpr Primitive kPrimitives[] = {
    {kUnary, "-", FUNCTION(Negate), 1, 1},
    {kUnary, "+", FUNCTION(Plus), 1, 1},
    {kUnary, "~", FUNCTION(Invert), 1, 1},
    {kUnary, "not", FUNCTION(Not), 1, 1},
    {kBinary, "+", FUNCTION(Add), 2, 2},
    {kBinary, "-", FUNCTION(Subtract), 2, 2},
    {kBinary, "*", FUNCTION(Multiply), 2, 2},
    {kBinary, "/", FUNCTION(Divide), 2, 2},
    {kBinary, "//", FUNCTION(FloorDivide), 2, 2},
    {kBinary, "%", FUNCTION(Modulo), 2, 2},
    {kBinary, "**", FUNCTION(Power), 2, 2},
    {kBinary, "&", FUNCTION(BitAnd), 2, 2},
    {kBinary, "|", FUNCTION(BitOr), 2, 2},
    {kBinary, "^", FUNCTION(BitXor), 2, 2},
    {kBinary, "<<", FUNCTION(ShiftLeft), 2, 2},
    {kBinary, ">>", FUNCTION(ShiftRight), 2, 2},
    {kUpdate, "+", FUNCTION(AddTo), 2, 2, kChangesList},
    {kUpdate, "*", FUNCTION(MultiplyBy), 2, 2, kChangesList},
    {kComparison, "==", FUNCTION(Equal), 2, 2},
    {kComparison, "!=", FUNCTION(NotEqual), 2, 2},
    {kComparison, "<", FUNCTION(Less), 2, 2},
    {kComparison, "<=", FUNCTION(LessEqual), 2, 2},
    {kComparison, ">", FUNCTION(Greater), 2, 2},
    {kComparison, ">=", FUNCTION(GreaterEqual), 2, 2},
    {kComparison, "in", FUNCTION(In), 2, 2},
    {kComparison, "not in", FUNCTION(NotIn), 2, 2},
    {kComparison, "is", FUNCTION(Is), 2, 2},
    {kComparison, "is not", FUNCTION(IsNot), 2, 2},
    {kBuiltin, "len", FUNCTION(Len), 1, 1},
    {kBuiltin, "range", FUNCTION(Range), 1, 3},
    {kBuiltin, "min", FUNCTION(Min), 1, kAny, kShares},
    {kBuiltin, "max", FUNCTION(Max), 1, kAny, kShares},
    {kBuiltin, "abs", FUNCTION(Abs), 1, 1},
    {kBuiltin, "sum", FUNCTION(Sum), 1, 2, kShares},
    {kBuiltin, "all", FUNCTION(All), 1, 1},
    {kBuiltin, "any", FUNCTION(Any), 1, 1},
    {kBuiltin, "int", FUNCTION(ToInt), 0, 1},
    {kBuiltin, "float", FUNCTION(ToFloat), 0, 1},
    {kBuiltin, "bool", FUNCTION(ToBool), 0, 1},
    {kBuiltin, "list", FUNCTION(ToList), 0, 1},
    {kBuiltin, "tuple", FUNCTION(ToList), 0, 1},
    {kBuiltin, "zip", FUNCTION(Zip), 0, kAny},
    {kBuiltin, "enumerate", FUNCTION(Enumerate), 1, 2},
    {kBuiltin, "reversed", FUNCTION(Reversed), 1, 1},
    {kBuiltin, "sorted", FUNCTION(Sorted), 1, 1},
    {kBuiltin, "round", FUNCTION(Round), 1, 2},
    {kBuiltin, "divmod", FUNCTION(Divmod), 2, 2},
    {kBuiltin, "prod", FUNCTION(Prod), 1, 2, kShares},
    {kBuiltin, "floor", FUNCTION(Floor), 1, 1},
    {kBuiltin, "ceil", FUNCTION(Ceil), 1, 1},
    {kBuiltin, "sqrt", FUNCTION(Sqrt), 1, 1},
    {kBuiltin, "isnan", FUNCTION(IsNan), 1, 1},
    {kBuiltin, "isinf", FUNCTION(IsInf), 1, 1},
    {kBuiltin, "isfinite", FUNCTION(IsFinite), 1, 1},
    {kBuiltin, "is_known", FUNCTION(IsKnown), 1, 1},
    {kMethod, "append", FUNCTION(Append), 2, 2, kChangesList},
    {kMethod, "extend", FUNCTION(Extend), 2, 2, kChangesList},
    {kMethod, "insert", FUNCTION(Insert), 3, 3, kChangesList},
    {kMethod, "pop", FUNCTION(Pop), 1, 2, kChangesList},
    {kMethod, "index", FUNCTION(IndexOf), 2, 2},
    {kMethod, "count", FUNCTION(Count), 2, 2},
    {kMethod, "copy", FUNCTION(Copy), 1, 1},
    {kMethod, "get_elem_type", FUNCTION(GetElemType), 1, 1},
    {kMethod, "has_shape", FUNCTION(HasShape), 1, 1},
    {kMethod, "get_shape", FUNCTION(GetShape), 1, 1},
    {kMethod, "get_rank", FUNCTION(GetRank), 1, 1},
    {kMethod, "has_value", FUNCTION(HasValue), 1, 1},
    {kMethod, "get_value", FUNCTION(GetValue), 1, 1},
    {kMethod, "get_type_name", FUNCTION(GetTypeName), 1, 1},
    {kMethod, "get_batch_size", FUNCTION(GetBatchSize), 1, 1, kShares},
    {kMethod, "get_channels", FUNCTION(GetChannels), 1, 1, kShares},
    {kMethod, "get_height", FUNCTION(GetHeight), 1, 1, kShares},
    {kMethod, "get_width", FUNCTION(GetWidth), 1, 1, kShares},
    {kMethod, "has", FUNCTION(Has), 2, 2},
    {kMethod, "get", FUNCTION(Get), 2, 3, kShares},
    {kMethod, "set_out_shape", FUNCTION(SetOutShape), 2, 3, kSetsResult},
    {kMethod, "set_out_dim", FUNCTION(SetOutDim), 3, 4, kSetsResult},
    {kMethod, "set_out_batch_size", FUNCTION(SetOutBatchSize), 2, 3, kSetsResult},
    {kMethod, "set_out_channels", FUNCTION(SetOutChannels), 2, 3, kSetsResult},
    {kMethod, "set_out_height", FUNCTION(SetOutHeight), 2, 3, kSetsResult},
    {kMethod, "set_out_width", FUNCTION(SetOutWidth), 2, 3, kSetsResult},
    {kMethod, "set_out_elem_type", FUNCTION(SetOutElemType), 2, 3, kSetsType},
    {kMethod, "set_out_type", FUNCTION(SetOutType), 2, 3, kSetsType},
    {kMethod, "get_out_shape", FUNCTION(GetOutShape), 1, 2},
    {kMethod, "get_out_elem_type", FUNCTION(GetOutElemType), 1, 2},
    {kMethod, "get_res_num", FUNCTION(GetResNum), 1, 1},
    {kMethod, "set_res_num", FUNCTION(SetResNum), 2, 2, kSetsResult},
    {kOther, "List", FUNCTION(List), 0, kAny},
    {kOther, "Index", FUNCTION(Index), 2, 2, kShares},
    {kOther, "Slice", FUNCTION(Slice), 4, 4},
    {kOther, "Store", FUNCTION(Store), 3, 3, kChangesList},
    {kOther, "Unpack", FUNCTION(Unpack), 2, 2},
    {kOther, "Flatten", FUNCTION(Flatten), 1, 1},
    {kOther, "Format", FUNCTION(Format), 0, kAny},
    {kOther, "Message", FUNCTION(Message), 0, kAny},
    {kOther, "Refuse", FUNCTION(Refuse), 1, 1},
};
#undef FUNCTION

}  // namespace

const Primitive* FindPrimitive(Syntax syntax, std::string_view name) {
  for (const Primitive& primitive : kPrimitives) {
    if (primitive.syntax == syntax && primitive.name == name) return &primitive;
  }
  // Only two updates differ from their operators.
  return syntax == kUpdate ? FindPrimitive(kBinary, name) : nullptr;
}

}  // namespace einloom::od
