// A graph of code nodes, built by plain calls as in Sqrt(Plus(a, b)), and then computed node by
// node or compiled as one Kernel. Each call checks its types and shapes at once, and one that
// throws leaves the model as it was. One thread at a time may use a model and its ports.
#ifndef ENGINE_VALUE_NODES_MODEL_H_
#define ENGINE_VALUE_NODES_MODEL_H_

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/value/kernel.h"
#include "engine/value/nodes/code_node.h"
#include "engine/value/value.h"

namespace einloom::value {

class Model;

namespace internal {
struct ModelState;
const graph::Graph& GraphOf(const Model& model);
}  // namespace internal

// An input, a constant, or a result of a node. It keeps its model alive.
class Port {
 public:
  Model model() const;

  // It always has a name, a type and a layout. Its elements are those of the last Model::Compute,
  // if that got as far as this port.
  Value value() const;

 private:
  friend class Model;

  Port(std::shared_ptr<internal::ModelState> state, std::string name)
      : state_(std::move(state)), name_(std::move(name)) {}

  std::shared_ptr<internal::ModelState> state_;
  std::string name_;
};

// Copies of a Model are the same model. Names in it are unique, and one that is left empty is made
// up, such as "Add_0".
class Model {
 public:
  explicit Model(ContextOptions options = {.name = "model"});

  Port Input(const std::string& name, DType dtype, const MemoryLayout& layout = {});

  // Copies the elements.
  Port Constant(const Value& value, const std::string& name = "");

  // Returns a port for each result. To learn their types, it calls Define in an emit context.
  template <std::derived_from<CompilableCodeNode> Node>
  std::vector<Port> Add(Node node, const std::vector<Port>& inputs, const std::string& name = "") {
    return AddNode(std::make_unique<Node>(std::move(node)), inputs, name);
  }

  void Output(const Port& port);

  // Takes the inputs and returns the outputs in the order in which they were declared, as
  // Kernel::Run does. Every port keeps its elements, and their share of the budget, until the next
  // call.
  std::vector<Value> Compute(const std::vector<Value>& inputs, const RunOptions& limits = {});

  Program Emit() const;
  Kernel Compile(const CompileOptions& options = {}) const;

  // Writes an ONNX file, replacing any old one atomically. A code node is stored as its domain, its
  // operator and its attributes, so whatever loads the file must know that operator.
  void Save(const std::string& path) const;

 private:
  friend class Port;
  friend const graph::Graph& internal::GraphOf(const Model& model);

  explicit Model(const Port& port) : state_(port.state_) {}

  std::vector<Port> AddNode(std::unique_ptr<CompilableCodeNode> code,
                            const std::vector<Port>& inputs, const std::string& name);
  const std::string& NameOf(const Port& port, const std::string& user) const;

  std::shared_ptr<internal::ModelState> state_;
};

}  // namespace einloom::value

#endif  // ENGINE_VALUE_NODES_MODEL_H_
