// The daemon's log: one line an event on standard error, with the time and the level. Logging never
// waits for a reader: when one falls too far behind, lines are dropped and counted. Thread-safe.
#ifndef SERVER_LOG_H_
#define SERVER_LOG_H_

#include <cstdint>
#include <string_view>

namespace einloom {

struct CallRecord;

enum class LogLevel : uint8_t { kInfo, kWarning, kError };

// `event` is our own text. `message` may hold users', so it is quoted and escaped: it can neither
// forge a line nor drive a terminal.
void Log(LogLevel level, std::string_view event, std::string_view message = {});

void LogCall(const CallRecord& call);

// Any peer can make gRPC log. Left alone, it would write lines of its own form, and wait for a
// stalled reader.
void CaptureGrpcLog();

// Waits until the lines so far have been written, but for no more than a second.
void FlushLog();

int64_t DroppedLogLines();

}  // namespace einloom

#endif  // SERVER_LOG_H_
