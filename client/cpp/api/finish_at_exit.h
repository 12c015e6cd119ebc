// An engine compiles in the background between calls. A program may exit with one alive, as when
// its Client is a global, and that work must end before the statics that it uses are destroyed.
#ifndef CLIENT_CPP_API_FINISH_AT_EXIT_H_
#define CLIENT_CPP_API_FINISH_AT_EXIT_H_

#include <memory>

#include "engine/api/engine.h"

namespace einloom {

// Ends the engine's background work if it is still alive when the main thread exits. Thread-safe.
void FinishAtExit(const std::shared_ptr<Engine>& engine);

}  // namespace einloom

#endif  // CLIENT_CPP_API_FINISH_AT_EXIT_H_
