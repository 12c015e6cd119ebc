#include "client/cli/job_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "base/refuse.h"
#include "client/cli/job_values.h"
#include "client/cli/json_values.h"
#include "client/cli/progress.h"
#include "client/cpp/arrays/input_file.h"

namespace einloom {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

bool IsString(const Json& value) { return value.is_string(); }

bool IsStride(const Json& value) {
  if (value.is_number_float()) return IsCount(std::abs(value.get<double>()));
  return value.is_number_unsigned() ? IsCount(value) : value.is_number_integer();
}

// The parser's own words, without its error number and its "line 1".
std::string Reason(const Json::exception& error) {
  std::string_view text = error.what();
  const size_t column = text.find("column");
  text.remove_prefix(column != std::string_view::npos ? column : text.find(' ') + 1);
  return fmt::format("the line is not valid JSON: {:.200}", text);
}

}  // namespace

std::string ReadJsonText(const std::string& path) {
  try {
    InputFile file(path, InterruptibleContext());
    std::string text;
    std::string chunk(1 << 16, '\0');
    while (const size_t count = file.Read(chunk)) {
      // Only at the start: a stray NUL further on is one bad line.
      if (text.empty() && chunk.find('\0') < std::min<size_t>(count, 8)) {
        Refuse("it is binary or UTF-16; save it as text in UTF-8");
      }
      text.append(chunk, 0, count);
    }
    return text;
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("can't read {}: {}", path, error.what()));
  }
}

bool IsInFolder(const std::string& path) {
  std::error_code ignored;
  return path != "/dev/stdin" && std::filesystem::is_regular_file(path, ignored);
}

struct Job::Fields {
  Json object;
  std::string fault;
  std::optional<std::string> repeated;  // A key whose earlier value the parser has dropped.

  // The names in each key's object, which the parser sorts.
  std::map<std::string, std::vector<std::string>> names;

  const Json& Get(const char* key, bool (*is_valid)(const Json&), std::string_view wanted) const {
    if (!fault.empty()) Refuse(fault);
    if (!object.contains(key)) Refuse("the job needs \"{}\": {}", key, wanted);
    if (!is_valid(object[key])) Refuse("\"{}\" must be {}", key, wanted);
    return object[key];
  }
};

Job::Job(std::string_view text, const std::string& file, size_t line)
    : name_(fmt::format("line {}", line)), location_(fmt::format("{}:{}", file, line)) {
  if (IsInFolder(file)) folder_ = std::filesystem::path(file).parent_path();
  const auto fields = std::make_shared<Fields>();
  fields_ = fields;
  std::set<std::string> keys;
  std::vector<std::string>* names = nullptr;
  const auto note_key = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > 2 || event != Json::parse_event_t::key) return true;
    const auto& key = parsed.get_ref<const std::string&>();
    if (depth == 1) {
      if (!key.starts_with('_') && !keys.insert(key).second) fields->repeated = key;
      names = &fields->names[key];
      names->clear();
    } else if (names != nullptr) {
      names->push_back(key);
    }
    return true;
  };
  try {
    fields->object = Json::parse(text, note_key);
  } catch (const Json::exception& error) {
    fields->fault = Reason(error);
    return;
  }
  if (!fields->object.is_object()) {
    fields->fault = "the line must be one JSON object";
  } else if (const Json& name = fields->object["name"]; name.is_string()) {
    name_ = name.get<std::string>();
  } else if (name.is_number()) {
    name_ = name.dump();
  } else if (!name.is_null()) {
    fields->fault = "\"name\" must be a string";
  }
}

std::string Job::Expression() const {
  return fields_->Get("expr", IsString, "a string such as \"ij,jk->ik\"").get<std::string>();
}

std::vector<Shape> Job::Shapes() const {
  return fields_
      ->Get("shapes", IsListOf<IsListOf<IsCount>>, "lists of whole sizes, such as [[2,3],[3,4]]")
      .get<std::vector<Shape>>();
}

std::vector<Strides> Job::OperandStrides() const {
  if (!fields_->object.contains("strides")) return {};
  return fields_
      ->Get("strides", IsListOf<IsListOf<IsStride>>, "lists of whole steps, such as [[1,2],[-4,1]]")
      .get<std::vector<Strides>>();
}

DType Job::ElementType() const {
  if (!fields_->object.contains("dtype")) return DType::kFloat32;
  return ParseDType(fields_->Get("dtype", IsString, "a type's name").get<std::string>());
}

std::optional<std::string> Job::Command() const {
  if (fields_->fault.empty() && (!Has("command") || IsNull("command"))) return std::nullopt;
  return fields_->Get("command", IsString, "a string such as \"call\"").get<std::string>();
}

std::vector<std::string> Job::OptionKeys() const {
  if (!fields_->fault.empty()) Refuse(fields_->fault);
  if (fields_->repeated) Refuse("\"{:.64}\" is given twice", *fields_->repeated);
  std::vector<std::string> keys;
  for (const auto& item : fields_->object.items()) {
    if (!IsKeyOfEveryJob(item.key())) keys.push_back(item.key());
  }
  return keys;
}

JobValue Job::Value(const std::string& key, const ValueSyntax& syntax) const {
  return ReadJobValue(key, fields_->object.at(key), fields_->names.at(key), syntax, folder_);
}

bool Job::Has(const std::string& key) const { return fields_->object.contains(key); }

bool Job::IsNull(const std::string& key) const {
  return Has(key) && fields_->object[key].is_null();
}

std::vector<Job> ReadJobFile(const std::string& path) {
  const std::string text = ReadJsonText(path);
  std::vector<Job> jobs;
  std::string_view rest = text;
  for (size_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    if (rest.starts_with('\r')) rest.remove_prefix(1);
    if (rest.starts_with('\n')) rest.remove_prefix(1);
    // On any line, since files that each have one get joined.
    while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (line.find_first_not_of(" \t") != std::string_view::npos) {
      jobs.emplace_back(line, path, number);
    }
  }
  return jobs;
}

}  // namespace einloom
