// The definitions of the domain com.microsoft, which od/domains/microsoft describes. Most are a few
// of ONNX's operators in a row, and call the definitions of those.
#ifndef ENGINE_OPS_MICROSOFT_MICROSOFT_H_
#define ENGINE_OPS_MICROSOFT_MICROSOFT_H_

#include <string>
#include <vector>

#include "engine/ops/definition.h"

namespace einloom::ops::microsoft {

const Definitions& AllDefinitions();

// The rest is for this folder, each of whose files adds one family.
void AddAttention(Definitions& all);
void AddFused(Definitions& all);
void AddNormalizations(Definitions& all);
void AddQuantized(Definitions& all);

// One of ONNX's operators. No rule runs, so the caller answers for the inputs and the types of the
// results, and gives every attribute that has a default.
Terms ApplyOnnx(const std::string& name, Terms inputs, graph::Attributes attributes,
                std::vector<TermType> results);
// The same for one whose result is like its input.
Term ApplyOnnx(const std::string& name, const Term& x, graph::Attributes attributes = {});

// These hold nothing, or change nothing, where an input is left out.
Term InputOf(const TypedNode& node, size_t input);
Term Plus(const Term& x, const Term& addend);

// In float32. The zero point may hold nothing.
Term Dequantized(const Term& x, const Term& scale, const Term& zero);

// The int32 product of bytes less their zero points, which may hold nothing.
Term IntegerProduct(const Term& a, const Term& a_zero, const Term& b, const Term& b_zero,
                    const Sizes& shape);

}  // namespace einloom::ops::microsoft

#endif  // ENGINE_OPS_MICROSOFT_MICROSOFT_H_
