// Lets test_onnx_files.py, which has the onnx package to judge by, reach the graph library.
//
//   onnx_tool copy|external|inline IN OUT [IN OUT]...
//   onnx_tool describe BUDGET IN...
//
// It prints a line for each IN, which is "error: MESSAGE" if that was refused.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/graph/inline_functions.h"
#include "engine/graph/onnx_folder.h"
#include "engine/graph/order.h"

namespace einloom::graph {
namespace {

std::string Convert(const std::string& command, const std::string& in, const std::string& out) {
  Model model = ReadOnnxFile(in);
  std::vector<std::string> own_opsets;
  if (command == "inline") {
    model.graph = InlineFunctions(model);
    model.functions.clear();
    TopologicalOrder(model.graph);
    for (const Node& node : model.graph.nodes) {
      if (node.opset) own_opsets.push_back(fmt::format(" {}@{}", node.op_type, *node.opset));
    }
  }
  WriteOnnxFile(model, out, command == "external" ? WriteOptions{0} : WriteOptions{});
  return fmt::format("ok{}", fmt::join(own_opsets, ""));
}

// Does all that can be done in memory, so that it also serves to try damaged files.
std::string Summarise(const std::string& in, int64_t limit) {
  MemoryBudget budget(limit);
  const Model model = ReadOnnxFile(in, &budget);
  const OnnxBytes written = WriteOnnx(model, "data");
  if (WriteOnnx(ReadOnnx({written.file}), "data").file != written.file) return "unstable";
  return fmt::format("copied={} external={} unsupported={}", budget.used(),
                     fmt::join(ExternalFilesOf(LoadFile(in).view), ","),
                     fmt::join(UnsupportedParts(InlineFunctions(model)), "; "));
}

void Run(std::span<const std::string> words) {
  const bool describes = words[0] == "describe";
  for (size_t i = describes ? 2 : 1; i < words.size(); i += describes ? 1 : 2) {
    std::string line;
    try {
      line = describes ? Summarise(words[i], std::stoll(words[1]))
                       : Convert(words[0], words[i], words[i + 1]);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kInternal) throw;
      line = fmt::format("error: {}", error.what());
    }
    std::erase(line, '\n');
    fmt::print("{}\n", line);
  }
}

}  // namespace
}  // namespace einloom::graph

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  einloom::graph::Run(std::vector<std::string>(argv + 1, argv + argc));
}
