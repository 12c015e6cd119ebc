// The inputs that a problem allows, and the ways in which the search picks and changes them. All
// that it makes lies in range. Its choices come from a fixed seed, the same on every machine.
#ifndef ENGINE_RANGES_SEARCH_INPUT_SPACE_H_
#define ENGINE_RANGES_SEARCH_INPUT_SPACE_H_

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "engine/ranges/problem.h"

namespace einloom::ranges {

// A row-major tensor for each of Problem::inputs. Trials share tensors, and never change one.
using Trial = std::vector<Tensor>;

class InputSpace {
 public:
  // In the order of the plain openings.
  enum class Fill : uint8_t {
    kZero,
    kHigh,
    kLow,
    kUniform,
    kEndsMixed,
    kTiny,
    kMiddle,
    kClustered,  // Close together and far from 0, so that differences cancel.
    kRows,       // One number for each row.
    kWave,       // It finds a filter's gain, which noise spreads thin.
    kScaled,
    kSparse,
    kConstant,
  };
  // The new value of an element. It is then rounded and brought into range.
  using Rule = std::function<double(int64_t position, double old)>;

  // `landmarks` are numbers that an input might have to meet, such as the c of 1 / (x - c).
  InputSpace(const std::vector<Assumption>& inputs, std::vector<double> landmarks,
             MemoryBudget* budget);

  // Empty if a tensor has the wrong type or shape, or leaves its range. Missing ones are random.
  std::optional<Trial> Adopt(const Feed& feed);

  // The first kPlainOpenings treat all inputs alike, starting with zeros and the ends. Then come
  // the combinations of the plainest across the inputs, in turns with random ones without end.
  static constexpr int kPlainOpenings = 12;
  Trial Opening(int number);
  Tensor Filled(size_t input, Fill fill) { return Filled(input, RuleOf(input, fill)); }

  // Changes the whole, a run or an element of one of the inputs at the positions `among`.
  Trial Move(Trial trial, const std::vector<size_t>& among);
  // Sends one element to the further end of its range. Successive turns take successive elements.
  Trial Flip(Trial trial, const std::vector<size_t>& among, int64_t turn);
  // from + t * (to - from).
  Trial Along(Trial from, const Trial& to, double t);

  Trial Changed(Trial trial, size_t input, const Rule& rule);

  // In how many ways the inputs at the positions `among` can be set. Empty if in more than `most`.
  std::optional<int64_t> CountPoints(const std::vector<size_t>& among, int64_t most);
  // Sets them in one of those ways, once they have been counted.
  Trial Point(Trial trial, const std::vector<size_t>& among, int64_t number);

  Trial Scaled(Trial trial, double factor);
  // With each row of a float input scaled a little, and each element in its last ten bits or so.
  Trial Jittered(Trial trial);
  // With the elements of each row of a float input in another order.
  Trial Shuffled(Trial trial);

  double Unit();  // In [0, 1).
  int64_t Below(int64_t count);

 private:
  double Signed() { return 2 * Unit() - 1; }
  double Octaves(double count) { return std::exp2(-count * Unit()); }
  double Anywhere(size_t input);
  double Notable(size_t input);

  Rule RuleOf(size_t input, Fill fill);
  Rule Nudge(size_t input, const Trial& trial, int64_t begin, int64_t end);
  Tensor Filled(size_t input, const Rule& rule);
  // A copy of `old` in which `rule` gives the elements from `begin` to `end`.
  Tensor Rewritten(size_t input, const Tensor& old, int64_t begin, int64_t end, const Rule& rule);

  const std::vector<Assumption>& inputs_;
  std::vector<int64_t> counts_;
  std::vector<std::vector<double>> values_;  // For each input, all that it has, if they are few.
  const std::vector<double> landmarks_;
  MemoryBudget* budget_;
  std::mt19937_64 random_;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_INPUT_SPACE_H_
