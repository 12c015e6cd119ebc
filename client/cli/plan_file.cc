#include "client/cli/plan_file.h"

#include <climits>
#include <utility>

#include "base/refuse.h"
#include "client/cli/job_file.h"
#include "client/cli/json_values.h"
#include "client/cli/naming_file.h"

namespace einloom {
namespace {

using Json = nlohmann::json;

bool IsPosition(const Json& value) { return IsCount(value) && value.get<int64_t>() <= INT_MAX; }

Json ParseObject(const std::string& text) {
  try {
    Json object = Json::parse(text);
    if (object.is_object()) return object;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    Refuse("a plan must be one JSON object: {:.200}", reason.substr(reason.find(' ') + 1));
  }
  Refuse(R"(a plan must be one JSON object, such as {"path": [[0, 1]]})");
}

// A bare label is one value at a time, as cotengra's sliced indices are.
NamedSlice ParseSlicedLabel(const Json& item, size_t position) {
  const Json& label = item.contains("label") ? item["label"] : item;
  if (!label.is_string() && !IsCount(label)) {
    Refuse(R"(item {} of "sliced" must be a label, or like {{"label": "a", "block": 4}})",
           position);
  }
  NamedSlice slice{label.is_string() ? label.get<std::string>()
                                     : std::to_string(label.get<int64_t>())};
  if (!item.contains("block")) return slice;
  if (!IsCount(item["block"]) || item["block"] == 0) {
    Refuse("the block of label '{:.64}' must be a whole number from 1", slice.label);
  }
  slice.block = item["block"].get<int64_t>();
  return slice;
}

}  // namespace

std::vector<NamedSlice> SlicedLabelsOfJson(const std::string& list) {
  std::vector<NamedSlice> sliced;
  for (const Json& item : Json::parse(list))
    sliced.push_back(ParseSlicedLabel(item, sliced.size()));
  return sliced;
}

PlanFile::PlanFile(const std::string& file) : file_(file) {
  const std::string text = ReadJsonText(file);
  NamingFile(file_, [&] { Parse(text); });
}

void PlanFile::Parse(const std::string& text) {
  Json object = ParseObject(text);
  const Json& path = object["path"];
  if (!IsListOf<IsListOf<IsPosition>>(path)) {
    Refuse("the plan needs \"path\": lists of positions, such as [[1,2],[0,1]]");
  }
  path_ = path.get<Path>();

  const Json& sliced = object["sliced"];
  if (!sliced.is_null() && !sliced.is_array()) Refuse("\"sliced\" must be a list of labels");
  for (const Json& item : sliced) sliced_.push_back(ParseSlicedLabel(item, sliced_.size()));

  const Json& semiring = object["semiring"];
  if (!semiring.is_null() && !semiring.is_string()) Refuse("\"semiring\" must be a name");
  if (semiring.is_string()) semiring_ = ParseSemiring(semiring.get<std::string>());

  const Json& shapes = object["shapes"];
  if (shapes.is_null()) return;
  if (!IsListOf<IsListOf<IsCount>>(shapes)) {
    Refuse("\"shapes\" must be lists of whole sizes, such as [[2,3],[3,4]]");
  }
  shapes_ = shapes.get<std::vector<Shape>>();
}

void PlanFile::ApplyTo(PlanRequest& request) const { Apply(request.shapes, request.options); }

void PlanFile::ApplyTo(ContractRequest& request) const {
  if (semiring_ && semiring_ != request.semiring) {
    Refuse("{}: the plan is for the semiring {}, not {}", file_, SemiringName(*semiring_),
           SemiringName(request.semiring));
  }
  std::vector<Shape> shapes;
  shapes.reserve(request.operands.size());
  for (const Operand& operand : request.operands) shapes.push_back(operand.tensor.shape);
  Apply(shapes, request.options);
}

void PlanFile::ApplyTo(aot::Einsum& einsum) const {
  if (semiring_.value_or(Semiring::kPlusTimes) != Semiring::kPlusTimes) {
    Refuse("{}: the semiring {} can't be compiled ahead of time", file_, SemiringName(*semiring_));
  }
  std::vector<Shape> shapes;
  for (const std::optional<registry::TensorType>& type : einsum.operands) {
    const Shape planned =
        shapes_ && shapes.size() < shapes_->size() ? (*shapes_)[shapes.size()] : Shape();
    Shape& shape = shapes.emplace_back(type && type->value ? type->value->shape : Shape());
    if (!type || type->value || !type->dims) continue;
    for (const graph::Dim& dim : *type->dims) {
      const auto* size = std::get_if<int64_t>(&dim);
      shape.push_back(size != nullptr                 ? *size
                      : shape.size() < planned.size() ? planned[shape.size()]
                                                      : 1);
    }
  }
  Apply(shapes, einsum.options);
}

void PlanFile::Apply(const std::vector<Shape>& shapes, PlanOptions& options) const {
  if (shapes_ && shapes_->size() != shapes.size()) {
    Refuse("{}: the plan is for {} operands, not {}", file_, shapes_->size(), shapes.size());
  }
  for (size_t i = 0; shapes_ && i < shapes.size(); ++i) {
    if ((*shapes_)[i] == shapes[i]) continue;
    Refuse("{}: the plan is for an operand {} of shape {}, not {}", file_, i,
           FormatShape((*shapes_)[i]), FormatShape(shapes[i]));
  }
  options.path = path_;
  options.sliced = sliced_;
}

}  // namespace einloom
