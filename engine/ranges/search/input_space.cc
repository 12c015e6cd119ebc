#include "engine/ranges/search/input_space.h"

#include <algorithm>
#include <cstring>
#include <numbers>
#include <numeric>

#include "base/call_scope.h"
#include "engine/ranges/search/elements.h"

namespace einloom::ranges {

namespace {

constexpr int kFills = InputSpace::kPlainOpenings + 1;
constexpr int kCombinedFills = 4;

template <typename T>
T Store(double value) {
  if constexpr (std::is_integral_v<T>) {
    // The greatest 64-bit integers are no doubles, and round to one that overflows.
    constexpr T kMost = std::numeric_limits<T>::max();
    return value >= static_cast<double>(kMost) ? kMost : static_cast<T>(value);
  } else {
    return ConvertElement<T>(value);
  }
}

int64_t RowLength(const Shape& shape) {
  const auto last = std::find_if(shape.rbegin(), shape.rend(), [](int64_t it) { return it > 1; });
  return last == shape.rend() ? 1 : *last;
}

}  // namespace

InputSpace::InputSpace(const std::vector<Assumption>& inputs, std::vector<double> landmarks,
                       MemoryBudget* budget)
    : inputs_(inputs), landmarks_(std::move(landmarks)), budget_(budget) {
  for (const Assumption& input : inputs) counts_.push_back(ElementCount(input.shape));
}

// The standard distributions differ between libraries.
double InputSpace::Unit() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

int64_t InputSpace::Below(int64_t count) {
  return static_cast<int64_t>(random_() % static_cast<uint64_t>(std::max<int64_t>(count, 1)));
}

double InputSpace::Anywhere(size_t input) {
  const GivenRange& range = inputs_[input].range;
  const double margin = KindOf(inputs_[input].dtype) == DTypeKind::kFloat ? 0 : 0.5;
  return std::lerp(range.lo - margin, range.hi + margin, Unit());
}

double InputSpace::Notable(size_t input) {
  const GivenRange& range = inputs_[input].range;
  const double sign = Below(2) == 0 ? 1 : -1;
  double value = 0;
  switch (Below(6)) {
    case 0:
      return sign < 0 ? range.lo : range.hi;
    case 1:
      value = landmarks_.empty() ? 0 : sign * landmarks_[Below(std::ssize(landmarks_))];
      break;
    case 2:
      value = sign * static_cast<double>(Below(5)) / 2;
      break;
    case 3:
      value = sign * std::max(-range.lo, range.hi) * Octaves(Below(2) == 0 ? 16 : 160);
      break;
    default:
      return Anywhere(input);
  }
  return range.lo <= value && value <= range.hi ? value : Anywhere(input);
}

InputSpace::Rule InputSpace::RuleOf(size_t input, Fill fill) {
  const double lo = inputs_[input].range.lo;
  const double hi = inputs_[input].range.hi;
  const double magnitude = std::max(-lo, hi);
  const double middle = std::midpoint(lo, hi);
  const auto all = [](double value) { return [value](int64_t, double) { return value; }; };
  const auto around = [this](double centre, double spread) {
    return [=, this](int64_t, double) { return centre + spread * Signed(); };
  };
  switch (fill) {
    case Fill::kZero:
      return all(0);
    case Fill::kHigh:
      return all(hi);
    case Fill::kLow:
      return all(lo);
    case Fill::kMiddle:
      return all(middle);
    case Fill::kConstant:
      return all(Notable(input));
    case Fill::kUniform:
      return [=, this](int64_t, double) { return Anywhere(input); };
    case Fill::kEndsMixed:
      return [=, this](int64_t, double) { return Below(2) == 0 ? lo : hi; };
    case Fill::kTiny: {
      // From where squares underflow down to the subnormals.
      const double tiny = FormatOf(inputs_[input].dtype).tiny;
      return around(0, tiny > 0 ? std::pow(tiny, 0.5 + Unit() / 2) : 1);
    }
    case Fill::kScaled:
      return around(std::clamp(0.0, lo, hi), magnitude * Octaves(Below(4) == 0 ? 128 : 20));
    case Fill::kClustered: {
      const double centre = Anywhere(input);
      return around(centre, std::abs(centre) * 0x1p-8 * Octaves(15));
    }
    case Fill::kRows:
      return [=, this, row = RowLength(inputs_[input].shape), value = Notable(input)](
                 int64_t position, double) mutable {
        if (position % row == 0) value = Notable(input);
        return value;
      };
    case Fill::kWave: {
      const double step = std::numbers::pi * Octaves(10);
      const double height = (hi / 2 - lo / 2) * (Below(2) == 0 ? 1 : 64);  // A square, once cut.
      return [=](int64_t position, double) {
        return middle + height * std::cos(step * static_cast<double>(position));
      };
    }
    case Fill::kSparse:
      break;
  }
  const double ground = Below(2) == 0 ? 0 : Notable(input);
  const double share = 1 / std::pow(static_cast<double>(counts_[input]) + 1, Unit());
  return [=, this](int64_t, double) { return Unit() < share ? Notable(input) : ground; };
}

Tensor InputSpace::Filled(size_t input, const Rule& rule) {
  return Rewritten(input, {}, 0, counts_[input], rule);
}

Tensor InputSpace::Rewritten(size_t input, const Tensor& old, int64_t begin, int64_t end,
                             const Rule& rule) {
  const Assumption& it = inputs_[input];
  Tensor tensor = AllocateTensor(it.dtype, it.shape, budget_);
  const bool has_old = old.data != nullptr;
  if (has_old) std::memcpy(tensor.data, old.data, ByteSize(it.dtype, it.shape));
  const bool whole = KindOf(it.dtype) != DTypeKind::kFloat;
  VisitDType(it.dtype, [&]<typename T>(T) {
    T* elements = static_cast<T*>(tensor.data);
    for (int64_t i = begin; i < end; ++i) {
      if (i % 65536 == 0) CurrentContext().ThrowIfStopped();
      double value = rule(i, has_old ? ValueOf(elements[i]) : 0);
      // A step across the whole of float64 overflows.
      if (std::isnan(value)) value = 0;
      value = std::clamp(whole ? std::round(value) : value, it.range.lo, it.range.hi);
      elements[i] = Store<T>(value);
    }
  });
  return tensor;
}

std::optional<Trial> InputSpace::Adopt(const Feed& feed) {
  Trial trial;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Assumption& input = inputs_[i];
    const auto given = std::ranges::find(feed, input.range.name, &NamedTensor::name);
    if (given == feed.end()) {
      trial.push_back(Filled(i, RuleOf(i, Fill::kUniform)));
      continue;
    }
    if (given->tensor.dtype != input.dtype || given->tensor.shape != input.shape)
      return std::nullopt;
    const Tensor dense = ToRowMajor(given->tensor, budget_);
    bool inside = true;
    ForEachElement(dense, [&](int64_t, double value) {
      inside = inside && input.range.lo <= value && value <= input.range.hi;
    });
    if (!inside) return std::nullopt;
    // A copy, since a witness outlives the request's memory.
    trial.push_back(Rewritten(i, dense, 0, 0, {}));
  }
  return trial;
}

