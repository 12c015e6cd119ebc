#include "client/cli/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <vector>

#include "engine/core/element.h"

namespace einloom {
namespace {

constexpr int64_t kGap = -1;

// The positions to show out of `count`: all, or three from each end with kGap between.
std::vector<int64_t> ShownPositions(int64_t count, int64_t most) {
  if (count > most) return {0, 1, 2, kGap, count - 3, count - 2, count - 1};
  std::vector<int64_t> positions(count);
  for (int64_t i = 0; i < count; ++i) positions[i] = i;
  return positions;
}

std::string FormatElement(const Tensor& tensor, int64_t offset) {
  return VisitDType(tensor.dtype, [&]<typename T>(T) -> std::string {
    const T value = static_cast<const T*>(tensor.data)[offset];
    if constexpr (std::is_same_v<T, BoolByte>) {
      return value.byte != 0 ? "True" : "False";
    } else if constexpr (std::is_integral_v<T>) {
      return std::to_string(value);
    } else if constexpr (kIsComplex<T>) {
      return fmt::format("{:.4g}{:+.4g}j", value.real(), value.imag());
    } else {
      return fmt::format("{:.6g}", ConvertElement<double>(value));
    }
  });
}

// The row's index, then its values.
std::vector<std::string> FormatRow(const Tensor& tensor, int64_t row) {
  if (row == kGap) return {"..."};
  Shape index(tensor.shape.size() - 1);
  int64_t offset = 0;
  for (size_t axis = index.size(); axis-- > 0; row /= tensor.shape[axis]) {
    index[axis] = row % tensor.shape[axis];
    offset += index[axis] * tensor.strides[axis];
  }
  std::vector<std::string> cells = {index.empty() ? "[:]"
                                                  : fmt::format("[{}, :]", fmt::join(index, ", "))};
  for (const int64_t column : ShownPositions(tensor.shape.back(), 8)) {
    cells.push_back(
        column == kGap ? "..." : FormatElement(tensor, offset + column * tensor.strides.back()));
  }
  return cells;
}

}  // namespace

std::string Summarize(const Tensor& tensor) {
  std::string text = fmt::format("{} {}\n", FormatShape(tensor.shape), DTypeName(tensor.dtype));
  const int64_t count = ElementCount(tensor.shape);
  if (count == 0) return text;
  if (tensor.shape.empty()) return text + FormatElement(tensor, 0) + '\n';

  std::vector<std::vector<std::string>> rows;
  std::vector<size_t> widths;
  for (const int64_t row : ShownPositions(count / tensor.shape.back(), 16)) {
    const auto& cells = rows.emplace_back(FormatRow(tensor, row));
    widths.resize(std::max(widths.size(), cells.size()));
    for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }
  for (const auto& cells : rows) {
    text += cells.size() == 1 ? cells[0] : fmt::format("{:<{}}", cells[0], widths[0]);
    for (size_t i = 1; i < cells.size(); ++i) text += fmt::format("  {:>{}}", cells[i], widths[i]);
    text += '\n';
  }
  return text;
}

}  // namespace einloom
