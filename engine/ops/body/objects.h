// What the names of a body stand for while it is specialised. All that follows from fixed sizes
// and attributes is known then. Only numbers, and where an array's view starts, may have to wait
// until the body runs: those are held in slots of the Machine.
#ifndef ENGINE_OPS_BODY_OBJECTS_H_
#define ENGINE_OPS_BODY_OBJECTS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "engine/core/size.h"
#include "engine/value/datum.h"

namespace einloom::ops::body {

// A weak type is Python's own bool, int or float, held as bool, int64 or float64. As in NumPy, it
// gives way to the type of an array's element.
struct NumType {
  DType dtype = DType::kInt64;
  bool weak = true;

  DTypeKind kind() const { return KindOf(dtype); }
  bool operator==(const NumType&) const = default;
};

inline constexpr NumType kPythonBool{DType::kBool};
inline constexpr NumType kPythonInt{DType::kInt64};
inline constexpr NumType kPythonFloat{DType::kFloat64};

struct Num {
  NumType type;
  int slot = -1;  // Or -1 if `number` has it.
  value::internal::Number number;
  bool non_negative = false;  // So that indexing with it need not count from the end.
  int distinct_in = -1;       // The loop in no two rounds of which it is the same.
  // Of an item of a list that is kept in an array, whose slot `slot` then is. Only cells hold such.
  int64_t position = -1;
  bool of_sizes = false;  // It would be known if no size were open.

  bool kept() const { return position >= 0; }
  bool foreseen() const { return known() || of_sizes; }
  bool known() const { return slot < 0; }
  int64_t integer() const { return number.real.integer(); }  // Of a known integer or bool.
};

inline bool Same(const Num& a, const Num& b) {
  return a.type == b.type && a.slot == b.slot && a.position == b.position &&
         a.number.real.bits == b.number.real.bits && a.number.imag.bits == b.number.imag.bits;
}

template <typename T>
Num Known(T number) {
  return {.type = {value::DTypeOf<T>()},
          .number = value::internal::NumberOf(number),
          .non_negative = number >= T{0}};
}
inline Num Int(int64_t number) { return Known(number); }

// An index by which a view or an element was reached.
struct Subscript {
  int array = 0;
  size_t axis = 0;
  int index = -1;        // Its slot.
  int distinct_in = -1;  // As the index's.

  bool operator==(const Subscript&) const = default;
};

// In the shape of a local array, for a size that only running tells.
inline constexpr int64_t kUnknownSize = -1;

// A row-major view.
struct Array {
  int slot = 0;
  int root = 0;  // The slot of the whole argument, result or local array.
  DType dtype = DType::kFloat32;
  Sizes shape;
  std::string name;
  bool writable = false;
  std::vector<Subscript> path;
};

struct None {};
// What a function's result is until it returns. It agrees with any other value.
struct Absent {};
// Reading it is an error, with this explanation.
struct Unusable {
  const char* why = "has no value yet";
  bool by_control_flow = false;  // Whether unrolling a loop could mend that.
};

struct List;
struct Sequence;
class Whole;

using Object = std::variant<Unusable, Absent, None, Num, std::string, DType, List*,
                            std::shared_ptr<const Array>, std::shared_ptr<const Sequence>,
                            std::shared_ptr<const Whole>>;

// A variable, or an item of a list. `born` orders it against the loops and branches around it.
struct Cell {
  Object value;
  int64_t born = 0;
  bool is_result = false;  // Of a function.
  bool is_sum = false;     // The loop that is being specialised only adds to it.
  List* list = nullptr;    // Of an item.
};

struct List {
  std::vector<Cell*> items;
  int64_t born = 0;
  bool returned = false;  // It was made to stand for what several paths return.
  // Neither of these is taken back with a trial.
  bool assigned_anywhere = false;  // By an index that isn't known.
  std::map<int, size_t> arrays;    // The length of each that it has been kept in, by its slot.
};

// What can be iterated, such as a range or a zip. Its items are made on demand.
struct Sequence {
  Num length;
  std::function<Object(const Num& position)> at;
  bool unroll = false;   // Its items are worth knowing.
  int depth = 0;         // Of the sequences that it wraps.
  Cell* used = nullptr;  // Only an iterator has it, since Python goes through one only once.
  std::vector<std::pair<const List*, size_t>> lists;  // Those it reads, with their first lengths.
  bool reorders_sums = false;
};

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_OBJECTS_H_
