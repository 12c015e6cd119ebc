// Reads the values of flags. Each function throws Error (kInvalidArgument) with an example.
#ifndef CLIENT_CLI_FLAG_VALUES_H_
#define CLIENT_CLI_FLAG_VALUES_H_

#include <complex>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/contract/requests.h"
#include "engine/core/shape.h"
#include "engine/einsum/plan.h"
#include "engine/graph/graph.h"
#include "engine/ranges/requests.h"

namespace einloom {

[[noreturn]] void RefuseValue(std::string_view text, std::string_view wanted);

// "2x3,3x4". A scalar is "scalar", or nothing.
std::vector<Shape> ParseShapes(std::string_view text);

// "Nx3x?", or with commas where a name holds an x: "max_len,3", "max_len,". A shape whose rank is
// unknown is "...". FormatDims writes what ParseDims reads.
std::optional<std::vector<graph::Dim>> ParseDims(std::string_view text);
std::string FormatDims(const std::optional<std::vector<graph::Dim>>& dims);

// Whether it is letters, digits and underscores, and starts with no digit.
bool IsWord(std::string_view text);

// As Python or JSON prints one: "[(0, 1), (0, 1)]". The outer brackets may be left out.
Path ParsePath(std::string_view text);

// "a,b:4": labels, each with its block or else 1. Empty text has none.
std::vector<NamedSlice> ParseSlicedLabels(std::string_view text);

// "0:16".
SliceRange ParseSliceRange(std::string_view text);

// As Python writes one: "2", "-0.5j", "(1+2j)".
std::complex<double> ParseComplex(std::string_view text);

// A whole number from 0, and a list of them with commas.
int64_t ParseCount(std::string_view text);
std::vector<int64_t> ParseCounts(std::string_view text);

// A finite number from 0.
double ParseSeconds(std::string_view text);
// The same, or a percentage: "0.01" or "1%".
double ParseTolerance(std::string_view text);

// Each is like "batch=4". The name may hold "=" too.
std::map<std::string, int64_t> ParseNamedSizes(const std::vector<std::string>& texts);
// Likewise "x=1x3", and "x=-1:inf".
std::map<std::string, Shape> ParseNamedShapes(const std::vector<std::string>& texts);
std::vector<GivenRange> ParseNamedRanges(const std::vector<std::string>& texts);

struct SizesAndRanges {
  std::map<std::string, int64_t> sizes;
  SizeRanges ranges;
};

// Each is like "past=0" or "seq=1:512".
SizesAndRanges ParseSizesAndRanges(const std::vector<std::string>& texts);

}  // namespace einloom

#endif  // CLIENT_CLI_FLAG_VALUES_H_
