#include "client/python/native/arrays.h"

#include <array>
#include <bit>
#include <new>

#include "base/refuse.h"

namespace einloom::python {
namespace {

struct Buffer {
  PyObject_HEAD std::string_view bytes;
  std::shared_ptr<void> owner;
  bool writable;
};

// These live as long as the process, and the GIL guards them.
PyObject* ndarray = nullptr;
PyTypeObject* buffer_type = nullptr;
std::array<PyObject*, kAllDTypes.size()> dtypes = {};

int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
  const Buffer& buffer = *reinterpret_cast<Buffer*>(self);
  return PyBuffer_FillInfo(view, self, const_cast<char*>(buffer.bytes.data()),
                           std::ssize(buffer.bytes), buffer.writable ? 0 : 1, flags);
}

void DeleteBuffer(PyObject* self) {
  std::destroy_at(&reinterpret_cast<Buffer*>(self)->owner);
  PyObject_Free(self);
  Py_DecRef(reinterpret_cast<PyObject*>(buffer_type));
}

Object Attribute(const char* module, const char* name) {
  return Own(PyObject_GetAttrString(Own(PyImport_ImportModule(module)).get(), name));
}

PyObject* NumpyType(DType dtype) {
  PyObject*& found = dtypes[static_cast<size_t>(dtype)];
  if (found != nullptr) return found;
  const Object name =
      dtype == DType::kBFloat16 ? Attribute("ml_dtypes", "bfloat16") : Text(DTypeName(dtype));
  found = Own(PyObject_CallFunctionObjArgs(Attribute("numpy", "dtype").get(), name.get(), nullptr))
              .release();
  return found;
}

std::optional<DType> TypeOf(std::string_view format, int64_t bytes) {
  static_assert(std::endian::native == std::endian::little);
  if (format.starts_with('=') || format.starts_with('<')) format.remove_prefix(1);
  if (format == "Zf") return DType::kComplex64;
  if (format == "Zd") return DType::kComplex128;
  if (format.size() != 1) return std::nullopt;
  if (format == "f") return DType::kFloat32;
  if (format == "d") return DType::kFloat64;
  if (format == "e") return DType::kFloat16;
  if (format == "?") return DType::kBool;
  const size_t letter = std::string_view("bhilqBHILQ").find(format[0]);
  if (letter == std::string_view::npos) return std::nullopt;
  for (const DType dtype : kAllDTypes) {
    if (KindOf(dtype) == DTypeKind::kInteger && ElementSize(dtype) == bytes &&
        IsSignedInteger(dtype) == (letter < 5))
      return dtype;
  }
  return std::nullopt;
}

}  // namespace

void PrepareArrays() {
  ndarray = Attribute("numpy", "ndarray").release();
  std::array slots = {PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)},
                      PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(DeleteBuffer)},
                      PyType_Slot{}};
  PyType_Spec spec{"einloom._native.Buffer", sizeof(Buffer), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  buffer_type = reinterpret_cast<PyTypeObject*>(Own(PyType_FromSpec(&spec)).release());
}

bool IsPlainArray(PyObject* object) {
  return reinterpret_cast<PyObject*>(Py_TYPE(object)) == ndarray;
}

Loans::~Loans() {
  for (Py_buffer& buffer : buffers_) PyBuffer_Release(&buffer);
}

std::optional<Tensor> Loans::TryBorrow(PyObject* array, bool writable) {
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, writable ? PyBUF_RECORDS : PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  buffers_.push_back(view);
  const std::optional<DType> dtype = TypeOf(view.format, view.itemsize);
  // NumPy calls an empty array aligned wherever it is.
  if (view.len == 0) view.buf = nullptr;
  if (!dtype || reinterpret_cast<uintptr_t>(view.buf) % ElementSize(RealPartOf(*dtype)) != 0)
    return std::nullopt;
  Tensor tensor{*dtype, Shape(view.shape, view.shape + view.ndim),
                Strides(view.strides, view.strides + view.ndim), view.buf};
  for (int axis = 0; axis < view.ndim; ++axis) {
    if (view.strides[axis] % view.itemsize != 0 && view.shape[axis] > 1 && view.len > 0)
      return std::nullopt;
    tensor.strides[axis] /= view.itemsize;
  }
  return tensor;
}

Tensor Loans::Borrow(PyObject* operand, bool writable) {
  const bool is_bfloat16 = PyTuple_CheckExact(operand) && PyTuple_Size(operand) == 1;
  std::optional<Tensor> tensor =
      TryBorrow(is_bfloat16 ? PyTuple_GetItem(operand, 0) : operand, writable);
  if (!tensor) Refuse("the engine can't use this array in place");
  if (is_bfloat16 && tensor->dtype == DType::kUint16) tensor->dtype = DType::kBFloat16;
  return *std::move(tensor);
}

Object ToArray(Tensor tensor, bool scalars) {
  const auto size = static_cast<size_t>(ElementCount(tensor.shape) * ElementSize(tensor.dtype));
  const Object buffer =
      ToBuffer({static_cast<const char*>(tensor.data), size}, std::move(tensor.owner), true);
  const Object shape = TupleOf(tensor.shape, Integer);
  Object array = Own(PyObject_CallFunctionObjArgs(ndarray, shape.get(), NumpyType(tensor.dtype),
                                                  buffer.get(), nullptr));
  if (scalars && tensor.shape.empty()) return Own(PyObject_GetItem(array.get(), shape.get()));
  return array;
}

Object ToBuffer(std::string_view bytes, std::shared_ptr<void> owner, bool writable) {
  Object object = Own(PyType_GenericAlloc(buffer_type, 0));
  Buffer& buffer = *reinterpret_cast<Buffer*>(object.get());
  buffer.bytes = bytes;
  std::construct_at(&buffer.owner, std::move(owner));
  buffer.writable = writable;
  return object;
}

}  // namespace einloom::python
