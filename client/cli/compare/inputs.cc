#include "client/cli/compare/inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "base/refuse.h"
#include "client/cli/flag_values.h"
#include "client/cpp/arrays/read_array.h"
#include "engine/core/element.h"

namespace einloom {
namespace {

using graph::TensorInfo;
using Infos = std::vector<TensorInfo>;

template <typename Item>
const Item* Find(const std::vector<Item>& items, const std::string& name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

Infos RequiredInputs(const graph::Graph& graph) {
  std::set<std::string_view> defaults;
  for (const graph::Initializer& weight : graph.initializers) defaults.insert(weight.name);
  Infos inputs = graph.inputs;
  std::erase_if(inputs, [&](const TensorInfo& input) { return defaults.contains(input.name); });
  return inputs;
}

std::string TypeOf(const TensorInfo& info) {
  return fmt::format("{} {}", info.dtype ? DTypeName(*info.dtype) : "?", FormatDims(info.dims));
}

bool CanAgree(const TensorInfo& a, const TensorInfo& b) {
  if (a.dtype && b.dtype && a.dtype != b.dtype) return false;
  if (!a.dims || !b.dims) return true;
  return std::ranges::equal(*a.dims, *b.dims, [](const graph::Dim& x, const graph::Dim& y) {
    return x == y || !std::holds_alternative<int64_t>(x) || !std::holds_alternative<int64_t>(y);
  });
}

void CheckCovers(std::string_view role, const Infos& these, const std::string& this_path,
                 const Infos& those, const std::string& that_path) {
  for (const TensorInfo& info : these) {
    const std::string subject = fmt::format("the {} '{}'", role, info.name);
    const TensorInfo* other = Find(those, info.name);
    if (other == nullptr) {
      Refuse("{} has {}, and {} doesn't", this_path, subject, that_path);
    }
    if (!info.unsupported.empty()) {
      Refuse("{}: {} has the type {}, which can't be compared", this_path, subject,
             info.unsupported);
    }
    if (!CanAgree(info, *other)) {
      Refuse("{} is {} in {}, but {} in {}", subject, TypeOf(info), this_path, TypeOf(*other),
             that_path);
    }
  }
}

void CheckSame(std::string_view role, const Infos& first, const Infos& second,
               const CompareArgs& args) {
  CheckCovers(role, first, args.first, second, args.second);
  CheckCovers(role, second, args.second, first, args.first);
}

// The sizes of named dimensions.
class Sizes {
 public:
  Sizes(const std::map<std::string, int64_t>& given, const Infos& inputs) : sizes_(given) {
    std::set<std::string> names;
    for (const TensorInfo& input : inputs) {
      for (const graph::Dim& dim : input.dims.value_or(std::vector<graph::Dim>())) {
        if (const auto* name = std::get_if<std::string>(&dim)) names.insert(*name);
      }
    }
    for (const auto& [name, size] : given) {
      if (names.contains(name)) continue;
      Refuse("--dim: no input has a dimension '{}'; {}", name,
             names.empty() ? "none of them has a name"
                           : fmt::format("there are {}", fmt::join(names, ", ")));
    }
  }

  // Gives each name in `input` the size that `known` has on the same axis, if it has one.
  void Learn(const TensorInfo& input, const TensorInfo& known) {
    if (!input.dims || !known.dims) return;
    for (size_t axis = 0; axis < input.dims->size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.dims)[axis]);
      const std::optional<int64_t> size = SizeOf((*known.dims)[axis]);
      if (name == nullptr || !size || sizes_.emplace(*name, *size).first->second == size) continue;
      Refuse("the dimension '{}' is {}, but the input '{}' needs it to be {}", *name,
             sizes_.at(*name), input.name, *size);
    }
  }

  // `a` and `b` are what the two models say of one input.
  Shape ShapeOf(const TensorInfo& a, const TensorInfo& b, std::vector<std::string>& assumed) const {
    const std::vector<graph::Dim>& dims = a.dims ? *a.dims : *b.dims;
    Shape shape;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      std::optional<int64_t> size = SizeOf(dims[axis]);
      if (!size && b.dims) size = SizeOf((*b.dims)[axis]);
      shape.push_back(size.value_or(kDefaultDimSize));
      if (size) continue;
      const auto* name = std::get_if<std::string>(&dims[axis]);
      const std::string label = name != nullptr ? *name : fmt::format("{}[{}]", a.name, axis);
      if (std::ranges::count(assumed, label) == 0) assumed.push_back(label);
    }
    return shape;
  }

