// Arrays of any element type and layout. A Value is a view: copying it, slicing it or assigning one
// to another shares the elements, and `const` protects only the view. The elements are in this
// process's memory, or belong to a kernel that is being recorded.
#ifndef ENGINE_VALUE_VALUE_H_
#define ENGINE_VALUE_VALUE_H_

#include <algorithm>
#include <array>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/core/tensor.h"
#include "engine/value/memory_layout.h"
#include "engine/value/scalar.h"

namespace llvm {
class Value;
}

namespace einloom::value {

namespace internal {
struct Storage;
struct ValueAccess;
}  // namespace internal

// Stands for a whole axis in Slice.
struct WholeAxis {};
inline constexpr WholeAxis slice;  // NOLINT(readability-identifier-naming)

// An index that picks `width` neighbours along one axis, as a Simd. Only the first `count` are
// touched, and the others read as 0.
class Lanes {
 public:
  Lanes(const Operand& first, int width) : Lanes(first, width, width) {}
  Lanes(const Operand& first, int width, const Operand& count);

  Scalar first() const { return Scalar(internal::NumberOf(first_)); }
  int width() const { return width_; }
  Simd Indices() const;  // first, first + 1 and so on.
  Simd Mask() const;     // True in the lanes that are touched.

 private:
  friend class Value;

  internal::Datum first_;
  int width_;
  internal::Datum count_;
};

// What indexing gives: a copy of the element, which writes through if it is assigned to on the
// spot. So `v(i) = 1` and `v(i) += 1` change v, but `auto x = v(i); x = 1;` doesn't.
class Element : public Scalar {
 public:
  Element(const Element&) = default;

  void operator=(const Operand& value) &&;
  void operator=(const Element& value) && { std::move(*this) = Operand(value); }
  Element& operator=(const Element& value) & { return *this = Operand(value); }
  Element& operator=(const Operand& value) &;

 private:
  friend class Value;

  struct Place {
    std::shared_ptr<internal::Storage> storage;
    std::shared_ptr<const std::string> name;  // If not that of the storage.
    internal::Type type;
    internal::Datum offset;
    int64_t stride = 0;
    internal::Datum count;
  };

  explicit Element(Place place);

  Place place_;
};

// A list of indices, for code that serves every rank.
using Index = std::vector<Scalar>;

class Value {
 public:
  Value() = default;  // Holds nothing.
  Value(const Value&) = default;
  Value(Value&&) = default;
  Value& operator=(const Value&) & = default;
  Value& operator=(Value&&) & = default;

  // NOLINTBEGIN(google-explicit-constructor)
  // These copy their elements into a new array.
  Value(const Scalar& scalar);
  template <Numeric T>
  Value(T number) : Value(DTypeOf<T>(), &number, 1, MemoryLayout()) {}
  template <Numeric T>
  Value(std::initializer_list<T> elements, const std::optional<MemoryLayout>& layout = {})
      : Value(DTypeOf<T>(), elements.begin(), std::ssize(elements), layout) {}
  template <Numeric T>
  Value(const std::vector<T>& elements, const std::optional<MemoryLayout>& layout = {})
      : Value(DTypeOf<T>(), elements.data(), std::ssize(elements), layout) {}
  Value(const std::vector<bool>& elements, const std::optional<MemoryLayout>& layout = {})
      : Value(DType::kBool, std::vector<uint8_t>(elements.begin(), elements.end()).data(),
              std::ssize(elements), layout) {}

  // These share memory. `data` is the element at index 0, and must outlive the Value.
  template <typename T>
    requires Numeric<std::remove_const_t<T>>
  Value(T* data, const MemoryLayout& layout = {})
      : Value(einloom::Tensor{DTypeOf<std::remove_const_t<T>>(), layout.shape(), layout.strides(),
                              const_cast<std::remove_const_t<T>*>(data)},
              std::is_const_v<T>) {}
  Value(const einloom::Tensor& tensor) : Value(tensor, false) {}

  // These are for use within EmitInto. The first takes a number, or an alloca or a global, whose
  // type tells the layout. LLVM's integers count as signed.
  Value(llvm::Value* value);
  Value(llvm::Value* pointer, DType dtype, const MemoryLayout& layout);
  // NOLINTEND(google-explicit-constructor)

  DType Type() const { return dtype_; }
  const MemoryLayout& GetLayout() const;
  int Rank() const { return layout_.Rank(); }
  int64_t Size() const { return GetLayout().Size(); }
  int64_t Size(int axis) const;
  Scalar Extent(int axis) const;  // The same, but it may be known only when the kernel runs.

  bool IsDefined() const { return storage_ != nullptr; }
  bool IsBool() const { return dtype_ == DType::kBool; }
  bool IsIntegral() const { return KindOf(dtype_) == DTypeKind::kInteger; }
  bool IsFloating() const { return KindOf(dtype_) == DTypeKind::kFloat; }
  bool IsComplex() const { return einloom::IsComplex(dtype_); }
  bool IsConstant() const;  // Whether its elements are known now.
  bool IsGlobal() const;

  // Errors call it by this name.
  const std::string& Name() const;
  Value Named(std::string name) const;

  // One index for each axis, of which one may be Lanes. Throws Error for one that is out of bounds.
  template <typename... Indices>
    requires((ScalarLike<Indices> || std::same_as<Indices, Lanes>) && ...)
  Element operator()(const Indices&... indices) const {
    return At(std::array<Subscript, sizeof...(Indices)>{Subscript(indices)...});
  }
  Element operator()(const Index& index) const;

  // An index or `slice` for each axis: t.Slice(slice, slice, 0) is a matrix.
  template <typename... Indices>
    requires((ScalarLike<Indices> || std::same_as<Indices, WholeAxis>) && ...)
  Value Slice(const Indices&... indices) const {
    return SliceAt(std::array<Subscript, sizeof...(Indices)>{Subscript(indices)...});
  }

