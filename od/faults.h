// What is wrong with a description or a master file. All of it is reported at once.
#ifndef OD_FAULTS_H_
#define OD_FAULTS_H_

#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "base/refuse.h"

namespace einloom::od {

// Each is one line that starts with its place, such as "nn.py:12: operator CONV: ...".
using Faults = std::vector<std::string>;

// Throws Error (kInvalidArgument), with one line for each fault, unless there is none.
inline void RefuseIfAny(const Faults& faults) {
  if (!faults.empty()) Refuse("{}", fmt::join(faults, "\n"));
}

}  // namespace einloom::od

#endif  // OD_FAULTS_H_