Trial InputSpace::Opening(int number) {
  const int later = number - kPlainOpenings;
  int digits = later / 2 + 1;
  const bool combined = later >= 0 && later % 2 == 0 && inputs_.size() > 1 &&
                        digits < std::pow(kCombinedFills, inputs_.size());
  const bool plain_mix = Below(4) == 0;
  // With the same numbers in all inputs, their differences are 0.
  const bool alike = later >= 0 && !combined && Below(4) == 0;
  Trial trial;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    int64_t fill = number;
    if (combined) {
      fill = digits % kCombinedFills;
      digits /= kCombinedFills;
    } else if (later >= 0) {
      const int64_t first = inputs_.size() > 1 ? 0 : static_cast<int64_t>(Fill::kUniform);
      fill = plain_mix && first == 0 ? Below(kCombinedFills) : first + Below(kFills + 2 - first);
    }
    if (alike && i > 0 && counts_[i - 1] > 0) {
      trial.push_back(Filled(i, [&](int64_t position, double) {
        return ElementAt(trial[i - 1], position % counts_[i - 1]);
      }));
    } else {
      trial.push_back(Filled(i, RuleOf(i, std::min(static_cast<Fill>(fill), Fill::kConstant))));
    }
  }
  return trial;
}

InputSpace::Rule InputSpace::Nudge(size_t input, const Trial& trial, int64_t begin, int64_t end) {
  const GivenRange& range = inputs_[input].range;
  const double here = ElementAt(trial[input], begin + Below(end - begin));
  const double reach = here != 0 && Below(2) == 0 ? std::abs(here) : range.hi / 2 - range.lo / 2;
  double step = reach * Octaves(Below(3) == 0 ? 24 : 6);
  if (KindOf(inputs_[input].dtype) != DTypeKind::kFloat) step = std::max(step, 1.0);
  if (Below(2) == 0) step = -step;
  switch (Below(8)) {
    case 0:
    case 1:
      return [=](int64_t, double old) { return old + step; };
    case 2:
    case 3:
      return [=, this](int64_t, double old) { return old + step * Signed(); };
    case 4: {
      const double octaves = Signed() * (Below(2) == 0 ? 1 : 8);
      return [factor = std::exp2(octaves)](int64_t, double old) { return old * factor; };
    }
    case 5: {
      const size_t other = Below(std::ssize(inputs_));
      if (other == input || counts_[other] == 0) return [=](int64_t, double) { return here; };
      return [source = trial[other], count = counts_[other]](int64_t position, double) {
        return ElementAt(source, position % count);
      };
    }
    case 6:
      return RuleOf(input, static_cast<Fill>(Below(kCombinedFills)));
    default:
      return RuleOf(input, static_cast<Fill>(Below(kFills)));
  }
}

