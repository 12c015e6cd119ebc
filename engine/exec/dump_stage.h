// The stages between a request and its machine code that can be shown to people.

#ifndef ENGINE_EXEC_DUMP_STAGE_H_
#define ENGINE_EXEC_DUMP_STAGE_H_

#include <cstdint>

namespace einloom {

enum class DumpStage : uint8_t { kNone, kPrimitives, kGroups, kProgram, kIr, kAssembly };

}  // namespace einloom

#endif  // ENGINE_EXEC_DUMP_STAGE_H_
