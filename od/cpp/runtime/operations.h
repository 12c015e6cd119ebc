// Everything that a rule can do to values. The interpreter calls these through a table, and
// generated rules call them by name. Each assumes that it has the right number of operands, and
// fails the run if their types are wrong. A method takes its object first.
#ifndef OD_CPP_RUNTIME_OPERATIONS_H_
#define OD_CPP_RUNTIME_OPERATIONS_H_

#include "od/cpp/runtime/run.h"

namespace einloom::od::rules {

using Operation = Value(Args);

// Numbers. AddTo and MultiplyBy are `+=` and `*=`, which change a list in place.
Operation Add, Subtract, Multiply, Divide, FloorDivide, Modulo, Power, AddTo, MultiplyBy;
Operation BitAnd, BitOr, BitXor, ShiftLeft, ShiftRight, Negate, Plus, Invert;
Operation Abs, Round, Divmod, Floor, Ceil, Sqrt, IsNan, IsInf, IsFinite, ToInt, ToFloat;

// Comparisons and truth.
Operation Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, In, NotIn, Is, IsNot;
Operation Not, ToBool, IsKnown, All, Any, Min, Max, Sorted, IndexOf, Count;

// Lists and strings. Store takes the value, the list and the index, in the order in which Python
// evaluates them. Unpack copies a list that must have the given length. Message is a Format that
// shows what is unknown instead of being so.
Operation List, Index, Slice, Store, Unpack, Append, Extend, Insert, Pop, Copy;
Operation Len, Range, ToList, Zip, Enumerate, Reversed, Sum, Prod, Format, Message;

// The methods of arguments, shapes, `attrs` and `ctx`.
Operation GetElemType, HasShape, GetShape, GetRank, HasValue, GetValue, GetTypeName;
Operation GetBatchSize, GetChannels, GetHeight, GetWidth, Has, Get;
Operation SetOutShape, SetOutDim, SetOutBatchSize, SetOutChannels, SetOutHeight, SetOutWidth;
Operation SetOutElemType, SetOutType, GetOutShape, GetOutElemType, GetResNum, SetResNum;

// Fails with its operand as the message. It stands for what has no meaning in a rule.
Operation Refuse;

enum class Truth : std::uint8_t { kFalse, kTrue, kUndecided };

Truth TruthOf(Value value);

int64_t IntegerOf(Value value);

// A list or a range as it is, or the characters of a string.
Value SequenceOf(Value value);

// The same, written out and charged as read through.
const Items& ItemsOf(Value value);

// Counts a negative index from the end. `what` names the index, should it be out of range.
size_t PositionOf(int64_t index, int64_t size, std::string_view what);

// `sequence * count`, for a list or a string.
Value Repeat(Value sequence, int64_t count);

}  // namespace einloom::od::rules

#endif  // OD_CPP_RUNTIME_OPERATIONS_H_
