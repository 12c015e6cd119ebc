// One version of a domain, ready for use: its description, its opcodes and its rules. It never
// changes, so requests share it. It needs no store, and serves a built-in domain as well.
#ifndef ENGINE_REGISTRY_DOMAIN_H_
#define ENGINE_REGISTRY_DOMAIN_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/registry/domain_info.h"
#include "engine/registry/infer.h"
#include "od/master_file.h"
#include "od/spec_fwd.h"

namespace einloom::registry {

class Domain {
 public:
  // `spec` has been validated, and `master` lists its operators.
  Domain(std::shared_ptr<const v1::DomainSpec> spec, od::MasterFile master, int64_t version = 0,
         int64_t registered = 0);

  const DomainInfo& info() const { return info_; }
  const std::shared_ptr<const v1::DomainSpec>& spec() const { return spec_; }
  const od::MasterFile& master() const { return master_; }
  const Rules& rules() const { return rules_; }

  // The description with the highest since_version that is not above `opset`, or the highest of all
  // if `opset` is 0. Null if there is none.
  const v1::OperatorSpec* FindOperator(std::string_view name, int64_t opset = 0) const;

  // The same, but throws Error (kNotFound), saying what there is.
  const v1::OperatorSpec& GetOperator(std::string_view name, int64_t opset = 0) const;

 private:
  std::shared_ptr<const v1::DomainSpec> spec_;
  od::MasterFile master_;
  Rules rules_;
  // By name and then by since_version. Both point into `spec_`.
  std::map<std::string_view, std::map<int64_t, const v1::OperatorSpec*>> operators_;
  DomainInfo info_;
};

// "A, B, C", cut short if there are many, or "none".
std::string ListNames(const std::vector<std::string_view>& names);

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_DOMAIN_H_
