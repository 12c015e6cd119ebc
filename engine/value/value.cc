// Making Values, and getting their elements out.
#include "engine/value/value.h"

#include <utility>

#include "base/refuse.h"
#include "engine/value/control_flow.h"
#include "engine/value/operators.h"
#include "engine/value/semantics.h"

namespace einloom::value {

using internal::Current;
using internal::DescribeStorage;
using internal::Known;
using internal::Storage;
using internal::ValueAccess;

namespace {

int64_t PartsOf(DType dtype) { return IsComplex(dtype) ? 2 : 1; }

// A view of storage that begins at the layout's lowest element.
Value ViewOf(std::shared_ptr<Storage> storage, DType dtype, const MemoryLayout& layout) {
  return ValueAccess::Make(std::move(storage), dtype, layout,
                           Known(-layout.LowestOffset() * PartsOf(dtype)));
}

Value Global(const std::string& name, DType dtype, const MemoryLayout& layout,
             std::span<const std::byte> initial) {
  internal::Semantics& context = Current();
  if (const auto found = context.globals.find(name); found != context.globals.end()) {
    const Value& global = found->second;
    if (global.Type() != dtype || global.GetLayout() != layout) {
      Refuse("the global '{}' exists already, as {} {}", global.Name(), DTypeName(global.Type()),
             FormatShape(global.GetLayout().shape()));
    }
    return global;
  }
  const auto storage = DescribeStorage(context.options().name + "." + name, dtype, layout);
  context.AllocateGlobal(*storage, initial);
  return context.globals[name] = ViewOf(storage, dtype, layout);
}

}  // namespace

std::shared_ptr<Storage> internal::DescribeStorage(std::string name, DType dtype,
                                                   const MemoryLayout& layout) {
  return std::make_shared<Storage>(
      Storage{std::move(name), RealPartOf(dtype), layout.Span() * PartsOf(dtype)});
}

const std::shared_ptr<Storage>& ValueAccess::StorageOf(const Value& value) {
  if (!value.storage_) Refuse("this Value holds nothing");
  return value.storage_;
}

Value ValueAccess::Make(std::shared_ptr<Storage> storage, DType dtype, MemoryLayout layout,
                        Datum offset) {
  Value value;
  value.storage_ = std::move(storage);
  value.dtype_ = dtype;
  value.layout_ = std::move(layout);
  value.offset_ = std::move(offset);
  return value;
}

Value::Value(const Scalar& scalar) {
  const Scalar typed(Operand(scalar).Read());
  if (typed.NumLanes() != 1) Refuse("a Simd can't become a Value; store it through Lanes");
  *this = Allocate(typed.Type(), {}, Fill::kNone);
  (*this)() = typed;
}

Value::Value(DType dtype, const void* elements, int64_t count,
             const std::optional<MemoryLayout>& layout) {
  const MemoryLayout chosen = layout.value_or(MemoryLayout(count));
  if (chosen.Span() > count) {
    Refuse("the layout {} spans {} elements, but {} are given", FormatShape(chosen.shape()),
           chosen.Span(), count);
  }
  const auto storage = DescribeStorage("array", dtype, chosen);
  Current().Allocate(*storage, Fill::kZeros,
                     {static_cast<const std::byte*>(elements),
                      static_cast<size_t>(chosen.Span() * ElementSize(dtype))});
  *this = ViewOf(storage, dtype, chosen);
}

Value::Value(const einloom::Tensor& tensor, bool read_only) {
  const MemoryLayout layout = MemoryLayout::Strided(tensor.shape, tensor.strides);
  if (tensor.data == nullptr && layout.Size() > 0) Refuse("a Value is made from a null pointer");
  const auto storage = DescribeStorage("array", tensor.dtype, layout);
  storage->read_only = read_only;
  storage->in_memory = true;
  storage->data =
      static_cast<std::byte*>(tensor.data) + layout.LowestOffset() * ElementSize(tensor.dtype);
  storage->owner = tensor.owner;
  *this = ViewOf(storage, tensor.dtype, layout);
}

Value::Value(const Value& value, int rank, std::string_view kind) : Value(value) {
  if (Rank() != rank) {
    Refuse("a {} has rank {}, but '{}' has shape {}", kind, rank, Name(),
           FormatShape(layout_.shape()));
  }
}

const MemoryLayout& Value::GetLayout() const {
  if (!open_.empty()) Refuse("the layout of '{}' is not known until the kernel runs", Name());
  return layout_;
}

int64_t Value::Size(int axis) const { return Extent(axis).Get<int64_t>(); }

Scalar Value::Extent(int axis) const {
  if (axis < 0 || axis >= Rank()) {
    Refuse("'{}' has shape {}, so no axis {}", Name(), FormatShape(layout_.shape()), axis);
  }
  return Scalar(internal::NumberOf(AxisAt(axis).size));
}

bool Value::IsConstant() const {
  return storage_ && storage_->in_memory && offset_.known() && open_.empty();
}

bool Value::IsGlobal() const { return storage_ && storage_->global; }

const std::string& Value::Name() const {
  return name_ ? *name_ : ValueAccess::StorageOf(*this)->name;
}

Value Value::Named(std::string name) const {
  Value named = *this;
  named.name_ = std::make_shared<const std::string>(std::move(name));
  return named;
}

einloom::Tensor Value::ToTensor() const {
  if (!IsConstant()) Refuse("the elements of '{}' are not known until the kernel runs", Name());
  return {dtype_, layout_.shape(), layout_.strides(),
          storage_->data + offset_.integer() * ElementSize(storage_->dtype), storage_->owner};
}

einloom::Tensor Value::ToRowMajorAs(DType dtype) const {
  const einloom::Tensor tensor = ToTensor();
  if (dtype == dtype_) return ToRowMajor(tensor);
  ComputeContext context;
  const ContextGuard guard(context);
  return Cast(*this, dtype).ToTensor();
}

Value Allocate(DType dtype, const MemoryLayout& layout, Fill fill) {
  const auto storage = DescribeStorage("array", dtype, layout);
  Current().Allocate(*storage, fill, {});
  return ViewOf(storage, dtype, layout);
}

Value GlobalAllocate(const std::string& name, DType dtype, const MemoryLayout& layout) {
  return Global(name, dtype, layout, {});
}

Value GlobalAllocate(const std::string& name, const Value& initial) {
  const einloom::Tensor tensor = ToRowMajor(initial.ToTensor());
  return Global(name, tensor.dtype, tensor.shape,
                {static_cast<const std::byte*>(tensor.data),
                 static_cast<size_t>(ByteSize(tensor.dtype, tensor.shape))});
}

}  // namespace einloom::value
