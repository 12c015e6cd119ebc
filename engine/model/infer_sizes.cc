#include "engine/model/infer_sizes.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <string_view>

namespace einloom::model {
namespace {

using graph::Dim;
using Inputs = std::span<const TensorFacts* const>;

constexpr std::string_view kMadeUpPrefix = "?#";
constexpr int64_t kMaxSizes = 2 * kMaxInferredRank;  // As many as Pad takes.
constexpr size_t kMaxFactors = 16;

// They only rearrange their first input, or in the case of Concat all inputs.
constexpr std::array<std::string_view, 12> kMoves = {
    "Concat", "Expand", "Flatten", "Gather", "Identity",  "Reshape",
    "Slice",  "Split",  "Squeeze", "Tile",   "Transpose", "Unsqueeze"};

bool IsUnknown(const Dim& dim) { return std::holds_alternative<std::monostate>(dim); }
bool IsName(const Dim& dim) { return std::holds_alternative<std::string>(dim); }
bool Is(const Dim& dim, int64_t number) { return dim == Dim(number); }

bool HoldsSizes(std::optional<DType> dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool;
}

// The number of elements, if the tensor could be a list of sizes or of facts about them.
std::optional<int64_t> CountOf(const TensorFacts& facts) {
  const std::optional<Shape> shape = KnownShape(facts.dims);
  if (!shape || !HoldsSizes(facts.dtype)) return std::nullopt;
  int64_t count = 1;
  for (const int64_t size : *shape) {
    if (size > kMaxSizes || (count *= size) > kMaxSizes) return std::nullopt;
  }
  return count;
}

std::optional<Dims> ElementsOf(const TensorFacts* facts) {
  const std::optional<int64_t> count = facts != nullptr ? CountOf(*facts) : std::nullopt;
  if (!count) return std::nullopt;
  if (!facts->value) return facts->sizes.value_or(Dims(*count));
  const Tensor dense = ToRowMajor(*facts->value);
  const auto read = [&]<typename T>(T) {
    const auto* first = static_cast<const T*>(dense.data);
    const std::vector<int64_t> numbers(first, first + *count);
    return Dims(numbers.begin(), numbers.end());
  };
  if (dense.dtype == DType::kBool) return read(uint8_t{});
  return dense.dtype == DType::kInt32 ? read(int32_t{}) : read(int64_t{});
}

// A name is taken to fit in 32 bits.
void SetElements(Dims elements, TensorFacts& facts) {
  if (CountOf(facts) != std::ssize(elements)) return;
  for (Dim& element : elements) {
    auto* number = std::get_if<int64_t>(&element);
    if (number != nullptr && facts.dtype == DType::kInt32) *number = static_cast<int32_t>(*number);
  }
  const std::optional<Shape> numbers = KnownShape(elements);
  if (!numbers) {
    if (!std::ranges::all_of(elements, IsUnknown)) facts.sizes = std::move(elements);
    return;
  }
  const Tensor& value = facts.value.emplace(AllocateTensor(
      facts.dtype.value_or(DType::kInt64), KnownShape(facts.dims).value_or(Shape())));
  const auto write = [&]<typename T>(T) {
    std::ranges::transform(*numbers, static_cast<T*>(value.data),
                           [](int64_t number) { return static_cast<T>(number); });
  };
  if (value.dtype == DType::kBool) {
    write(bool{});
  } else if (value.dtype == DType::kInt32) {
    write(int32_t{});
  } else {
    write(int64_t{});
  }
}

int64_t IntegerAt(const graph::Node& node, std::string_view name, int64_t otherwise) {
  const auto found = node.attributes.find(name);
  const auto* number =
      found != node.attributes.end() ? std::get_if<int64_t>(&found->second) : nullptr;
  return number != nullptr ? *number : otherwise;
}

Dims ListShape(const graph::Node& node, const Dims& dims) {
  const int64_t rank = std::ssize(dims);
  const auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamp(IntegerAt(node, "start", 0));
  const int64_t end = std::max(start, clamp(IntegerAt(node, "end", rank)));
  return {dims.begin() + start, dims.begin() + end};
}

// The operator itself says where each element goes, by being computed on their positions.
void Move(const graph::Node& node, Inputs inputs, const FoldFunction& fold,
          std::vector<TensorFacts>& results) {
  const auto is_short = [](const TensorFacts& result) { return CountOf(result).has_value(); };
  if (!std::ranges::all_of(results, is_short)) return;
  Dims table;
  std::vector<std::optional<Tensor>> operands;
  for (const TensorFacts* input : inputs) {
    if (operands.empty() || node.op_type == "Concat") {
      const std::optional<Dims> elements = ElementsOf(input);
      if (!elements) return;
      Tensor positions = AllocateTensor(DType::kInt64, KnownShape(input->dims).value_or(Shape()));
      auto* position = static_cast<int64_t*>(positions.data);
      for (const Dim& element : *elements) {
        *position++ = std::ssize(table);
        table.push_back(element);
      }
      operands.emplace_back(std::move(positions));
    } else {
      if (input != nullptr && !input->value) return;
      operands.push_back(input != nullptr ? input->value : std::nullopt);
    }
  }
  if (std::ranges::all_of(table, IsUnknown)) return;
  const std::vector<Tensor> moved = fold(operands);
  for (size_t i = 0; i < std::min(moved.size(), results.size()); ++i) {
    if (node.outputs[i].empty()) continue;
    Dims elements;
    const auto* first = static_cast<const int64_t*>(moved[i].data);
    for (const int64_t position : std::span(first, ElementCount(moved[i].shape)))
      elements.push_back(table.at(position));
    SetElements(elements, results[i]);
  }
}

Dim Compare(const Dim& a, const Dim& b) {
  if (IsUnknown(a) || IsUnknown(b)) return {};
  if (a == b) return 1;
  const auto* number = std::get_if<int64_t>(IsName(a) ? &b : &a);
  const bool differ = (!IsName(a) && !IsName(b)) || (number != nullptr && *number < 0);
  return differ ? Dim(0) : Dim();
}

Dim Sum(const Dim& a, const Dim& b, bool subtract) {
  if (Is(b, 0)) return a;
  if (Is(a, 0) && !subtract) return b;
  const auto* x = std::get_if<int64_t>(&a);
  const auto* y = std::get_if<int64_t>(&b);
  if (x == nullptr || y == nullptr) return subtract && IsName(a) && a == b ? Dim(0) : Dim();
  int64_t sum = 0;
  const bool overflows =
      subtract ? __builtin_sub_overflow(*x, *y, &sum) : __builtin_add_overflow(*x, *y, &sum);
  return overflows ? Dim() : Dim(sum);
}

// One element of an elementwise operator. Unknown for any other operator.
Dim Combine(std::string_view op, const Dims& x, SizeNames& names) {
  if (op == "Add" || op == "Sub") return Sum(x[0], x[1], op == "Sub");
  if (op == "Mul") return names.Product(x);
  if (op == "Div") return names.Quotient(x[0], x[1]);
  if (op == "Equal") return Compare(x[0], x[1]);
  if (op == "Where" && (Is(x[0], 1) || x[1] == x[2])) return x[1];
  return op == "Where" && Is(x[0], 0) ? x[2] : Dim();
}

void Calculate(const graph::Node& node, Inputs inputs, SizeNames& names, TensorFacts& result) {
  const std::optional<int64_t> count = CountOf(result);
  if (!count || inputs.size() > 3) return;
  std::vector<Dims> operands;
  for (const TensorFacts* input : inputs) {
    std::optional<Dims> elements = ElementsOf(input);
    if (!elements || (elements->size() != 1 && std::ssize(*elements) != count)) return;
    operands.push_back(std::move(*elements));
  }
  Dims elements;
  for (int64_t i = 0; i < *count; ++i) {
    Dims x;
    for (const Dims& operand : operands) x.push_back(operand[operand.size() == 1 ? 0 : i]);
    elements.push_back(Combine(node.op_type, x, names));
  }
  if (*count > 0) SetElements(elements, result);
}

Dims Reshaped(const graph::Node& node, const std::optional<Dims>& old, Dims wanted,
              SizeNames& names) {
  std::optional<size_t> left_over;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (Is(wanted[axis], 0) && IntegerAt(node, "allowzero", 0) == 0) {
      wanted[axis] = old && axis < old->size() ? (*old)[axis] : Dim();
    } else if (Is(wanted[axis], -1) && !left_over) {
      left_over = axis;
      wanted[axis] = 1;
    }
  }
  if (left_over)
    wanted[*left_over] = old ? names.Quotient(names.Product(*old), names.Product(wanted)) : Dim();
  return wanted;
}

Dims Expanded(const Dims& old, Dims wanted) {
  if (wanted.size() < old.size()) wanted.insert(wanted.begin(), old.size() - wanted.size(), 1);
  auto size = wanted.rbegin();
  for (auto own = old.rbegin(); own != old.rend(); ++own, ++size) {
    if (Is(*size, 1) || (std::holds_alternative<int64_t>(*own) && !Is(*own, 1))) {
      *size = *own;
    } else if (IsName(*size) && !Is(*own, 1) && *own != *size) {
      *size = {};  // Either may be the one that is 1.
    }
  }
  return wanted;
}

// The shape of the first result, if the node takes it from a list of sizes.
std::optional<Dims> ShapeFromSizes(const graph::Node& node, Inputs inputs, SizeNames& names) {
  const std::string& op = node.op_type;
  if (op == "ConstantOfShape") return ElementsOf(inputs[0]);
  if (op == "Range") {
    const std::optional<Dims> limit = ElementsOf(inputs[1]);
    const bool counts = ElementsOf(inputs[0]) == Dims{0} && ElementsOf(inputs[2]) == Dims{1};
    return counts && limit && IsName(limit->at(0)) ? limit : std::nullopt;
  }
  if (op == "Resize" && inputs.size() == 4 && !node.attributes.contains("axes") &&
      !node.attributes.contains("keep_aspect_ratio_policy")) {
    return ElementsOf(inputs[3]);
  }
  if (op != "Reshape" && op != "Expand") return std::nullopt;
  const std::optional<Dims> wanted = ElementsOf(inputs[1]);
  const std::optional<Dims>& old = inputs[0]->dims;
  if (wanted && op == "Reshape") return Reshaped(node, old, *wanted, names);
  return wanted && old ? std::optional(Expanded(*old, *wanted)) : std::nullopt;
}

void Refine(const Dims& found, std::optional<Dims>& dims) {
  if (!dims || dims->size() != found.size()) return;
  for (size_t axis = 0; axis < found.size(); ++axis) {
    const auto* number = std::get_if<int64_t>(&found[axis]);
    if (IsUnknown((*dims)[axis]) && (number == nullptr || *number >= 0))
      (*dims)[axis] = found[axis];
  }
}

}  // namespace

