#include "client/python/native/quick_call.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <utility>

namespace einloom::python {
namespace {

// In the order that a result has its labels, if they are not given.
constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

// Whether the einsum of one operand can't be a view. A parse would cost as much as a small sum, so
// this only glances at the ASCII labels, and may miss one.
bool PlainlySums(std::string_view text) {
  const size_t arrow = text.find("->");
  const std::string_view input = text.substr(0, arrow);
  return std::ranges::any_of(input, [&](char label) {
    if (label < '0' || label > 'z') return false;
    return arrow == std::string_view::npos ? input.find(label) != input.rfind(label)
                                           : text.find(label, arrow) == std::string_view::npos;
  });
}

bool ReadInteger(PyObject* object, int64_t& value) {
  int overflow = 0;
  if (!PyLong_CheckExact(object)) return false;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0;
}

// For a list or a tuple, and otherwise -1.
Py_ssize_t LengthOf(PyObject* items) {
  return PyList_CheckExact(items)    ? PyList_Size(items)
         : PyTuple_CheckExact(items) ? PyTuple_Size(items)
                                     : -1;
}

PyObject* ItemOf(PyObject* items, Py_ssize_t index) {
  return PyList_CheckExact(items) ? PyList_GetItem(items, index) : PyTuple_GetItem(items, index);
}

bool ReadIntegers(PyObject* items, std::vector<int64_t>& values) {
  const Py_ssize_t length = LengthOf(items);
  if (length < 0) return false;
  values.resize(length);
  for (Py_ssize_t i = 0; i < length; ++i) {
    if (!ReadInteger(ItemOf(items, i), values[i])) return false;
  }
  return true;
}

bool ReadLabels(PyObject* items, std::vector<int64_t>& labels) {
  return ReadIntegers(items, labels) &&
         std::ranges::all_of(labels, [](int64_t label) { return label >= 0; });
}

// One axis or several.
bool ReadAxes(PyObject* items, std::vector<int64_t>& axes) {
  return PyLong_CheckExact(items) ? ReadInteger(items, axes.emplace_back())
                                  : ReadIntegers(items, axes);
}

}  // namespace

bool QuickCall::AddOperand(PyObject* operand) {
  std::optional<Tensor> tensor = IsPlainArray(operand) ? loans_.TryBorrow(operand) : std::nullopt;
  if (!tensor) return false;
  request_.operands.push_back({*std::move(tensor)});
  return true;
}

bool QuickCall::AddOut() {
  if (out_ == Py_None) return true;
  if (IsPlainArray(out_)) request_.out = loans_.TryBorrow(out_, true);
  return request_.out && std::ranges::all_of(request_.operands, [&](const Operand& operand) {
           return operand.tensor.dtype == request_.out->dtype;
         });
}

bool QuickCall::ReadEinsum(PyObject* arguments) {
  const Py_ssize_t count = PyTuple_Size(arguments);
  const auto argument = [&](Py_ssize_t i) { return PyTuple_GetItem(arguments, i); };
  if (count < 2) return false;
  request_.operands.reserve(count - 1);
  if (PyUnicode_CheckExact(argument(0))) {
    const std::string_view text = TextOf(argument(0));
    if (count == 2 && out_ == Py_None && !PlainlySums(text)) return false;
    request_.subscripts = std::string(text);
    for (Py_ssize_t i = 1; i < count; ++i) {
      if (!AddOperand(argument(i))) return false;
    }
    return AddOut();
  }
  auto& labels = request_.subscripts.emplace<IntegerSubscripts>();
  labels.inputs.resize(count / 2);
  for (Py_ssize_t i = 0; i < count / 2; ++i) {
    if (!ReadLabels(argument(2 * i + 1), labels.inputs[i]) || !AddOperand(argument(2 * i)))
      return false;
  }
  if (count % 2 == 1 && !ReadLabels(argument(count - 1), labels.output.emplace())) return false;
  return count >= 4 && AddOut();  // One operand may give a view.
}

bool QuickCall::ReadTensordot(PyObject* a, PyObject* b, PyObject* axes) {
  request_.operands.reserve(2);
  if (!AddOperand(a) || !AddOperand(b)) return false;
  const Shape& left = request_.operands[0].tensor.shape;
  const Shape& right = request_.operands[1].tensor.shape;
  if (left.size() + right.size() > kLetters.size()) return false;
  std::array<std::vector<int64_t>, 2> summed;
  if (int64_t count = 0; ReadInteger(axes, count)) {
    if (count < 0 || count > std::ssize(left)) return false;
    for (int64_t i = 0; i < count; ++i) {
      summed[0].push_back(i - count);
      summed[1].push_back(i);
    }
  } else if (LengthOf(axes) != 2 || !ReadAxes(ItemOf(axes, 0), summed[0]) ||
             !ReadAxes(ItemOf(axes, 1), summed[1]) || summed[0].size() != summed[1].size()) {
    return false;
  }
  const std::string_view first = kLetters.substr(0, left.size());
  std::string second(kLetters.substr(left.size(), right.size()));
  for (size_t i = 0; i < summed[0].size(); ++i) {
    const auto in_left =
        static_cast<size_t>(summed[0][i] + (summed[0][i] < 0 ? std::ssize(left) : 0));
    const auto in_right =
        static_cast<size_t>(summed[1][i] + (summed[1][i] < 0 ? std::ssize(right) : 0));
    if (in_left >= left.size() || in_right >= right.size() || left[in_left] != right[in_right] ||
        first.find(second[in_right]) != std::string_view::npos ||
        second.find(first[in_left]) != std::string::npos)
      return false;
    second[in_right] = first[in_left];
  }
  request_.subscripts = std::string(first) + ',' + second;
  return true;
}

bool QuickCall::ReadPlanned(const PlannedCall& planned, PyObject* operands) {
  const Py_ssize_t count = PyTuple_Size(operands);
  if (count != std::ssize(planned.shapes)) return false;
  request_ = planned.request;
  request_.result_dtype = planned.dtype;
  request_.operands.reserve(planned.places.size());
  for (const int64_t place : planned.places) {
    const bool is_given = place < count;
    if (!AddOperand(is_given ? PyTuple_GetItem(operands, place)
                             : PyTuple_GetItem(planned.held.get(), place - count)))
      return false;
    const Tensor& tensor = request_.operands.back().tensor;
    if (is_given && (tensor.dtype != planned.dtype || tensor.shape != planned.shapes[place]))
      return false;
  }
  return AddOut();
}

bool QuickCall::ReadOperands(ContractRequest recipe, PyObject* operands) {
  const Py_ssize_t count = LengthOf(operands);
  if (count < 1) return false;
  request_ = std::move(recipe);
  request_.operands.reserve(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (!AddOperand(ItemOf(operands, i))) return false;
  }
  return true;
}

bool QuickCall::ReadGradients(PyObject* wrt, PyObject* cotangent, bool needs_value,
                              const PlannedCall* planned) {
  std::vector<int> places(planned ? planned->shapes.size() : request_.operands.size());
  std::iota(places.begin(), places.end(), 0);
  for (int i = 0; planned && i < std::ssize(planned->places); ++i) {
    if (planned->places[i] < std::ssize(places)) places[planned->places[i]] = i;
  }
  GradientRequest& gradients = request_.gradients.emplace();
  gradients.needs_value = needs_value;
  if (wrt == Py_None) {
    gradients.wrt = std::move(places);
  } else {
    std::vector<int64_t> positions;
    if (!ReadLabels(wrt, positions)) return false;
    for (const int64_t position : positions) {
      if (position >= std::ssize(places) || places[position] < 0) return false;
      gradients.wrt.push_back(std::exchange(places[position], -1));
    }
  }
  if (cotangent == Py_None) return true;
  if (IsPlainArray(cotangent)) gradients.cotangent = loans_.TryBorrow(cotangent);
  return gradients.cotangent.has_value();
}

}  // namespace einloom::python
