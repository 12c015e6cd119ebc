// The models that a daemon loads and compiles at its start. They have no handles, so nothing evicts
// them, and they stay charged to the memory budget. Thread-safe, since they never change.
#ifndef SERVER_NAMED_MODELS_H_
#define SERVER_NAMED_MODELS_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/api/engine.h"
#include "server/model_folder.h"

namespace einloom {

struct NamedModel {
  std::string name;
  std::string version;
  std::shared_ptr<const LoadedModel> model;
};

class NamedModels {
 public:
  NamedModels() = default;
  // Every Error names the file. It must not outlive `engine`.
  NamedModels(std::span<const ModelPath> paths, Engine& engine, const CallContext& context);

  // An empty version means any. Null if there is no such model.
  const NamedModel* Find(std::string_view name, std::string_view version) const;
  // Throws Error (kNotFound) in place of that, and says what there is.
  const NamedModel& Get(std::string_view name, std::string_view version) const;

 private:
  std::vector<NamedModel> models_;
};

}  // namespace einloom

#endif  // SERVER_NAMED_MODELS_H_
