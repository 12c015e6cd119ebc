// Makes a shared library of one object file, in memory, with no linker on the machine.
#ifndef ENGINE_AOT_LINK_H_
#define ENGINE_AOT_LINK_H_

#include <string>
#include <string_view>

namespace einloom::aot {

// `object` is from EmitModule, for x86-64 or AArch64. The library exports its symbols of external
// linkage and default visibility, and takes those that it lacks from libc and libm. Thread-safe.
// An empty `soname` is left out. Beside the result it needs little memory. Throws Error (kInternal)
// for what it can't link.
std::string LinkSharedLibrary(std::string_view object, const std::string& soname);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_LINK_H_
