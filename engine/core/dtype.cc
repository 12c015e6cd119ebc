#include "engine/core/dtype.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/refuse.h"

namespace einloom {
namespace {

constexpr std::array<std::string_view, kAllDTypes.size()> kNames = {
    "bool",   "int8",    "uint8",    "int16",   "uint16",  "int32",     "uint32",    "int64",
    "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};

bool ConvertsSafely(DType from, DType to) {
  if (from == to || from == DType::kBool) return true;
  if (KindOf(from) > KindOf(to)) return false;
  const int64_t from_size = ElementSize(RealPartOf(from));
  const int64_t to_size = ElementSize(RealPartOf(to));
  if (KindOf(to) == DTypeKind::kInteger) {
    return to_size > from_size && (IsSignedInteger(to) || !IsSignedInteger(from));
  }
  // NumPy calls 64-bit integers safe in float64, for want of anything wider.
  if (KindOf(from) == DTypeKind::kInteger) return to_size > from_size || to_size == 8;
  return to_size > from_size || RealPartOf(to) == from;
}

}  // namespace

std::string_view DTypeName(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

DType ParseDType(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (DTypeName(dtype) == name) return dtype;
  }
  Refuse("unknown element type '{}'; use one of {}", name, fmt::join(kNames, ", "));
}

DType PromoteTypes(std::span<const DType> dtypes) {
  for (const DType to : kAllDTypes) {
    if (std::ranges::all_of(dtypes, [to](DType from) { return ConvertsSafely(from, to); })) {
      return to;
    }
  }
  return DType::kComplex128;
}

}  // namespace einloom
