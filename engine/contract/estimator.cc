#include "engine/contract/estimator.h"

#include <limits>

#include "base/call_scope.h"

namespace einloom {

double Estimator::Cycles(const Operation& product, const Shape& extents, int threads) {
  if (!KeepsSum(product, extents, threads)) return std::numeric_limits<double>::infinity();
  const Product shape = ProductOf(product, extents);
  const auto [entry, is_new] = known_.try_emplace(KeyOf(shape, threads));
  if (is_new) {
    CurrentContext().ThrowIfStopped();
    --searches_left_;
    Target target = target_;
    target.threads = threads;
    entry->second = RoughCycles(shape, target);
  }
  return entry->second;
}

double LeastCycles(const Operation& operation, const Shape& extents, const Target& target) {
  const DType dtype = operation.dtype;
  double vectors = static_cast<double>(ElementSize(dtype) * (IsComplex(dtype) ? 2 : 1)) /
                   static_cast<double>(VectorBytes(target.isa));
  for (const Axis& axis : AxesOf(operation, extents)) vectors *= static_cast<double>(axis.extent);
  double bytes = 0;
  for (const View& view : operation.views) bytes += view.Bytes(extents);
  return (vectors / kMultiplyAddsPerCycle + bytes / kBytesReadPerCycle) / target.threads;
}

}  // namespace einloom
