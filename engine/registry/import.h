// Decides what importing an exported domain changes in a store. It reads and writes nothing itself.
// Faults and conflicts throw Error (kInvalidArgument).
#ifndef ENGINE_REGISTRY_IMPORT_H_
#define ENGINE_REGISTRY_IMPORT_H_

#include <vector>

#include "engine/registry/domain_info.h"
#include "engine/store/domain_store.h"

namespace einloom::registry {

// The export as rows of the store, at least one, if registrations could have made it: every spec is
// valid, and the master files only grow and give each spec its opcodes.
std::vector<DomainRow> CheckExport(const DomainExport& domain);

// What gives the store all of `incoming`, which is from CheckExport. It adds nothing if the store
// has it already. No version that is sound is ever replaced.
DomainChanges PlanImport(const std::vector<DomainRow>& incoming, const DomainRecords& records);

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_IMPORT_H_
