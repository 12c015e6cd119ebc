#include "server/model_folder.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <tuple>

#include "base/refuse.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFileName = "model.onnx";
constexpr const char* kOnlyVersion = "1";

std::optional<uint64_t> VersionOf(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  const char* const end = name.data() + name.size();
  uint64_t version = 0;
  const auto [rest, error] = std::from_chars(name.data(), end, version);
  if (error != std::errc() || rest != end || !entry.is_directory()) return std::nullopt;
  return version;
}

// Empty for a folder of something else, such as external data.
std::optional<ModelPath> ModelIn(const fs::path& folder) {
  std::optional<ModelPath> model;
  uint64_t highest = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::optional<uint64_t> version = VersionOf(entry);
    if (!version || *version < highest) continue;
    highest = *version;
    model = {folder.filename(), std::to_string(highest), entry.path() / kFileName};
  }
  if (model) return model;
  if (fs::exists(fs::symlink_status(folder / kFileName)))
    return ModelPath{folder.filename(), kOnlyVersion, folder / kFileName};
  if (fs::exists(folder / "config.pbtxt"))
    Refuse("{}: it has no version; put the model in 1/{}", folder.string(), kFileName);
  return std::nullopt;
}

std::optional<ModelPath> ModelAt(const fs::directory_entry& entry) {
  const fs::path& path = entry.path();
  // Kubernetes mounts a volume's files as links into a hidden folder, and only root may read the
  // lost+found of a disk.
  const std::string name = path.filename();
  if (name.starts_with('.') || name == "lost+found") return std::nullopt;
  if (path.extension() == ".onnx") return ModelPath{path.stem(), kOnlyVersion, path};
  return entry.is_directory() ? ModelIn(path) : std::nullopt;
}

}  // namespace

std::vector<ModelPath> ListModels(const std::string& folder) {
  std::vector<ModelPath> models;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      std::optional<ModelPath> model = ModelAt(entry);
      if (!model) continue;
      // A pipe would block, and to skip a broken link would be to lose a model in silence.
      if (!fs::is_regular_file(model->path))
        Refuse("{}: it is not a file, nor a link to one", model->path);
      models.push_back(*std::move(model));
    }
  } catch (const fs::filesystem_error& error) {
    Refuse("{}: can't read it for --models: {}",
           error.path1().empty() ? folder : error.path1().string(), error.code().message());
  }
  std::ranges::sort(models, {}, [](const ModelPath& it) { return std::tie(it.name, it.path); });
  const auto twin = std::ranges::adjacent_find(models, {}, &ModelPath::name);
  if (twin != models.end()) {
    Refuse("{} and {} are both the model {:?}; remove one", twin[0].path, twin[1].path, twin->name);
  }
  return models;
}

}  // namespace einloom
