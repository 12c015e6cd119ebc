// The handlers of the services in proto/. Each decodes, calls the engine or the table, and encodes.
#ifndef SERVER_SERVICES_H_
#define SERVER_SERVICES_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/api/engine.h"
#include "server/call.h"
#include "server/handle_table.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace einloom {

struct NamedService {
  std::string name;  // In full, as health checks ask for it.
  std::unique_ptr<grpc::Service> service;
};

// The arguments must outlive the services. `status` is called from any thread.
std::vector<NamedService> MakeServices(Engine& engine, HandleTable& handles, Leases& leases,
                                       Calls& calls, std::function<ServiceStatus()> status);

}  // namespace einloom

#endif  // SERVER_SERVICES_H_
