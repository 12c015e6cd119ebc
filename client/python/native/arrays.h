// NumPy's arrays as tensors, and tensors as arrays, both without a copy. It needs only Python's
// buffer protocol, so the module works with every version of NumPy.
#ifndef CLIENT_PYTHON_NATIVE_ARRAYS_H_
#define CLIENT_PYTHON_NATIVE_ARRAYS_H_

#include <optional>
#include <vector>

#include "client/python/native/objects.h"
#include "engine/core/tensor.h"

namespace einloom::python {

// Called once, on import.
void PrepareArrays();

bool IsPlainArray(PyObject* object);

// Keeps arrays alive, and their sizes fixed, while the engine uses them.
class Loans {
 public:
  explicit Loans(size_t count) { buffers_.reserve(count); }
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans();

  // Empty if the engine can't read the array where it lies, or doesn't have its type.
  std::optional<Tensor> TryBorrow(PyObject* array, bool writable = false);

  // Takes an array, or for bfloat16, which buffers lack, a tuple that holds one of uint16.
  Tensor Borrow(PyObject* operand, bool writable = false);

 private:
  std::vector<Py_buffer> buffers_;
};

// The tensor must be row-major, and have an owner. With `scalars`, one of no axes becomes a number.
Object ToArray(Tensor tensor, bool scalars);

// An object with the buffer protocol, for bytes that `owner` keeps alive.
Object ToBuffer(std::string_view bytes, std::shared_ptr<void> owner, bool writable);

}  // namespace einloom::python

#endif  // CLIENT_PYTHON_NATIVE_ARRAYS_H_
