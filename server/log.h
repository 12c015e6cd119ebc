// The daemon's log: one line an event on standard error, with the time and the level. Thread-safe.
#ifndef SERVER_LOG_H_
#define SERVER_LOG_H_

#include <cstdint>
#include <string_view>

namespace einloom {

enum class LogLevel : uint8_t { kInfo, kWarning, kError };

// `event` is our own text. `message` may hold users', so it is quoted and escaped: it can neither
// forge a line nor drive a terminal.
void Log(LogLevel level, std::string_view event, std::string_view message = {});

}  // namespace einloom

#endif  // SERVER_LOG_H_
