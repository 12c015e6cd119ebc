// Reads an exported plan: one JSON object with "path", and perhaps "sliced", "shapes" and
// "semiring". Other keys are ignored. Whether the path and the labels suit an expression is for the
// engine to say.
#ifndef CLIENT_CLI_PLAN_FILE_H_
#define CLIENT_CLI_PLAN_FILE_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/aot/einsum_graph.h"
#include "engine/contract/requests.h"

namespace einloom {

// The labels in the "sliced" of a plan, given as valid JSON.
std::vector<NamedSlice> SlicedLabelsOfJson(const std::string& list);

// Every method throws an Error that names the file.
class PlanFile {
 public:
  explicit PlanFile(const std::string& file);

  // Puts the path and the sliced labels in the request's options, unless the plan was made for
  // other shapes than the request has, or names another semiring.
  void ApplyTo(PlanRequest& request) const;
  void ApplyTo(ContractRequest& request) const;
  void ApplyTo(aot::Einsum& einsum) const;  // A size that is a name suits any.

 private:
  void Parse(const std::string& text);
  void Apply(const std::vector<Shape>& shapes, PlanOptions& options) const;

  std::string file_;
  Path path_;
  std::vector<NamedSlice> sliced_;
  std::optional<std::vector<Shape>> shapes_;
  std::optional<Semiring> semiring_;
};

}  // namespace einloom

#endif  // CLIENT_CLI_PLAN_FILE_H_
