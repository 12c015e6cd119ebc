// All that an ONNX file holds: a graph, the functions that it may call, and what describes them.
#ifndef ENGINE_GRAPH_MODEL_H_
#define ENGINE_GRAPH_MODEL_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph/graph.h"

namespace einloom::graph {

// A node calls it by having its domain, its name as op_type, and its overload.
struct Function {
  std::string domain;
  std::string name;
  std::string overload;
  Graph body;  // It has opsets of its own and no initializers. Inputs and outputs are only names.
  std::vector<std::string> attributes;  // Those that have no default.
  Attributes defaults;
  AttributeNotes notes;  // On the defaults.
  std::string rest;
};

using Metadata = std::vector<std::pair<std::string, std::string>>;

struct Model {
  Graph graph;  // It has the model's opsets.
  std::vector<Function> functions;
  int64_t ir_version = 8;
  std::string producer_name;
  std::string producer_version;
  Metadata metadata;
  std::string rest;
};

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_MODEL_H_
