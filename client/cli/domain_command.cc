// einloom domain: registers, checks, shows, generates, copies and removes domains. A Python
// description is run here, whether or not a daemon has the registry.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "base/output_file.h"
#include "base/refuse.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/domain_text.h"
#include "client/cli/json_line.h"
#include "client/cli/naming_file.h"
#include "client/cli/progress.h"
#include "einloom/v1/domain_spec.pb.h"
#include "od/files.h"
#include "od/load_description.h"
#include "od/spec_io.h"
#include "od/write_files.h"
#include "wire/export_files.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

v1::DomainSpec Read(const std::string& file, od::Faults& faults) {
  try {
    return od::ReadDescription(file, faults);
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error& error) {  // Python or `air` can't be run.
    // The lines after the first are what Python printed.
    const std::vector<std::string> lines = SplitLines(error.what());
    for (size_t i = 1; i < lines.size(); ++i) PrintDiagnostic("python", lines[i]);
    throw Error(ErrorCode::kUnavailable, lines.at(0));
  }
}

// What od refuses in `work`, which it gives as the lines of one Error.
od::Faults FaultsOf(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnavailable) throw;
    return SplitLines(error.what());
  }
}

ExitStatus Reject(const od::Faults& faults) {
  for (const std::string& fault : faults) PrintDiagnostic("error", fault);
  return ExitStatus::kBadInput;
}

struct Checked {
  v1::DomainSpec spec;
  Registration outcome;
};

// Gathers the faults of `air`, the validator, the registry and a master file.
Checked Check(const DomainArgs& args, Session& session) {
  const std::string& file = args.subject;
  od::ReadFile(file);  // A failure here is bad input, and not a finding.
  Checked checked;
  od::Faults faults;
  if (od::Faults fatal = FaultsOf([&] { checked.spec = Read(file, faults); }); !fatal.empty()) {
    return {.outcome = {.faults = std::move(fatal)}};
  }
  // The service validates it, and adds what clashes with other domains.
  checked.outcome = session.client().CheckDomain(checked.spec, InterruptibleContext());
  od::Faults& all = checked.outcome.faults;
  all.insert(all.begin(), faults.begin(), faults.end());
  if (all.empty()) all = FaultsOf([&] { od::CheckAgainstMasterFile(checked.spec, args.master); });
  return checked;
}

std::vector<JsonField> FieldsOf(const DomainInfo& info) {
  return {{"name", info.name},
          {"id", int64_t{info.id}},
          {"version", info.version},
          {"registered", info.registered},
          {"description", info.description},
          {"operator_count", int64_t{info.operator_count}},
          {"damaged", info.damaged}};
}

JsonValue TextToJson(const std::string& text) { return text; }

std::string Versions(int64_t count) {
  return fmt::format("{} {}", count, count == 1 ? "version" : "versions");
}

bool IsFileName(const std::string& text) {
  return od::IsDescriptionName(text) || text.find('/') != std::string::npos;
}

// The text that brings the user's master file up to the registry's, unless it is there already.
std::optional<std::string> CatchUp(const fs::path& path, const std::string& registered_text) {
  if (std::error_code ignored; !fs::exists(path, ignored)) return registered_text;
  const std::string text = od::ReadFile(path);
  const od::MasterFile own = od::ParseMasterFile(text, path.string());
  const od::MasterFile registered = od::ParseMasterFile(registered_text, "the registry");
  const auto [own_rest, registered_rest] =
      std::ranges::mismatch(own.operators, registered.operators);
  const bool has_all = registered_rest == registered.operators.end();
  if (own.domain != registered.domain || own.id != registered.id ||
      (!has_all && own_rest != own.operators.end())) {
    Refuse("{}: its opcodes are not those that the registry gave {}", path.string(),
           registered.domain);
  }
  return has_all ? std::nullopt : std::optional(od::ExtendMasterFile(text, registered));
}

std::vector<fs::path> WriteRegistered(const DomainArgs& args, GenerateResult& result) {
  std::vector<od::FileText> files;
  if (!args.master.empty()) {
    if (auto text = CatchUp(args.master, result.master)) files.push_back({args.master, *text});
  }
  std::vector<fs::path> paths;
  for (od::NamedText& file : result.files) {
    // Whatever a daemon says, nothing is written outside the folder.
    paths.push_back(args.folder / fs::path(file.name).filename());
    if (!args.master.empty() && ResolveOutputPath(args.master) == ResolveOutputPath(paths.back())) {
      Refuse(args.master + ": a generated file would replace this master file");
    }
    od::CheckReplaceable(paths.back());
    files.push_back({paths.back(), std::move(file.text)});
  }
  od::ReplaceFiles(files);
  return paths;
}

std::vector<fs::path> GenerateFromFile(const DomainArgs& args) {
  if (args.version != 0) Refuse("--version is for a registered domain, not a file");
  od::Faults faults;
  const v1::DomainSpec spec = Read(args.subject, faults);
  for (std::string& fault : od::Validate(spec, {})) faults.push_back(std::move(fault));
  od::RefuseIfAny(faults);
  return od::WriteGenerated(spec, args.folder, args.master, {.cpp_namespace = args.cpp_namespace});
}

}  // namespace

ExitStatus RunDomainRegister(const DomainArgs& args, Session& session) {
  const Checked checked = Check(args, session);
  if (!checked.outcome.faults.empty()) return Reject(checked.outcome.faults);
  const Registration done = session.client().RegisterDomain(checked.spec, InterruptibleContext());
  if (session.json()) {
    std::vector<JsonField> fields = FieldsOf(done.domain);
    fields.emplace_back("changed", done.changed);
    PrintJsonLine(fields);
  } else {
    PrintLine((done.changed ? "Registered " : "Already registered: ") + Headline(done.domain));
  }
  return ExitStatus::kDone;
}

