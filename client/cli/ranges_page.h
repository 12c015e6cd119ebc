// The answer of `einloom ranges` as one HTML page, which fetches nothing. Names and reasons are
// users' text, and stay text.
#ifndef CLIENT_CLI_RANGES_PAGE_H_
#define CLIENT_CLI_RANGES_PAGE_H_

#include <string>

#include "engine/ranges/requests.h"

namespace einloom {

std::string RangesPage(const std::string& model_name, const RangesRequest& request,
                       const RangesResult& result);

}  // namespace einloom

#endif  // CLIENT_CLI_RANGES_PAGE_H_
