// What the registry tells of a domain without handing over its description, as plain data.
#ifndef ENGINE_REGISTRY_DOMAIN_INFO_H_
#define ENGINE_REGISTRY_DOMAIN_INFO_H_

#include <cstdint>
#include <string>
#include <vector>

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

}  // namespace einloom

#endif  // ENGINE_REGISTRY_DOMAIN_INFO_H_
