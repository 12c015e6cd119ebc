// Draws the ranges of a model's tensors against their types' limits, as SVG for the page of
// ranges_page.h, whose style sheet it relies on. A chart with a column for each tensor shows the
// whole model at any size, and a table with a row for each gives the names and the numbers.
#ifndef CLIENT_CLI_RANGES_PLOT_H_
#define CLIENT_CLI_RANGES_PLOT_H_

#include <string>
#include <string_view>

#include "engine/ranges/requests.h"

namespace einloom {

// The class that gives a finding its colour.
std::string_view StyleOf(Finding::Status status);

struct RangesPlot {
  std::string chart;
  std::string table;
};

// The row of the tensor at position N has the id `prefix` + "tN", and the mark of the finding at
// position N links to `prefix` + "fN". Both count from 1.
RangesPlot PlotRanges(const RangesReport& report, std::string_view prefix);

}  // namespace einloom

#endif  // CLIENT_CLI_RANGES_PLOT_H_
