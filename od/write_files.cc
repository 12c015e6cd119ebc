#include "od/write_files.h"

#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "base/refuse.h"
#include "od/files.h"

namespace einloom::od {
namespace {

namespace fs = std::filesystem;

struct MasterUpdate {
  MasterFile master;
  std::optional<std::string> new_text;  // Nothing if the file stays as it is.
};

MasterUpdate PlanUpdate(const v1::DomainSpec& spec, const fs::path& path) {
  std::error_code ignored;  // If the file can't even be looked at, reading it says why.
  if (path.empty() || fs::status(path, ignored).type() == fs::file_type::not_found) {
    MasterUpdate update{UpdateMasterFile(std::nullopt, spec)};
    if (!path.empty()) update.new_text = FormatMasterFile(update.master);
    return update;
  }
  const std::string text = ReadFile(path);
  const MasterFile frozen = ParseMasterFile(text, path.string());
  MasterUpdate update{UpdateMasterFile(frozen, spec)};
  if (update.master != frozen) update.new_text = ExtendMasterFile(text, update.master);
  return update;
}

}  // namespace

MasterFile CheckAgainstMasterFile(const v1::DomainSpec& spec, const fs::path& path) {
  return PlanUpdate(spec, path).master;
}

void CheckReplaceable(const fs::path& path) {
  std::error_code ignored;  // What is no regular file, or can't be looked at, can't be written.
  if (!fs::is_regular_file(path, ignored) || IsGenerated(ReadFile(path))) return;
  Refuse(path.string() +
         ": einloom didn't generate this file; move it away, or choose another folder");
}

std::vector<fs::path> WriteGenerated(const v1::DomainSpec& spec, const fs::path& folder,
                                     const fs::path& master_path, const GenerateOptions& options) {
  MasterUpdate update = PlanUpdate(spec, master_path);
  // The master file goes first, so that no generated file ever holds an opcode that isn't frozen.
  std::vector<FileText> files;
  if (update.new_text) files.push_back({master_path, std::move(*update.new_text)});
  std::vector<fs::path> paths;
  for (NamedText& generated : Generate(spec, update.master, options)) {
    paths.push_back(folder / generated.name);
    if (!master_path.empty() && fs::absolute(paths.back()).lexically_normal() ==
                                    fs::absolute(master_path).lexically_normal()) {
      Refuse(master_path.string() + ": the master file can't be one of the generated files");
    }
    CheckReplaceable(paths.back());
    files.push_back({paths.back(), std::move(generated.text)});
  }
  ReplaceFiles(files);
  return paths;
}

}  // namespace einloom::od
