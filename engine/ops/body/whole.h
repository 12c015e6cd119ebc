// What only a body on whole arrays has, such as an array that is computed or a size that is open.
// engine/ops/arrays makes these, and the rest of the subset knows them by this interface.
#ifndef ENGINE_OPS_BODY_WHOLE_H_
#define ENGINE_OPS_BODY_WHOLE_H_

#include <memory>
#include <string>

#include "engine/ops/body/objects.h"

namespace einloom::ops::body {

class Whole {
 public:
  virtual ~Whole() = default;

  virtual std::string Describe() const = 0;
  // These throw Error unless the answer follows from shapes and attributes.
  virtual Num Number() const = 0;
  virtual Num Equals(const Object& other) const = 0;
  virtual Sequence Items() const = 0;
};

// Null if it is something else.
inline const Whole* WholeOf(const Object& object) {
  const auto* whole = std::get_if<std::shared_ptr<const Whole>>(&object);
  return whole != nullptr ? whole->get() : nullptr;
}

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_WHOLE_H_
