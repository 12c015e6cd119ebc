// Registering a domain in two steps, so that a batch can see between them whether its description
// has changed.
#ifndef CLIENT_CLI_DESCRIPTION_H_
#define CLIENT_CLI_DESCRIPTION_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/session.h"
#include "od/spec_fwd.h"

namespace einloom {

struct Description {
  std::shared_ptr<const v1::DomainSpec> spec;  // Null if the faults leave none.
  std::string name;                            // Of the domain.
  std::vector<std::string> faults;
  std::vector<std::filesystem::path> sources;  // The file, and the modules that it imports.
};

// It runs a Python file, within --timeout. Throws Error (kUnavailable) if Python fails.
Description ReadDescriptionFile(const std::string& file, const Session& session);

// Reports the registration, or returns all the faults that prevent it.
std::vector<std::string> RegisterDescription(const Description& description, Session& session);

}  // namespace einloom

#endif  // CLIENT_CLI_DESCRIPTION_H_
