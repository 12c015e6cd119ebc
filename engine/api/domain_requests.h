// What the engine is asked about domains and their operators, and what it answers, as plain data.
// The daemon and the client library translate these to and from the messages in domain.proto.
#ifndef ENGINE_API_DOMAIN_REQUESTS_H_
#define ENGINE_API_DOMAIN_REQUESTS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/tensor.h"
#include "engine/exec/profile.h"
#include "engine/graph/attribute.h"
#include "engine/registry/domain_info.h"
#include "engine/registry/infer.h"
#include "od/generate.h"
#include "od/spec_fwd.h"

namespace einloom {

struct DomainRef {
  std::string name;
  int64_t version = 0;  // 0 means the latest.
};

struct RegisteredDomain {
  DomainInfo info;
  std::shared_ptr<const v1::DomainSpec> spec;
  std::map<std::string, uint32_t> opcodes;  // By operator.
  std::string master;                       // The text of the master file.
};

// An operator with its settings, as a node of a graph has them.
struct OperatorUse {
  DomainRef domain;
  std::string name;
  int64_t opset = 0;  // Picks the highest since_version that is not above it. 0 means any.
  graph::Attributes attributes;
  int result_count = 0;  // For variadic results. 0 means as many as are declared.
};

struct InferRequest {
  OperatorUse op;
  // An optional one is left out by an empty item, or by ending the list before it.
  std::vector<std::optional<registry::TensorType>> arguments;
};

using InferResult = registry::Inference;

struct GenerateRequest {
  DomainRef domain;
  // In place of `domain`, one that need not be registered, with the text of its master file if it
  // has one yet.
  std::shared_ptr<const v1::DomainSpec> spec;
  std::string master;
  od::GenerateOptions options;
};

struct GenerateResult {
  std::vector<od::NamedText> files;
  std::string master;  // With any new operators added.
};

enum class CallMode : uint8_t { kCompile, kCompute };

struct CallRequest {
  OperatorUse op;
  std::vector<std::optional<Tensor>> arguments;  // As in InferRequest.
  CallMode mode = CallMode::kCompile;
  int64_t repeat = 0;  // How many more times to run it, for timing.
  DumpStage dump = DumpStage::kNone;
};

struct CallResult {
  std::vector<Tensor> results;  // New and row-major.
  // From the operator's look-up to its results: the best of the repeats, or else the only run.
  double seconds = 0;
  std::string dump;  // The stage that was asked for, as text for people.
};

}  // namespace einloom

#endif  // ENGINE_API_DOMAIN_REQUESTS_H_
