#include "engine/ops/body/local_arrays.h"

#include <algorithm>

#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/containers.h"
#include "engine/value/control_flow.h"
#include "engine/value/described_loops.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;

constexpr size_t kMostAxes = 64;          // As in NumPy.
constexpr double kMostElements = 0x1p52;  // So that no count of bytes overflows.

std::vector<Num> SizesOf(Stage& stage, const Object& shape) {
  const auto* list = std::get_if<List*>(&shape);
  const std::vector<Object> given = list != nullptr ? ItemsOf(stage, **list) : std::vector{shape};
  if (given.size() > kMostAxes) stage.Fail("an array has at most {} axes", kMostAxes);
  const auto require = [&](const Num& holds, const char* message) {
    if (holds.known() && holds.integer() == 0) stage.Fail("{}", message);
    stage.Require(holds, message);
  };
  std::vector<Num> sizes;
  Num elements = Known(1.0);
  for (const Object& each : given) {
    const Num& size = sizes.emplace_back(AsInteger(stage, each));
    require(Compare(stage, ">=", size, Int(0)), "a size of an array is negative");
    elements = stage.Apply(
        kPythonFloat, [](const Scalar& a, const Scalar& b) { return a * Cast<double>(Max(b, 1)); },
        elements, size);
  }
  require(Compare(stage, "<=", elements, Known(kMostElements)), "the array is too large");
  return sizes;
}

void Allocate(Machine& machine, const Array& array, const std::vector<Num>& sizes,
              const Num& fill) {
  value::Index extents;
  extents.reserve(sizes.size());
  Scalar count = int64_t{1};
  for (const Num& size : sizes) count *= extents.emplace_back(machine.Get(size));
  const value::Value whole = value::AllocateOpen(array.dtype, extents).Named(array.name);
  const value::Value flat = whole.Open({count}, {int64_t{1}});
  For(count, [&](const Scalar& i) { flat(i) = machine.Get(fill); });
  machine.arrays[array.slot] = whole;
}

Object Filled(Stage& stage, const std::vector<Num>& sizes, DType dtype, const Num& fill) {
  const int slot = stage.NewArraySlot();
  auto array = std::make_shared<Array>(Array{slot, slot, dtype, {}, stage.name_for_array, true});
  double work = 1;
  for (const Num& size : sizes) {
    array->shape.emplace_back(size.known() ? size.integer() : kUnknownSize);
    work *= size.known() ? static_cast<double>(size.integer()) : kAssumedRounds;
  }
  stage.Append([array, sizes, value = ConvertToElement(stage, fill, dtype)](
                   Machine& machine) { Allocate(machine, *array, sizes, value); },
               work);
  return array;
}

}  // namespace

std::optional<Object> MakeArray(Stage& stage, std::string_view name,
                                std::span<const Object> arguments) {
  constexpr std::string_view kLike = "_like";
  const bool like = name.ends_with(kLike);
  if (like) name.remove_suffix(kLike.size());
  if (name != "zeros" && name != "ones" && name != "empty" && name != "full") return std::nullopt;
  // What np.empty holds is zeros, so that both modes agree whatever the body reads.
  const Num fill = name == "full" ? AsNumber(stage, arguments[1]) : Int(name == "ones" ? 1 : 0);
  const Object shape = like ? FieldOf(stage, arguments[0], "shape") : arguments[0];
  Object dtype = arguments.back();
  if (std::holds_alternative<None>(dtype)) {
    dtype = name == "full" ? fill.type.dtype : DType::kFloat64;
    if (like) dtype = FieldOf(stage, arguments[0], "dtype");
  }
  return Filled(stage, SizesOf(stage, shape), AsElementType(stage, dtype), fill);
}

}  // namespace einloom::ops::body
