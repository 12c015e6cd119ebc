#include "client/cli/flag_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "base/refuse.h"

namespace einloom {
namespace {

std::string_view Trim(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(Trim(text.substr(0, at)));
    text.remove_prefix(at + 1);
  }
  parts.push_back(Trim(text));
  return parts;
}

bool Take(std::string_view& text, std::string_view any_of) {
  text = Trim(text);
  if (text.find_first_of(any_of) != 0) return false;
  text.remove_prefix(1);
  return true;
}

// Takes a number without a sign from the front of `text`.
template <typename T>
std::optional<T> TakeNumber(std::string_view& text) {
  text = Trim(text);
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || text.starts_with('-')) return std::nullopt;
  text.remove_prefix(end - text.begin());
  return value;
}

template <typename T>
std::optional<T> WholeText(std::string_view text) {
  const std::optional<T> value = TakeNumber<T>(text);
  return text.empty() ? value : std::nullopt;
}

std::optional<double> TakeSigned(std::string_view& text) {
  const bool negative = Take(text, "-");
  if (!negative) Take(text, "+");
  const std::optional<double> value = TakeNumber<double>(text);
  return value && negative ? -*value : value;
}

// The two sides of NAME=VALUE. The name may hold anything, and a value holds no "=".
std::pair<std::string, std::string_view> SplitName(std::string_view text, std::string_view wanted) {
  const size_t end = text.rfind('=');
  if (end == 0 || end == std::string_view::npos) RefuseValue(text, wanted);
  return {std::string(text.substr(0, end)), text.substr(end + 1)};
}

template <typename T>
void AddOnce(const std::string& name, T value, std::map<std::string, T>& values) {
  if (values.emplace(name, std::move(value)).second) return;
  Refuse("'{}' is given twice", name);
}

}  // namespace

void RefuseValue(std::string_view text, std::string_view wanted) {
  Refuse("'{}' is not {}", text, wanted);
}

std::vector<Shape> ParseShapes(std::string_view text) {
  std::vector<Shape> shapes;
  for (const std::string_view part : Split(text, ',')) {
    Shape& shape = shapes.emplace_back();
    if (part.empty() || part == "scalar") continue;
    for (const std::string_view size : Split(part, 'x')) {
      const auto extent = WholeText<int64_t>(size);
      if (!extent) RefuseValue(part, "a shape such as 2x3 or scalar, with sizes below 2^63");
      shape.push_back(*extent);
    }
  }
  return shapes;
}

std::optional<std::vector<graph::Dim>> ParseDims(std::string_view text) {
  if (text == "...") return std::nullopt;
  std::vector<graph::Dim> dims;
  if (text == "scalar") return dims;
  std::vector<std::string_view> parts = Split(text, text.find(',') == text.npos ? 'x' : ',');
  if (text.ends_with(',')) parts.pop_back();
  for (const std::string_view part : parts) {
    graph::Dim& dim = dims.emplace_back();
    if (const auto size = WholeText<int64_t>(part)) {
      dim = *size;
    } else if (IsWord(part)) {
      dim = std::string(part);
    } else if (part != "?") {
      RefuseValue(text, "a shape such as Nx3x?, scalar or ..., with sizes below 2^63");
    }
  }
  return dims;
}

std::string FormatDims(const std::optional<std::vector<graph::Dim>>& dims) {
  if (!dims) return "...";
  if (dims->empty()) return "scalar";
  std::vector<std::string> parts;
  bool has_x = false;
  for (const graph::Dim& dim : *dims) {
    std::string& part = parts.emplace_back("?");
    if (const auto* size = std::get_if<int64_t>(&dim)) part = std::to_string(*size);
    if (const auto* name = std::get_if<std::string>(&dim)) part = *name;
    has_x = has_x || part.find('x') != std::string::npos;
  }
  if (has_x && parts.size() == 1) return parts[0] + ",";
  return fmt::to_string(fmt::join(parts, has_x ? "," : "x"));
}

bool IsWord(std::string_view text) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && (text[0] < '0' || text[0] > '9') && std::ranges::all_of(text, is_part);
}

Path ParsePath(std::string_view text) {
  constexpr std::string_view kWanted = "a path such as [(0,1),(0,1)]";
  if (Trim(text) == "[]") return {};  // One operand needs no step.
  std::string_view rest = text;
  std::string_view inner = text;
  const bool wrapped = Take(inner, "[(") && Trim(inner).find_first_of("[(") == 0;
  if (wrapped) rest = inner;
  Path path;
  while (Take(rest, "[(")) {
    std::vector<int>& step = path.emplace_back();
    while (const auto position = TakeNumber<int>(rest)) {
      step.push_back(*position);
      if (!Take(rest, ",")) break;
    }
    if (step.empty() || !Take(rest, "])")) RefuseValue(text, kWanted);
    Take(rest, ",");
  }
  if (path.empty() || (wrapped && !Take(rest, "])")) || !rest.empty()) RefuseValue(text, kWanted);
  return path;
}

std::vector<NamedSlice> ParseSlicedLabels(std::string_view text) {
  std::vector<NamedSlice> sliced;
  if (Trim(text).empty()) return sliced;
  for (const std::string_view item : Split(text, ',')) {
    const std::vector<std::string_view> parts = Split(item, ':');
    const int64_t block = parts.size() == 1 ? 1 : WholeText<int64_t>(parts[1]).value_or(0);
    if (parts[0].empty() || parts.size() > 2 || block == 0) {
      RefuseValue(item, "a label, or a label and a block from 1, such as a or a:4");
    }
    sliced.push_back({std::string(parts[0]), block});
  }
  return sliced;
}

