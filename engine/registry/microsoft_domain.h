// The operators that ONNX Runtime's optimiser and quantiser put into models, as described in
// od/domains/microsoft and embedded when einloom is built. A user may register a domain of the same
// name, which then comes first.
#ifndef ENGINE_REGISTRY_MICROSOFT_DOMAIN_H_
#define ENGINE_REGISTRY_MICROSOFT_DOMAIN_H_

#include <memory>
#include <string_view>

#include "engine/registry/domain.h"

namespace einloom::registry {

inline constexpr std::string_view kMicrosoftDomainName = "com.microsoft";

// Parsed when it is first asked for.
const std::shared_ptr<const Domain>& MicrosoftDomain();

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_MICROSOFT_DOMAIN_H_
