#include "engine/ops/onnx/layers/activation.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <string_view>

#include "base/refuse.h"

namespace einloom::ops::layers {
namespace {

struct Entry {
  std::string_view name;
  Scalar (*function)(const Scalar& x, double alpha, double beta);
  // The defaults of the parameters that it takes.
  std::optional<float> alpha = std::nullopt;
  std::optional<float> beta = std::nullopt;
};

constexpr auto kEntries = std::to_array<Entry>({
    {"relu", [](const Scalar& x, double, double) { return Max(x, 0); }},
    {"tanh", [](const Scalar& x, double, double) { return Tanh(x); }},
    {"sigmoid", [](const Scalar& x, double, double) { return 1 / (1 + Exp(-x)); }},
    {"affine", [](const Scalar& x, double a, double b) { return a * x + b; }, 1, 0},
    {"leakyrelu", [](const Scalar& x, double a, double) { return Select(x < 0, a * x, x); }, 0.01F},
    {"thresholdedrelu", [](const Scalar& x, double a, double) { return Select(x > a, x, 0); }, 1},
    {"scaledtanh", [](const Scalar& x, double a, double b) { return a * Tanh(b * x); }, 1, 1},
    {"hardsigmoid", [](const Scalar& x, double a, double b) { return Min(Max(a * x + b, 0), 1); },
     0.2F, 0.5F},
    {"elu", [](const Scalar& x, double a, double) { return Select(x < 0, a * (Exp(x) - 1), x); },
     1},
    {"softsign", [](const Scalar& x, double, double) { return x / (1 + Abs(x)); }},
    {"softplus", [](const Scalar& x, double, double) { return Max(x, 0) + Log(1 + Exp(-Abs(x))); }},
});

const Entry& Find(const std::string& name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const Entry& entry : kEntries) {
    if (std::ranges::equal(name, entry.name, {}, lower)) return entry;
  }
  Refuse("there is no activation named '" + name + "'");
}

// Only an activation that takes a parameter uses one up.
double Next(std::vector<double>& given, std::optional<float> usual) {
  if (!usual || given.empty()) return usual.value_or(0);
  const double next = given.front();
  given.erase(given.begin());
  return next;
}

}  // namespace

Scalar Activation::operator()(const Scalar& x) const {
  return function(clip > 0 ? Min(Max(x, -clip), clip) : x, alpha, beta);
}

std::vector<std::vector<Activation>> ActivationsOf(const TypedNode& node, size_t directions,
                                                   const std::vector<std::string>& usual) {
  std::vector<std::string> names = node.Strings("activations");
  if (names.empty()) names = usual;
  std::vector<double> alphas = node.Floats("activation_alpha");
  std::vector<double> betas = node.Floats("activation_beta");
  const double clip = node.HasAttribute("clip") ? node.Float("clip") : 0;
  std::vector<std::vector<Activation>> all(directions);
  for (size_t i = 0; i < directions * usual.size(); ++i) {
    const Entry& entry = Find(names[i % names.size()]);
    all[i / usual.size()].push_back(
        {entry.function, Next(alphas, entry.alpha), Next(betas, entry.beta), clip});
  }
  return all;
}

}  // namespace einloom::ops::layers
