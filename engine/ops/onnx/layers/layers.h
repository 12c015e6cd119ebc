// What the definitions of layers share. Each file of this folder adds one family of operators.
#ifndef ENGINE_OPS_ONNX_LAYERS_LAYERS_H_
#define ENGINE_OPS_ONNX_LAYERS_LAYERS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/ops/definition.h"

namespace einloom::ops::layers {

void AddLayers(Definitions& all);  // All of those below.
void AddAttention(Definitions& all);
void AddConvolutions(Definitions& all);
void AddGridSample(Definitions& all);
void AddLosses(Definitions& all);
void AddNormalizations(Definitions& all);
void AddPools(Definitions& all);
void AddProducts(Definitions& all);
void AddQuantized(Definitions& all);
void AddRecurrent(Definitions& all);
void AddResize(Definitions& all);
void AddRoiAlign(Definitions& all);
void AddSignal(Definitions& all);
void AddStateful(Definitions& all);
void AddSuppression(Definitions& all);

// `define` isn't called for a node whose results are all empty.
Definition& Add(Definitions& all, const std::string& name, Kind kind, Define define);

// With `count` new axes of size 1, the first of which is `axis`.
Term InsertAxes(const Term& x, int axis, int count = 1);
// A vector as an array of `rank` axes, of which all but `axis` have size 1.
Term Along(const Term& vector, int axis, int rank);
Term Reverse(const Term& x, int axis);
// Cut short or filled with zeros, at the end.
Term WithLength(const Term& x, int axis, Size length);
Term Mean(const Term& x, const Axes& axes);

// Tables are plain vectors, which no budget counts. Returns the number of entries, or throws Error
// (kResourceExhausted) if there are too many.
int64_t TableSize(const Shape& shape, std::string_view what);

// As numpy.matmul.
Term MatMul(const Term& a, const Term& b, std::optional<DType> result_type = std::nullopt);
// By the attributes of Conv, without a bias.
Term Convolve(const TypedNode& node, const Term& x, const Term& weights,
              std::optional<DType> result_type = std::nullopt, const Term& padding = {});
Term LogSoftmax(const Term& x, const Axes& axes);

}  // namespace einloom::ops::layers

#endif  // ENGINE_OPS_ONNX_LAYERS_LAYERS_H_
