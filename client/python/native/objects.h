// Python's objects as C++ values. The module keeps to the stable ABI of Python 3.11, so that one
// wheel serves every later version; no binding library supports that ABI before 3.12.
#ifndef CLIENT_PYTHON_NATIVE_OBJECTS_H_
#define CLIENT_PYTHON_NATIVE_OBJECTS_H_

#include <Python.h>

#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace einloom::python {

// Thrown when a Python exception has been set.
struct Raised {};

struct DropReference {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Object = std::unique_ptr<PyObject, DropReference>;

// Takes what a function of Python's API returns, which is null if that failed.
inline Object Own(PyObject* object) {
  if (object == nullptr) throw Raised();
  return Object(object);
}

inline Object Share(PyObject* object) { return Own(Py_XNewRef(object)); }

inline Object Integer(int64_t value) { return Own(PyLong_FromLongLong(value)); }

inline int64_t IntegerOf(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) throw Raised();
  return value;
}

// Bytes that are not UTF-8, as a model's names may be, are replaced.
inline Object Text(std::string_view text) {
  return Own(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

inline std::string_view TextOf(PyObject* object) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(object, &size);
  if (data == nullptr) throw Raised();
  return {data, static_cast<size_t>(size)};
}

inline Object Bytes(std::string_view bytes) {
  return Own(PyBytes_FromStringAndSize(bytes.data(), std::ssize(bytes)));
}

inline std::string_view BytesOf(PyObject* object) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(object, &data, &size) != 0) throw Raised();
  return {data, static_cast<size_t>(size)};
}

template <typename... Items>
Object Tuple(const Items&... items) {
  return Own(PyTuple_Pack(sizeof...(items), items.get()...));
}

template <typename Values, typename Convert>
Object TupleOf(const Values& values, const Convert& convert) {
  Object tuple = Own(PyTuple_New(std::ssize(values)));
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i)
    PyTuple_SetItem(tuple.get(), i, convert(values[i]).release());
  return tuple;
}

template <typename Visit>
void ForEach(PyObject* tuple, const Visit& visit) {
  const Py_ssize_t size = PyTuple_Size(tuple);
  if (size < 0) throw Raised();
  for (Py_ssize_t i = 0; i < size; ++i) visit(PyTuple_GetItem(tuple, i));
}

// Gives Python a value that it can only hand back. T::kName tells the kinds apart.
template <typename T>
Object Wrap(T value) {
  auto held = std::make_unique<T>(std::move(value));
  Object capsule = Own(PyCapsule_New(held.get(), T::kName, [](PyObject* ended) {
    delete static_cast<T*>(PyCapsule_GetPointer(ended, T::kName));
  }));
  std::ignore = held.release();
  return capsule;
}

template <typename T>
T& Unwrap(PyObject* capsule) {
  void* const value = PyCapsule_GetPointer(capsule, T::kName);
  if (value == nullptr) throw Raised();
  return *static_cast<T*>(value);
}

}  // namespace einloom::python

#endif  // CLIENT_PYTHON_NATIVE_OBJECTS_H_
