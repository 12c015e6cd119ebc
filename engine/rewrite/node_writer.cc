#include "engine/rewrite/node_writer.h"

#include <algorithm>

namespace einloom::rewrite {

std::string NodeWriter::NewName(const std::string& what) {
  while (true) {
    std::string name = stem_ + "/" + what + "_" + std::to_string(count_++);
    if (taken_.insert(name).second) return name;
  }
}

std::string NodeWriter::Add(const std::string& op_type, std::vector<std::string> inputs,
                            graph::Attributes attributes) {
  std::string name = NewName(op_type);
  nodes.push_back({.op_type = op_type,
                   .name = name,
                   .inputs = std::move(inputs),
                   .outputs = {name},
                   .attributes = std::move(attributes)});
  return name;
}

std::string NodeWriter::Integers(const std::vector<int64_t>& numbers) {
  Tensor tensor = AllocateTensor(DType::kInt64, {std::ssize(numbers)});
  std::ranges::copy(numbers, static_cast<int64_t*>(tensor.data));
  return Add("Constant", {}, {{"value", std::move(tensor)}});
}

std::string NodeWriter::Weight(Tensor tensor) {
  if (!has_initializers_) return Add("Constant", {}, {{"value", std::move(tensor)}});
  initializers.push_back({NewName("weight"), std::move(tensor)});
  return initializers.back().name;
}

std::string NodeWriter::Cast(const std::string& input, DType dtype) {
  return Add("Cast", {input}, {{"to", graph::OnnxTypeCode(dtype)}});
}

std::string NodeWriter::ReduceSum(const std::string& input, const std::vector<int64_t>& axes) {
  constexpr int64_t kAxesAreAnInput = 13;
  if (opset_ < kAxesAreAnInput)
    return Add("ReduceSum", {input}, {{"axes", axes}, {"keepdims", int64_t{0}}});
  return Add("ReduceSum", {input, Integers(axes)}, {{"keepdims", int64_t{0}}});
}

void NodeWriter::Finish(const std::string& result, const std::string& output) {
  if (nodes.empty() || nodes.back().outputs[0] != result) Add("Identity", {result});
  nodes.back().outputs[0] = output;
}

}  // namespace einloom::rewrite
