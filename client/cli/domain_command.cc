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
#include "client/cli/description.h"
#include "client/cli/domain_text.h"
#include "client/cli/json_line.h"
#include "client/cli/naming_file.h"
#include "client/cli/progress.h"
#include "client/cli/timeout.h"
#include "einloom/v1/domain_spec.pb.h"
#include "od/files.h"
#include "od/load_description.h"
#include "od/spec_io.h"
#include "od/write_files.h"
#include "wire/export_files.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

v1::DomainSpec Read(const std::string& file, od::Faults& faults, const CallContext& context = {},
                    std::vector<fs::path>* sources = nullptr) {
  const auto should_stop = [&] {
    try {
      context.ThrowIfStopped();
      return false;
    } catch (const Error&) {
      return true;
    }
  };
  try {
    return od::ReadDescription(file, faults, sources, should_stop);
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error& error) {  // Python or `air` can't be run.
    context.ThrowIfStopped();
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
    if (error.code() == ErrorCode::kUnavailable || error.code() == ErrorCode::kCancelled ||
        error.code() == ErrorCode::kDeadlineExceeded) {
      throw;
    }
    return SplitLines(error.what());
  }
}

ExitStatus Reject(const od::Faults& faults) {
  for (const std::string& fault : faults) PrintDiagnostic("error", fault);
  return ExitStatus::kBadInput;
}

// Gathers the faults of `air`, the validator, the registry and a master file.
Registration Check(const Description& description, const std::string& master, Session& session) {
  if (!description.spec) return {.faults = description.faults};
  // The service validates it, and adds what clashes with other domains.
  Registration outcome = session.client().CheckDomain(*description.spec, InterruptibleContext());
  od::Faults& all = outcome.faults;
  all.insert(all.begin(), description.faults.begin(), description.faults.end());
  if (all.empty()) all = FaultsOf([&] { od::CheckAgainstMasterFile(*description.spec, master); });
  return outcome;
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

Description ReadDescriptionFile(const std::string& file, const Session& session) {
  od::ReadFile(file);  // A failure here is bad input, and not a finding.
  Description read;
  od::Faults fatal = FaultsOf([&] {
    read.spec = std::make_shared<v1::DomainSpec>(WithinTimeout(
        "the description", session, InterruptibleContext(), [&](const CallContext& context) {
          return Read(file, read.faults, context, &read.sources);
        }));
    read.name = read.spec->name();
  });
  if (!fatal.empty()) read.faults = std::move(fatal);
  return read;
}

od::Faults RegisterDescription(const Description& description, Session& session) {
  if (od::Faults faults = Check(description, "", session).faults; !faults.empty()) return faults;
  const Registration done =
      session.client().RegisterDomain(*description.spec, InterruptibleContext());
  std::vector<JsonField> fields = FieldsOf(done.domain);
  fields.emplace_back("changed", done.changed);
  session.PrintReport(
      [&] { PrintJsonLine(fields); },
      [&] {
        PrintLine((done.changed ? "Registered " : "Already registered: ") + Headline(done.domain));
      });
  return {};
}

ExitStatus RunDomainRegister(const DomainArgs& args, Session& session) {
  const od::Faults faults =
      RegisterDescription(ReadDescriptionFile(args.subject, session), session);
  return faults.empty() ? ExitStatus::kDone : Reject(faults);
}

ExitStatus RunDomainCheck(const DomainArgs& args, Session& session) {
  const auto [faults, domain, changed] =
      Check(ReadDescriptionFile(args.subject, session), args.master, session);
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
