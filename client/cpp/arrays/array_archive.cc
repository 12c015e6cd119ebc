#include "client/cpp/arrays/array_archive.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/refuse.h"

namespace einloom {
namespace {

constexpr size_t kMaxNamesListed = 12;

std::string ListNames(const std::vector<std::string>& names) {
  if (names.empty()) return "no arrays";
  const std::span shown(names.data(), std::min(names.size(), kMaxNamesListed));
  return fmt::format("{}{}", fmt::join(shown, ", "), shown.size() < names.size() ? ", ..." : "");
}

}  // namespace

void ArrayArchive::RefuseChoice(const std::optional<std::string>& name,
                                std::string_view extension) const {
  if (!name && names().size() > 1)
    Refuse("it holds {}; choose one as FILE{}:NAME", ListNames(names()), extension);
  const std::string lack = name ? fmt::format("there is no array '{}'; ", *name) : "";
  throw Error(ErrorCode::kNotFound, fmt::format("{}it holds {}", lack, ListNames(names())));
}

}  // namespace einloom
