#include "client/cli/job_state.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <set>

#include "base/error.h"
#include "base/output_file.h"
#include "client/cli/journal.h"
#include "client/cli/model_output.h"
#include "client/cli/progress.h"
#include "client/cli/query_file.h"
#include "client/cpp/arrays/input_file.h"
#include "od/spec_io.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkBytes = 1 << 20;

using Names = std::set<std::string>;

void AddSubgraphs(const graph::Attribute& attribute, std::vector<const graph::Graph*>& graphs) {
  if (const auto* one = std::get_if<graph::Subgraph>(&attribute)) graphs.push_back(one->get());
  if (const auto* list = std::get_if<std::vector<graph::Subgraph>>(&attribute)) {
    for (const graph::Subgraph& item : *list) graphs.push_back(item.get());
  }
}

void AddDomainsOf(const graph::Graph& outermost, Names& domains) {
  for (std::vector pending = {&outermost}; !pending.empty();) {
    const graph::Graph* graph = pending.back();
    pending.pop_back();
    for (const graph::Node& node : graph->nodes) {
      domains.insert(node.domain);
      for (const auto& entry : node.attributes) AddSubgraphs(entry.second, pending);
    }
  }
}

void AddDomainsOfModel(const std::string& path, Session& session, Names& domains) {
  const graph::Model model = ReadModel(OpenModel(path), &session.client().budget());
  AddDomainsOf(model.graph, domains);
  for (const graph::Function& function : model.functions) AddDomainsOf(function.body, domains);
}

const OperatorArgs* OperatorOf(const JobArgs& args) {
  if (const auto* call = std::get_if<CallArgs>(&args)) return &call->op;
  const auto* compile = std::get_if<CompileArgs>(&args);
  return compile != nullptr ? &compile->op : nullptr;
}

}  // namespace

FileVersion VersionOf(const std::string& path) {
  struct stat file{};
  // Standard input may be a regular file, but it is not one that the job names.
  if (!IsInFolder(path) || stat(path.c_str(), &file) != 0) return std::nullopt;
  return {{static_cast<int64_t>(file.st_dev), static_cast<int64_t>(file.st_ino), file.st_size,
           file.st_ctim.tv_sec, file.st_ctim.tv_nsec}};
}

fs::path FileOfInput(const std::string& location) {
  std::error_code ignored;
  if (location == "/dev/stdin") return location;
  if (fs::exists(location, ignored)) return ResolveOutputPath(location);
  for (size_t at = location.find(':'); at != std::string::npos; at = location.find(':', at + 1)) {
    const std::string file = location.substr(0, at);
    if (file.ends_with(".npz") || fs::is_regular_file(file, ignored))
      return ResolveOutputPath(file);
  }
  return ResolveOutputPath(location);
}

std::optional<std::string> FileDigests::Of(const std::string& path, const CallContext& context) {
  const FileVersion version = VersionOf(path);
  if (!version) return std::nullopt;
  Known& known = known_[path];
  if (known.version == version) return known.digest;
  try {
    InputFile file(path, context);
    std::string chunk(kChunkBytes, '\0');
    std::string digests;
    while (const size_t count = file.Read(chunk)) {
      context.ThrowIfStopped();
      digests += HexDigest(std::string_view(chunk).substr(0, count));
    }
    known = {version, HexDigest(digests)};
    return known.digest;
  } catch (const Error&) {
    context.ThrowIfStopped();
    return std::nullopt;
  }
}

std::vector<std::string> FindInputFiles(const Task& task) {
  std::vector<std::string> files = task.files.read;
  for (const std::string& model : task.files.models) {
    files.push_back(model);
    if (!VersionOf(model)) continue;
    try {
      for (const fs::path& file : DataFilesOf(model, OpenModel(model))) files.push_back(file);
    } catch (const Error&) {
      InterruptibleContext().ThrowIfStopped();
    }
  }
  return files;
}

JobInputs FindInputs(const Task& task, Session& session) {
  JobInputs inputs{FindInputFiles(task)};
  Names domains;
  try {
    for (const std::string& model : task.files.models) {
      if (VersionOf(model)) AddDomainsOfModel(model, session, domains);
    }
    const auto* abstract = std::get_if<AbstractArgs>(task.args.get());
    if (abstract != nullptr && VersionOf(abstract->query)) {
      const AbstractRequest query = ReadQueryFile(abstract->query);
      for (const graph::Node& node : query.nodes) domains.insert(node.domain);
    }
  } catch (const Error&) {
    InterruptibleContext().ThrowIfStopped();
    inputs.are_known = false;
  }
  for (const std::string& name : domains) inputs.domains.push_back({name});
  if (const OperatorArgs* op = OperatorOf(*task.args))
    inputs.domains.push_back({op->name.substr(0, op->name.rfind('.')), op->version});
  std::erase_if(inputs.domains,
                [](const DomainRef& it) { return it.name.empty() || it.name == "ai.onnx"; });
  return inputs;
}

std::optional<std::string> FormOfDomain(const DomainRef& domain, Session& session) {
  try {
    return HexDigest(od::SpecToJson(*session.client().GetDomain(domain).spec));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kNotFound) return "absent";
    return std::nullopt;
  }
}

}  // namespace einloom
