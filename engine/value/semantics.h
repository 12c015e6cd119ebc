// The few primitives in which the two contexts differ. All else in the library is written once, on
// top of them.
#ifndef ENGINE_VALUE_SEMANTICS_H_
#define ENGINE_VALUE_SEMANTICS_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/value/context.h"
#include "engine/value/datum.h"
#include "engine/value/function.h"
#include "engine/value/scalar.h"
#include "engine/value/value.h"

namespace einloom::value::internal {

// How deep named functions may call each other.
inline constexpr int kMaxCallDepth = 200;

// The memory behind Values. Its elements are real: a complex one is two.
struct Storage {
  std::string name;
  DType dtype = DType::kFloat32;
  int64_t count = 0;
  bool read_only = false;
  // In this process.
  bool in_memory = false;
  std::byte* data = nullptr;
  std::shared_ptr<void> owner;
  // In a recorded kernel.
  Datum pointer;
  bool may_alias = false;  // It is a parameter of a named function.
  // Of either. `global` counts those of the context that has the scope `pointer.bits`.
  std::optional<int64_t> global;
};

// Lanes of an array. The first `count` of them are read or written.
struct Access {
  const std::shared_ptr<Storage>& storage;
  Datum offset;
  int64_t stride = 1;
  Datum count;
};

// What a failed check says. If it has a value to show, that goes between the two parts.
struct Complaint {
  std::string before;
  std::optional<std::string> after;

  std::string With(int64_t shown) const {
    return after ? before + std::to_string(shown) + *after : before;
  }
};

struct LoopSpec {
  Datum begin;
  Datum end;
  int64_t step = 1;
  int unroll = 0;
  bool parallel = false;
  bool independent = false;
};

using Body = std::function<void()>;

class Semantics {
 public:
  explicit Semantics(ContextOptions options);
  Semantics(const Semantics&) = delete;
  Semantics& operator=(const Semantics&) = delete;
  virtual ~Semantics() = default;

  const ContextOptions& options() const { return options_; }

  // Variables.
  virtual Home Here() const = 0;
  virtual bool MayChangeLater(Home home) const = 0;
  virtual Datum Read(Cell& cell, Home home) = 0;
  virtual void Write(Cell& cell, Home home, const Datum& datum) = 0;
  virtual void Prefetch(const Access& /*access*/) {}
  void CheckAssignable(Home home) const;

  // For operands that can't be folded. Only the emit context has such.
  virtual Datum Record(Op op, Type type, std::span<const Datum> operands);
  virtual Datum RecordShuffle(const Datum& first, const Datum& second,
                              std::span<const uint64_t> picks);
  virtual Datum RecordSpecial(int64_t function, std::span<const Datum> operands);
  virtual void RecordAllocation(Storage& storage, const Datum& count);
  // The first returns its branch. The second fills the else of the last of `branches`, each of
  // which is in the else of the one before.
  virtual int32_t RecordIf(const Datum& condition, const Body& body);
  virtual void RecordElse(std::span<const int32_t> branches, const Body& body);

  // Memory. `storage` comes with its name, type and count. An empty `initial` gives zeros.
  virtual void Allocate(Storage& storage, Fill fill, std::span<const std::byte> initial) = 0;
  virtual void AllocateGlobal(Storage& storage, std::span<const std::byte> initial) = 0;
  virtual Datum Load(const Access& access, int lanes) = 0;
  virtual void Store(const Access& access, const Datum& datum) = 0;

  // Control.
  void Check(const Datum& holds, const Datum& shown, Complaint complaint) {
    if (holds.known() && holds.bits != 0) return;
    complaint.before.insert(0, place);
    Enforce(holds, shown, std::move(complaint));
  }
  virtual void Loop(const LoopSpec& loop, const std::function<void(const Datum&)>& body) = 0;
  virtual void While(const std::function<Datum()>& condition, const Body& body) = 0;
  // The scalars among the arguments have been put in arrays of their own.
  virtual Scalar Call(const std::shared_ptr<const FunctionBody>& function,
                      const std::vector<Value>& arguments) = 0;

  std::map<std::string, Value> globals;
  // In the last round of a ForSimd, the lanes that are in use.
  std::optional<Datum> tail_mask;
  std::string_view place;  // Put before what a failed check says.

 protected:
  // `holds` is not known to be true.
  virtual void Enforce(const Datum& holds, const Datum& shown, Complaint complaint) = 0;

  // Runs a function's body, and gives its result the declared type.
  static std::optional<Scalar> RunBody(const FunctionBody& function,
                                       const std::vector<Value>& arguments);

  ScopeId parallel_scope_ = 0;  // Of the innermost ParallelFor.

 private:
  ContextOptions options_;
};

// For a number or an array that only a recorded kernel has.
[[noreturn]] void RefuseOutsideKernel();

// The context of this thread.
Semantics& Current();

ScopeId NewScope();

// Gives a variable a value until the end of the C++ scope.
template <typename T>
class Override {
 public:
  Override(T& variable, T value)
      : variable_(variable), old_(std::exchange(variable, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = std::move(old_); }

 private:
  T& variable_;
  T old_;
};

// The rounds of a loop. They may be more than an int64_t holds.
inline uint64_t TripCount(int64_t begin, int64_t end, int64_t step) {
  if (step > 0 ? begin >= end : begin <= end) return 0;
  const uint64_t forward = static_cast<uint64_t>(end) - static_cast<uint64_t>(begin);
  const auto stride = static_cast<uint64_t>(step);
  return step > 0 ? (forward - 1) / stride + 1 : (0 - forward - 1) / (0 - stride) + 1;
}

Complaint TooDeep(const std::string& function);

// The parts of a Value that the library keeps to itself.
struct ValueAccess {
  static const std::shared_ptr<Storage>& StorageOf(const Value& value);
  static const Datum& OffsetOf(const Value& value) { return value.offset_; }
  static Value Make(std::shared_ptr<Storage> storage, DType dtype, MemoryLayout layout,
                    Datum offset = {});
};

// Storage for the elements of `layout`, which has no memory yet.
std::shared_ptr<Storage> DescribeStorage(std::string name, DType dtype, const MemoryLayout& layout);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_SEMANTICS_H_
