// How a model is asked to run and what it answers, as plain data.
#ifndef ENGINE_MODEL_MODEL_REQUESTS_H_
#define ENGINE_MODEL_MODEL_REQUESTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/tensor.h"
#include "engine/exec/profile.h"

namespace einloom {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

struct ModelOptions {
  bool compile = true;
  // The tensors to return, of the outermost graph. If there are none, the model's outputs.
  std::vector<std::string> outputs;
  bool find_non_finite = false;  // Only in compute mode.
  bool profile = false;
  DumpStage dump = DumpStage::kNone;  // Only in compile mode.
};

struct NonFinite {
  std::string node;
  std::string op_type;
  std::string tensor;
};

struct ModelResult {
  std::vector<NamedTensor> outputs;  // Row-major. They may share memory with inputs or weights.
  // The first node with NaN or an infinity in a result that depends on the model's inputs.
  std::optional<NonFinite> first_non_finite;
  std::vector<ProfileEntry> profile;  // In the order of running.
  std::string dump;                   // The stage that was asked for, as text for people.
};

}  // namespace einloom

#endif  // ENGINE_MODEL_MODEL_REQUESTS_H_
