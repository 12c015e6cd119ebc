// What compiled code takes and gives, with the names that those have in C.
#ifndef ENGINE_AOT_INTERFACE_H_
#define ENGINE_AOT_INTERFACE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "engine/aot/settings.h"
#include "engine/graph/graph.h"

namespace einloom::aot {

// What its functions return. A failed check has a number of its own, from kFailedCheck up.
enum class Status : uint8_t {
  kOk,
  kUnsupportedCpu,
  kWrongSize,
  kWrongPointer,
  kWrongArgument,
  kSmallWorkspace,
  kWrongWeights,
  kOutOfMemory,
  kFailedCheck = 16,
};

struct Name {
  std::string given;
  std::string in_c;  // It is valid in C and C++, and differs from the others.
};

struct Interface {
  struct Extent {
    int size = -1;  // Among `sizes`, if it is open.
    int64_t number = 0;
  };
  struct Input {
    Name name;
    DType dtype = DType::kFloat32;
    std::vector<Extent> shape;
  };

  std::string prefix;       // Of its functions.
  std::vector<Name> sizes;  // In the order in which the inputs first have them.
  std::vector<Input> inputs;
  std::vector<Name> outputs;
  bool takes_weights = false;
};

// An input that has a default is a constant. Throws Error (kInvalidArgument) for one of unknown
// type or rank, and for `dims` that are negative or name no size.
Interface InterfaceOf(const graph::Graph& graph, const CompileSettings& settings);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_INTERFACE_H_
