// A tensor as a few lines for a person: its shape and type, then its values as rows of the last
// axis. Of a large tensor only the corners are shown.
#ifndef CLIENT_CLI_SUMMARY_H_
#define CLIENT_CLI_SUMMARY_H_

#include <string>

#include "engine/core/tensor.h"

namespace einloom {

std::string Summarize(const Tensor& tensor);

}  // namespace einloom

#endif  // CLIENT_CLI_SUMMARY_H_
