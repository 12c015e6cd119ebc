// How this folder refuses its input. It builds without the engine, so it can't throw Error. The
// fault is always the user's: callers report it as bad input.
#ifndef OD_REFUSAL_H_
#define OD_REFUSAL_H_

#include <stdexcept>
#include <string>
#include <vector>

namespace einloom::od {

// Each is one line that starts with its place, such as "nn.py:12: operator CONV: ...".
using Faults = std::vector<std::string>;

// what() has one line for each fault.
class Refusal : public std::runtime_error {
 public:
  explicit Refusal(const std::string& fault) : std::runtime_error(fault) {}
};

// Throws Refusal unless `faults` is empty.
inline void RefuseIfAny(const Faults& faults) {
  if (faults.empty()) return;
  std::string text;
  for (const std::string& fault : faults) text += (text.empty() ? "" : "\n") + fault;
  throw Refusal(text);
}

}  // namespace einloom::od

#endif  // OD_REFUSAL_H_
