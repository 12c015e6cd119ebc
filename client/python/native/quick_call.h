// Reads the usual calls without going through Python. A reader gives false for all else, mistakes
// included, so that NumPy's rules and the errors stay in one place.
#ifndef CLIENT_PYTHON_NATIVE_QUICK_CALL_H_
#define CLIENT_PYTHON_NATIVE_QUICK_CALL_H_

#include <vector>

#include "client/python/native/arrays.h"
#include "engine/contract/requests.h"

namespace einloom::python {

// What is left of a plan for each call, in one type.
struct PlannedCall {
  ContractRequest request;
  DType dtype;
  std::vector<Shape> shapes;  // Of the operands that a call brings.
  // For each of the request's operands, its place among those and then among `held`.
  std::vector<int64_t> places;
  Object held;  // A tuple.
};

class QuickCall {
 public:
  // `out` may be None.
  explicit QuickCall(PyObject* out) : out_(out) {}

  // Text and then operands, or operands and lists of labels in turn.
  bool ReadEinsum(PyObject* arguments);
  bool ReadTensordot(PyObject* a, PyObject* b, PyObject* axes);
  bool ReadPlanned(const PlannedCall& planned, PyObject* operands);
  // `recipe` has no tensors.
  bool ReadOperands(ContractRequest recipe, PyObject* operands);
  // After the operands. `wrt` and `cotangent` may be None. Positions count the operands that a call
  // of `planned` brings, if there is one.
  bool ReadGradients(PyObject* wrt, PyObject* cotangent, bool needs_value,
                     const PlannedCall* planned);

  void SetSemiring(Semiring semiring) { request_.semiring = semiring; }

  const ContractRequest& request() const { return request_; }

 private:
  bool AddOperand(PyObject* operand);
  bool AddOut();

  PyObject* out_;
  ContractRequest request_;
  Loans loans_{4};
};

}  // namespace einloom::python

#endif  // CLIENT_PYTHON_NATIVE_QUICK_CALL_H_
