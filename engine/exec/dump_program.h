// A program as text for people. Its form may change.
#ifndef ENGINE_EXEC_DUMP_PROGRAM_H_
#define ENGINE_EXEC_DUMP_PROGRAM_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "engine/exec/program.h"

namespace einloom {

// The steps for kProgram, their generated code for kIr and kAssembly, and nothing for the others.
std::string DumpProgram(const Program& program, DumpStage stage);

// As in `Conv "stem", Relu "act"`.
std::string NameSites(std::span<const std::shared_ptr<const Site>> sites);

std::string_view ReductionName(Reduction reduction);

}  // namespace einloom

#endif  // ENGINE_EXEC_DUMP_PROGRAM_H_
