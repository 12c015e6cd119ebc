#include "engine/rewrite/graph_sink.h"

#include <algorithm>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/model/folder.h"
#include "engine/model/lower_body.h"
#include "engine/registry/domain.h"
#include "engine/rewrite/opsets.h"

namespace einloom::rewrite {
namespace {

using model::TensorFacts;
using Wire = GraphSink::Wire;

// A larger constant, such as a mask, is written as the nodes that make it.
constexpr double kMostFoldedElements = 1024;

bool IsSmall(const TensorFacts& facts) {
  const std::optional<Shape> shape = model::KnownShape(facts.dims);
  double count = 1;
  for (const int64_t size : shape.value_or(Shape()))
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  return shape && count <= kMostFoldedElements;
}

}  // namespace

Wire GraphSink::Keep(TensorFacts facts) {
  if (!facts.dtype || !facts.dims || facts.dims->size() > model::kMaxInferredRank)
    Refuse("the type or the rank of this result isn't known beforehand");
  Wire wire{static_cast<int>(tensors_.size()), *facts.dtype};
  for (graph::Dim& dim : *facts.dims) {
    if (dim == graph::Dim()) dim = names_.Fresh();
    const auto* size = std::get_if<int64_t>(&dim);
    wire.shape.push_back(size != nullptr ? *size : ops::arrays::kOpen);
  }
  tensors_.push_back({std::move(facts)});
  return wire;
}

Wire GraphSink::Input(const std::string& name, TensorFacts facts) {
  Wire wire = Keep(std::move(facts));
  tensors_.back().name = name;
  return wire;
}

Wire GraphSink::Constant(Tensor tensor) {
  return Keep(model::FactsOf(ToRowMajor(tensor, services_.budget)));
}

const v1::OperatorSpec& GraphSink::Find(const std::string& op_type, int64_t opset) {
  return *model::FindForBody(op_type, opset).spec;
}

std::vector<TensorFacts> GraphSink::Infer(const OnnxNode& given) {
  const graph::Node node{.op_type = given.op_type,
                         .outputs = std::vector<std::string>(given.outputs, "result"),
                         .attributes = given.attributes};
  std::vector<const TensorFacts*> inputs;
  for (const Wire& wire : given.inputs)
    inputs.push_back(wire.id < 0 ? nullptr : &tensors_[wire.id].facts);
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  std::vector<std::optional<registry::TensorType>> types(inputs.size());
  std::vector<std::optional<Tensor>> values(inputs.size());
  bool folds = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    types[i] = {inputs[i]->dtype, inputs[i]->dims, inputs[i]->value};
    values[i] = inputs[i]->value;
    folds = folds && values[i] && IsSmall(*inputs[i]);
  }
  const model::Operator op = model::FindForBody(node.op_type, given.opset);
  const int count = op.spec->variadic_results() ? static_cast<int>(given.outputs) : 0;
  std::vector<TensorFacts> results;
  for (const registry::TensorType& type :
       op.domain->rules().Infer(*op.spec, types, node.attributes, count, CurrentContext()).results)
    results.push_back({type.dtype, type.dims});
  if (results.size() < given.outputs) Refuse("{} has {} outputs", node.op_type, results.size());
  results.resize(given.outputs);

  const model::FoldFunction fold = [&](const std::vector<std::optional<Tensor>>& operands) {
    return model::FoldNode(node, given.opset, operands, services_);
  };
  if (folds && std::ranges::all_of(results, IsSmall)) {
    std::ranges::transform(fold(values), results.begin(), model::FactsOf);
  } else {
    model::FollowSizes(node, inputs, fold, names_, results);
  }
  return results;
}

std::vector<Wire> GraphSink::Append(const OnnxNode& node, std::vector<TensorFacts> results) {
  const bool is_folded = std::ranges::all_of(
      results, [](const TensorFacts& facts) { return facts.value.has_value(); });
  std::vector<Wire> wires;
  wires.reserve(results.size());
  for (TensorFacts& facts : results) {
    if (!is_folded) facts.value.reset();
    wires.push_back(Keep(std::move(facts)));
  }
  if (!is_folded) steps_.push_back({InOpset(node, opset_, *this), wires});
  return wires;
}

Wire GraphSink::Cast(const Wire& wire, DType dtype) {
  if (wire.dtype == dtype) return wire;
  const OnnxNode cast{"Cast", {wire}, {{"to", graph::OnnxTypeCode(dtype)}}};
  return Append(cast, Infer(cast))[0];
}

std::vector<Wire> GraphSink::Add(const OnnxNode& node) {
  const std::vector<TensorFacts> results = Infer(node);
  OnnxNode wide = node;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i].id >= 0) wide.inputs[i] = Cast(node.inputs[i], PortableType(node, i));
  }
  if (std::ranges::equal(wide.inputs, node.inputs, {}, &Wire::id, &Wire::id))
    return Append(node, results);
  std::vector<Wire> wires = Append(wide, Infer(wide));
  for (size_t i = 0; i < wires.size(); ++i)
    wires[i] = Cast(wires[i], results[i].dtype.value_or(wires[i].dtype));
  return wires;
}

std::vector<bool> GraphSink::NeededSteps(const std::vector<int>& wanted) const {
  std::vector<bool> is_read(tensors_.size());
  for (const int id : wanted) is_read[id] = true;
  std::vector<bool> needed(steps_.size());
  for (size_t i = steps_.size(); i-- > 0;) {
    needed[i] =
        std::ranges::any_of(steps_[i].results, [&](const Wire& it) { return is_read[it.id]; });
    for (const Wire& input : steps_[i].node.inputs) {
      if (needed[i] && input.id >= 0) is_read[input.id] = true;
    }
  }
  return needed;
}

// A constant is written when it is first read.
const std::string& GraphSink::NameOf(int id, NodeWriter& writer) {
  auto& [facts, name] = tensors_[id];
  if (name.empty() && facts.value) name = writer.Weight(*facts.value);
  return name;
}

void GraphSink::Write(const std::vector<Wire>& results, const std::vector<std::string>& names,
                      NodeWriter& writer) {
  std::vector<int> wanted;
  std::vector<std::pair<int, std::string>> copies;
  for (size_t i = 0; i < std::min(results.size(), names.size()); ++i) {
    if (names[i].empty()) continue;
    auto& [facts, name] = tensors_[wanted.emplace_back(results[i].id)];
    if (name.empty() && !facts.value) {
      name = names[i];
    } else {
      copies.emplace_back(results[i].id, names[i]);
    }
  }
  const std::vector<bool> needed = NeededSteps(wanted);
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (!needed[i]) continue;
    const auto& [node, wires] = steps_[i];
    std::vector<std::string> inputs;
    for (const Wire& input : node.inputs)
      inputs.push_back(input.id < 0 ? "" : NameOf(input.id, writer));
    const std::string stem = writer.Add(node.op_type, std::move(inputs), node.attributes);
    std::vector<std::string>& outputs = writer.nodes.back().outputs = {};
    for (const Wire& wire : wires) {
      std::string& name = tensors_[wire.id].name;
      if (name.empty()) name = outputs.empty() ? stem : writer.NewName(node.op_type);
      outputs.push_back(name);
    }
  }
  for (const auto& [id, name] : copies)
    writer.Finish(writer.Add("Identity", {NameOf(id, writer)}), name);
}

}  // namespace einloom::rewrite
