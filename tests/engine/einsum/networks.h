// Expressions for tests of planning.
#ifndef TESTS_ENGINE_EINSUM_NETWORKS_H_
#define TESTS_ENGINE_EINSUM_NETWORKS_H_

#include <random>
#include <string>
#include <vector>

#include "engine/einsum/expression.h"

namespace einloom {

inline Expression Parse(const std::string& text, const std::vector<Shape>& shapes) {
  return ParseEinsum(text, shapes);
}

// Every label has the same extent.
inline Expression ParseUniform(const IntegerSubscripts& subscripts, int64_t extent) {
  std::vector<Shape> shapes;
  shapes.reserve(subscripts.inputs.size());
  for (const auto& input : subscripts.inputs) shapes.emplace_back(input.size(), extent);
  return ParseEinsum(subscripts, shapes);
}

// A square grid of tensors, each joined to its neighbours.
inline Expression Lattice(int64_t side, int64_t extent) {
  IntegerSubscripts subscripts;
  for (int64_t site = 0; site < side * side; ++site) {
    std::vector<int64_t>& labels = subscripts.inputs.emplace_back();
    if (site % side > 0) labels.push_back(2 * (site - 1));
    if (site % side < side - 1) labels.push_back(2 * site);
    if (site / side > 0) labels.push_back((2 * (site - side)) + 1);
    if (site / side < side - 1) labels.push_back((2 * site) + 1);
  }
  return ParseUniform(subscripts, extent);
}

// Each tensor has three labels, which join it to others at random.
inline Expression RandomRegular(int64_t operands, int64_t extent, std::mt19937& random) {
  std::vector<int64_t> ends;
  for (int64_t end = 0; end < 3 * operands; ++end) {
    ends.push_back(end / 2);
    std::swap(ends.back(), ends[random() % ends.size()]);
  }
  IntegerSubscripts subscripts{.output = std::vector<int64_t>()};
  for (auto end = ends.begin(); end != ends.end(); end += 3)
    subscripts.inputs.emplace_back(end, end + 3);
  return ParseUniform(subscripts, extent);
}

// A graphical model of binary variables. Each factor has three that lie within `band` of each other
// in some hidden order, so no intermediate needs more than `band`.
inline Expression BandedModel(int64_t variables, int64_t band, std::mt19937& random) {
  IntegerSubscripts subscripts{.output = std::vector<int64_t>()};
  for (int64_t factor = 0; factor < 4 * variables; ++factor) {
    const auto first = static_cast<int64_t>(random() % (variables - band));
    std::vector<int64_t>& labels = subscripts.inputs.emplace_back(3);
    for (int64_t& label : labels) label = first + static_cast<int64_t>(random() % band);
  }
  return ParseUniform(subscripts, 2);
}

// Too many operands for the exact search, and the fastest order is not the smallest.
inline Expression FastOrSmall() {
  std::string text = "ab,bc,cd,de";
  std::vector<Shape> shapes = {{50, 200}, {200, 2000}, {2000, 200}, {200, 200}};
  while (shapes.size() < 20) {
    text += ",a";
    shapes.push_back({50});
  }
  return Parse(text + "->ae", shapes);
}

// It may have scalars, diagonals, hyper-edges, private labels and disconnected parts.
inline Expression RandomExpression(int operands, int least_extent, std::mt19937& random) {
  Shape extents(operands + 2);
  for (int64_t& extent : extents) extent = least_extent + static_cast<int64_t>(random() % 7);
  IntegerSubscripts subscripts{.output = std::vector<int64_t>()};
  std::vector<Shape> shapes(operands);
  std::vector<bool> used(extents.size());
  for (Shape& shape : shapes) {
    std::vector<int64_t>& labels = subscripts.inputs.emplace_back(random() % 5);
    for (int64_t& label : labels) {
      label = static_cast<int64_t>(random() % extents.size());
      shape.push_back(extents[label]);
      if (!used[label] && random() % 4 == 0) subscripts.output->push_back(label);
      used[label] = true;
    }
  }
  return ParseEinsum(subscripts, shapes);
}

}  // namespace einloom

#endif  // TESTS_ENGINE_EINSUM_NETWORKS_H_