ExitStatus RunDomainCheck(const DomainArgs& args, Session& session) {
  const auto [faults, domain, changed] = Check(args, session).outcome;
  for (const std::string& fault : faults) PrintDiagnostic("error", fault);
  if (session.json()) {
    PrintJsonLine({{"ok", faults.empty()},
                   {"changed", faults.empty() && changed},
                   {"faults", JsonList(faults, TextToJson)}});
  } else if (faults.empty()) {
    PrintLine((changed ? "Would register " : "Already registered: ") + Headline(domain));
  }
  return faults.empty() ? ExitStatus::kDone : ExitStatus::kJobFailed;
}

ExitStatus RunDomainList(Session& session) {
  const std::vector<DomainInfo> domains = session.client().ListDomains();
  for (const DomainInfo& info : domains) {
    if (session.json()) {
      PrintJsonLine(FieldsOf(info));
    } else {
      PrintLine(Headline(info) + (info.description.empty() ? "" : ": " + info.description));
    }
  }
  if (domains.empty() && !session.json()) PrintLine("No domain is registered");
  return ExitStatus::kDone;
}

ExitStatus RunDomainShow(const DomainArgs& args, Session& session) {
  const RegisteredDomain domain = session.client().GetDomain({args.subject, args.version});
  if (!session.json()) {
    for (const std::string& line : DescribeDomain(domain)) PrintLine(line);
    return ExitStatus::kDone;
  }
  std::vector<JsonField> opcodes;
  opcodes.reserve(domain.opcodes.size());
  for (const auto& [name, opcode] : domain.opcodes) opcodes.emplace_back(name, int64_t{opcode});
  std::vector<JsonField> fields = FieldsOf(domain.info);
  fields.emplace_back("opcodes", ToJsonText(opcodes));
  fields.emplace_back("master", domain.master);
  fields.emplace_back("spec", CompactJson(od::SpecToJson(*domain.spec)));
  PrintJsonLine(fields);
  return ExitStatus::kDone;
}

ExitStatus RunDomainGen(const DomainArgs& args, Session& session) {
  CheckFileName(args.folder);
  std::optional<GenerateResult> registered;
  if (!IsFileName(args.subject)) {
    registered = session.client().Generate(
        {.domain = {args.subject, args.version}, .options = {.cpp_namespace = args.cpp_namespace}});
  }
  std::vector<fs::path> paths;
  const od::Faults faults = FaultsOf(
      [&] { paths = registered ? WriteRegistered(args, *registered) : GenerateFromFile(args); });
  if (!faults.empty()) return Reject(faults);
  const std::vector<std::string> names(paths.begin(), paths.end());
  if (session.json()) {
    PrintJsonLine({{"files", JsonList(names, TextToJson)}});
  } else {
    for (const std::string& name : names) PrintLine(name);
  }
  return ExitStatus::kDone;
}

ExitStatus RunDomainExport(const DomainArgs& args, Session& session) {
  CheckFileName(args.folder);
  std::set<std::string> names(args.subjects.begin(), args.subjects.end());
  if (names.empty()) {
    for (const DomainInfo& info : session.client().ListDomains()) names.insert(info.name);
  }
  std::vector<od::FileText> files;
  std::vector<int64_t> counts;
  for (const std::string& name : names) {
    const DomainExport domain = session.client().ExportDomain(name);
    // Whatever a daemon says, nothing is written outside the folder.
    files.push_back(
        {args.folder / fs::path(name + ".domain.json").filename(), wire::FormatExport(domain)});
    counts.push_back(std::ssize(domain.versions));
  }
  od::ReplaceFiles(files);
  for (size_t i = 0; const std::string& name : names) {
    const std::string file = files[i].path;
    const int64_t count = counts[i++];
    if (session.json()) {
      PrintJsonLine({{"name", name}, {"versions", count}, {"file", file}});
    } else {
      PrintLine(fmt::format("Exported {} of {} to {}", Versions(count), name, file));
    }
  }
  if (names.empty() && !session.json()) PrintLine("No domain is registered");
  return ExitStatus::kDone;
}

ExitStatus RunDomainImport(const DomainArgs& args, Session& session) {
  std::vector<wire::ExportFile> files;
  for (const std::string& path : args.subjects) {
    const std::vector<wire::ExportFile> found = wire::ReadExports(path);
    if (found.empty()) Refuse(path + ": the folder has no .json file");
    files.insert(files.end(), found.begin(), found.end());
  }
  for (const wire::ExportFile& file : files) {
    const DomainImport done = NamingFile(file.path, [&] {
      return session.client().ImportDomain(file.domain, InterruptibleContext());
    });
    if (session.json()) {
      std::vector<JsonField> fields = FieldsOf(done.domain);
      fields.emplace_back("added", done.added);
      PrintJsonLine(fields);
    } else if (done.added == 0) {
      PrintLine("Already registered: " + Headline(done.domain));
    } else {
      PrintLine(fmt::format("Imported {} of {}", Versions(done.added), Headline(done.domain)));
    }
  }
  return ExitStatus::kDone;
}

ExitStatus RunDomainRemove(const DomainArgs& args, Session& session) {
  const int64_t removed = session.client().RemoveDomain(args.subject);
  if (session.json()) {
    PrintJsonLine({{"removed", removed}});
  } else {
    PrintLine(fmt::format("Removed {} of {}", Versions(removed), args.subject));
  }
  return ExitStatus::kDone;
}

}  // namespace einloom
