#include "engine/ranges/walk/values.h"

namespace einloom::ranges {

using registry::TensorType;

Value ValueMaker::Of(const ops::Term& term) const {
  std::vector<graph::Dim> dims;
  for (const Size& size : term.shape()) dims.push_back(terms_.sizes().DimOf(size));
  Value value{term, {term.dtype(), std::move(dims)}};
  if (!term.IsConstant())
    value.hulls = {terms_.Hull(term, kAllRuns), terms_.Hull(term, kUnspoiltRuns)};
  return value;
}

Value ValueMaker::Within(TensorType type, const Hulls& hulls) const {
  if (!type.dtype || !type.dims || !type.type_name.empty()) return {{}, std::move(type), hulls};
  Sizes shape;
  for (const graph::Dim& dim : *type.dims) {
    const std::optional<Size> size = terms_.sizes().SizeOf(dim);
    if (!size) return {{}, std::move(type), hulls};
    shape.push_back(*size);
  }
  return Of(terms_.Given(Uniform(*type.dtype, shape.Examples(), hulls[kAllRuns]),
                         Uniform(*type.dtype, shape.Examples(), hulls[kUnspoiltRuns]), shape));
}

Value ValueMaker::Unknown(TensorType type) const {
  const Interval anything = Anything(type.dtype.value_or(DType::kFloat64));
  return Within(std::move(type), {anything, anything});
}

Value ValueMaker::Either(const Value& a, const Value& b) const {
  if (a.term && b.term && &a.term.primitive() == &b.term.primitive()) return a;
  Value either;
  if (a.term && b.term && a.term.dtype() == b.term.dtype() &&
      Same(a.term.shape(), b.term.shape())) {
    const auto join = [&](Runs runs) {
      return Join(terms_.Blocks(a.term, runs), terms_.Blocks(b.term, runs), max_blocks_);
    };
    either = Of(terms_.Given(join(kAllRuns), join(kUnspoiltRuns), a.term.shape()));
  } else {
    const Hulls first = HullsOf(a);
    const Hulls second = HullsOf(b);
    either =
        Within(CommonType(a.type, b.type), {Join(first[0], second[0]), Join(first[1], second[1])});
  }
  either.record = a.record;
  either.saturated = a.saturated || b.saturated;
  either.blind = a.blind || b.blind;
  return either;
}

Hulls ValueMaker::HullsOf(const Value& value) const {
  if (value.term && terms_.IsTightened(value.term))
    return {terms_.Hull(value.term, kAllRuns), terms_.Hull(value.term, kUnspoiltRuns)};
  if (value.hulls) return *value.hulls;
  const Interval hull = terms_.Hull(value.term, kAllRuns);
  return {hull, hull};
}

TensorType CommonType(const TensorType& a, const TensorType& b) {
  TensorType common;
  if (a.dtype == b.dtype) common.dtype = a.dtype;
  if (!a.dims || !b.dims || a.dims->size() != b.dims->size()) return common;
  common.dims = a.dims;
  for (size_t axis = 0; axis < a.dims->size(); ++axis) {
    if ((*a.dims)[axis] != (*b.dims)[axis]) (*common.dims)[axis] = {};
  }
  return common;
}

}  // namespace einloom::ranges
