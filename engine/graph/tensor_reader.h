// Finds the elements of the tensors of one ONNX file, wherever they are: in raw data, in lists of
// numbers or in another file. It takes messages whose raw data has been lifted (see wire.h).
#ifndef ENGINE_GRAPH_TENSOR_READER_H_
#define ENGINE_GRAPH_TENSOR_READER_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/onnx_file.h"
#include "engine/graph/onnx_messages.h"

namespace einloom::graph {

// The name of its type, if einloom can't compute with it.
std::string UnsupportedTypeOf(const pb::TensorProto& tensor);

// The file that holds its elements, if it is not the model's own.
std::optional<std::string> LocationOf(const pb::TensorProto& tensor);

// In each method, `what` is how errors speak of the tensor.
class TensorReader {
 public:
  TensorReader(const Bytes& file, const ExternalData& external, MemoryBudget* budget)
      : file_(file), external_(external), budget_(budget) {}

  // The tensor's type must be supported. Clears the fields that the result stands for.
  Tensor TakeTensor(pb::TensorProto& tensor, const std::string& what);

  // The raw or external data of a tensor of any type, whose fields for those are cleared.
  Bytes TakeBytes(pb::TensorProto& tensor, const std::string& what);

  // A message, serialised so that it needs no file: each tensor in it has its own data again.
  std::string SelfContained(const google::protobuf::MessageLite& message, Message kind);

 private:
  std::optional<Bytes> FindBytes(pb::TensorProto& tensor, const std::string& what,
                                 std::optional<int64_t> expected);
  Bytes FindExternal(const pb::TensorProto& tensor, const std::string& what,
                     std::optional<int64_t> expected);

  const Bytes& file_;
  const ExternalData& external_;
  MemoryBudget* budget_;
  std::map<std::string, Bytes> external_files_;
  std::vector<Reservation> reservations_;
};

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_TENSOR_READER_H_
