// Lists and arrays of a body: their items, elements, views and methods.
#ifndef ENGINE_OPS_BODY_CONTAINERS_H_
#define ENGINE_OPS_BODY_CONTAINERS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/ops/body/stage.h"

namespace einloom::ops::body {

// Such as "a list", for errors.
std::string Describe(const Object& object);

// These refuse an object of another kind. An array with no axes counts as a number.
Num AsNumber(Stage& stage, const Object& object);
Num AsReal(Stage& stage, const Object& object);
DType AsElementType(const Stage& stage, const Object& object);
Num AsInteger(Stage& stage, const Object& object);  // A Python int.
int64_t AsKnownInteger(Stage& stage, const Object& object, std::string_view what);

Num TruthOf(Stage& stage, const Object& object);
Num Equal(Stage& stage, const Object& a, const Object& b, int depth = 0);

std::vector<Object> ItemsOf(Stage& stage, const List& list);

// A negative index counts from the end. One list of indices stands for its items.
Object GetItem(Stage& stage, const Object& container, std::span<const Object> indices);
void SetItem(Stage& stage, const Object& container, std::span<const Object> indices,
             const Object& item);
// The bounds are the start, the stop and the step.
Object SliceOf(Stage& stage, const Object& container, std::span<const Object> bounds);

Object FieldOf(Stage& stage, const Object& object, std::string_view name);
Num SizeOf(Stage& stage, const Array& array, size_t axis);
Object Reshape(Stage& stage, const Array& array, std::span<const Object> sizes);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_CONTAINERS_H_
