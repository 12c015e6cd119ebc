#include "client/cli/query_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/refuse.h"
#include "client/cli/job_file.h"
#include "client/cli/naming_file.h"
#include "client/cli/operator_flags.h"

namespace einloom {
namespace {

using Json = nlohmann::json;

// Lists are walked by recursion.
constexpr size_t kMaxDepth = 64;

// A value, and how errors speak of it.
struct Place {
  const Json& json;
  std::string path;

  [[noreturn]] void Wants(std::string_view what) const {
    Refuse("{} must be {}", path.empty() ? "the query" : path, what);
  }

  // A misspelt key would otherwise change the question in silence.
  void CheckKeys(std::initializer_list<std::string_view> keys) const {
    const std::string wanted = fmt::format("an object with some of: {}", fmt::join(keys, ", "));
    if (!json.is_object()) Wants(wanted);
    for (const auto& item : json.items()) {
      if (std::ranges::count(keys, item.key()) == 0) {
        Wants(fmt::format("{}; it has {:?}", wanted, item.key()));
      }
    }
  }

  bool Has(const std::string& key) const { return json.contains(key) && !json[key].is_null(); }

  Place operator/(const std::string& key) const {
    const std::string inner = path.empty() ? key : path + "." + key;
    if (!json.contains(key)) Refuse("{} is missing", inner);
    return {json[key], inner};
  }

  std::vector<Place> Items() const {
    if (!json.is_array()) Wants("a list");
    std::vector<Place> items;
    items.reserve(json.size());
    for (const Json& item : json)
      items.push_back({item, fmt::format("{}[{}]", path, items.size())});
    return items;
  }

  std::string Text() const {
    if (!json.is_string()) Wants("a string");
    return json.get<std::string>();
  }

  double Number() const {
    if (json == "Infinity") return HUGE_VAL;
    if (json == "-Infinity") return -HUGE_VAL;
    if (json.is_boolean()) return json.get<bool>() ? 1 : 0;
    if (!json.is_number()) Wants(R"(a number, "Infinity" or "-Infinity")");
    return json.get<double>();
  }

  std::vector<int64_t> Integers() const {
    std::vector<int64_t> integers;
    for (const Place& item : Items()) {
      // Tools that hold every number as a double write 2.0.
      const double number = item.json.is_number() ? item.Number() : NAN;
      const double limit = item.json.is_number_float() ? 0x1p53 : 0x1p63;
      if (number != std::trunc(number) || std::abs(number) >= limit) {
        item.Wants("a whole number below 2^63");
      }
      integers.push_back(item.json.get<int64_t>());
    }
    return integers;
  }

  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const Place& item : Items()) names.push_back(item.json.is_null() ? "" : item.Text());
    return names;
  }
};

// Appends the leaves of lists that are nested as `grid` says. `each` is what a leaf stands for.
void Flatten(const Place& place, const Shape& grid, size_t axis, std::string_view each,
             std::vector<Place>& leaves) {
  if (axis == grid.size()) {
    leaves.push_back(place);
    return;
  }
  if (!place.json.is_array() || std::ssize(place.json) != grid[axis]) {
    place.Wants(
        fmt::format("a list of {}, one for each {} along axis {}{}", grid[axis], each, axis,
                    place.json.is_array() ? fmt::format(", not of {}", place.json.size()) : ""));
  }
  for (const Place& item : place.Items()) Flatten(item, grid, axis + 1, each, leaves);
}

// Where there is one block, the lists around its entry may be left out.
std::vector<Place> EntriesOf(const Place& place, const Shape& grid) {
  if (grid.size() > kMaxDepth) place.Wants(fmt::format("of rank {} at most", kMaxDepth));
  if (!place.json.is_array() && std::ranges::count(grid, 1) == std::ssize(grid)) return {place};
  std::vector<Place> entries;
  Flatten(place, grid, 0, "block", entries);
  return entries;
}

void ReadRanges(const Place& input, BlockTensor& tensor) {
  tensor.shape = (input / "shape").Integers();
  if (input.Has("splits")) {
    for (const Place& axis : (input / "splits").Items()) tensor.splits.push_back(axis.Integers());
  } else {
    tensor.splits.assign(tensor.shape.size(), {0});
  }
  Shape grid;
  for (const std::vector<int64_t>& starts : tensor.splits) grid.push_back(std::ssize(starts));
  if (grid.size() != tensor.shape.size() || std::ranges::count(grid, 0) > 0) {
    (input / "splits")
        .Wants(fmt::format("a list of starts, from 0, for each axis of the shape, "
                           "whose rank is {}",
                           tensor.shape.size()));
  }
  const std::vector<Place> lo = EntriesOf(input / "lo", grid);
  const std::vector<Place> hi = EntriesOf(input / "hi", grid);
  for (size_t i = 0; i < lo.size(); ++i) tensor.blocks.push_back({lo[i].Number(), hi[i].Number()});
  if (!input.Has("may_be_nan")) return;
  const Place given = input / "may_be_nan";
  const std::vector<Place> flags =
      given.json.is_array() ? EntriesOf(given, grid) : std::vector{given};
  for (size_t i = 0; i < lo.size(); ++i) {
    const Place& flag = flags[i % flags.size()];
    if (!flag.json.is_boolean()) flag.Wants("true or false");
    tensor.blocks[i].may_be_nan = flag.json.get<bool>();
  }
}

