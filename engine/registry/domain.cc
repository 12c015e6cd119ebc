#include "engine/registry/domain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "einloom/v1/domain_spec.pb.h"

namespace einloom::registry {

Domain::Domain(std::shared_ptr<const v1::DomainSpec> spec, od::MasterFile master, int64_t version,
               int64_t registered)
    : spec_(std::move(spec)), master_(std::move(master)), rules_(spec_) {
  for (const v1::OperatorSpec& op : spec_->operators()) {
    operators_[op.name()][std::max<int64_t>(op.since_version(), 1)] = &op;
  }
  info_ = {.name = spec_->name(),
           .id = spec_->id(),
           .version = version,
           .registered = registered,
           .description = spec_->description(),
           .operator_count = static_cast<int>(operators_.size())};
}

const v1::OperatorSpec* Domain::FindOperator(std::string_view name, int64_t opset) const {
  const auto found = operators_.find(name);
  if (found == operators_.end()) return nullptr;
  const auto& versions = found->second;
  const auto later = opset == 0 ? versions.end() : versions.upper_bound(opset);
  return later == versions.begin() ? nullptr : std::prev(later)->second;
}

const v1::OperatorSpec& Domain::GetOperator(std::string_view name, int64_t opset) const {
  if (const v1::OperatorSpec* op = FindOperator(name, opset)) return *op;
  if (const auto found = operators_.find(name); found != operators_.end()) {
    throw Error(ErrorCode::kNotFound,
                fmt::format("{}.{} is not in opset {}; it exists since {}", info_.name, name, opset,
                            found->second.begin()->first));
  }
  std::vector<std::string_view> names;
  names.reserve(operators_.size());
  for (const auto& [each, versions] : operators_) names.push_back(each);
  throw Error(ErrorCode::kNotFound, fmt::format("the domain {} has no operator {:?}; it has {}",
                                                info_.name, name, ListNames(names)));
}

std::string ListNames(const std::vector<std::string_view>& names) {
  constexpr size_t kMostListed = 20;
  if (names.empty()) return "none";
  const std::span shown(names.data(), std::min(names.size(), kMostListed));
  return fmt::format("{}{}", fmt::join(shown, ", "), shown.size() < names.size() ? ", ..." : "");
}

}  // namespace einloom::registry
