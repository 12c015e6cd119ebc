#include "engine/half/stamp.h"

#include <fmt/format.h>

#include <array>

namespace einloom::half {

void Stamp(const RangesRequest& request, const RangesResult& result, graph::Metadata& metadata) {
  constexpr std::string_view kPrefix = "einloom.checked.";
  constexpr std::array kVerdicts = {"safe", "defect", "unknown"};
  if (!result.mixed || !result.accuracy || !request.as) return;
  std::erase_if(metadata, [&](const auto& entry) { return entry.first.starts_with(kPrefix); });
  const auto add = [&](std::string_view key, const auto& value) {
    metadata.emplace_back(fmt::format("{}{}", kPrefix, key), fmt::to_string(value));
  };
  add("as", DTypeName(*request.as));
  add("verdict", kVerdicts.at(static_cast<size_t>(result.mixed->verdict)));
  add("tolerance", result.accuracy->tolerance);
  add("tolerance_met", result.accuracy->met);
  for (const Assumption& it : result.mixed->assumptions) {
    add((it.weight ? "weight." : "input.") + it.range.name,
        fmt::format("{}:{}", it.range.lo, it.range.hi));
  }
  for (const auto& [name, size] : request.dims) add("dim." + name, size);
  for (const auto& [name, range] : request.dim_ranges)
    add("dim." + name, fmt::format("{}:{}", range.lo, range.hi));
  for (const auto& [name, shape] : request.shapes) add("shape." + name, FormatShape(shape));
}

}  // namespace einloom::half
