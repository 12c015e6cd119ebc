#include "engine/value/nodes/model.h"

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "base/refuse.h"
#include "engine/graph/graph.h"
#include "engine/graph/order.h"
#include "engine/value/nodes/invoke.h"

namespace einloom::value {

using internal::Globals;
using internal::ModelState;
using Values = std::map<std::string, Value>;

struct internal::ModelState {
  ContextOptions options;
  graph::Graph graph;
  // These two run beside graph.nodes.
  std::vector<std::unique_ptr<CompilableCodeNode>> code;
  std::vector<Globals> computed_globals;
  std::set<std::string> names;  // Of nodes and ports.
  Values declared;              // For every port. Only constants have elements.
  Values computed;
};

namespace {

// The version of ONNX whose operators the built-in nodes follow.
constexpr int64_t kOnnxOpset = 21;

graph::TensorInfo InfoOf(const Value& value) {
  const Shape& shape = value.GetLayout().shape();
  return {value.Name(), value.Type(), std::vector<graph::Dim>(shape.begin(), shape.end())};
}

Parameter ParameterOf(const Value& value) { return ParametersLike({value})[0]; }

void ExpectUnused(const ModelState& model, const std::string& name) {
  if (!model.names.contains(name)) return;
  Refuse("the model '{}' has something named '{}' already", model.graph.name, name);
}

std::string ChooseName(const ModelState& model, const std::string& wanted, const std::string& stem,
                       size_t number) {
  ExpectUnused(model, wanted);
  std::string name = wanted;
  while (name.empty() || model.names.contains(name)) name = fmt::format("{}_{}", stem, number++);
  return name;
}

void Declare(ModelState& model, const Value& value) {
  model.names.insert(value.Name());
  model.declared[value.Name()] = value;
}

// Records the node alone, and keeps only what its results look like.
std::vector<Value> Rehearse(const ModelState& model, CompilableCodeNode& code,
                            const graph::Node& node) {
  EmitContext context(model.options);
  const ContextGuard guard(context);
  std::vector<Value> inputs;
  for (const std::string& name : node.inputs) {
    const Value& input = model.declared.at(name);
    inputs.push_back(input.IsConstant() ? input : context.AddParameter(ParameterOf(input)));
  }
  Globals globals;
  return internal::Invoke(code, graph::Describe(node), inputs, globals);
}

// Runs every node in the current context, and leaves the value of each port in `ports`.
std::vector<Value> Evaluate(const ModelState& model, const std::vector<Value>& inputs,
                            std::vector<Globals>& globals, Values& ports) {
  const graph::Graph& graph = model.graph;
  for (const graph::Initializer& constant : graph.initializers)
    ports[constant.name] = model.declared.at(constant.name);
  for (size_t i = 0; i < inputs.size(); ++i)
    ports[graph.inputs[i].name] = inputs[i].Named(graph.inputs[i].name);
  for (const size_t index : graph::TopologicalOrder(graph)) {
    const graph::Node& node = graph.nodes[index];
    const std::string label = graph::Describe(node);
    std::vector<Value> arguments;
    for (const std::string& name : node.inputs) arguments.push_back(ports.at(name));
    const std::vector<Value> results =
        internal::Invoke(*model.code[index], label, arguments, globals[index]);
    if (results.size() != node.outputs.size()) {
      Refuse("{} gave {} results when it was added, and now gives {}", label, node.outputs.size(),
             results.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Value& declared = model.declared.at(node.outputs[i]);
      if (results[i].Type() != declared.Type() ||
          results[i].GetLayout().shape() != declared.GetLayout().shape()) {
        Refuse("result {} of {} was {} {} when it was added, and is now {} {}", i, label,
               DTypeName(declared.Type()), FormatShape(declared.GetLayout().shape()),
               DTypeName(results[i].Type()), FormatShape(results[i].GetLayout().shape()));
      }
      ports[node.outputs[i]] = results[i].Named(node.outputs[i]);
    }
  }
  std::vector<Value> outputs;
  for (const graph::TensorInfo& output : graph.outputs) outputs.push_back(ports.at(output.name));
  return outputs;
}

std::string TypeAndLayout(const Value& value) {
  const MemoryLayout& layout = value.GetLayout();
  std::string text = fmt::format("{} {}", DTypeName(value.Type()), FormatShape(layout.shape()));
  if (!layout.IsRowMajor())
    text += fmt::format(" with strides [{}]", fmt::join(layout.strides(), ", "));
  return text;
}

void CheckInputs(const ModelState& model, const std::vector<Value>& inputs) {
  const graph::Graph& graph = model.graph;
  if (inputs.size() != graph.inputs.size())
    Refuse("'{}' takes {} arguments, not {}", graph.name, graph.inputs.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& declared = model.declared.at(graph.inputs[i].name);
    const std::string what =
        fmt::format("argument {} ('{}') of '{}'", i, declared.Name(), graph.name);
    if (!inputs[i].IsConstant()) Refuse("{} has no elements", what);
    if (inputs[i].Type() != declared.Type() || inputs[i].GetLayout() != declared.GetLayout())
      Refuse("{} must be {}, but is {}", what, TypeAndLayout(declared), TypeAndLayout(inputs[i]));
  }
}

}  // namespace

const graph::Graph& internal::GraphOf(const Model& model) { return model.state_->graph; }

Model Port::model() const { return Model(*this); }

Value Port::value() const {
  const auto computed = state_->computed.find(name_);
  return computed != state_->computed.end() ? computed->second : state_->declared.at(name_);
}

Model::Model(ContextOptions options) : state_(std::make_shared<ModelState>()) {
  state_->graph = {.name = options.name, .opsets = {{"", kOnnxOpset}}};
  state_->options = std::move(options);
}

Port Model::Input(const std::string& name, DType dtype, const MemoryLayout& layout) {
  const std::string chosen = ChooseName(*state_, name, "input", state_->graph.inputs.size());
  const Value input = EmitContext(state_->options).AddParameter({chosen, dtype, layout});
  Declare(*state_, input);
  state_->graph.inputs.push_back(InfoOf(input));
  return {state_, chosen};
}

Port Model::Constant(const Value& value, const std::string& name) {
  std::vector<graph::Initializer>& constants = state_->graph.initializers;
  const std::string chosen = ChooseName(*state_, name, "constant", constants.size());
  constants.push_back({chosen, internal::CopyOf(value)});
  Declare(*state_, internal::ReadOnlyView(constants.back().tensor).Named(chosen));
  return {state_, chosen};
}

std::vector<Port> Model::AddNode(std::unique_ptr<CompilableCodeNode> code,
                                 const std::vector<Port>& inputs, const std::string& name) {
  ModelState& model = *state_;
  graph::Node node{.domain = code->domain(),
                   .op_type = code->op_type(),
                   .name = ChooseName(model, name, code->op_type(), model.graph.nodes.size()),
                   .attributes = code->attributes()};
  for (const Port& input : inputs) node.inputs.push_back(NameOf(input, graph::Describe(node)));
  const std::vector<Value> results = Rehearse(model, *code, node);
  for (size_t i = 0; i < results.size(); ++i) {
    node.outputs.push_back(results.size() == 1 ? node.name : fmt::format("{}:{}", node.name, i));
    ExpectUnused(model, node.outputs[i]);
  }

  std::vector<Port> ports;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value result = results[i].Named(node.outputs[i]);
    Declare(model, result);
    model.graph.intermediates.push_back(InfoOf(result));
    ports.push_back({state_, node.outputs[i]});
  }
  model.names.insert(node.name);
  model.graph.opsets.try_emplace(node.domain, 1);
  model.graph.nodes.push_back(std::move(node));
  model.code.push_back(std::move(code));
  model.computed_globals.emplace_back();
  return ports;
}

void Model::Output(const Port& port) {
  state_->graph.outputs.push_back(InfoOf(state_->declared.at(NameOf(port, "Output"))));
}

const std::string& Model::NameOf(const Port& port, const std::string& user) const {
  if (port.state_ != state_) {
    Refuse("{}: the port '{}' belongs to another model", user, port.name_);
  }
  return port.name_;
}

std::vector<Value> Model::Compute(const std::vector<Value>& inputs, const RunOptions& limits) {
  ModelState& model = *state_;
  CheckInputs(model, inputs);
  model.computed.clear();
  ComputeContext context(model.options, limits);
  const ContextGuard guard(context);
  std::vector<Value> outputs = Evaluate(model, inputs, model.computed_globals, model.computed);
  for (Value& output : outputs) output = internal::CopyOf(output, limits.budget);
  return outputs;
}

Program Model::Emit() const {
  const ModelState& model = *state_;
  if (model.graph.outputs.empty())
    Refuse("the model '{}' has no outputs; give Output a port", model.graph.name);
  std::vector<Parameter> parameters;
  for (const graph::TensorInfo& input : model.graph.inputs)
    parameters.push_back(ParameterOf(model.declared.at(input.name)));
  const auto define = [&](const std::vector<Value>& inputs) {
    std::vector<Globals> globals(model.code.size());
    Values ports;
    return Evaluate(model, inputs, globals, ports);
  };
  return value::Emit(define, parameters, model.options);
}

Kernel Model::Compile(const CompileOptions& options) const {
  return value::Compile(Emit(), options);
}

}  // namespace einloom::value
