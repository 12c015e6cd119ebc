// Parses the domains that the build has embedded.
#include "base/error.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/registry/microsoft_domain.h"
#include "engine/registry/onnx_domain.h"
#include "od/embedded.h"

namespace einloom::registry {
namespace {

std::shared_ptr<const Domain> Parse(const od::EmbeddedDomain& embedded) {
  // In an arena its thousands of small messages are quick to make and to free.
  const auto arena = std::make_shared<google::protobuf::Arena>();
  auto* spec = v1::DomainSpec::default_instance().New(arena.get());
  if (!spec->ParseFromArray(embedded.spec.data(), static_cast<int>(embedded.spec.size()))) {
    throw Error(ErrorCode::kInternal, "a built-in domain is damaged");
  }
  return std::make_shared<const Domain>(std::shared_ptr<const v1::DomainSpec>(arena, spec),
                                        od::ParseMasterFile(embedded.master, spec->name()), 1);
}

}  // namespace

const std::shared_ptr<const Domain>& OnnxDomain() {
  static const std::shared_ptr<const Domain> kDomain = Parse(od::EmbeddedOnnxDomain());
  return kDomain;
}

const std::shared_ptr<const Domain>& MicrosoftDomain() {
  static const std::shared_ptr<const Domain> kDomain = Parse(od::EmbeddedMicrosoftDomain());
  return kDomain;
}

}  // namespace einloom::registry
