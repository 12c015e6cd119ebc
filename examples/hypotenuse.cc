// Builds a model from built-in nodes and one of its own, and runs it both ways.
#include <iostream>
#include <string_view>
#include <vector>

#include "einloom/value.h"
#include "examples/sqrt_code_node.h"

using namespace einloom::value;  // NOLINT(google-build-using-namespace)

namespace {

void Print(std::string_view label, const Value& value) {
  std::cout << label << ':';
  for (const float element : value.ToVector<float>()) std::cout << ' ' << element;
  std::cout << '\n';
}

}  // namespace

int main() {
  Model model;
  const Port a = model.Input("a", DType::kFloat32, 3);
  const Port b = model.Input("b", DType::kFloat32, 3);
  const Port squares = Plus(Times(a, a), Times(b, b));
  model.Output(model.Add(einloom::examples::SqrtCodeNode(), {squares})[0]);

  const std::vector<Value> sides = {Vector{3.0F, 5.0F, 8.0F}, Vector{4.0F, 12.0F, 15.0F}};
  Print("computed", model.Compute(sides)[0]);
  Print("on the way", squares.value());
  Print("compiled", model.Compile().Run(sides)[0]);
}
