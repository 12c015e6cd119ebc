#include "client/cli/job_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>
#include <set>

#include "base/refuse.h"
#include "client/cli/flag_values.h"
#include "client/cli/json_values.h"
#include "client/cli/operator_flags.h"
#include "client/cli/plan_file.h"

namespace einloom {
namespace {

using Json = nlohmann::json;
using enum ValueForm;

std::string_view Wanted(ValueForm form) {
  switch (form) {
    case kSwitch:
      return "true or false";
    case kText:
      return "a string";
    case kScalar:
      return "a number or a string";
    case kFactor:
      return R"(a number, or a string such as "1-2j")";
    case kCounts:
      return "a list of positions, such as [1]";
    case kRange:
      return "a start and an end, such as [0,16]";
    case kShapes:
      return "lists of whole sizes, such as [[2,3],[3,4]]";
    case kPath:
      return "lists of positions, such as [[1,2],[0,1]]";
    case kLabels:
      return "a list of labels";
    case kType:
      return R"(a shape such as ["N",3], a string such as "int64:4" or "@a.npy", or null)";
    case kArgument:
      return "a file name, or null";
    case kNamedRange:
      return R"(an object of numbers or ranges, such as {"x": 4} or {"x": [0,1]})";
    case kNamedShape:
      return R"(an object of shapes, such as {"x": [1,3]})";
    case kNamedArray:
      return R"(an object of file names, such as {"x": "x.npy"})";
    case kNamedJson:
      return R"(an object of numbers, bools, strings and lists of them, such as {"pads": [1,1]})";
    case kFile:
    case kModel:
    case kOutput:
    case kModelOutput:
      break;
  }
  return "a file name";
}

bool IsNamed(ValueForm form) {
  return form == kNamedRange || form == kNamedShape || form == kNamedArray || form == kNamedJson;
}

// Asked before a value is written out, since a deeply nested one would overflow the stack.
bool IsFlat(const Json& value) {
  return std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_primitive));
}

class Reader {
 public:
  Reader(const std::string& key, const ValueSyntax& syntax, const std::filesystem::path& folder)
      : key_(key), syntax_(syntax), folder_(folder) {}

  JobValue Read(const Json& value, std::span<const std::string> names) && {
    if (IsNamed(syntax_.form)) {
      Require(value.is_object());
      AddNamed(value, names);
    } else if (syntax_.repeats && value.is_array()) {
      for (const Json& item : value) Add(Text(item));
    } else {
      Require(!syntax_.repeats || !syntax_.is_positional);
      if (syntax_.form != kSwitch || value != false) Add(Text(value));
    }
    return std::move(read_);
  }

 private:
  void Require(bool holds) const {
    if (holds) return;
    const bool is_list = syntax_.repeats && !IsNamed(syntax_.form);
    Refuse("\"{}\" must be {}{}", key_, is_list ? "a list, each item of which is " : "",
           Wanted(syntax_.form));
  }

  void Add(std::string text) {
    if (text.find('\0') != std::string::npos) Refuse("\"{}\" can't hold a NUL character", key_);
    read_.texts.push_back(std::move(text));
  }

  void AddNamed(const Json& object, std::span<const std::string> names) {
    std::set<std::string_view> seen;
    for (const std::string& name : names) {
      if (!seen.insert(name).second) Refuse(R"("{}": "{:.64}" is given twice)", key_, name);
    }
    for (const std::string& name : names) Add(name + "=" + Text(object.at(name)));
  }

  std::string Text(const Json& value) {
    switch (syntax_.form) {
      case kSwitch:
        Require(value.is_boolean());
        return "true";
      case kText:
        return String(value);
      case kScalar:
      case kFactor:
        return Scalar(value);
      case kType:
        return Type(value);
      case kFile:
      case kModel:
        return File(value, syntax_.form == kModel ? read_.files.models : read_.files.read);
      case kArgument:
        if (value.is_null() || value == std::string(kLeftOut)) return std::string(kLeftOut);
        [[fallthrough]];
      case kNamedArray:
        return File(value, read_.files.read);
      case kOutput:
        return File(value, read_.files.written);
      case kModelOutput:
        return ModelOutput(value);
      case kNamedJson:
        return Attribute(value);
      case kNamedRange:
        return value.is_array() ? Range(value) : Scalar(value);
      default:
        return value.is_string() ? String(value) : List(value);
    }
  }