Trial InputSpace::Move(Trial trial, const std::vector<size_t>& among) {
  const size_t input = among[Below(std::ssize(among))];
  const int64_t count = counts_[input];
  int64_t length = count;
  int64_t begin = 0;
  if (const int64_t extent = Below(4); extent == 1) {
    length = RowLength(inputs_[input].shape);
    begin = Below(count / length) * length;
  } else if (extent > 1) {
    length = extent == 2 ? 1 : std::llround(std::pow(static_cast<double>(count), Unit()));
    begin = Below(count - length + 1);
  }
  const int64_t end = begin + length;
  trial[input] = Rewritten(input, trial[input], begin, end, Nudge(input, trial, begin, end));
  return trial;
}

Trial InputSpace::Flip(Trial trial, const std::vector<size_t>& among, int64_t turn) {
  int64_t total = 0;
  for (const size_t input : among) total += counts_[input];
  turn %= total;
  auto input = among.begin();
  while (turn >= counts_[*input]) turn -= counts_[*input++];
  const GivenRange& range = inputs_[*input].range;
  trial[*input] = Rewritten(*input, trial[*input], turn, turn + 1, [&](int64_t, double old) {
    return old > std::midpoint(range.lo, range.hi) ? range.lo : range.hi;
  });
  return trial;
}

Trial InputSpace::Along(Trial from, const Trial& to, double t) {
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i].data == to[i].data) continue;
    from[i] = Rewritten(i, from[i], 0, counts_[i], [&](int64_t position, double old) {
      return std::lerp(old, ElementAt(to[i], position), t);
    });
  }
  return from;
}

Trial InputSpace::Scaled(Trial trial, double factor) {
  for (size_t i = 0; i < trial.size(); ++i) {
    if (KindOf(trial[i].dtype) != DTypeKind::kFloat) continue;
    trial[i] =
        Rewritten(i, trial[i], 0, counts_[i], [&](int64_t, double old) { return old * factor; });
  }
  return trial;
}

Trial InputSpace::Jittered(Trial trial) {
  for (size_t i = 0; i < trial.size(); ++i) {
    if (KindOf(trial[i].dtype) != DTypeKind::kFloat) continue;
    const GivenRange& range = inputs_[i].range;
    const int64_t row = RowLength(trial[i].shape);
    const double spread = std::pow(FormatOf(trial[i].dtype).unit, 0.56);
    double factor = 1;
    trial[i] = Rewritten(i, trial[i], 0, counts_[i], [&](int64_t position, double old) {
      if (position % row == 0) {
        // Toward a place inside the range, since the ends would make all elements equal again.
        const double near = std::clamp(old * std::exp2(Signed()), range.lo, range.hi);
        factor = old == 0 ? 1 : std::lerp(1.0, near / old, Unit());
      }
      return old * factor * (1 + spread * Signed());
    });
  }
  return trial;
}

Trial InputSpace::Shuffled(Trial trial) {
  for (size_t i = 0; i < trial.size(); ++i) {
    if (KindOf(trial[i].dtype) != DTypeKind::kFloat || counts_[i] == 0) continue;
    // Steps of a size that shares no factor with the row visit each element once.
    const int64_t row = RowLength(trial[i].shape);
    int64_t step = 1 + Below(row);
    while (std::gcd(step, row) != 1) ++step;
    int64_t column = Below(row);
    trial[i] = Filled(i, [&](int64_t position, double) {
      column = (column + step) % row;
      return ElementAt(trial[i], position / row * row + column);
    });
  }
  return trial;
}

}  // namespace einloom::ranges
