// Controls that filter and sort a table of an HTML page, and the script behind them. The script is
// the same for every page, and reads cells only as text. Where scripts don't run, the controls stay
// hidden and the table is whole.
#ifndef CLIENT_CLI_TABLE_FILTER_H_
#define CLIENT_CLI_TABLE_FILTER_H_

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace einloom {

// It has no ampersand and no less-than sign, so that the page is XML too.
inline constexpr std::string_view kFilterScript = R"js(
for (const section of document.querySelectorAll("section")) {
  const form = section.querySelector(".filter"), body = section.querySelector("tbody");
  const rows = [...body.rows], boxes = [...form.querySelectorAll("[data-column]")];
  const sort = form.querySelector("[type=checkbox]");
  const text = (row, box) => {
    const cell = row.cells[box.dataset.column];
    return (cell.querySelector("code") ?? cell).textContent;
  };
  const matches = (row, box) => box.options
    ? box.selectedIndex == 0 || text(row, box) == box.value
    : text(row, box).toLowerCase().includes(box.value.toLowerCase());
  const filter = () => {
    for (const row of rows) row.hidden = !boxes.every(box => matches(row, box));
    form.querySelector("output").value =
      `${rows.filter(row => !row.hidden).length} of ${rows.length} rows`;
  };
  for (const box of boxes) {
    box.addEventListener("input", filter);
    if (!box.options) continue;
    for (const it of new Set(rows.map(row => text(row, box)).sort())) box.add(new Option(it, it));
  }
  sort?.addEventListener("input", () => {
    const size = new Map(rows.map(row => [row, row.querySelector("meter").value]));
    const order = sort.checked ? [...rows].sort((a, b) => size.get(b) - size.get(a)) : rows;
    for (const row of order) body.append(row);
  });
  filter();
  form.hidden = false;
}
)js";

// By which a Content-Security-Policy allows that script and no other. After a change to the script,
// test_report_errors.py fails and gives the new value.
inline constexpr std::string_view kFilterScriptHash =
    "sha256-J+2R/nyHJwJt1swjq8JPZlfzCZVRyYpArEW2uwuAcag=";

// Shows the rows whose cell in this column, which counts from 0, holds what is typed.
inline std::string SearchBox(std::string_view label, int column) {
  return fmt::format(R"(<label>{} <input type="search" data-column="{}"/></label>)", label, column);
}

// Offers each text that the column has.
inline std::string ChoiceBox(std::string_view label, int column) {
  return fmt::format(R"(<label>{} <select data-column="{}"><option>any</option></select></label>)",
                     label, column);
}

// Sorts the rows by the <meter> that each has, downward.
inline std::string SortBox(std::string_view label) {
  return fmt::format(R"(<label><input type="checkbox" autocomplete="off"/> {}</label>)", label);
}

inline std::string Filterable(std::string_view table, std::string_view boxes) {
  return fmt::format(
      "<section><div class=\"filter\" hidden=\"\">{}<output></output></div>\n{}</section>\n", boxes,
      table);
}

}  // namespace einloom

#endif  // CLIENT_CLI_TABLE_FILTER_H_
