#include "engine/half/trials.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "engine/ranges/search/input_space.h"

namespace einloom::half {
namespace {

using Fill = ranges::InputSpace::Fill;

struct Recipe {
  Fill fill = Fill::kUniform;
  int octaves = 0;  // By which floats are made smaller.
  bool is_short = false;
};

// The most telling come first. 13 octaves below 1, squares vanish in float16.
constexpr std::array<Recipe, 12> kRecipes = {{{},
                                              {Fill::kHigh},
                                              {Fill::kLow},
                                              {Fill::kUniform, 13},
                                              {Fill::kZero},
                                              {Fill::kUniform, 0, true},
                                              {Fill::kUniform, 6},
                                              {Fill::kEndsMixed},
                                              {Fill::kUniform, 20},
                                              {Fill::kUniform, 3},
                                              {Fill::kUniform, 10},
                                              {Fill::kUniform, 28}}};
// The combinations of these across the inputs follow the recipes, in turns with plain trials.
constexpr std::array kCombined = {Fill::kUniform, Fill::kLow, Fill::kHigh};

bool AreEqual(const NamedTensor& a, const NamedTensor& b) {
  const Tensor& x = a.tensor;
  const auto bytes = static_cast<size_t>(ByteSize(x.dtype, x.shape));
  return x.shape == b.tensor.shape &&
         (bytes == 0 || x.data == b.tensor.data || std::memcmp(x.data, b.tensor.data, bytes) == 0);
}

}  // namespace

std::vector<Trial> SuggestTrials(const ranges::Problem& problem, const graph::Graph& stored,
                                 int count, MemoryBudget* budget) {
  std::vector<Assumption> inputs = problem.inputs;
  ranges::Feed weights;
  for (const graph::Initializer& it : stored.initializers) {
    const auto is_it = [&](const Assumption& input) {
      return input.weight && input.range.name == it.name;
    };
    if (std::erase_if(inputs, is_it) > 0)
      weights.push_back({it.name, ToRowMajor(it.tensor, budget)});
  }
  std::map<std::string, int64_t> least;
  for (const auto& [name, range] : problem.dim_ranges) least[name] = range.lo;
  const std::array sized = {ranges::AtSizes(inputs, {}), ranges::AtSizes(inputs, least)};
  std::array spaces = {ranges::InputSpace(sized[0], {}, budget),
                       ranges::InputSpace(sized[1], {}, budget)};

  std::vector<Trial> trials;
  for (size_t turn = 0; std::ssize(trials) < count && turn < kRecipes.size() + count; ++turn) {
    const Recipe recipe = turn < kRecipes.size() ? kRecipes[turn] : Recipe();
    if (recipe.is_short && least.empty()) continue;
    ranges::InputSpace& space = spaces[recipe.is_short ? 1 : 0];
    size_t digits = turn >= kRecipes.size() && turn % 2 == 1 ? (turn - kRecipes.size() + 1) / 2 : 0;
    Trial trial{weights, recipe.octaves == 0};
    ranges::Trial tensors;
    for (size_t i = 0; i < inputs.size(); ++i, digits /= kCombined.size()) {
      const Fill fill = digits > 0 ? kCombined[digits % kCombined.size()] : recipe.fill;
      trial.is_plain = trial.is_plain && fill == Fill::kUniform;
      tensors.push_back(space.Filled(i, fill));
    }
    tensors = space.Scaled(std::move(tensors), std::ldexp(1.0, -recipe.octaves));
    for (size_t i = 0; i < inputs.size(); ++i)
      trial.feed.push_back({inputs[i].range.name, std::move(tensors[i])});
    if (std::ranges::none_of(trials, [&](const Trial& old) {
          return std::ranges::equal(old.feed, trial.feed, AreEqual);
        }))
      trials.push_back(std::move(trial));
  }
  return trials;
}

}  // namespace einloom::half
