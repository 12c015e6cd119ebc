// Reads the JSON file of `einloom abstract`, in the forms that docs/reference/cli.md gives. It
// checks what is a matter of the file's form, and leaves it to the engine to judge whether the
// query makes sense.
#ifndef CLIENT_CLI_QUERY_FILE_H_
#define CLIENT_CLI_QUERY_FILE_H_

#include <string>

#include "engine/ranges/requests.h"

namespace einloom {

// Throws Error, naming the file and the place in it, such as inputs[0].lo[1].
AbstractRequest ReadQueryFile(const std::string& path);

}  // namespace einloom

#endif  // CLIENT_CLI_QUERY_FILE_H_
