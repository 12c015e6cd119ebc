// The master file, which freezes a domain's name, id and opcodes. It only grows: an operator keeps
// its number for good, and one that leaves the description is retired but stays listed, so that no
// other can take its number. A description declares its operators in the order of their numbers,
// which puts new ones last; only the first declaration of a name counts.
#ifndef OD_MASTER_FILE_H_
#define OD_MASTER_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "od/spec_fwd.h"

namespace einloom::od {

inline constexpr uint32_t kOperatorBits = 10;
inline constexpr uint32_t kMaxOperators = 1 << kOperatorBits;

struct MasterFile {
  std::string domain;
  uint32_t id = 0;
  std::vector<std::string> operators;  // By number, retired ones included.

  bool operator==(const MasterFile&) const = default;
};

// The domain's id in the upper 6 bits and the operator's number in the lower 10, if it is listed.
std::optional<uint32_t> OpcodeOf(const MasterFile& master, std::string_view name);

// `frozen` with the new operators of a valid spec appended, or a first master file if there is
// none. Throws Error if the name, the id or the order changed, or the numbers ran out.
MasterFile UpdateMasterFile(const std::optional<MasterFile>& frozen, const v1::DomainSpec& spec);

// Accepts a BOM, CRLF, blank lines and comments. Throws Error, with `file_name` and the lines.
MasterFile ParseMasterFile(std::string_view text, std::string_view file_name);

std::string FormatMasterFile(const MasterFile& master);

// `text`, which parses to an earlier state of `master`, with the lines that it lacks appended. This
// keeps the user's comments and line endings.
std::string ExtendMasterFile(std::string_view text, const MasterFile& master);

}  // namespace einloom::od

#endif  // OD_MASTER_FILE_H_
