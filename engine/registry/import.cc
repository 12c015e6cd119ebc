#include "engine/registry/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <string>

#include "base/call_scope.h"
#include "base/error.h"
#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "od/master_file.h"
#include "od/spec_io.h"
#include "od/validate.h"

namespace einloom::registry {
namespace {

constexpr int64_t kLastVersion = 1'000'000'000;  // Later registrations count on from it.
constexpr int64_t kLastTime = 253'402'300'799;   // The end of the year 9999.

// The operators by number, as each version's master file has them.
using Opcodes = std::vector<std::string>;
using OpcodesByVersion = std::map<int64_t, Opcodes>;

bool Extends(const Opcodes& later, const Opcodes& earlier) {
  return std::ranges::mismatch(earlier, later).in1 == earlier.end();
}

od::MasterFile CheckVersion(const ExportedVersion& each, int64_t version_before,
                            const std::optional<od::MasterFile>& before) {
  if (each.version <= version_before || each.version > kLastVersion) {
    Refuse("versions must rise, from 1 to at most {}", kLastVersion);
  }
  if (each.registered < 0 || each.registered > kLastTime) {
    Refuse("`registered` is {}, which is no Unix time", each.registered);
  }
  if (!each.spec || each.master.empty()) Refuse("it needs a spec and a master file");
  od::RefuseIfAny(od::Validate(*each.spec));
  od::MasterFile master = od::ParseMasterFile(each.master, "master");
  const od::MasterFile needed = od::UpdateMasterFile(master, *each.spec);
  if (needed != master) {
    Refuse("its master file lacks the operator " + needed.operators.at(master.operators.size()));
  }
  if (before && (before->domain != master.domain || before->id != master.id)) {
    Refuse("it is of {} (id {}), but version {} is of {} (id {})", master.domain, master.id,
           version_before, before->domain, before->id);
  }
  if (before && !Extends(master.operators, before->operators)) {
    Refuse("its master file changes the opcodes of version {}", version_before);
  }
  return master;
}

[[noreturn]] void Conflict(const DomainKey& incoming, const std::string& cause,
                           const std::string& obstacle) {
  Refuse(
      "{} was not imported, since {}; to take the export instead, remove {} "
      "first",
      incoming.name, cause, obstacle);
}

void CheckNameAndId(const DomainKey& incoming, const std::vector<DomainKey>& registered) {
  for (const DomainKey& other : registered) {
    if ((other.name == incoming.name) == (other.id == incoming.id)) continue;
    Conflict(incoming,
             fmt::format("it has the id {}, and the store has {} with the id {}", incoming.id,
                         other.name, other.id),
             other.name);
  }
}

std::string ContentOf(const DomainRow& row) {
  v1::DomainSpec spec;
  return row.spec && spec.ParseFromString(*row.spec) ? od::CanonicalBytes(spec) : "";
}

Opcodes OpcodesOf(const DomainRow& row) {
  if (!row.master || row.master->empty()) return {};
  return od::ParseMasterFile(*row.master, row.key.name).operators;
}

// Whether a row of the store can stand among these versions with no opcode changing its meaning.
bool FitsAmong(const DomainRow& row, const OpcodesByVersion& versions) {
  const Opcodes own = OpcodesOf(row);
  const auto later = versions.lower_bound(row.key.version);
  if (later != versions.end() && !Extends(later->second, own)) return false;
  const auto past = versions.upper_bound(row.key.version);
  return past == versions.begin() || Extends(own, std::prev(past)->second);
}

}  // namespace

std::vector<DomainRow> CheckExport(const DomainExport& domain) {
  if (domain.versions.empty()) Refuse("the export has no version of a domain");
  std::vector<DomainRow> rows;
  std::optional<od::MasterFile> before;
  for (const ExportedVersion& each : domain.versions) {
    CurrentContext().ThrowIfStopped();
    try {
      const od::MasterFile& master =
          before.emplace(CheckVersion(each, rows.empty() ? 0 : rows.back().key.version, before));
      rows.push_back({.key = {master.domain, each.version, master.id, each.registered},
                      .master = od::FormatMasterFile(master),
                      .spec = each.spec->SerializeAsString()});
    } catch (const Error& error) {
      Refuse("version {}: {}", each.version, error.what());
    }
  }
  return rows;
}

DomainChanges PlanImport(const std::vector<DomainRow>& incoming, const DomainRecords& records) {
  const DomainKey& key = incoming.at(0).key;
  CheckNameAndId(key, records.registered);
  std::map<int64_t, const DomainRow*> missing;
  OpcodesByVersion opcodes;
  for (const DomainRow& row : incoming) {
    CurrentContext().ThrowIfStopped();
    missing[row.key.version] = &row;
    opcodes[row.key.version] = OpcodesOf(row);
  }

  DomainChanges changes;
  for (const DomainRow& own : records.rows) {
    CurrentContext().ThrowIfStopped();
    const int64_t version = own.key.version;
    const auto twin = missing.find(version);
    if (own.removed) {
      // What a removal left gives way, or a store could never be brought to agree with another.
      if (twin != missing.end() || (own.key.id == key.id && !FitsAmong(own, opcodes))) {
        changes.dropped.push_back(version);
      }
      continue;
    }
    if (twin != missing.end() && own.spec && ContentOf(own) != ContentOf(*twin->second)) {
      Conflict(key, fmt::format("the store's version {} has other content", version), key.name);
    }
    if (own.master && !FitsAmong(own, opcodes)) {
      Conflict(key, fmt::format("the store's version {} has other opcodes", version), key.name);
    }
    if (twin == missing.end()) continue;
    if (own.spec && own.master) {
      missing.erase(twin);
    } else {
      changes.dropped.push_back(version);
    }
  }
  for (const auto& [version, row] : missing) changes.added.push_back(*row);
  return changes;
}

}  // namespace einloom::registry
