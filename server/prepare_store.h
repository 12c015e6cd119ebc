// What a daemon does with its store before it listens.
#ifndef SERVER_PREPARE_STORE_H_
#define SERVER_PREPARE_STORE_H_

#include <string>

namespace einloom {

class Engine;

// Opens the store, and imports the exports in `domains_folder` unless that is empty. Throws Error:
// kUnavailable for the store, and kInvalidArgument for an export, since a replica that served
// without one would disagree with the others.
void PrepareStore(Engine& engine, const std::string& domains_folder);

}  // namespace einloom

#endif  // SERVER_PREPARE_STORE_H_
