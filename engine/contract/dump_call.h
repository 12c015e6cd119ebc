// A prepared contraction as text for people. Its form may change.
#ifndef ENGINE_CONTRACT_DUMP_CALL_H_
#define ENGINE_CONTRACT_DUMP_CALL_H_

#include <string>

#include "engine/contract/prepared_call.h"

namespace einloom {

std::string DumpCall(const PreparedCall& call, DumpStage stage);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_DUMP_CALL_H_
