// A recorded kernel, after the passes over its IR. It doesn't change, and copies share it.
#ifndef ENGINE_VALUE_PROGRAM_H_
#define ENGINE_VALUE_PROGRAM_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/value/datum.h"
#include "engine/value/memory_layout.h"

namespace einloom::value {

namespace ir {
struct Module;
}

// An array that a kernel takes or returns. A scalar is an array of rank 0.
struct Parameter {
  std::string name;
  DType dtype = DType::kFloat32;
  MemoryLayout layout;
};

class Program {
 public:
  explicit Program(std::shared_ptr<const ir::Module> module) : module_(std::move(module)) {}

  const std::string& name() const;
  const std::vector<Parameter>& parameters() const;
  const std::vector<Parameter>& results() const;

  // The checks that could not be proved needless.
  int64_t NumChecks() const;

  // The IR, for people. Its form may change.
  std::string ToString() const;

  const ir::Module& module() const { return *module_; }

 private:
  std::shared_ptr<const ir::Module> module_;
};

}  // namespace einloom::value

#endif  // ENGINE_VALUE_PROGRAM_H_
