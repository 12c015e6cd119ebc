// A rule or a helper in the form that the interpreter runs and the generator prints: variables are
// slots, operators are primitives, and the order of evaluation and the cost in steps are explicit.
// Neither of the two decides anything of the meaning, which is why they agree.
#ifndef OD_CPP_FUNCTION_H_
#define OD_CPP_FUNCTION_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "od/cpp/primitives.h"
#include "od/cpp/runtime/control.h"
#include "od/spec_fwd.h"

namespace einloom::od {

struct Function;

struct Expr {
  // Each comment lists the `operands`, which are evaluated in order unless it says otherwise.
  enum class Kind : uint8_t {
    kConstant,         // None.
    kVariable,         // None.
    kCheckedVariable,  // None. It may not have been assigned.
    kAssign,           // The value for `slot`, which it also gives.
    kSequence,         // Any number. It gives the last.
    kApply,            // Those of `primitive`.
    kCall,             // Those of `callee`.
    kAnd,              // The rest are as the functions of runtime/control.h.
    kOr,
    kChoose,
    kCollect,  // The list, the filter and the element. Each item goes to `slot`.
  };

  Kind kind = Kind::kConstant;
  std::vector<Expr> operands = {};
  size_t slot = 0;
  rules::Value constant = rules::kNone;
  const Primitive* primitive = nullptr;
  const Function* callee = nullptr;
  rules::Effects effects = rules::Effects::kNothing;  // Of the operands that may be skipped.
  int64_t steps = 1;                                  // For each item of a kCollect.
};

struct Stmt {
  enum class Kind : uint8_t {
    kEvaluate,  // Any number of operands.
    kIf,        // The condition.
    kFor,       // The list, and then whatever unpacks each item from `slot`.
    kWhile,     // The condition.
    kBreak,
    kContinue,
    kReturn,            // The value.
    kAssert,            // The condition and the message.
    kAssertComparison,  // The same, where only a comparison can make the condition false.
  };

  Kind kind = Kind::kEvaluate;
  rules::Site site;
  std::vector<Expr> operands;
  size_t slot = 0;
  std::vector<Stmt> body;
  std::vector<Stmt> else_body;
};

// What calling a function may do that its caller can see.
struct Footprint {
  rules::Effects effects = rules::Effects::kNothing;
  rules::ResultSet retyped = 0;

  bool operator==(const Footprint&) const = default;
};

struct Function {
  std::string_view name;
  std::string_view file;
  size_t num_parameters = 0;
  // One for each slot: the parameters, the other variables, and then those of comprehensions among
  // temporaries, which have no names.
  std::vector<std::string_view> names;
  std::vector<Stmt> body;
  Footprint footprint;
  std::deque<std::string> texts;  // What the views above don't borrow from the DomainSpec.
};

// The functions of a validated domain, which must outlive it. Not thread-safe, but a function
// never changes once Get has returned it.
class Functions {
 public:
  explicit Functions(const v1::DomainSpec& domain);

  // Prepares the function and all that it may call. Throws std::out_of_range if there is none.
  const Function& Get(std::string_view name);

  const std::map<std::string_view, Function>& prepared() const { return prepared_; }

 private:
  std::map<std::string_view, const v1::FunctionSpec*> specs_;
  std::map<std::string_view, Function> prepared_;
};

}  // namespace einloom::od

#endif  // OD_CPP_FUNCTION_H_
