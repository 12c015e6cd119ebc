#include "client/cli/ranges_plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "client/cli/html.h"
#include "client/cli/ranges_text.h"

namespace einloom {
namespace {

struct Limits {
  double normal = 0;
  double most = 0;

  bool operator==(const Limits&) const = default;
};

template <typename T>
constexpr Limits kLimitsOf = {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};

// Only float types have limits that make NaN or Inf.
std::optional<Limits> LimitsOf(std::optional<DType> dtype) {
  if (!dtype || KindOf(*dtype) < DTypeKind::kFloat) return std::nullopt;
  if (dtype == DType::kFloat16) return Limits{0x1p-14, 0x1.ffcp15};
  if (dtype == DType::kBFloat16) return Limits{0x1p-126, 0x1.fep127};
  return RealPartOf(*dtype) == DType::kFloat32 ? kLimitsOf<float> : kLimitsOf<double>;
}

// A signed logarithmic axis that reaches a little past the limits of the model's narrowest type.
// Magnitudes below 1 are squeezed, or nearly every bar would span half of it.
class Scale {
 public:
  explicit Scale(const RangesReport& report) {
    std::optional<Limits> narrowest;
    for (const TensorRange& tensor : report.tensors) {
      const std::optional<Limits> limits = LimitsOf(tensor.dtype);
      if (limits && (!narrowest || limits->most < narrowest->most)) narrowest = limits;
    }
    limits_ = narrowest.value_or(kLimitsOf<float>);
    decades_below_ = 4 - std::log10(limits_.normal);
    decades_above_ = 2 + 1.1 * std::log10(limits_.most);
  }

  // From 0 for -Inf to 1 for Inf.
  double Place(double x) const {
    const double decades = std::log10(std::abs(x));
    const double share =
        decades < 0 ? kOne * std::max(0.0, 1 + decades / decades_below_)
                    : kOne + (kLastFinite - kOne) * std::min(1.0, decades / decades_above_);
    return 0.5 + std::copysign(std::isinf(x) ? 1 : share, x) / 2;
  }

  const Limits& limits() const { return limits_; }

  // A power of ten about halfway from 1 to the greatest value.
  double Midway() const { return std::pow(10, std::round(std::log10(limits_.most) / 2)); }

 private:
  // Shares of the way from 0 to Inf.
  static constexpr double kOne = 0.3;
  static constexpr double kLastFinite = 0.94;

  Limits limits_;
  double decades_below_ = 0;
  double decades_above_ = 0;
};

// Two places on the scale.
struct Span {
  double from = 0;
  double to = 0;
};

// At least `least` long, so that a single value shows.
Span SpanOf(const Scale& scale, double lo, double hi, double least) {
  const Span span = {scale.Place(lo), scale.Place(hi)};
  const double lack = std::max(0.0, least - (span.to - span.from)) / 2;
  return {span.from - lack, span.to + lack};
}

bool IsSpoilt(const ValueRange& range) {
  return range.may_be_nan || (range.lo <= range.hi && std::isinf(std::max(-range.lo, range.hi)));
}

struct Layer {
  std::string_view style;
  Span span;
  double thickness = 1;  // As a share of the room that the tensor has.
};

std::vector<Layer> LimitLayers(const Scale& scale, std::optional<DType> dtype) {
  const std::optional<Limits> limits = LimitsOf(dtype);
  if (!limits) return {};
  return {{"normal", SpanOf(scale, -limits->most, -limits->normal, 0)},
          {"normal", SpanOf(scale, limits->normal, limits->most, 0)}};
}

std::vector<Layer> RangeLayers(const Scale& scale, const TensorRange& tensor) {
  constexpr double kShortest = 0.008;
  std::vector<Layer> layers;
  if (const ValueRange& range = tensor.range; range.lo <= range.hi) {
    layers.push_back({IsSpoilt(range) && !tensor.constant ? "spoilt" : "bounds",
                      SpanOf(scale, range.lo, range.hi, kShortest), 0.7});
  }
  if (const auto& seen = tensor.seen; seen && seen->lo <= seen->hi) {
    layers.push_back({"seen", SpanOf(scale, seen->lo, seen->hi, kShortest), 0.3});
  }
  return layers;
}

// For the name of a tensor, the positions of its findings.
using Marks = std::multimap<std::string_view, size_t>;

std::string_view TypeName(const TensorRange& tensor) {
  return tensor.dtype ? DTypeName(*tensor.dtype) : "unknown";
}

std::string Tick(double x) {
  if (std::isinf(x)) return x < 0 ? "-Inf" : "Inf";
  return std::abs(x) < 1e5 && std::abs(x) >= 1 ? fmt::format("{:g}", x) : fmt::format("{:.2g}", x);
}

class Plot {
 public:
  Plot(const RangesReport& report, std::string_view prefix)
      : report_(report), prefix_(prefix), scale_(report) {
    for (size_t i = 0; i < report.findings.size(); ++i)
      marks_.emplace(report.findings[i].tensor, i);
    has_samples_ = std::ranges::any_of(report.tensors,
                                       [](const TensorRange& it) { return it.seen.has_value(); });
    // Shapes, indices and weights would hide the course of the values through the model.
    for (size_t i = 0; i < report.tensors.size(); ++i) {
      const TensorRange& tensor = report.tensors[i];
      const bool flows = !tensor.constant && (!tensor.dtype || LimitsOf(tensor.dtype));
      if (flows || marks_.contains(tensor.name)) columns_.push_back(i);
    }
  }

