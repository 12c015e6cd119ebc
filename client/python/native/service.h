// The daemon's calls, answered in this process. Python writes the same messages for either, so it
// has one implementation of each function. Here a handle is a position in a list of tensors, which
// is how they pass without a copy.
#ifndef CLIENT_PYTHON_NATIVE_SERVICE_H_
#define CLIENT_PYTHON_NATIVE_SERVICE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/api/engine.h"

namespace einloom::python {

struct Question {
  std::string_view method;
  std::string_view message;  // Of a stream, the first.
  std::vector<Tensor> tensors;
  const ModelSource* source = nullptr;  // In place of a stream's pieces.
  const LoadedModel* model = nullptr;   // In place of a model's handle.
};

struct Answer {
  std::vector<std::string> messages;
  std::vector<Tensor> tensors;  // Row-major, and shared with nothing.
  std::optional<KeptModel> loaded;
  std::optional<OptimizedModel> written;
};

Answer Ask(Engine& engine, const Question& question, const CallContext& context);

// A ContractRequest that has no tensors.
ContractRequest ReadRecipe(std::string_view message);

// For a PlanRequest, each part's inputs and its own PlanRequest.
std::vector<std::pair<std::vector<int>, std::string>> Split(std::string_view message);

// A file's name and its bytes, in the order of sending.
std::vector<std::pair<std::string, graph::Bytes>> FilesToSend(const ModelSource& source);

// The model that these LoadRequests hold.
OptimizedModel Assemble(std::span<const std::string_view> pieces, MemoryBudget& budget);

}  // namespace einloom::python

#endif  // CLIENT_PYTHON_NATIVE_SERVICE_H_
