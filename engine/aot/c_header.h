// The header of compiled code. It is valid C99 and C++, whatever the user's names are.
#ifndef ENGINE_AOT_C_HEADER_H_
#define ENGINE_AOT_C_HEADER_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/aot/variant.h"

namespace einloom::aot {

// The outputs' shapes are shown as `usual` has them.
std::string CHeaderOf(const Interface& interface, const Variant& usual, int64_t max_rank,
                      std::string_view cpu);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_C_HEADER_H_
