// Writes prepared rules and helpers as C++ functions over the run-time library, one statement for
// each of Python's.
#ifndef OD_CPP_WRITE_RULES_H_
#define OD_CPP_WRITE_RULES_H_

#include <map>
#include <string>
#include <string_view>

#include "od/cpp/function.h"

namespace einloom::od {

struct WrittenRules {
  std::string text;
  std::map<std::string_view, std::string> cpp_names;  // By the functions' names.
};

WrittenRules WriteRules(const Functions& functions);

}  // namespace einloom::od

#endif  // OD_CPP_WRITE_RULES_H_
