// Reads and writes a DomainSpec as protobuf's JSON, and reduces one to bytes that identify its
// content. Nothing here judges what a spec means: that is od/validate.h.
#ifndef OD_SPEC_IO_H_
#define OD_SPEC_IO_H_

#include <string>
#include <string_view>

#include "od/spec_fwd.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace einloom::od {

// Accepts a BOM and CRLF. Throws Error with every fault, each starting with `file_name` and then
// a line or a JSON path.
v1::DomainSpec SpecFromJson(std::string_view text, std::string_view file_name);

// Indented, with the field names of the .proto file, and ending in a newline.
std::string SpecToJson(const v1::DomainSpec& spec);

// The same two for a message that holds specs, and otherwise only fields of the types that they
// have.
void ReadJson(std::string_view text, std::string_view file_name,
              google::protobuf::Message& message);
// On one line, since indenting makes it four times as large.
std::string WriteJson(const google::protobuf::Message& message);

// Equal for two valid specs just if they have the same content. Places, line numbers, the source
// text of statements and unknown fields are not content; nor is spelling out a default.
std::string CanonicalBytes(const v1::DomainSpec& spec);

}  // namespace einloom::od

#endif  // OD_SPEC_IO_H_
