// A run's profile as a table for a person: a row for each kernel, the longest first.
#ifndef CLIENT_CLI_PROFILE_TABLE_H_
#define CLIENT_CLI_PROFILE_TABLE_H_

#include <string>
#include <vector>

#include "engine/model/model_requests.h"

namespace einloom {

std::vector<std::string> ProfileTable(std::vector<ProfileEntry> profile);

}  // namespace einloom

#endif  // CLIENT_CLI_PROFILE_TABLE_H_