  // Fixes one axis, and keeps the others whole.
  Value SliceAlong(int axis, const Operand& index) const;
  // The block of this shape that starts at `origin`.
  Value SubTensor(const Index& origin, const Shape& shape) const;
  // Axis i of the result is axis order[i] of this.
  Value Permute(const std::vector<int>& order) const;
  Value Reshape(const Shape& shape) const;    // Of a row-major array.
  Value Broadcast(const Shape& shape) const;  // By NumPy's rule.

  // A view from the same first element, whose sizes and strides may be known only when the kernel
  // runs. The caller vouches for its memory. While any is unknown, the view can only be indexed and
  // sliced, and Lanes need a known stride.
  Value Open(const Index& sizes, const Index& strides) const;

  // Overwrites the elements with those of `source`, which is broadcast and may overlap them.
  void Assign(const Value& source) const;

  // Both need a constant. The first shares the elements; the second copies them in row-major order.
  einloom::Tensor ToTensor() const;
  template <Numeric T>
  std::vector<T> ToVector() const {
    const einloom::Tensor tensor = ToRowMajorAs(DTypeOf<T>());
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    const auto* first = static_cast<const Stored*>(tensor.data);
    return std::vector<T>(first, first + Size());
  }

 protected:
  Value(const Value& value, int rank, std::string_view kind);

 private:
  friend struct internal::ValueAccess;

  struct Subscript {
    explicit Subscript(const Operand& operand) : index(operand) {}
    explicit Subscript(const Lanes& range) : lanes(&range) {}
    explicit Subscript(WholeAxis /*whole*/) {}

    std::optional<Operand> index;
    const Lanes* lanes = nullptr;
  };

  struct Axis {
    internal::Datum size;
    internal::Datum stride;
  };

  Value(DType dtype, const void* elements, int64_t count,
        const std::optional<MemoryLayout>& layout);
  Value(const einloom::Tensor& tensor, bool read_only);

  Element At(std::span<const Subscript> subscripts) const;
  Value SliceAt(std::span<const Subscript> subscripts) const;
  void ExpectIndices(size_t count) const;
  // Checks that `count` elements from `first` lie within an axis, and adds the way there to
  // `offset`. An error puts `what` before the index.
  void Step(int axis, const internal::Datum& first, const internal::Datum& count,
            std::string_view what, internal::Datum& offset) const;
  Axis AxisAt(int axis) const;
  Value WithAxes(std::vector<Axis> axes) const;
  Value WithLayout(MemoryLayout layout) const;
  einloom::Tensor ToRowMajorAs(DType dtype) const;

  std::shared_ptr<internal::Storage> storage_;
  std::shared_ptr<const std::string> name_;  // If not that of the storage.
  DType dtype_ = DType::kFloat32;
  MemoryLayout layout_;
  std::vector<Axis> open_;  // If not empty, `layout_` has only the rank.
  internal::Datum offset_;  // In real numbers.
};

// Vector, Matrix and Tensor are Values of rank 1, 2 and 3. They throw Error for any other.
// NOLINTBEGIN(google-explicit-constructor)
class Vector : public Value {
 public:
  Vector(const Value& value) : Value(value, 1, "Vector") {}
  template <Numeric T>
  Vector(std::initializer_list<T> elements) : Value(elements) {}
  template <Numeric T>
  Vector(const std::vector<T>& elements) : Value(elements) {}
  Vector(const Vector&) = default;
  Vector& operator=(const Vector&) & = default;

  Vector SubVector(const Scalar& first, int64_t size) const { return SubTensor({first}, {size}); }
};

class Matrix : public Value {
 public:
  Matrix(const Value& value) : Value(value, 2, "Matrix") {}
  Matrix(const Matrix&) = default;
  Matrix& operator=(const Matrix&) & = default;

  int64_t NumRows() const { return Size(0); }
  int64_t NumColumns() const { return Size(1); }
  Vector Row(const Scalar& row) const { return Slice(row, slice); }
  Vector Column(const Scalar& column) const { return Slice(slice, column); }
  Matrix Transpose() const { return Permute({1, 0}); }
  Matrix SubMatrix(const Scalar& row, const Scalar& column, int64_t rows, int64_t columns) const {
    return SubTensor({row, column}, {rows, columns});
  }
};

class Tensor : public Value {
 public:
  Tensor(const Value& value) : Value(value, 3, "Tensor") {}
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) & = default;

  int64_t NumRows() const { return Size(0); }
  int64_t NumColumns() const { return Size(1); }
  int64_t NumChannels() const { return Size(2); }
  using Value::SubTensor;
  Tensor SubTensor(const Scalar& row, const Scalar& column, const Scalar& channel, int64_t rows,
                   int64_t columns, int64_t channels) const {
    return SubTensor({row, column, channel}, {rows, columns, channels});
  }
};
// NOLINTEND(google-explicit-constructor)

// With kNone, a kernel must write each element before it reads it.
enum class Fill : uint8_t { kZeros, kNone };

// A new array, charged to the budget of the run. In a loop, it is new in each round.
Value Allocate(DType dtype, const MemoryLayout& layout = {}, Fill fill = Fill::kZeros);

// An array that keeps its elements for as long as the compute context or the Kernel lives. Asking
// for a name again gives the same array. It starts as zeros, or as `initial`, which must be a
// constant made outside the kernel.
Value GlobalAllocate(const std::string& name, DType dtype, const MemoryLayout& layout = {});
Value GlobalAllocate(const std::string& name, const Value& initial);

}  // namespace einloom::value

#endif  // ENGINE_VALUE_VALUE_H_