 private:
  std::optional<int64_t> SizeOf(const graph::Dim& dim) const {
    if (const auto* size = std::get_if<int64_t>(&dim)) return *size;
    const auto* name = std::get_if<std::string>(&dim);
    if (name == nullptr || !sizes_.contains(*name)) return std::nullopt;
    return sizes_.at(*name);
  }

  std::map<std::string, int64_t> sizes_;
};

// Floats lie in [-1, 1). Integers are 0 or 1, which suits masks and nearly any table's indices. The
// standard fixes the generator's bits but not its distributions, so those are not used.
void Fill(const Tensor& tensor, std::mt19937_64& random, const CallContext& context) {
  constexpr int64_t kPollPeriod = 1 << 20;
  const bool is_float = KindOf(tensor.dtype) >= DTypeKind::kFloat;
  const int64_t count = ElementCount(tensor.shape) * (IsComplex(tensor.dtype) ? 2 : 1);
  VisitDType(RealPartOf(tensor.dtype), [&]<typename T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      if (i % kPollPeriod == 0) context.ThrowIfStopped();
      const uint64_t bits = random();
      static_cast<T*>(tensor.data)[i] = ConvertElement<T>(
          is_float ? static_cast<double>(bits >> 11) * 0x1p-52 - 1 : static_cast<double>(bits & 1));
    }
  });
}

void CheckGiven(const NamedTensor& given, const graph::Graph& graph, const std::string& path,
                Sizes& sizes) {
  const TensorInfo* input = Find(graph.inputs, given.name);
  if (input == nullptr) Refuse("--inputs: {} has no input '{}'", path, given.name);
  const Shape& shape = given.tensor.shape;
  const TensorInfo actual{.dtype = given.tensor.dtype,
                          .dims = std::vector<graph::Dim>(shape.begin(), shape.end())};
  if (!CanAgree(*input, actual)) {
    Refuse("--inputs: '{}' is {}, but {} takes {}", given.name, TypeOf(actual), path,
           TypeOf(*input));
  }
  sizes.Learn(*input, actual);
}

}  // namespace

SharedInputs MakeSharedInputs(const CompareArgs& args, const graph::Graph& first,
                              const graph::Graph& second, MemoryBudget& budget,
                              const CallContext& context) {
  const Infos required = RequiredInputs(first);
  const Infos others = RequiredInputs(second);
  CheckSame("input", required, others, args);
  CheckSame("output", first.outputs, second.outputs, args);

  Infos both = required;
  both.insert(both.end(), others.begin(), others.end());
  Sizes sizes(args.dims, both);
  SharedInputs inputs;
  if (args.input_archive) {
    ArrayReader reader;
    for (const std::string& name : reader.List(*args.input_archive)) {
      const Tensor array = reader.ReadNamed(*args.input_archive, name, &budget, context);
      inputs.tensors.push_back({name, ToRowMajor(array, &budget)});
      CheckGiven(inputs.tensors.back(), first, args.first, sizes);
      CheckGiven(inputs.tensors.back(), second, args.second, sizes);
    }
  }
  for (const TensorInfo& input : required) {
    sizes.Learn(input, *Find(others, input.name));
    sizes.Learn(*Find(others, input.name), input);
  }

  std::mt19937_64 random(args.seed);
  for (const TensorInfo& input : required) {
    if (Find(inputs.tensors, input.name) != nullptr) continue;
    const TensorInfo& other = *Find(others, input.name);
    const std::optional<DType> dtype = input.dtype ? input.dtype : other.dtype;
    if (!dtype || (!input.dims && !other.dims)) {
      Refuse("neither model tells the {} of the input '{}'; give it with --inputs",
             dtype ? "rank" : "type", input.name);
    }
    const Shape shape = sizes.ShapeOf(input, other, inputs.assumed_dims);
    inputs.tensors.push_back({input.name, AllocateTensor(*dtype, shape, &budget)});
    Fill(inputs.tensors.back().tensor, random, context);
  }
  return inputs;
}

}  // namespace einloom
