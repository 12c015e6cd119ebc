// What the registry tells of a domain, and what passes between two registries, as plain data.
#ifndef ENGINE_REGISTRY_DOMAIN_INFO_H_
#define ENGINE_REGISTRY_DOMAIN_INFO_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "od/spec_fwd.h"

namespace einloom {

struct DomainInfo {
  std::string name;
  uint32_t id = 0;
  int64_t version = 0;     // From 1, in the order of registration. 0 if it is in no store.
  int64_t registered = 0;  // Unix time.
  std::string description;
  int operator_count = 0;  // Of names, however many versions each has.
  bool damaged = false;    // Then its description and operators are unknown.
};

struct Registration {
  std::vector<std::string> faults;  // One line each. If there are any, the rest is unset.
  DomainInfo domain;
  bool changed = false;  // It is a new version.
};

struct ExportedVersion {
  int64_t version = 0;
  int64_t registered = 0;
  std::string master;  // The text of the master file, as this version left it.
  std::shared_ptr<const v1::DomainSpec> spec;
};

// All that another store needs to give a domain the same versions and opcodes.
struct DomainExport {
  std::vector<ExportedVersion> versions;  // The oldest first.
};

struct DomainImport {
  DomainInfo domain;  // The latest version that the store now has.
  int64_t added = 0;  // How many versions were missing or damaged.
};

}  // namespace einloom

#endif  // ENGINE_REGISTRY_DOMAIN_INFO_H_
