// A computation as plain data, in ONNX's terms: nodes name their operators, and are joined by the
// names of the tensors that they read and write. Nothing here knows what an operator does, and
// nothing is checked until order.h is asked.
//
// A file may hold more than this. A member `rest` has the other fields of the ONNX message that
// its struct was read from, serialised, for the writer to put back. A member `unsupported` is
// empty, or names a type that einloom keeps but can't compute with, such as "sequence" or "int4".
#ifndef ENGINE_GRAPH_GRAPH_H_
#define ENGINE_GRAPH_GRAPH_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/core/dtype.h"
#include "engine/core/tensor.h"
#include "engine/graph/attribute.h"

namespace einloom::graph {

// Subgraphs are walked by recursion, so a file must not be able to nest them without end.
inline constexpr int kMaxNesting = 64;

// Unknown, a size, or a name that stands for the same size wherever it occurs.
using Dim = std::variant<std::monostate, int64_t, std::string>;

// Bytes that nobody changes. They are borrowed if there is no owner.
struct Bytes {
  std::string_view view;
  std::shared_ptr<void> owner;
};

struct TensorInfo {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Dim>> dims;  // Absent if even the rank is unknown.
  std::string unsupported;
  std::string rest;
};

struct Initializer {
  std::string name;
  Tensor tensor;  // It has no elements if the type is unsupported.
  std::string unsupported;
  Bytes unsupported_data;
  bool is_sparse = false;
  std::string rest;
};

// What a file says of an attribute besides its value. One that is a reference or is unsupported has
// only a note, and no entry in Attributes.
struct AttributeNote {
  std::string reference;  // In a function: the function's attribute that gives the value.
  std::string unsupported;
  std::string rest;
};

using AttributeNotes = std::map<std::string, AttributeNote, std::less<>>;

struct Node {
  std::string domain;  // Empty for ONNX's own operators.
  std::string op_type;
  std::string name;  // For people. It may be empty, or repeated.
  // An empty name leaves out an optional input or output.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string overload;  // Chooses among local functions of one name.
  // The version of its domain, if it was inlined from a function that imports another than the
  // graph does. A file has no place for this.
  std::optional<int64_t> opset;
  AttributeNotes notes;
  std::string rest;
};

struct Graph {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<Initializer> initializers;  // One with an input's name is that input's default.
  std::vector<Node> nodes;                // In any order.
  std::vector<TensorInfo> intermediates;  // What is known of the tensors that nodes write.
  // The version of each domain. A subgraph goes by those of the outermost graph.
  std::map<std::string, int64_t> opsets;
  std::string rest;
};

// Those in its attributes, but not the ones nested in them. Throws Error if one is null.
std::vector<const Graph*> SubgraphsOf(const Node& node);

// A phrase for each input, output, initializer and attribute, here or in a subgraph, that is of an
// unsupported type: "the input 'words' has the type string". A graph with any can't run.
std::vector<std::string> UnsupportedParts(const Graph& graph);

// How errors speak of a node: "node 'sum' (Add)", or failing a name, "the Add node that writes
// 'y'".
std::string Describe(const Node& node);

// The number by which an attribute, such as Cast's `to`, names an element type.
int64_t OnnxTypeCode(DType dtype);

// Its inverse. Empty for a type that einloom lacks, such as strings.
std::optional<DType> DTypeOfOnnxCode(int64_t code);

// The name of any of ONNX's element types, such as "float32" or "int4".
std::string OnnxTypeName(int64_t code);

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_GRAPH_H_