SliceRange ParseSliceRange(std::string_view text) {
  std::string_view rest = text;
  const std::optional<int64_t> begin = TakeNumber<int64_t>(rest);
  const std::optional<int64_t> end =
      Take(rest, ":") ? WholeText<int64_t>(Trim(rest)) : std::nullopt;
  if (!begin || !end) RefuseValue(text, "a range such as 0:16, which is slices 0 to 15");
  return {*begin, *end};
}

std::complex<double> ParseComplex(std::string_view text) {
  std::string_view rest = Trim(text);
  if (rest.starts_with('(') && rest.ends_with(')')) rest = rest.substr(1, rest.size() - 2);
  if (const auto first = TakeSigned(rest)) {
    if (rest.empty()) return *first;
    if (rest == "j" || rest == "i") return {0, *first};
    const bool has_sign = Trim(rest).find_first_of("+-") == 0;
    const auto second = TakeSigned(rest);
    if (has_sign && second && (rest == "j" || rest == "i")) return {*first, *second};
  }
  RefuseValue(text, "a number such as 2, -0.5 or 1+2j");
}

int64_t ParseCount(std::string_view text) {
  const auto count = WholeText<int64_t>(text);
  if (!count) RefuseValue(text, "a whole number from 0, below 2^63");
  return *count;
}

std::vector<int64_t> ParseCounts(std::string_view text) {
  std::vector<int64_t> counts;
  if (Trim(text).empty()) return counts;
  for (const std::string_view part : Split(text, ',')) counts.push_back(ParseCount(part));
  return counts;
}

double ParseSeconds(std::string_view text) {
  const auto seconds = WholeText<double>(text);
  if (!seconds || !std::isfinite(*seconds)) RefuseValue(text, "a number of seconds such as 0.5");
  return *seconds;
}

double ParseTolerance(std::string_view text) {
  const bool is_percentage = text.ends_with('%');
  const auto number = WholeText<double>(text.substr(0, text.size() - (is_percentage ? 1 : 0)));
  if (!number || !std::isfinite(*number)) RefuseValue(text, "a number from 0, such as 1e-3 or 1%");
  return is_percentage ? *number / 100 : *number;
}

std::map<std::string, int64_t> ParseNamedSizes(const std::vector<std::string>& texts) {
  constexpr std::string_view kWanted = "a name and a size from 1, such as batch=4";
  std::map<std::string, int64_t> sizes;
  for (const std::string_view text : texts) {
    const auto [name, rest] = SplitName(text, kWanted);
    const auto size = WholeText<int64_t>(rest);
    if (!size || *size == 0) RefuseValue(text, kWanted);
    AddOnce(name, *size, sizes);
  }
  return sizes;
}

std::map<std::string, Shape> ParseNamedShapes(const std::vector<std::string>& texts) {
  constexpr std::string_view kWanted = "a name and a shape, such as x=1x3 or x=scalar";
  std::map<std::string, Shape> shapes;
  for (const std::string_view text : texts) {
    const auto [name, rest] = SplitName(text, kWanted);
    const std::vector<Shape> given = ParseShapes(rest);
    if (rest.empty() || given.size() != 1) RefuseValue(text, kWanted);
    AddOnce(name, given[0], shapes);
  }
  return shapes;
}

std::vector<GivenRange> ParseNamedRanges(const std::vector<std::string>& texts) {
  constexpr std::string_view kWanted = "a name and a range, such as x=-1:1 or x=0:inf";
  std::vector<GivenRange> ranges;
  for (const std::string_view text : texts) {
    auto [name, rest] = SplitName(text, kWanted);
    const std::optional<double> lo = TakeSigned(rest);
    const std::optional<double> hi = Take(rest, ":") ? TakeSigned(rest) : std::nullopt;
    if (!lo || !hi || !Trim(rest).empty() || std::isunordered(*lo, *hi)) RefuseValue(text, kWanted);
    if (*lo > *hi) RefuseValue(text, "a range, since LO is more than HI");
    ranges.push_back({name, *lo, *hi});
  }
  return ranges;
}

SizesAndRanges ParseSizesAndRanges(const std::vector<std::string>& texts) {
  constexpr std::string_view kWanted =
      "a name and a size or a range of sizes, such as batch=4 or seq=1:512";
  SizeRanges all;
  for (const std::string_view text : texts) {
    auto [name, rest] = SplitName(text, kWanted);
    const std::optional<int64_t> lo = TakeNumber<int64_t>(rest);
    const std::optional<int64_t> hi = Take(rest, ":") ? TakeNumber<int64_t>(rest) : lo;
    if (!lo || !hi || !Trim(rest).empty()) RefuseValue(text, kWanted);
    if (*lo > *hi) RefuseValue(text, "a range, since LO is more than HI");
    AddOnce(name, SizeRange{*lo, *hi}, all);
  }
  SizesAndRanges given;
  for (const auto& [name, range] : all) {
    if (range.lo == range.hi) {
      given.sizes.emplace(name, range.lo);
    } else {
      given.ranges.emplace(name, range);
    }
  }
  return given;
}

}  // namespace einloom
