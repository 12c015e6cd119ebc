// Turns the bytes of an ONNX file into a Model and back, keeping what einloom doesn't understand.
// Nothing here opens a file, so the daemon can use it; onnx_folder.h has the part that does. Any
// bytes are safe to read. Wiring and operators are not checked.
#ifndef ENGINE_GRAPH_ONNX_FILE_H_
#define ENGINE_GRAPH_ONNX_FILE_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/memory_budget.h"
#include "engine/graph/graph.h"
#include "engine/graph/model.h"

namespace einloom::graph {

// The whole of a file of external data, by the location that the model gives. It is asked once for
// each location, and throws Error if it has no such file.
using ExternalData = std::function<Bytes(const std::string& location)>;

// Tensors point into `file` and the external data where those have owners and are aligned. The
// others are copied, and charged to `budget` if there is one.
//
// Throws Error: kInvalidArgument, saying what is wrong with the bytes but not naming the file, or
// kResourceExhausted.
Model ReadOnnx(const Bytes& file, const ExternalData& external = {},
               MemoryBudget* budget = nullptr);

// The locations that ReadOnnx would ask for, sorted. Throws as it does if `file` is not ONNX.
std::vector<std::string> ExternalFilesOf(std::string_view file);

struct WriteOptions {
  // Tensors of 1 KiB or more go to external data if the model would otherwise be larger than this.
  // The default is protobuf's limit, and 0 always moves them out.
  int64_t max_inline_bytes = (int64_t{1} << 31) - 1;
};

struct OnnxBytes {
  std::string file;
  // End to end, these are the file of external data. There are none if it isn't needed.
  std::vector<Bytes> external;
};

// `location` is the name by which the model is to know its external data. Throws Error
// (kResourceExhausted) if the model passes protobuf's limit even without its tensors.
OnnxBytes WriteOnnx(const Model& model, const std::string& location,
                    const WriteOptions& options = {});

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_ONNX_FILE_H_
