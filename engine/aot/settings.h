// How code is to be compiled ahead of time, and what comes of that, as plain data.
#ifndef ENGINE_AOT_SETTINGS_H_
#define ENGINE_AOT_SETTINGS_H_

#include <cstdint>
#include <map>
#include <string>

#include "engine/graph/graph.h"

namespace einloom {

enum class CodeFormat : uint8_t { kObject, kSharedLibrary };

struct CompileSettings {
  std::string name;  // The C names start with it. If empty, "compiled".
  std::string cpu;   // If empty, the one that compiles.
  CodeFormat format = CodeFormat::kObject;
  bool separate_weights = false;
  std::map<std::string, int64_t> dims;  // Named sizes to fix. The others are arguments.
};

struct CompiledCode {
  std::string name;  // As it is in C.
  std::string cpu;   // The one that it is for.
  std::string header;
  graph::Bytes code;
  graph::Bytes weights;  // With `separate_weights`.
};

}  // namespace einloom

#endif  // ENGINE_AOT_SETTINGS_H_
