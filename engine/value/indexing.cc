// Elements and views of a Value, with their checks of bounds.
#include <numeric>
#include <utility>

#include "base/refuse.h"
#include "engine/value/fold.h"
#include "engine/value/numbers.h"
#include "engine/value/operators.h"
#include "engine/value/semantics.h"
#include "engine/value/simd.h"
#include "engine/value/value.h"

namespace einloom::value {

using internal::Current;
using internal::Datum;
using internal::Do;
using internal::Known;
using internal::Number;
using internal::Op;
using internal::ReadInteger;

namespace {

Datum Integer(int64_t number) { return Known(number); }

}  // namespace

Lanes::Lanes(const Operand& first, int width, const Operand& count)
    : first_(ReadInteger(first, "an index")),
      width_(internal::CheckedWidth(width)),
      count_(Do(Op::kMin, {Do(Op::kMax, {ReadInteger(count, "a count of lanes"), Integer(0)}),
                           Integer(width)})) {}

Simd Lanes::Indices() const { return LaneNumbers(width_, DType::kInt64) + first(); }

Simd Lanes::Mask() const {
  return LaneNumbers(width_, DType::kInt32) < Cast<int32_t>(Scalar(internal::NumberOf(count_)));
}

Element::Element(Place place)
    : Scalar([&] {
        internal::Access access{place.storage, place.offset, place.stride, place.count};
        Number number{place.type.dtype, Current().Load(access, place.type.lanes)};
        if (!einloom::IsComplex(number.dtype)) return number;
        access.offset = Do(Op::kAdd, {access.offset, Integer(1)});
        number.imag = Current().Load(access, place.type.lanes);
        return number;
      }()),
      place_(std::move(place)) {}

void Element::operator=(const Operand& value) && {
  if (place_.storage->read_only) {
    Refuse("'{}' is read-only", place_.name ? *place_.name : place_.storage->name);
  }
  const Number number = internal::ForAssignment(value.Read(place_.type), place_.type, "an element");
  internal::Access access{place_.storage, place_.offset, place_.stride, place_.count};
  Current().Store(access, number.real);
  if (!einloom::IsComplex(number.dtype)) return;
  access.offset = Do(Op::kAdd, {access.offset, Integer(1)});
  Current().Store(access, number.imag);
}

Element& Element::operator=(const Operand& value) & {
  static_cast<Scalar&>(*this) = Scalar(value.Read(place_.type));
  return *this;
}

Scalar::Scalar(const Value& value)
    : Scalar([&] {
        if (value.Size() != 1) {
          Refuse("a Scalar is one element, but '{}' has shape {}", value.Name(),
                 FormatShape(value.GetLayout().shape()));
        }
        return Operand(value.Reshape({})()).Read();
      }()) {}

void Value::ExpectIndices(size_t count) const {
  if (storage_ && count == layout_.shape().size()) return;
  Refuse("'{}' has shape {}, so it takes {} indices, not {}", Name(), FormatShape(layout_.shape()),
         Rank(), count);
}

Value::Axis Value::AxisAt(int axis) const {
  if (!open_.empty()) return open_[axis];
  return {Integer(layout_.shape()[axis]), Integer(layout_.strides()[axis])};
}

void Value::Step(int axis, const Datum& first, const Datum& count, std::string_view what,
                 Datum& offset) const {
  const auto [size, stride] = AxisAt(axis);
  const bool known = first.known() && count.known() && size.known();
  const bool inside =
      known && first.integer() >= 0 && first.integer() <= size.integer() - count.integer();
  if (!inside && (known || Current().options().checked)) {
    Datum holds = Do(Op::kAnd, {Do(Op::kLessEqual, {Integer(0), first}),
                                Do(Op::kLessEqual, {first, Do(Op::kSub, {size, count})})});
    holds = Do(Op::kOr, {holds, Do(Op::kEqual, {count, Integer(0)})});
    Current().Check(
        holds, first,
        {fmt::format("{} ", what),
         fmt::format(" is out of bounds for axis {} of '{}'{}", axis, Name(),
                     size.known() ? fmt::format(", which has size {}", size.integer()) : "")});
  }
  const int64_t parts = IsComplex() ? 2 : 1;
  if (first.known() && offset.known() && stride.known()) {
    offset.bits += first.bits * stride.bits * parts;
  } else {
    const Datum reals =
        stride.known() ? Integer(stride.integer() * parts) : Do(Op::kMul, {stride, Integer(parts)});
    offset = Do(Op::kAdd, {offset, Do(Op::kMul, {first, reals})});
  }
}

Element Value::At(std::span<const Subscript> subscripts) const {
  ExpectIndices(subscripts.size());
  Element::Place place{storage_, name_, {dtype_}, offset_, 1, Integer(1)};
  bool has_lanes = false;
  for (int axis = 0; axis < Rank(); ++axis) {
    const Lanes* lanes = subscripts[axis].lanes;
    if (lanes == nullptr) {
      Step(axis, ReadInteger(*subscripts[axis].index, "an index"), Integer(1), "index",
           place.offset);
      continue;
    }
    if (std::exchange(has_lanes, true)) Refuse("only one index of '{}' may be Lanes", Name());
    // An error leaves out their count, which only one of the contexts may know.
    Step(axis, lanes->first_, lanes->count_, "the run from index", place.offset);
    place.type.lanes = lanes->width_;
    const Datum stride = AxisAt(axis).stride;
    if (!stride.known()) Refuse("Lanes need a known stride, which '{}' lacks", Name());
    place.stride = stride.integer() * (IsComplex() ? 2 : 1);
    place.count = lanes->count_;
  }
  return Element(std::move(place));
}

Element Value::operator()(const Index& index) const {
  std::vector<Subscript> subscripts;
  subscripts.reserve(index.size());
  for (const Scalar& scalar : index) subscripts.emplace_back(scalar);
  return At(subscripts);
}

Value Value::WithAxes(std::vector<Axis> axes) const {
  const bool known = std::ranges::all_of(
      axes, [](const Axis& axis) { return axis.size.known() && axis.stride.known(); });
  Shape shape(axes.size(), 1);
  Strides strides(axes.size());
  for (size_t i = 0; i < axes.size() && known; ++i) {
    shape[i] = axes[i].size.integer();
    strides[i] = axes[i].stride.integer();
  }
  Value view = *this;
  view.layout_ = MemoryLayout::Strided(std::move(shape), std::move(strides));
  view.open_ = known ? std::vector<Axis>() : std::move(axes);
  return view;
}

Value Value::Open(const Index& sizes, const Index& strides) const {
  if (sizes.size() != strides.size()) Refuse("a view needs a stride for each of its sizes");
  std::vector<Axis> axes;
  axes.reserve(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    axes.push_back({ReadInteger(sizes[i], "a size"), ReadInteger(strides[i], "a stride")});
  return WithAxes(std::move(axes));
}

Value Value::WithLayout(MemoryLayout layout) const {
  GetLayout();  // Refuses one that is open.
  Value view = *this;
  view.layout_ = std::move(layout);
  return view;
}

Value Value::SliceAt(std::span<const Subscript> subscripts) const {
  ExpectIndices(subscripts.size());
  std::vector<Axis> axes;
  Datum offset = offset_;
  for (int axis = 0; axis < Rank(); ++axis) {
    if (subscripts[axis].index) {
      Step(axis, ReadInteger(*subscripts[axis].index, "an index"), Integer(1), "index", offset);
    } else {
      axes.push_back(AxisAt(axis));
    }
  }
  Value view = WithAxes(std::move(axes));
  view.offset_ = offset;
  return view;
}

Value Value::SliceAlong(int axis, const Operand& index) const {
  if (axis < 0 || axis >= Rank()) Size(axis);  // Refuses it.
  std::vector<Subscript> subscripts(Rank(), Subscript(slice));
  subscripts[axis] = Subscript(index);
  return SliceAt(subscripts);
}

Value Value::SubTensor(const Index& origin, const Shape& shape) const {
  ExpectIndices(origin.size());
  ExpectIndices(shape.size());
  Value view = WithLayout(MemoryLayout::Strided(shape, layout_.strides()));
  for (int axis = 0; axis < Rank(); ++axis) {
    Step(axis, ReadInteger(origin[axis], "an index"), Integer(shape[axis]),
         fmt::format("the run of {} from index", shape[axis]), view.offset_);
  }
  return view;
}

Value Value::Permute(const std::vector<int>& order) const {
  MemoryLayout::Ordered(layout_.shape(), order);  // Refuses what is not a permutation.
  Shape shape;
  Strides strides;
  for (const int axis : order) {
    shape.push_back(layout_.shape()[axis]);
    strides.push_back(layout_.strides()[axis]);
  }
  return WithLayout(MemoryLayout::Strided(std::move(shape), std::move(strides)));
}

Value Value::Reshape(const Shape& shape) const {
  if (ElementCount(shape) != Size()) {
    Refuse("'{}' has shape {}, which can't be reshaped to {}", Name(), FormatShape(layout_.shape()),
           FormatShape(shape));
  }
  if (!layout_.IsRowMajor()) Refuse("'{}' is not row-major; copy it before reshaping", Name());
  return WithLayout(shape);
}

Value Value::Broadcast(const Shape& shape) const {
  const int added = static_cast<int>(shape.size()) - Rank();
  Strides strides(shape.size());
  for (int axis = 0; axis < Rank(); ++axis) {
    const int64_t size = layout_.shape()[axis];
    if (added < 0 || (size != 1 && size != shape[added + axis])) {
      Refuse("'{}' has shape {}, which doesn't broadcast to {}", Name(),
             FormatShape(layout_.shape()), FormatShape(shape));
    }
    if (size != 1) strides[added + axis] = layout_.strides()[axis];
  }
  return WithLayout(MemoryLayout::Strided(shape, std::move(strides)));
}

}  // namespace einloom::value
