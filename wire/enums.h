// Our enums to and from those of the protocol, each by a table of pairs.
#ifndef WIRE_ENUMS_H_
#define WIRE_ENUMS_H_

#include <array>
#include <string_view>
#include <utility>

#include "base/refuse.h"
#include "einloom/v1/tensor.pb.h"
#include "engine/exec/dump_stage.h"

namespace einloom::wire {

// Where a value of ours has two rows, it is sent as the first.
template <typename Ours, typename Theirs, size_t kRows>
Theirs EncodeEnum(const std::array<std::pair<Ours, Theirs>, kRows>& table, Ours value) {
  for (const auto& [ours, theirs] : table) {
    if (ours == value) return theirs;
  }
  throw Error(ErrorCode::kInternal, "an option has no value in the protocol");
}

template <typename Ours, typename Theirs, size_t kRows>
Ours DecodeEnum(const std::array<std::pair<Ours, Theirs>, kRows>& table, Theirs value,
                std::string_view field) {
  for (const auto& [ours, theirs] : table) {
    if (theirs == value) return ours;
  }
  Refuse("unknown value {} of {}", static_cast<int>(value), field);
}

inline constexpr std::array kDumpStages = {
    std::pair(DumpStage::kNone, v1::DUMP_STAGE_UNSPECIFIED),
    std::pair(DumpStage::kPrimitives, v1::DUMP_STAGE_PRIMITIVES),
    std::pair(DumpStage::kGroups, v1::DUMP_STAGE_GROUPS),
    std::pair(DumpStage::kProgram, v1::DUMP_STAGE_PROGRAM),
    std::pair(DumpStage::kIr, v1::DUMP_STAGE_IR),
    std::pair(DumpStage::kAssembly, v1::DUMP_STAGE_ASSEMBLY)};

}  // namespace einloom::wire

#endif  // WIRE_ENUMS_H_