  std::string Legend() const {
    const auto key = [](std::string_view style, std::string_view meaning) {
      return fmt::format(
          R"(<span><svg><rect class="{}" width="100%" height="100%"/></svg>{}</span>)", style,
          meaning);
    };
    return fmt::format("<p class=\"legend\">{}{}{}{}</p>\n", key("bounds", "Bounds"),
                       key("spoilt", "Bounds with NaN or Inf"),
                       has_samples_ ? key("seen", "Seen on the samples") : "",
                       key("normal", "The type's normal numbers, from least to greatest"));
  }

  std::string Chart() const {
    if (columns_.empty()) return "";
    std::string svg = Bands();
    for (size_t column = 0; column < columns_.size(); ++column) svg += Column(column);
    svg += Grid();
    // Backwards, so that the first findings lie on top where marks crowd.
    for (size_t column = columns_.size(); column-- > 0;) svg += Pins(column);
    return fmt::format(
        "<figure><svg class=\"chart\" height=\"{}\" aria-label=\"Ranges in running order\">\n{}"
        "</svg><figcaption>The float tensors that depend on the inputs, in running order. Each "
        "links to its row. The scale is logarithmic, and squeezed between -1 and 1."
        "</figcaption></figure>\n",
        kHeight, svg);
  }

  std::string Table() const {
    std::string axis;
    const double most = scale_.limits().most;
    for (const double x : {-most, -1.0, 0.0, 1.0, most}) {
      axis += fmt::format(R"(<text x="{:.1f}%" y="12">{}</text>)", 100 * scale_.Place(x), Tick(x));
    }
    std::string html = fmt::format(
        "<div class=\"rows\"><table><thead><tr><th>Tensor</th><th class=\"type\">Type</th>"
        "<th class=\"range\">Bounds</th>{}<th class=\"bar\"><svg>{}</svg></th></tr></thead>"
        "<tbody>\n",
        has_samples_ ? "<th class=\"range\">Seen</th>" : "", axis);
    for (size_t i = 0; i < report_.tensors.size(); ++i) html += Row(i);
    return html + "</tbody></table></div>\n";
  }

 private:
  static constexpr double kHeight = 380;
  static constexpr size_t kMostSpacedColumns = 150;  // Thinner ones would blur with their gaps.

  // In percent of the chart's width.
  double Across(double column) const { return 100 * column / static_cast<double>(columns_.size()); }

  std::string Upright(const Layer& layer, double middle, double width) const {
    return fmt::format(
        R"(<rect class="{}" x="{:.3f}%" width="{:.3f}%" y="{:.1f}" height="{:.1f}"/>)", layer.style,
        Across(middle - width / 2), Across(width), kHeight * (1 - layer.span.to),
        kHeight * (layer.span.to - layer.span.from));
  }

  // One pair for each run of columns that have the same type.
  std::string Bands() const {
    std::string svg;
    for (size_t first = 0, end = 0; first < columns_.size(); first = end) {
      const std::optional<DType> dtype = report_.tensors[columns_[first]].dtype;
      while (end < columns_.size() && report_.tensors[columns_[end]].dtype == dtype) ++end;
      for (const Layer& layer : LimitLayers(scale_, dtype)) {
        svg +=
            Upright(layer, static_cast<double>(first + end) / 2, static_cast<double>(end - first));
      }
    }
    return svg;
  }

