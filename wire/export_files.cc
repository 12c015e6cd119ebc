#include "wire/export_files.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/refuse.h"
#include "od/files.h"
#include "od/spec_io.h"
#include "wire/domains.h"

namespace einloom::wire {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void RefuseExport(const std::string& path, const std::string& fault) {
  Refuse("{}: {}", path, fault);
}

// Kubernetes mounts a ConfigMap as links into a hidden folder, which must not be read a second
// time.
std::vector<std::string> ListExports(const std::string& folder) {
  std::vector<std::string> paths;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const fs::path& path = entry.path();
      if (path.filename().string().starts_with('.') || path.extension() != ".json") continue;
      // A pipe would block, and to skip a broken link would be to lose a domain in silence.
      if (!entry.is_regular_file()) RefuseExport(path, "it is not a file, nor a link to one");
      paths.push_back(path);
    }
  } catch (const fs::filesystem_error& error) {
    RefuseExport(folder, "can't read it: " + error.code().message());
  }
  std::ranges::sort(paths);
  return paths;
}

ExportFile ReadExport(const std::string& path) {
  v1::DomainExport message;
  try {
    od::ReadJson(od::ReadFile(path), path, message);
  } catch (const Error& error) {
    // A newer format may have fields that we don't know, and then its number is the cause.
    if (message.format() <= kExportFormat) {
      const std::string faults = error.what();
      Refuse(faults.substr(0, faults.find('\n')));
    }
  }
  if (message.format() == 0)
    RefuseExport(path, "it has no `format`, so it is not an exported domain");
  try {
    return {path, Decode(message)};
  } catch (const Error& error) {
    RefuseExport(path, error.what());
  }
}

}  // namespace

std::string FormatExport(const DomainExport& domain) { return od::WriteJson(Encode(domain)); }

std::vector<ExportFile> ReadExports(const std::string& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) return {ReadExport(path)};
  std::vector<ExportFile> files;
  for (const std::string& each : ListExports(path)) files.push_back(ReadExport(each));
  return files;
}

}  // namespace einloom::wire
