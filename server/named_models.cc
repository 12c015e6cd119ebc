#include "server/named_models.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "server/inference_messages.h"
#include "server/log.h"

namespace einloom {
namespace {

// Compiling a large model may outlast the default timeout, which is meant for calls. Some limit is
// needed, since a Loop over constants may never end.
constexpr double kMostSecondsToCompile = 1800;

// The same bytes, charged for as long as a weight lies in them.
graph::Bytes Charged(const graph::Bytes& bytes, MemoryBudget& budget, std::string_view what) {
  return {bytes.view, std::make_shared<std::pair<Reservation, graph::Bytes>>(
                          budget.Reserve(std::ssize(bytes.view), what), bytes)};
}

ModelSource OpenCharged(const std::string& path, MemoryBudget& budget) {
  ModelSource source = OpenModel(path);
  return {Charged(source.file, budget, "the file"),
          [&budget, read = std::move(source.external)](const std::string& location) {
            return Charged(read(location), budget, fmt::format("the data file {:?}", location));
          }};
}

NamedModel Load(const ModelPath& path, Engine& engine, const CallContext& start) {
  const CallContext context = WithTimeout(start, kMostSecondsToCompile);
  NamedModel named{path.name, path.version,
                   engine.LoadModel(OpenCharged(path.path, engine.budget()), context)};
  EncodeMetadata(named);  // Refuses what the protocol can't describe.
  named.model->Prepare(context);
  return named;
}

}  // namespace

NamedModels::NamedModels(std::span<const ModelPath> paths, Engine& engine,
                         const CallContext& context) {
  using Clock = std::chrono::steady_clock;
  for (const ModelPath& path : paths) {
    const Clock::time_point start = Clock::now();
    try {
      models_.push_back(Load(path, engine, context));
    } catch (const Error& error) {
      const std::string message = error.what();
      // A missing file of data, or a missing domain, is a fault of the folder like any other.
      throw Error(error.code() == ErrorCode::kNotFound ? ErrorCode::kInvalidArgument : error.code(),
                  message.starts_with(path.path) ? message : path.path + ": " + message);
    }
    Log(LogLevel::kInfo,
        fmt::format("event=model_ready name={:?} version={} seconds={:.3f}", path.name,
                    path.version, std::chrono::duration<double>(Clock::now() - start).count()));
  }
}

const NamedModel* NamedModels::Find(std::string_view name, std::string_view version) const {
  const auto found = std::ranges::find(models_, name, &NamedModel::name);
  const bool matches = found != models_.end() && (version.empty() || version == found->version);
  return matches ? &*found : nullptr;
}

const NamedModel& NamedModels::Get(std::string_view name, std::string_view version) const {
  if (const NamedModel* const found = Find(name, version)) return *found;
  if (const NamedModel* const other = Find(name, "")) {
    throw Error(ErrorCode::kNotFound,
                fmt::format("the model {:?} is served in version {}, and not in {:?}", name,
                            other->version, version));
  }
  std::vector<std::string_view> names;
  for (const NamedModel& named : models_) names.push_back(named.name);
  throw Error(ErrorCode::kNotFound,
              fmt::format("there is no model {:?}; the daemon has {}", name,
                          names.empty() ? "none (einloomd --models)"
                                        : fmt::format("{:?}", fmt::join(names, ", "))));
}

}  // namespace einloom