  std::string Grid() const {
    const auto line = [&](double x, std::string_view style) {
      return fmt::format(R"(<line class="{0}" x2="100%" y1="{1:.1f}" y2="{1:.1f}"/>)"
                         R"(<text class="tick" x="-8" y="{1:.1f}">{2}</text>)",
                         style, kHeight * (1 - scale_.Place(x)), Tick(x));
    };
    std::string svg = line(0, "grid");
    for (const double sign : {-1.0, 1.0}) {
      svg += line(sign * std::numeric_limits<double>::infinity(), "grid") +
             line(sign * scale_.limits().most, "limit") + line(sign * scale_.Midway(), "grid") +
             line(sign, "grid");
      // In the wide types it is too near to 0 for a label.
      if (const double normal = sign * scale_.limits().normal;
          kHeight * std::abs(scale_.Place(normal) - 0.5) > 12) {
        svg += line(normal, "limit");
      }
    }
    return svg + "\n";
  }

  std::string Column(size_t column) const {
    const TensorRange& tensor = report_.tensors[columns_[column]];
    std::string svg =
        fmt::format("<a href=\"#{}t{}\"><title>{}: {}</title>", prefix_, columns_[column] + 1,
                    EscapeHtml(tensor.name), DescribeRange(tensor.range));
    for (const Layer& layer : RangeLayers(scale_, tensor)) {
      const double few = std::min(1.0, static_cast<double>(columns_.size()) / 20);
      svg += Upright(layer, static_cast<double>(column) + 0.5,
                     columns_.size() > kMostSpacedColumns ? 1 : layer.thickness * few);
    }
    return svg + "</a>\n";
  }

  std::string Pins(size_t column) const {
    const auto mark = marks_.lower_bound(report_.tensors[columns_[column]].name);
    if (mark == marks_.end() || mark->first != report_.tensors[columns_[column]].name) return "";
    const Finding& finding = report_.findings[mark->second];
    return fmt::format(R"(<a class="pin {0}" href="#{1}f{2}"><title>{3}</title>)"
                       R"(<line x1="{4:.3f}%" x2="{4:.3f}%" y1="-8" y2="{5}"/>)"
                       R"(<circle cx="{4:.3f}%" cy="-16" r="10"/>)"
                       R"(<text x="{4:.3f}%" y="-16">{2}</text></a>)",
                       StyleOf(finding.status), prefix_, mark->second + 1, EscapeHtml(finding.node),
                       Across(static_cast<double>(column) + 0.5), kHeight);
  }

  std::string Row(size_t position) const {
    const TensorRange& tensor = report_.tensors[position];
    std::string badges;
    for (auto [mark, end] = marks_.equal_range(tensor.name); mark != end; ++mark) {
      badges +=
          fmt::format(R"(<a class="badge {0}" href="#{1}f{2}">{2}</a> )",
                      StyleOf(report_.findings[mark->second].status), prefix_, mark->second + 1);
    }
    std::string bar;
    for (const auto& layers : {LimitLayers(scale_, tensor.dtype), RangeLayers(scale_, tensor)}) {
      for (const auto& [style, span, thickness] : layers) {
        bar += fmt::format(
            R"(<rect class="{}" x="{:.1f}%" width="{:.1f}%" y="{:.0f}%" height="{:.0f}%"/>)", style,
            100 * span.from, 100 * (span.to - span.from), 50 * (1 - thickness), 100 * thickness);
      }
    }
    const std::string seen = tensor.seen ? DescribeRange(*tensor.seen) : "";
    return fmt::format(
        "<tr id=\"{}t{}\"{}><td>{}{}</td><td>{}</td><td>{}</td>{}<td><svg>{}</svg></td></tr>\n",
        prefix_, position + 1, tensor.constant ? " class=\"constant\"" : "", badges,
        HtmlCode(tensor.name), TypeName(tensor), DescribeRange(tensor.range),
        has_samples_ ? "<td>" + seen + "</td>" : "", bar);
  }

  const RangesReport& report_;
  std::string_view prefix_;
  Scale scale_;
  Marks marks_;
  bool has_samples_ = false;
  std::vector<size_t> columns_;  // Positions in report_.tensors.
};

}  // namespace

std::string_view StyleOf(Finding::Status status) {
  if (status == Finding::Status::kDefect) return "defect";
  return status == Finding::Status::kSuspect ? "unknown" : "loose";
}

RangesPlot PlotRanges(const RangesReport& report, std::string_view prefix) {
  const Plot plot(report, prefix);
  return {plot.Legend() + plot.Chart(), plot.Table()};
}

}  // namespace einloom
