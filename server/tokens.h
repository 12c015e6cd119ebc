// Checks the bearer token of a call.
#ifndef SERVER_TOKENS_H_
#define SERVER_TOKENS_H_

#include <span>
#include <string>
#include <string_view>

namespace einloom {

// `authorization` is the value of that header. The time taken tells nothing of the tokens.
bool HasToken(std::string_view authorization, std::span<const std::string> tokens);

}  // namespace einloom

#endif  // SERVER_TOKENS_H_
