#include "engine/registry/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "einloom/v1/domain_spec.pb.h"
#include "engine/core/error.h"
#include "engine/registry/onnx_domain.h"
#include "od/report.h"
#include "od/spec_io.h"
#include "od/validate.h"

namespace einloom::registry {
namespace {

// Room for the latest version of every domain that there can be, and for some old ones.
constexpr size_t kMostCached = 64;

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

void AddLines(std::string_view text, od::Faults& faults) {
  while (!text.empty()) {
    const std::string& line = faults.emplace_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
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

}  // namespace

Registration Registry::Register(const v1::DomainSpec& spec, bool check_only,
                                const CallContext& context) {
  const od::Faults own_faults = od::Validate(spec);
  // No lock is held while the spec is judged. If a rival gets in first, it is judged again.
  for (;;) {
    context.ThrowIfStopped();
    const DomainHistory history = store_.History(spec.name(), spec.id());
    od::Faults faults = own_faults;
    AddClashes(spec, history.registered, faults);
    od::MasterFile master;
    try {
      if (own_faults.empty()) master = od::UpdateMasterFile(FrozenOpcodes(history.last), spec);
    } catch (const od::Refusal& refusal) {
      AddLines(refusal.what(), faults);
    }
    if (!faults.empty()) return {.faults = std::move(faults)};

    if (history.last && !history.last->removed) {
      const std::shared_ptr<const Domain> latest = Load(*history.last);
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
    std::shared_ptr<const Domain> domain = Recall(key);
    if (!domain) {
      const std::optional<DomainRow> row = store_.Read(key.name, key.version);
      if (!row) continue;  // It has just been removed.
      domain = Load(*row);
    }
    domains.push_back(domain ? domain->info() : InfoOfDamaged(key));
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
  if (!row) ThrowNotFound(name, version);
  if (auto domain = Load(*row)) return domain;
  throw Error(ErrorCode::kUnavailable,
              fmt::format("version {} of the domain {} is damaged in the store; restore the "
                          "store, or register the domain again",
                          row->key.version, name));
}

int64_t Registry::Remove(std::string_view name) {
  if (name == kOnnxDomainName) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("the domain {} is built in, and can't be removed", name));
  }
  const int64_t removed = store_.Remove(name);
  if (removed == 0) ThrowNotFound(name, 0);
  const std::lock_guard lock(mutex_);
  recent_.remove_if([&](const auto& entry) { return entry.first.name == name; });
  return removed;
}

std::shared_ptr<const Domain> Registry::Recall(const DomainKey& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(recent_, key, &decltype(recent_)::value_type::first);
  if (found == recent_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found);
  return found->second;
}

// The spec is not validated again: its checksum shows that it is what was registered, and a later,
// stricter validator must not lock users out of their domains.
std::shared_ptr<const Domain> Registry::Load(const DomainRow& row) {
  if (!row.spec || !row.master) return nullptr;
  if (auto domain = Recall(row.key)) return domain;
  auto spec = std::make_shared<v1::DomainSpec>();
  if (!spec->ParseFromString(*row.spec)) return nullptr;
  auto domain = std::make_shared<const Domain>(std::move(spec),
                                               od::ParseMasterFile(*row.master, row.key.name),
                                               row.key.version, row.key.registered);
  const std::lock_guard lock(mutex_);
  // Kernels are remembered for each object, so threads that raced here settle on one.
  for (const auto& [key, earlier] : recent_) {
    if (key == row.key) return earlier;
  }
  recent_.emplace_front(row.key, domain);
  if (recent_.size() > kMostCached) recent_.pop_back();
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