// A block for each element.
void ReadConstant(const Place& value, std::optional<DType> dtype, BlockTensor& tensor) {
  for (const Json* list = &value.json; list->is_array(); list = &list->front()) {
    if (tensor.shape.size() == kMaxDepth) value.Wants(fmt::format("of rank {} at most", kMaxDepth));
    tensor.shape.push_back(std::ssize(*list));
    std::vector<int64_t>& starts = tensor.splits.emplace_back(std::max<size_t>(list->size(), 1));
    std::iota(starts.begin(), starts.end(), 0);
    if (list->empty()) break;
  }
  std::vector<Place> elements;
  Flatten(value, tensor.shape, 0, "element", elements);
  const auto all = [&](bool (Json::*is)() const) {
    return std::ranges::all_of(elements, [&](const Place& it) { return (it.json.*is)(); });
  };
  const DType other = all(&Json::is_boolean) ? DType::kBool : DType::kFloat32;
  tensor.dtype = dtype.value_or(all(&Json::is_number_integer) ? DType::kInt64 : other);
  for (const Place& element : elements) {
    double number = element.Number();
    // Rounded outward, 0.1 would be two values.
    if (tensor.dtype == DType::kFloat32) number = static_cast<float>(number);
    tensor.blocks.push_back({number, number});
  }
  if (!elements.empty()) return;
  std::ranges::fill(tensor.splits, std::vector<int64_t>{0});
  tensor.blocks.emplace_back();
}

BlockTensor ReadInput(const Place& input, std::string name) {
  if (input.json.contains("value")) {
    input.CheckKeys({"name", "dtype", "value"});
  } else {
    input.CheckKeys({"name", "dtype", "shape", "splits", "lo", "hi", "may_be_nan"});
  }
  BlockTensor tensor{input.Has("name") || name.empty() ? (input / "name").Text() : std::move(name)};
  std::optional<DType> dtype;
  if (input.Has("dtype")) {
    const std::string text = (input / "dtype").Text();
    dtype = tensor.dtype = NamingFile(input.path + ".dtype", [&] { return ParseDType(text); });
  }
  if (input.json.contains("value")) {
    ReadConstant(input / "value", dtype, tensor);
  } else {
    ReadRanges(input, tensor);
  }
  return tensor;
}

graph::Attribute ReadAttribute(const Place& place) {
  const Json& json = place.json;
  if (json == "Infinity" || json == "-Infinity") return place.Number();
  const bool is_flat = std::ranges::all_of(json, &Json::is_primitive);
  const auto value = is_flat ? AttributeOfJson(json.dump()) : std::nullopt;
  if (!value) place.Wants("a number, a bool or a string, or a list of one of these");
  return *value;
}

// All but the names of its tensors.
graph::Node ReadOperator(const Place& place) {
  graph::Node node{.op_type = (place / "op").Text()};
  // A domain's name may have dots, and an operator's may not.
  if (const size_t dot = node.op_type.rfind('.'); dot != std::string::npos) {
    node.domain = node.op_type.substr(0, dot);
    node.op_type.erase(0, dot + 1);
  }
  if (place.Has("name")) node.name = (place / "name").Text();
  if (!place.Has("attrs")) return node;
  const Place attributes = place / "attrs";
  if (!attributes.json.is_object()) attributes.Wants("an object");
  for (const auto& item : attributes.json.items()) {
    node.attributes[item.key()] = ReadAttribute(attributes / item.key());
  }
  return node;
}

AbstractRequest ReadOneOperator(const Place& query) {
  query.CheckKeys({"op", "attrs", "inputs", "outputs", "name", "nodes"});
  AbstractRequest request{.nodes = {ReadOperator(query)}};
  graph::Node& node = request.nodes[0];
  for (const Place& input : (query / "inputs").Items()) {
    std::string& name = node.inputs.emplace_back();
    if (input.json.is_null()) continue;
    name = request.inputs.emplace_back(ReadInput(input, input.path)).name;
  }
  node.outputs = query.Has("outputs") ? (query / "outputs").Names() : std::vector<std::string>{"y"};
  return request;
}

AbstractRequest ReadGraph(const Place& query) {
  query.CheckKeys({"inputs", "nodes", "outputs"});
  AbstractRequest request;
  for (const Place& input : (query / "inputs").Items())
    request.inputs.push_back(ReadInput(input, ""));
  for (const Place& place : (query / "nodes").Items()) {
    place.CheckKeys({"op", "attrs", "inputs", "outputs", "name"});
    graph::Node& node = request.nodes.emplace_back(ReadOperator(place));
    node.inputs = (place / "inputs").Names();
    node.outputs = (place / "outputs").Names();
  }
  if (query.Has("outputs")) request.outputs = (query / "outputs").Names();
  return request;
}

Json Parse(const std::string& text) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    const bool has_infinity = text.find("Infinity") != std::string::npos;
    // Without the parser's error number.
    Refuse("it is not valid JSON: {:.200}{}", reason.substr(reason.find(' ') + 1),
           has_infinity ? R"(; an infinity is the string "Infinity" or "-Infinity")" : "");
  }
}

}  // namespace

AbstractRequest ReadQueryFile(const std::string& path) {
  const std::string text = ReadJsonText(path);
  return NamingFile(path, [&] {
    const Json json = Parse(text);
    const Place query{json, ""};
    return json.contains("nodes") ? ReadGraph(query) : ReadOneOperator(query);
  });
}

}  // namespace einloom
