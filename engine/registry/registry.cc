#include "engine/registry/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/call_scope.h"
#include "base/error.h"
#include "base/refuse.h"
#include "base/text.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/registry/import.h"
#include "engine/registry/microsoft_domain.h"
#include "engine/registry/onnx_domain.h"
#include "od/report.h"
#include "od/spec_io.h"
#include "od/validate.h"

namespace einloom::registry {
namespace {

// Room for the latest version of every domain that there can be, and for some old ones.
constexpr int64_t kMostCached = 64;

std::string TextOf(const DomainKey& key) {
  return fmt::format("{} {} {} {} {}", key.version, key.id, key.registered, key.checksum, key.name);
}

void AddClashes(const v1::DomainSpec& spec, const std::vector<DomainKey>& registered,
                od::Faults& faults) {
  for (const DomainKey& other : registered) {
    const bool same_name = other.name == spec.name();
    if (!spec.has_id() || same_name == (other.id == spec.id())) continue;
    faults.push_back(
        od::PlaceOf(spec, same_name ? "name" : "id") + ": " +
        (same_name ? fmt::format("the name {0} is taken by the domain with id {1}; use that id or "
                                 "another name, or remove {0} first",
                                 other.name, other.id)
                   : fmt::format("the id {1} is taken by the domain {0}; use another id, or "
                                 "remove {0} first",
                                 other.name, other.id)));
  }
}

std::optional<od::MasterFile> FrozenOpcodes(const std::optional<DomainRow>& last) {
  if (!last) return std::nullopt;
  if (!last->master) {
    throw Error(ErrorCode::kUnavailable,
                fmt::format("the master file of the domain {0} is damaged in the store, so its "
                            "opcodes are unknown; restore the store, or remove {0} to forget them",
                            last->key.name));
  }
  if (last->master->empty()) return std::nullopt;
  return od::ParseMasterFile(*last->master, last->key.name);
}

DomainInfo InfoOfDamaged(const DomainKey& key) {
  return {.name = key.name,
          .id = static_cast<uint32_t>(key.id),
          .version = key.version,
          .registered = key.registered,
          .damaged = true};
}

[[noreturn]] void ThrowDamaged(const DomainKey& key) {
  throw Error(ErrorCode::kUnavailable,
              fmt::format("version {} of the domain {} is damaged in the store; import an export "
                          "that has it, restore the store, or register the domain again",
                          key.version, key.name));
}

void RefuseBuiltIn(std::string_view name, std::string_view deed,
                   std::string_view built_in = kOnnxDomainName) {
  if (name != built_in) return;
  Refuse("the domain {} is built in, and can't be {}", name, deed);
}

}  // namespace

Registration Registry::Register(const v1::DomainSpec& spec, bool check_only) {
  const od::Faults own_faults = od::Validate(spec);
  // No lock is held while the spec is judged. If another registration gets in first, it is judged
  // again.
  for (;;) {
    CurrentContext().ThrowIfStopped();
    const DomainHistory history = store_.History(spec.name(), spec.id());
    od::Faults faults = own_faults;
    AddClashes(spec, history.registered, faults);
    od::MasterFile master;
    try {
      if (own_faults.empty()) master = od::UpdateMasterFile(FrozenOpcodes(history.last), spec);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      for (std::string& fault : SplitLines(error.what())) faults.push_back(std::move(fault));
    }
    if (!faults.empty()) return {.faults = std::move(faults)};

    // An import may have brought back versions that are older than a removal.
    if (const std::optional<DomainRow> row =
            history.last && history.last->removed ? store_.Read(spec.name(), 0) : history.last) {
      const std::shared_ptr<const Domain> latest = Load(*row);
      if (latest && od::CanonicalBytes(*latest->spec()) == od::CanonicalBytes(spec)) {
        return {.domain = latest->info()};
      }
    }
    const Domain next(std::make_shared<v1::DomainSpec>(spec), master, history.last_version + 1);
    Registration done{.domain = next.info(), .changed = true};
    if (check_only) return done;
    if (const std::optional<DomainKey> key =
            store_.Add(spec.name(), spec.id(), od::FormatMasterFile(master),
                       spec.SerializeAsString(), history)) {
      done.domain.registered = key->registered;
      return done;
    }
  }
}

std::vector<DomainInfo> Registry::List() {
  std::vector<DomainInfo> domains;
  for (const DomainKey& key : store_.List()) {
    if (std::optional<DomainInfo> info = InfoOf(key)) domains.push_back(*std::move(info));
  }
  return domains;
}

std::shared_ptr<const Domain> Registry::Get(std::string_view name, int64_t version) {
  if (name == kOnnxDomainName) {
    if (version == 0 || version == OnnxDomain()->info().version) return OnnxDomain();
    throw Error(ErrorCode::kNotFound,
                fmt::format("the domain {} is built in, and has no version {}; choose among its "
                            "operators' versions by the opset",
                            name, version));
  }
  if (const std::optional<DomainKey> key = store_.Find(name, version)) {
    if (auto domain = Recall(*key)) return domain;
  }
  const std::optional<DomainRow> row = store_.Read(name, version);
  if (!row && name == kMicrosoftDomainName && version <= 1 && !store_.Find(name, 0))
    return MicrosoftDomain();
  if (!row) ThrowNotFound(name, version);
  if (auto domain = Load(*row)) return domain;
  ThrowDamaged(row->key);
}

int64_t Registry::Remove(std::string_view name) {
  RefuseBuiltIn(name, "removed");
  const int64_t removed = store_.Remove(name);
  if (removed == 0) {
    RefuseBuiltIn(name, "removed", kMicrosoftDomainName);
    ThrowNotFound(name, 0);
  }
  const std::lock_guard lock(mutex_);
  recent_.EraseIf([&](const auto& domain) { return domain->spec()->name() == name; });
  return removed;
}

DomainExport Registry::Export(std::string_view name) {
  RefuseBuiltIn(name, "exported");
  DomainExport domain;
  for (const DomainRow& row : store_.Records(name).rows) {
    if (row.removed) continue;
    auto spec = std::make_shared<v1::DomainSpec>();
    if (!row.master || !row.spec || !spec->ParseFromString(*row.spec)) ThrowDamaged(row.key);
    domain.versions.push_back({row.key.version, row.key.registered, *row.master, std::move(spec)});
  }
  if (domain.versions.empty()) {
    RefuseBuiltIn(name, "exported", kMicrosoftDomainName);
    ThrowNotFound(name, 0);
  }
  return domain;
}

DomainImport Registry::Import(const DomainExport& domain) {
  const std::vector<DomainRow> incoming = CheckExport(domain);
  const std::string& name = incoming.front().key.name;
  int64_t added = 0;
  // As in Register, a writer that gets in first has the import judged again.
  for (;;) {
    const DomainRecords records = store_.Records(name);
    const DomainChanges changes = PlanImport(incoming, records);
    if (!changes.added.empty() && !store_.Apply(changes, records)) continue;
    added += std::ssize(changes.added);
    const std::optional<DomainKey> latest = store_.Find(name, 0);
    if (auto info = latest ? InfoOf(*latest) : std::nullopt) return {*std::move(info), added};
  }
}

std::optional<DomainInfo> Registry::InfoOf(const DomainKey& key) {
  if (const auto domain = Recall(key)) return domain->info();
  const std::optional<DomainRow> row = store_.Read(key.name, key.version);
  if (!row) return std::nullopt;
  const auto domain = Load(*row);
  return domain ? domain->info() : InfoOfDamaged(key);
}

std::shared_ptr<const Domain> Registry::Recall(const DomainKey& key) {
  const std::lock_guard lock(mutex_);
  const auto* domain = recent_.Find(TextOf(key));
  return domain != nullptr ? *domain : nullptr;
}

// The spec is not validated again: its checksum shows that it is what was registered, and a later,
// stricter validator must not lock users out of their domains.
std::shared_ptr<const Domain> Registry::Load(const DomainRow& row) {
  if (!row.spec || !row.master) return nullptr;
  if (auto domain = Recall(row.key)) return domain;
  auto spec = std::make_shared<v1::DomainSpec>();
  if (!spec->ParseFromString(*row.spec)) return nullptr;
  const auto bytes = static_cast<int64_t>(spec->SpaceUsedLong());
  auto domain = std::make_shared<const Domain>(std::move(spec),
                                               od::ParseMasterFile(*row.master, row.key.name),
                                               row.key.version, row.key.registered);
  const std::lock_guard lock(mutex_);
  // Kernels are remembered for each object, so threads that raced here settle on one.
  if (const auto* earlier = recent_.Find(TextOf(row.key))) return *earlier;
  recent_.Put(TextOf(row.key), domain, std::max(bytes, cache_bytes_ / kMostCached));
  return domain;
}

void Registry::ThrowNotFound(std::string_view name, int64_t version) {
  const std::vector<DomainKey> keys = store_.List();
  std::vector<std::string_view> names;
  for (const DomainKey& key : keys) {
    if (key.name == name && version != 0) {
      throw Error(ErrorCode::kNotFound,
                  fmt::format("the domain {} has no version {}; its latest is {}", name, version,
                              key.version));
    }
    names.push_back(key.name);
  }
  throw Error(ErrorCode::kNotFound, fmt::format("no domain {:?} is registered; the store has {}",
                                                name, ListNames(names)));
}

}  // namespace einloom::registry
