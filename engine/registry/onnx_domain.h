// ONNX's own operators, as described in od/domains/onnx and embedded when einloom is built.
#ifndef ENGINE_REGISTRY_ONNX_DOMAIN_H_
#define ENGINE_REGISTRY_ONNX_DOMAIN_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "engine/registry/domain.h"

namespace einloom::registry {

// The newest opset that the descriptions have been held against.
inline constexpr int64_t kNewestOnnxOpset = 29;

inline constexpr std::string_view kOnnxDomainName = "ai.onnx";

inline bool IsOnnxDomain(std::string_view name) { return name.empty() || name == kOnnxDomainName; }

// Parsed when it is first asked for.
const std::shared_ptr<const Domain>& OnnxDomain();

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_ONNX_DOMAIN_H_
