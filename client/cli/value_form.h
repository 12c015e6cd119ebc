// What the grammar says of an option's value besides how to parse it: how a job spells it in JSON,
// and whether it names a file.
#ifndef CLIENT_CLI_VALUE_FORM_H_
#define CLIENT_CLI_VALUE_FORM_H_

#include <cstdint>

namespace einloom {

enum class ValueForm : uint8_t {
  kSwitch,  // An option that takes no value.
  kText,
  kScalar,  // A number, or a string.
  kFactor,  // The same, but null is refused, since it may be how a writer spells NaN.
  kCounts,
  kRange,
  kShapes,
  kPath,
  kLabels,
  kType,  // An argument of `infer`, or "@FILE".
  // Files that the command reads.
  kFile,      // It may be FILE:MEMBER.
  kArgument,  // The same, or one that is left out.
  kModel,     // With its external data.
  // Files that it writes.
  kOutput,
  kModelOutput,  // With any external data.
  // NAME=VALUE.
  kNamedRange,  // Or a single number.
  kNamedShape,
  kNamedArray,
  kNamedJson,  // Or "@FILE".
};

struct ValueSyntax {
  ValueForm form = ValueForm::kScalar;
  bool repeats = false;
  bool is_positional = false;
};

}  // namespace einloom

#endif  // CLIENT_CLI_VALUE_FORM_H_
