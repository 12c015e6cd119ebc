#include "client/cli/ranges_page.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <map>
#include <string_view>

#include "client/cli/accuracy_text.h"
#include "client/cli/html.h"
#include "client/cli/ranges_plot.h"
#include "client/cli/ranges_text.h"
#include "client/cli/table_filter.h"

namespace einloom {
namespace {

constexpr std::string_view kStyleSheet = R"(
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #5c6670; --rule: #d5dae0;
  --band: #e9edf2; --bounds: #6fa3dc; --spoilt: #eba76a; --seen: #14325c; --link: #0b5cad;
  --safe: #17753a; --defect: #c4232f; --unknown: #946200; --loose: #6b55b5; --target: #fff4c2 }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181d; --ink: #e2e7ec; --faint: #98a3ae; --rule: #38414b; --band: #252d36;
    --bounds: #3f76b5; --spoilt: #a8642a; --seen: #d8e9ff; --link: #79b8ff; --safe: #56c878;
    --defect: #ff7b7b; --unknown: #e8b84a; --loose: #b3a0f5; --target: #453d17 } }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1.5rem; background: var(--page);
  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.25rem; margin-top: 2.5rem } h3 { font-size: 1.05rem }
a { color: var(--link) }
code { font: 0.88em ui-monospace, monospace; unicode-bidi: isolate }
table { border-collapse: collapse; font-size: 0.88rem; font-variant-numeric: tabular-nums }
th, td { padding: 2px 1.2rem 2px 0; text-align: left; overflow-wrap: normal }
td code { overflow-wrap: anywhere }
th { color: var(--faint); font-weight: 600; box-shadow: inset 0 -1px var(--rule) }
.safe { --tone: var(--safe) } .defect { --tone: var(--defect) }
.unknown { --tone: var(--unknown) } .loose { --tone: var(--loose) }
.verdict, .measured, article { border-left: 4px solid var(--tone); padding: 0.3rem 1rem; margin: 1rem 0 }
.verdict, .measured { font-size: 1.1rem }
strong { color: var(--tone) }
article p { margin: 0 0 0.4rem }
.badge { padding: 0 0.45em; border-radius: 1em; background: var(--tone); color: var(--page);
  font-weight: 600; text-decoration: none; white-space: nowrap }
:target { background: var(--target); scroll-margin: 5rem }
figcaption, footer, .legend, .constant { color: var(--faint); font-size: 0.85rem }
footer { margin-top: 2.5rem }
.legend span { display: inline-block; margin-right: 1.4rem }
.legend svg { width: 1.4em; height: 0.8em; margin-right: 0.4em }
figure { margin: 2.6rem 0.8rem 1.2rem 4.6rem } figcaption { margin-top: 0.6rem }
svg { overflow: visible } text { fill: var(--faint); font-size: 11px; text-anchor: middle }
.chart { width: 100% } .chart rect { shape-rendering: crispEdges }
.chart text { dominant-baseline: central } .tick { text-anchor: end }
.normal { fill: var(--band) } .bounds { fill: var(--bounds) }
.spoilt { fill: var(--spoilt) } .seen { fill: var(--seen) }
line { pointer-events: none } .grid { stroke: var(--faint); opacity: 0.25 }
.limit { stroke: var(--faint); stroke-dasharray: 5 3 }
.pin line { stroke: var(--tone) } .pin circle { fill: var(--tone); stroke: var(--page) }
.pin text { fill: var(--page); font-weight: 600 }
.rows { max-height: 75vh; overflow: auto; margin-bottom: 1rem }
.rows thead th { position: sticky; top: 0; background: var(--page) }
.rows:has(.bar) table { width: 100%; min-width: 56rem; table-layout: fixed }
.rows svg { display: block; width: 100%; height: 15px }
.type { width: 4rem } .range { width: 13.5rem } .bar { width: 26% }
.rows tbody tr:hover { box-shadow: inset 0 -1px var(--faint) }
.filter { margin-bottom: 0.6rem; font-size: 0.88rem } .filter label { margin-right: 1.2rem }
.filter input, .filter select { font: inherit; max-width: 16rem } output { color: var(--faint) }
tr:target { display: table-row } meter { width: 6rem; margin-right: 0.6rem }
@media print { .rows { max-height: none } }
)";

