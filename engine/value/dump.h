// A kernel as a C function that needs only the C library and its mathematics. The function is named
// einloom_NAME, with '_' for each byte of the program's name that C doesn't allow. It takes a
// pointer for each parameter and each result, and returns 0 or the number of an error. It runs on
// one thread, takes large arrays from malloc, and keeps its globals in static memory.
#ifndef ENGINE_VALUE_DUMP_H_
#define ENGINE_VALUE_DUMP_H_

#include <string>

#include "engine/value/program.h"

namespace einloom::value {

struct DumpOptions {
  std::string cpu;  // As clang's -march names it, such as "x86-64-v3". Empty means this machine's.
};

std::string DumpLlvmIr(const Program& program, const DumpOptions& options = {});  // Optimised.
std::string DumpAssembly(const Program& program, const DumpOptions& options = {});
std::string DumpObject(const Program& program,
                       const DumpOptions& options = {});  // Position-independent.
std::string DumpHeader(const Program& program);

}  // namespace einloom::value

#endif  // ENGINE_VALUE_DUMP_H_
