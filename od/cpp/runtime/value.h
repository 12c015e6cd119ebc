// A value of the language of rules. It is two words, copied freely and never destroyed: lists and
// strings live in the memory of the run, which is freed all at once. That gives lists Python's
// sharing, and lets one hold itself without a leak.
#ifndef OD_CPP_RUNTIME_VALUE_H_
#define OD_CPP_RUNTIME_VALUE_H_

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "od/cpp/runtime/model.h"

namespace einloom::od::rules {

using std::int64_t;
using std::size_t;
using std::uint32_t;
using std::uint64_t;

enum class Kind : std::uint8_t {
  kUnbound,  // A variable before its first assignment.
  kNone,
  kUnknown,
  kBool,
  kInt,
  kFloat,
  kString,
  kName,  // A dimension's name: an integer that is unknown, but equal to itself.
  kPrimeType,
  kList,
  kRange,
  kTensor,
  kContext,
  kAttributes,
};

struct Value;
using Items = std::pmr::vector<Value>;

// A range is not written out, so its length and its slices cost nothing. The sums wrap, since the
// step of a slice may pass 64 bits while its items don't.
struct Progression {
  uint64_t start;
  uint64_t step;
  int64_t size;
};

struct Value {
  // Literals convert by themselves, which keeps generated rules readable.
  // NOLINTBEGIN(google-explicit-constructor)
  constexpr Value(Kind of = Kind::kUnbound) : kind(of), integer(0) {}
  template <std::integral T>
  constexpr Value(T number)
      : kind(std::same_as<T, bool> ? Kind::kBool : Kind::kInt),
        integer(static_cast<int64_t>(number)) {}
  constexpr Value(double number) : kind(Kind::kFloat), real(number) {}
  constexpr Value(std::string_view text, Kind of = Kind::kString)
      : kind(of), length(static_cast<uint32_t>(text.size())), characters(text.data()) {}
  constexpr Value(const char* text) : Value(std::string_view(text)) {}
  constexpr Value(PrimeType type)
      : kind(type == PrimeType::kUnknown ? Kind::kUnknown : Kind::kPrimeType),
        integer(static_cast<int64_t>(type)) {}
  constexpr Value(Items& items) : kind(Kind::kList), list(&items) {}
  constexpr Value(const TensorType& type) : kind(Kind::kTensor), tensor(&type) {}
  // NOLINTEND(google-explicit-constructor)

  bool IsInteger() const { return kind == Kind::kInt || kind == Kind::kBool; }
  bool IsNumber() const { return IsInteger() || kind == Kind::kFloat; }
  bool IsSymbolic() const { return kind == Kind::kUnknown || kind == Kind::kName; }
  bool IsList() const { return kind == Kind::kList || kind == Kind::kRange; }
  std::string_view text() const { return {characters, length}; }

  Kind kind;
  uint32_t length = 0;  // Of a string or a name.
  union {
    int64_t integer;  // Also a bool or a PrimeType.
    double real;
    const char* characters;
    Items* list;
    const Progression* range;
    const TensorType* tensor;
  };
};

inline constexpr Value kNone = Kind::kNone;
inline constexpr Value kUnknown = Kind::kUnknown;

// The operands of an operation. C++ evaluates the arguments of a call in any order, but the items
// in braces from left to right, as Python does.
struct Args : std::span<const Value> {
  Args(std::initializer_list<Value> values) : span(values.begin(), values.size()) {}
  explicit Args(std::span<const Value> values) : span(values) {}

  Value Or(size_t i, Value fallback) const { return i < size() ? (*this)[i] : fallback; }
};

// Of a list or a range.
inline int64_t SizeOf(Value list) {
  return list.kind == Kind::kList ? std::ssize(*list.list) : list.range->size;
}
inline Value ItemAt(Value list, int64_t i) {
  if (list.kind == Kind::kList) return (*list.list)[static_cast<size_t>(i)];
  return static_cast<int64_t>(list.range->start + list.range->step * static_cast<uint64_t>(i));
}

// As Python's repr(), but cut short with "..." after about `limit` bytes.
std::string Repr(Value value, size_t limit = 200);

// "FLOAT_32", as air names it, and "float32", as NumPy does.
std::string_view AirName(PrimeType type);
std::string_view NumpyName(PrimeType type);

// One line of valid UTF-8 with no control characters, of about `limit` bytes at most.
std::string OneLine(std::string_view text, size_t limit);

// Removes and returns the first character, or the first byte if that isn't valid UTF-8.
std::string_view TakeCharacter(std::string_view& text);

// Joins the pieces of a message.
inline void AppendPiece(std::string& text, std::string_view piece) { text += piece; }
inline void AppendPiece(std::string& text, std::integral auto n) { text += std::to_string(n); }
template <typename... Pieces>
std::string Join(const Pieces&... pieces) {
  std::string text;
  (AppendPiece(text, pieces), ...);
  return text;
}

}  // namespace einloom::od::rules

#endif  // OD_CPP_RUNTIME_VALUE_H_