// A reason may lack its capital and its full stop. The names in it are quoted, so none is changed.
std::string Sentence(std::string_view reason) {
  std::string html = EscapeHtml(reason);
  if (html.empty()) return html;
  if (html[0] >= 'a' && html[0] <= 'z') html[0] = static_cast<char>(html[0] - 'a' + 'A');
  return html.ends_with('.') ? html : html + '.';
}

// Each cell is HTML.
std::string Row(std::initializer_list<std::string_view> cells, std::string_view tag = "td") {
  std::string html = "<tr>";
  for (const std::string_view cell : cells) html += fmt::format("<{0}>{1}</{0}>", tag, cell);
  return html + "</tr>\n";
}

std::string Table(std::initializer_list<std::string_view> headings, const std::string& rows) {
  return fmt::format(
      "<div class=\"rows\"><table><thead>{}</thead><tbody>\n{}</tbody></table></div>\n",
      Row(headings, "th"), rows);
}

std::string VerdictLine(const RangesReport& report, std::string_view subject) {
  struct Words {
    std::string_view style, name, meaning;
  };
  constexpr std::array<Words, 3> kWords = {{
      {"safe", "Safe", "it is proved that no node can make NaN or Inf from the inputs below"},
      {"defect", "Defect", "a run on inputs in the ranges below made NaN or Inf"},
      {"unknown", "Unknown", "the bounds allow NaN or Inf, and no input was found that makes one"},
  }};
  const Words& words = kWords.at(static_cast<size_t>(report.verdict));
  return fmt::format("<p class=\"verdict {}\"><strong>{}.</strong> {}, {}{}.</p>\n", words.style,
                     words.name, subject, words.meaning, ScopeOf(report.verdict));
}

std::string Assumptions(const RangesReport& report) {
  if (report.assumptions.empty()) return "<p>The model has no inputs.</p>\n";
  std::string rows;
  for (const Assumption& it : report.assumptions) {
    rows += Row({HtmlCode(it.range.name) + (it.weight ? " (a weight)" : ""), DTypeName(it.dtype),
                 EscapeHtml(DescribeShape(it)), ExactRange({it.range.lo, it.range.hi})});
  }
  for (const auto& [name, range] : report.dim_ranges) {
    rows += Row({HtmlCode(name) + " (a size)", "", "", DescribeSizes(range)});
  }
  return Table({"Input", "Type", "Shape", "Range"}, rows);
}

// The findings and the ranges of one model. Its ids start with `prefix`.
class Section {
 public:
  Section(const RangesReport& report, std::string_view prefix) : report_(report), prefix_(prefix) {
    for (size_t i = 0; i < report.tensors.size(); ++i) rows_.emplace(report.tensors[i].name, i + 1);
  }

  std::string Html(std::string_view heading) const {
    const RangesPlot plot = PlotRanges(report_, prefix_);
    std::string html = fmt::format("<{0}>Ranges</{0}>\n{1}", heading, plot.chart);
    if (!report_.findings.empty()) html += fmt::format("<{0}>Findings</{0}>\n", heading);
    for (size_t i = 0; i < report_.findings.size(); ++i) html += Article(i);
    return html + fmt::format("<{0}>Tensors</{0}>\n{1}", heading,
                              Filterable(plot.table, SearchBox("Name", 0) + ChoiceBox("Type", 1)));
  }

 private:
  // Initializers and the tensors of subgraphs have no row.
  std::string TensorLink(const std::string& name) const {
    const auto row = rows_.find(name);
    if (row == rows_.end()) return HtmlCode(name);
    return fmt::format("<a href=\"#{}t{}\">{}</a>", prefix_, row->second, HtmlCode(name));
  }

  std::string Article(size_t position) const {
    const Finding& finding = report_.findings[position];
    std::string chain;
    for (const Finding::Link& step : finding.chain) {
      chain += Row({TensorLink(step.tensor), DescribeRange(step.range), EscapeHtml(step.op_type),
                    step.node.empty() ? "an input or a constant" : HtmlCode(step.node)});
    }
    return fmt::format(
        "<article id=\"{0}f{1}\" class=\"{2}\"><p><span class=\"badge\">{1}</span> "
        "<strong>{3}</strong> at {4} {5}</p>\n<p>{6}</p>\n<p>The result is {7}. {8}</p>\n{9}"
        "</article>\n",
        prefix_, position + 1, StyleOf(finding.status), StatusName(finding.status),
        EscapeHtml(finding.op_type), HtmlCode(finding.node), Sentence(finding.reason),
        TensorLink(finding.tensor), ReachSentence(finding.reach),
        chain.empty() ? "" : Table({"On the way to it", "Range", "Operator", "Node"}, chain));
  }

