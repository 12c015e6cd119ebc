// Walks the wire format of an ONNX file, for what protobuf's parser can't do: leave weights where
// they lie, tell how much memory parsing will take before it starts, and say what is wrong with
// bytes that it would refuse. Every function throws Error (kInvalidArgument) for such bytes.
#ifndef ENGINE_GRAPH_WIRE_H_
#define ENGINE_GRAPH_WIRE_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "engine/graph/graph.h"

namespace einloom::graph {

// A graph, a node and an attribute for each level of subgraphs, and a few for the innermost types.
inline constexpr int kMaxMessageDepth = 3 * kMaxNesting + 10;

// Those that may lead to a tensor come before kTensor.
enum class Message : uint8_t {
  kModel,
  kTrainingInfo,
  kFunction,
  kGraph,
  kNode,
  kAttribute,
  kSparseTensor,
  kTensor,
  kValueInfo,
  kType,
  kTensorType,
  kShape,
  kLeaf,  // Any that holds no message.
};

struct ModelSize {
  int64_t parsed_bytes = 0;  // A bound, apart from raw data.
  int64_t nodes = 0;
};

// Checks the structure of a whole file. One that nests too deep is kResourceExhausted.
ModelSize SurveyModel(std::string_view file);

using TensorVisitor = std::function<void(std::string_view tensor)>;
using TensorMapper = std::function<std::string(std::string_view tensor)>;

// Both reach every TensorProto in `message`, however deep.
void VisitTensors(std::string_view message, Message kind, const TensorVisitor& visit);
std::string MapTensors(std::string_view message, Message kind, const TensorMapper& map);

// A TensorProto that lies in `file`, with a short token in place of its raw data.
std::string LiftRawData(std::string_view tensor, std::string_view file);

// The part of `file` that a token stands for.
std::string_view RawDataOf(std::string_view token, std::string_view file);

// Throws Error (kInvalidArgument), after `prefix`, if protobuf can't read a model of so many bytes.
void CheckModelSize(size_t bytes, std::string_view prefix = "");

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_WIRE_H_
