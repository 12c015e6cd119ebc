#include "client/cli/job_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <set>

#include "base/error.h"
#include "base/refuse.h"
#include "client/cli/contraction_files.h"
#include "client/cli/flag_values.h"
#include "client/cli/json_values.h"
#include "client/cli/naming_file.h"
#include "client/cli/nearest_name.h"
#include "client/cli/progress.h"
#include "client/cpp/arrays/input_file.h"

namespace einloom {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// The options of `einsum` that bear on its result, and then the keys that only describe a job.
constexpr auto kBatchKeys = std::to_array<std::string_view>(
    {"expr",      "inputs", "output", "result_dtype", "conjugate", "alpha",    "add_to",    "beta",
     "exponent",  "plan",   "path",   "sliced",       "slices",    "semiring", "gradients", "wrt",
     "cotangent", "name",   "note",   "family",       "source",    "reference"});

bool IsString(const Json& value) { return value.is_string(); }

bool IsFileName(const Json& value) {
  return value.is_string() && !value.get_ref<const std::string&>().empty();
}

bool IsStride(const Json& value) {
  if (value.is_number_float()) return IsCount(std::abs(value.get<double>()));
  return value.is_number_unsigned() ? IsCount(value) : value.is_number_integer();
}

bool IsBool(const Json& value) { return value.is_boolean(); }

bool IsFactor(const Json& value) { return value.is_number() || value.is_string(); }

bool IsFlat(const Json& value) {
  return std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_primitive));
}

bool IsRange(const Json& value) { return IsListOf<IsCount>(value) && value.size() == 2; }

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

  bool Has(const char* key) const { return object.contains(key) && !object[key].is_null(); }

  const Json& Get(const char* key, bool (*is_valid)(const Json&), std::string_view wanted) const {
    if (!fault.empty()) Refuse(fault);
    if (!object.contains(key)) Refuse("the job needs \"{}\": {}", key, wanted);
    if (!is_valid(object[key])) Refuse("\"{}\" must be {}", key, wanted);
    return object[key];
  }

  void CheckBatchKeys() const {
    if (!fault.empty()) Refuse(fault);
    if (repeated) Refuse("\"{:.64}\" is given twice", *repeated);
    for (const auto& item : object.items()) {
      const std::string& key = item.key();
      if (key.starts_with('_') || std::ranges::count(kBatchKeys, key) > 0) continue;
      Refuse(R"(a job has no key "{:.64}"; did you mean "{}"? A key of your own must )"
             R"(start with "_")",
             key, NearestName(key, kBatchKeys));
    }
  }

  std::complex<double> Factor(const char* key) const {
    if (!object.contains(key)) return 1;  // A null may be how its writer spells NaN.
    const Json& value = Get(key, IsFactor, R"(a number, or a string such as "1-2j")");
    if (value.is_number()) return value.get<double>();
    return NamingFile(fmt::format("\"{}\"", key),
                      [&] { return ParseComplex(value.get<std::string>()); });
  }
};

Job::Job(std::string_view text, const std::string& file, size_t line)
    : name_(fmt::format("line {}", line)), location_(fmt::format("{}:{}", file, line)) {
  if (IsInFolder(file)) folder_ = std::filesystem::path(file).parent_path();
  const auto fields = std::make_shared<Fields>();
  fields_ = fields;
  std::set<std::string> keys;
  const auto note_key = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth != 1 || event != Json::parse_event_t::key) return true;
    const auto& key = parsed.get_ref<const std::string&>();
    if (!key.starts_with('_') && !keys.insert(key).second) fields->repeated = key;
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

std::string Job::FileOf(const char* key) const {
  return folder_ / fields_->Get(key, IsFileName, "a file name").get<std::string>();
}

std::string Job::Output() const {
  if (!fields_->Has("output")) fields_->CheckBatchKeys();  // It may be misspelt.
  return FileOf("output");
}

std::optional<std::string> Job::Gradients() const {
  return fields_->Has("gradients") ? std::optional(FileOf("gradients")) : std::nullopt;
}

BatchJob Job::ForBatch() const {
  const Fields& fields = *fields_;
  fields.CheckBatchKeys();
  const auto needs = [&](const char* key, const char* other) {
    if (fields.Has(key) && !fields.Has(other)) Refuse(R"("{}" needs "{}")", key, other);
  };
  needs("beta", "add_to");
  needs("sliced", "path");
  needs("wrt", "gradients");
  needs("cotangent", "gradients");
  if (fields.Has("plan") && fields.Has("path")) Refuse(R"(give "plan" or "path", but not both)");

  BatchJob job{.request = {.subscripts = Expression(), .alpha = fields.Factor("alpha")}};
  ContractRequest& request = job.request;
  for (const Json& input : fields.Get("inputs", IsListOf<IsFileName>, "a list of file names")) {
    job.inputs.push_back(folder_ / input.get<std::string>());
  }
  if (fields.Has("result_dtype")) {
    request.result_dtype =
        ParseDType(fields.Get("result_dtype", IsString, "a type's name").get<std::string>());
  }
  if (fields.Has("conjugate")) {
    job.conjugated = fields.Get("conjugate", IsListOf<IsCount>, "a list of positions, such as [1]")
                         .get<std::vector<size_t>>();
  }
  for (const size_t position : job.conjugated) {
    if (position < job.inputs.size()) continue;
    Refuse(R"("conjugate": there is no input {}; they are counted from 0)", position);
  }
  request.separate_exponent =
      fields.Has("exponent") && fields.Get("exponent", IsBool, "true or false").get<bool>();
  if (fields.Has("add_to")) {
    if (request.separate_exponent) Refuse(R"(give "exponent" or "add_to", but not both)");
    job.add_to = FileOf("add_to");
    request.beta = fields.Factor("beta");
  }
  if (fields.Has("semiring")) {
    request.semiring =
        ParseSemiring(fields.Get("semiring", IsString, "a semiring's name").get<std::string>());
  }
  if (fields.Has("gradients")) {
    if (job.add_to) Refuse(R"(give "gradients" or "add_to", but not both)");
    std::optional<std::vector<int64_t>> wrt;
    if (fields.Has("wrt")) {
      wrt = fields.Get("wrt", IsListOf<IsCount>, "a list of positions, such as [1]")
                .get<std::vector<int64_t>>();
    }
    request.gradients = NamingFile(R"("wrt")", [&] { return GradientsOf(wrt, job.inputs.size()); });
    if (fields.Has("cotangent")) job.cotangent = FileOf("cotangent");
  }
  if (fields.Has("slices")) {
    const Json& range = fields.Get("slices", IsRange, "a start and an end, such as [0,16]");
    if (!fields.Has("plan") && !fields.Has("path"))
      Refuse(R"("slices" are those of one plan, so give "plan" too, or "path" and "sliced")");
    request.slices = SliceRange{range[0].get<int64_t>(), range[1].get<int64_t>()};
  }
  return job;
}

std::optional<PlanFile> Job::OwnPlan() const {
  if (fields_->Has("plan")) return PlanFile(FileOf("plan"));
  if (!fields_->Has("path")) return std::nullopt;
  // Checked here first, since writing out a deeply nested value would overflow the stack.
  Json plan;
  plan["path"] = fields_->Get("path", IsListOf<IsListOf<IsCount>>,
                              "lists of positions, such as [[1,2],[0,1]]");
  if (fields_->Has("sliced"))
    plan["sliced"] = fields_->Get("sliced", IsListOf<IsFlat>, "a list of labels");
  return PlanFile("its plan", plan.dump());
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