  const RangesReport& report_;
  std::string_view prefix_;
  std::map<std::string_view, size_t> rows_;
};

std::string KeptNodes(const std::vector<KeptNode>& nodes) {
  std::string rows;
  for (const KeptNode& it : nodes) {
    rows += Row({HtmlCode(it.node), EscapeHtml(it.op_type), it.proved ? "proved" : "unproved",
                 EscapeHtml(it.reason)});
  }
  return "<h2>Nodes to keep in float32</h2>\n" +
         (nodes.empty() ? "<p>None.</p>\n" : Table({"Node", "Operator", "Choice", "Reason"}, rows));
}

std::string MeasuredLine(const Accuracy& accuracy) {
  return fmt::format(
      "<p class=\"measured {}\"><strong>Measured, not proved:</strong> {} {} "
      "<a href=\"#errors\">See the errors.</a></p>\n",
      accuracy.met ? "safe" : "defect", ToleranceSentence(accuracy), ShareSentence(accuracy));
}

std::string NodeErrors(const std::vector<NodeError>& nodes) {
  if (nodes.empty()) return "";
  double most = 0;  // An infinite error fills its bar, and leaves the scale to the others.
  for (const NodeError& it : nodes) {
    if (std::isfinite(it.added)) most = std::max(most, it.added);
  }
  std::string rows;
  for (const NodeError& it : nodes) {
    const double share = it.added <= 0 ? 0 : it.added < most ? it.added / most : 1;
    rows += Row({HtmlCode(it.node), EscapeHtml(it.op_type), ChoiceName(it),
                 it.multiply_adds > 0 ? fmt::format("{:.3g}", it.multiply_adds) : "",
                 Percentage(it.error),
                 fmt::format("<meter value=\"{:.3g}\"></meter>{}", share, Percentage(it.added))});
  }
  return "<h2>Where the error arises</h2>\n<p>A node's error is that of its results, relative to "
         "their greatest magnitude. It adds what it has more than the worst of its "
         "operands.</p>\n" +
         Filterable(Table({"Node", "Operator", "Is", "Multiply-adds", "Error", "Adds"}, rows),
                    SearchBox("Name", 0) + ChoiceBox("Operator", 1) + ChoiceBox("Is", 2) +
                        SortBox("Most added error first"));
}

std::string Errors(const Accuracy& accuracy, const std::vector<OutputError>& sample_errors) {
  std::string rows;
  for (const TextRow& it : ErrorRows(accuracy, sample_errors)) {
    rows += Row({HtmlCode(it[0]), it[1], it[2], it[3]});
  }
  return "<h2 id=\"errors\">Measured errors of the mixed-precision model</h2>\n" +
         Table({"Output", "On", "Greatest error", "Relative to the greatest value"}, rows) +
         NodeErrors(accuracy.nodes);
}

}  // namespace

std::string RangesPage(const std::string& model_name, const RangesRequest& request,
                       const RangesResult& result) {
  constexpr std::string_view kMixed = "With some nodes kept in float32";
  std::string body = VerdictLine(
      result.report, request.as ? fmt::format("With every node in {}", DTypeName(*request.as))
                                : "In the model as it is");
  if (result.mixed) {
    body += VerdictLine(*result.mixed, fmt::format("<a href=\"#mixed\">{}</a>", kMixed));
  }
  if (result.accuracy) body += MeasuredLine(*result.accuracy);
  if (request.as) body += "<p>" + StatusSentence(request, result) + "</p>\n";
  body += Assumptions(result.report) + Section(result.report, "").Html("h2");
  if (request.as) body += KeptNodes(result.keep_float32);
  if (result.accuracy) body += Errors(*result.accuracy, result.errors);
  if (result.mixed) {
    body += "<h2 id=\"mixed\">The mixed-precision model</h2>\n" +
            Section(*result.mixed, "mixed-").Html("h3");
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src '{4}'"/>
<title>Ranges in {0}</title><style>{1}</style></head>
<body><h1>Ranges in {0}</h1>
{2}<footer>Made by <code>einloom ranges</code>, with at most {3} blocks for a tensor. Numbers are
shown to four digits; <code>--json</code> gives them in full.</footer>
<script>{5}</script></body></html>
)",
                     EscapeHtml(model_name), kStyleSheet, body, request.max_blocks,
                     kFilterScriptHash, kFilterScript);
}

}  // namespace einloom
