// The parts of AddTensorOperators, one for each file of this folder, and what they share.
#ifndef ENGINE_OPS_ONNX_TENSOR_TENSOR_OPERATORS_H_
#define ENGINE_OPS_ONNX_TENSOR_TENSOR_OPERATORS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/ops/definition.h"

namespace einloom::ops::tensor {

void AddTensorOperators(Definitions& all);  // All of those below.
void AddCutting(Definitions& all);
void AddElementwise(Definitions& all);
void AddGathers(Definitions& all);
void AddRandom(Definitions& all);
void AddReductions(Definitions& all);
void AddScans(Definitions& all);
void AddScatters(Definitions& all);
void AddSelections(Definitions& all);
void AddSequences(Definitions& all);
void AddShapes(Definitions& all);
void AddSources(Definitions& all);

// For an operator with one result.
Define Single(Term (*define)(const TypedNode&));

// A list that is an attribute in early versions and an input in later ones. Empty if it is absent.
Sizes ListOf(const TypedNode& node, std::string_view attribute, size_t input);

// An attribute that early versions lack.
bool Flag(const TypedNode& node, std::string_view name, bool fallback = false);

// Three axes: all those before `axis`, itself, and all those after it.
Term Around(const Term& x, int axis);

Term RunningSums(const Term& x, int axis);

// The indices as int64. Using them is an error unless all are from 0 up to `count`.
Term CheckedIndices(const Term& indices, Size count);

// As numpy.take_along_axis: `indices` has the rank of x, and broadcasts with its other axes.
Term TakeAlong(const Term& x, int axis, const Term& indices);

}  // namespace einloom::ops::tensor

#endif  // ENGINE_OPS_ONNX_TENSOR_TENSOR_OPERATORS_H_
