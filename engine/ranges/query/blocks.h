// Between the tensors of a query, which are a user's, and the abstract tensors of this folder.
#ifndef ENGINE_RANGES_QUERY_BLOCKS_H_
#define ENGINE_RANGES_QUERY_BLOCKS_H_

#include <string>

#include "engine/ranges/abstract_tensor.h"
#include "engine/ranges/requests.h"

namespace einloom::ranges {

// With its ends rounded outward to its type. Throws Error, naming the input and the axis or the
// block that is wrong.
AbstractTensor ReadBlocks(const BlockTensor& given);

BlockTensor WriteBlocks(const std::string& name, const AbstractTensor& tensor);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_QUERY_BLOCKS_H_