std::optional<Shape> KnownShape(const std::optional<Dims>& dims) {
  if (!dims) return std::nullopt;
  Shape shape;
  for (const Dim& dim : *dims) {
    const auto* size = std::get_if<int64_t>(&dim);
    if (size == nullptr) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

TensorFacts FactsOf(const Tensor& constant) {
  if (constant.shape.size() > kMaxInferredRank) return {constant.dtype};
  return {constant.dtype, Dims(constant.shape.begin(), constant.shape.end()), constant};
}

bool SizeNames::IsMadeUp(const Dim& dim) {
  return IsName(dim) && std::get<std::string>(dim).starts_with(kMadeUpPrefix);
}

Dim SizeNames::Fresh() { return std::string(kMadeUpPrefix) + std::to_string(count_++); }

std::optional<SizeNames::Monomial> SizeNames::MonomialOf(const Dim& dim) const {
  if (const auto* number = std::get_if<int64_t>(&dim)) return Monomial{*number, {}};
  const auto* name = std::get_if<std::string>(&dim);
  if (name == nullptr) return std::nullopt;
  const auto product = products_.find(*name);
  return product != products_.end() ? product->second : Monomial{1, {*name}};
}

Dim SizeNames::DimOf(const Monomial& monomial) {
  const auto& [coefficient, factors] = monomial;
  if (factors.empty() || coefficient == 0) return coefficient;
  if (coefficient < 0) return {};
  if (coefficient == 1 && factors.size() == 1) return factors[0];
  const auto [entry, is_new] = names_.try_emplace(monomial);
  if (is_new) {
    entry->second = Fresh();
    products_[std::get<std::string>(entry->second)] = monomial;
  }
  return entry->second;
}

Dim SizeNames::Product(std::span<const Dim> factors) {
  Monomial product{1, {}};
  for (const Dim& factor : factors) {
    const std::optional<Monomial> next = MonomialOf(factor);
    if (!next || __builtin_mul_overflow(product.first, next->first, &product.first)) return {};
    std::ranges::copy(next->second, std::back_inserter(product.second));
    if (product.second.size() > kMaxFactors) return {};
  }
  std::ranges::sort(product.second);
  return DimOf(product);
}

Dim SizeNames::Quotient(const Dim& dividend, const Dim& divisor) {
  const std::optional<Monomial> top = MonomialOf(dividend);
  const std::optional<Monomial> bottom = MonomialOf(divisor);
  if (!top || !bottom || bottom->first <= 0 || top->first % bottom->first != 0 ||
      !std::ranges::includes(top->second, bottom->second)) {
    return {};
  }
  Monomial quotient{top->first / bottom->first, {}};
  std::ranges::set_difference(top->second, bottom->second, std::back_inserter(quotient.second));
  return DimOf(quotient);
}

void FollowSizes(const graph::Node& node, Inputs inputs, const FoldFunction& fold, SizeNames& names,
                 std::vector<TensorFacts>& results) {
  if (inputs.empty() || inputs[0] == nullptr || results.empty()) return;
  TensorFacts& result = results[0];
  const std::string& op = node.op_type;
  if (const std::optional<Dims> dims = ShapeFromSizes(node, inputs, names))
    Refine(*dims, result.dims);

  if (op == "Shape" || op == "Size") {
    if (const std::optional<Dims>& dims = inputs[0]->dims)
      SetElements(op == "Shape" ? ListShape(node, *dims) : Dims{names.Product(*dims)}, result);
  } else if (op == "Cast") {
    const std::optional<Dims> elements = ElementsOf(inputs[0]);
    if (elements && result.dtype != DType::kBool) SetElements(*elements, result);
  } else if (std::ranges::count(kMoves, op) > 0) {
    Move(node, inputs, fold, results);
  } else {
    Calculate(node, inputs, names, result);
  }
}

}  // namespace einloom::model
