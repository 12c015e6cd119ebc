// Goes through the statements and expressions of a validated domain's functions. Calls of helpers
// are inlined. A body on whole arrays overrides what arrays take part in.
#ifndef ENGINE_OPS_BODY_WALKER_H_
#define ENGINE_OPS_BODY_WALKER_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/body/sequences.h"
#include "od/spec_fwd.h"

namespace einloom::ops::body {

class Walker {
 public:
  Walker(Stage& stage, const v1::DomainSpec& domain) : stage_(stage), domain_(domain) {}
  virtual ~Walker() = default;

  const v1::FunctionSpec& Find(const std::string& name);

  // `arguments` has the parameters and then the keywords.
  Object Call(const v1::FunctionSpec& function, std::vector<Object> arguments);

 protected:
  struct Frame {
    const v1::FunctionSpec* function = nullptr;
    std::map<std::string, Cell*> variables;
    int64_t born = 0;
    Cell* flow = nullptr;
    Cell* result = nullptr;
  };

  // Bounds the depth of the C++ stack.
  class Nesting {
   public:
    explicit Nesting(Walker& walker);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  template <typename Statements>
  Exits Run(Frame& frame, const Statements& statements, int first = 0);
  Exits Run(Frame& frame, const v1::Statement& statement);
  Exits RunFor(Frame& frame, const v1::Statement& statement);
  Exits RunWhile(Frame& frame, const v1::Statement& statement);
  Exits Jump(const Frame& frame, Flow flow, Exits exits);
  virtual void Assert(Frame& frame, const v1::Statement& statement);
  virtual void Assign(Frame& frame, const v1::Expression& target, const Object& object);
  virtual void Update(Frame& frame, const v1::Statement& statement);
  Cell* Variable(Frame& frame, const std::string& name);

  virtual Object Evaluate(Frame& frame, const v1::Expression& expression);
  std::vector<Object> EvaluateFrom(Frame& frame, const v1::Expression& expression, int first);
  Num Condition(Frame& frame, const v1::Expression& expression);
  Object Constant(const v1::Constant& constant);
  virtual Object Operate(const std::string& op, const Object& a, const Object& b);
  Object Noted(const void* site, Object result);
  Object Logical(Frame& frame, const v1::Expression& expression);
  Object Chain(Frame& frame, const v1::Expression& expression, int link, const Object& left);
  virtual Num Relate(const std::string& op, const Object& a, const Object& b);
  Stream Items(Frame& frame, const v1::Expression& expression);
  void Filter(Frame& frame, const v1::Expression& comprehension, int condition,
              const Visitor& visit);

  Stage& stage_;
  const v1::DomainSpec& domain_;
  std::map<std::string, const v1::FunctionSpec*> functions_;
  int depth_ = 0;
};

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_WALKER_H_