  std::string List(const Json& value) const {
    if (syntax_.form == kNamedShape) return ShapeText(value);
    Require(value.is_array());
    if (syntax_.form == kLabels) return Labels(value);
    if (syntax_.form == kRange) {
      Require(IsListOf<IsCount>(value));
      return Range(value);
    }
    if (syntax_.form == kCounts) return Counts(value, ",");
    Require(syntax_.form == kPath || !value.empty());
    std::vector<std::string> items;
    for (const Json& item : value)
      items.push_back(syntax_.form == kPath ? "(" + Counts(item, ",") + ")" : ShapeText(item));
    const std::string text = fmt::to_string(fmt::join(items, ","));
    return syntax_.form == kPath ? "[" + text + "]" : text;
  }

  std::string String(const Json& value) const {
    Require(value.is_string());
    return value.get<std::string>();
  }

  // Tools that hold every number as a double write 2.0, which this makes "2".
  std::string Scalar(const Json& value) const {
    if (value.is_number_float()) return fmt::to_string(value.get<double>());
    return value.is_number() ? value.dump() : String(value);
  }

  std::string Range(const Json& list) const {
    Require(list.size() == 2);
    return Scalar(list[0]) + ":" + Scalar(list[1]);
  }

  std::string Counts(const Json& list, std::string_view separator) const {
    Require(IsListOf<IsCount>(list));
    return fmt::to_string(fmt::join(list.get<std::vector<int64_t>>(), separator));
  }

  std::string ShapeText(const Json& list) const {
    const std::string sizes = Counts(list, "x");
    return sizes.empty() ? "scalar" : sizes;
  }

  std::string Labels(const Json& list) const {
    Require(IsListOf<IsFlat>(list));
    std::vector<std::string> items;
    for (const auto& [label, block] : SlicedLabelsOfJson(list.dump())) {
      Require(label.find_first_of(",:") == std::string::npos);
      items.push_back(fmt::format("{}:{}", label, block));
    }
    return fmt::to_string(fmt::join(items, ","));
  }

  std::string Joined(const std::string& name, std::vector<std::string>& files) const {
    Require(!name.empty());
    return files.emplace_back(folder_ / name);
  }

  std::string File(const Json& value, std::vector<std::string>& files) const {
    return Joined(String(value), files);
  }

  std::string ModelOutput(const Json& value) {
    std::string model = File(value, read_.files.written);
    read_.files.written.push_back(model + ".data");
    return model;
  }

  std::string Type(const Json& value) {
    if (value.is_null()) return std::string(kLeftOut);
    if (!value.is_array()) {
      const std::string text = String(value);
      return text.starts_with('@') ? "@" + Joined(text.substr(1), read_.files.read) : text;
    }
    std::vector<graph::Dim> dims;
    for (const Json& size : value) {
      graph::Dim& dim = dims.emplace_back();
      if (IsCount(size)) {
        dim = size.get<int64_t>();
      } else if (!size.is_null() && size != "?") {
        Require(IsWord(String(size)));
        dim = String(size);
      }
    }
    // The comma keeps a size that is called "none" or "scalar" a name.
    const bool is_one_name = dims.size() == 1 && std::holds_alternative<std::string>(dims[0]);
    return is_one_name ? String(value[0]) + "," : FormatDims(dims);
  }

  std::string Attribute(const Json& value) {
    Require(!value.is_object() && !value.is_null() && IsFlat(value));
    if (!value.is_string()) return value.dump();
    const std::string text = String(value);
    if (text.starts_with('@')) return "@" + Joined(text.substr(1), read_.files.read);
    return text == "Infinity" || text == "-Infinity" || text == "NaN" ? text : value.dump();
  }

  const std::string& key_;
  const ValueSyntax& syntax_;
  const std::filesystem::path& folder_;
  JobValue read_;
};

}  // namespace

JobValue ReadJobValue(const std::string& key, const Json& value, std::span<const std::string> names,
                      const ValueSyntax& syntax, const std::filesystem::path& folder) {
  JobValue read = Reader(key, syntax, folder).Read(value, names);
  read.definition = fmt::format("{} {}\n", key, Reader(key, syntax, {}).Read(value, names).texts);
  return read;
}

}  // namespace einloom
