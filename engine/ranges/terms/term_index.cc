#include "engine/ranges/terms/term_index.h"

#include <type_traits>

#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges {
namespace {

using ops::Primitive;
using Kind = Primitive::Kind;

template <typename T>
  requires std::is_trivially_copyable_v<T>
void Append(std::string& key, T item) {
  key.append(reinterpret_cast<const char*>(&item), sizeof item);
}

void Append(std::string& key, const std::vector<int64_t>& items) {
  Append(key, items.size());
  for (const int64_t item : items) Append(key, item);
}

void Append(std::string& key, const Sizes& sizes) {
  Append(key, sizes.Examples());
  if (!sizes.IsFixed()) key += sizes.ToString();
  key += ';';
}

// The example is the greatest size of anything but a view.
bool Varies(const Primitive& primitive, size_t axis) {
  return primitive.shape[axis].example() > 1 &&
         (primitive.kind != Kind::kConstant || primitive.tensor.strides[axis] != 0);
}

Sight Whole(const Primitive& primitive) {
  const size_t rank = primitive.shape.size();
  Sight sight{&primitive, ops::AxisMap(rank), Sizes(rank)};
  for (size_t axis = 0; axis < rank; ++axis) {
    if (Varies(primitive, axis)) sight.axes[axis] = {static_cast<int>(axis), 1};
  }
  return sight;
}

bool Holds(DType dtype, const Interval& literal) {
  return !literal.HasNumbers() || RoundNearest(literal.lo, dtype) == literal.lo;
}

}  // namespace

Sight Through(const ops::AxisMap& axes, const Sizes& origin, const Sight& inner) {
  Sight sight{inner.root, ops::AxisMap(axes.size()), inner.origin};
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    const ops::AxisStep& to = inner.axes[axis];
    if (to.axis >= 0) sight.origin[to.axis] += origin[axis] * to.step;
  }
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].axis < 0) continue;
    const ops::AxisStep& to = inner.axes[axes[axis].axis];
    if (to.axis >= 0) sight.axes[axis] = {to.axis, to.step * axes[axis].step};
  }
  return sight;
}

bool IsLiteral(const Primitive& primitive) {
  if (primitive.kind != Kind::kConstant || ElementCount(primitive.shape) == 0) return false;
  for (size_t axis = 0; axis < primitive.shape.size(); ++axis) {
    if (Varies(primitive, axis)) return false;
  }
  return true;
}

// NOLINTBEGIN(misc-no-recursion): views of views are merged, and Fits counts its depth.
void TermIndex::Add(const ops::Term& term) {
  const Primitive& primitive = term.primitive();
  Entry entry{term, Whole(primitive)};
  if (primitive.kind == Kind::kMap) entry.code = ranges::CodeOf(primitive);
  if (const std::string key = KeyOf(primitive, entry.code); !key.empty())
    entry.sight = by_key_.try_emplace(key, entry.sight).first->second;
  if (primitive.kind == Kind::kMap) {
    const Operation* last = &entry.code.operations[entry.code.result];
    const bool cast =
        last->Is(Op::kCast) && KindOf(last->dtype) == DTypeKind::kFloat && last->reader == 0;
    if (cast) last = &entry.code.operations[last->operands[0]];
    if (last->kind == Operation::Kind::kInput) {
      const ops::Term& input = primitive.inputs[last->operands[0]];
      if (!cast || Fits(input, primitive.dtype, 0)) entry.sight = SightOf(input);
    }
  }
  entries_[&primitive] = std::move(entry);
}

void TermIndex::Identify(const ops::Term& term, const ops::Term& equal) {
  Sight sight = SightOf(equal);
  entries_.at(&term.primitive()).sight = std::move(sight);
}

Sight TermIndex::SightOf(const ops::Term& term) {
  const Primitive& primitive = term.primitive();
  if (primitive.kind == Kind::kView)
    return Through(primitive.axes, primitive.origins[0], SightOf(primitive.inputs[0]));
  if (!entries_.contains(&primitive)) Add(term);
  return entries_.at(&primitive).sight;
}

// Equal for primitives that give equal results. Empty for the kinds that are not compared.
std::string TermIndex::KeyOf(const Primitive& primitive, const MapCode& code) {
  const Kind kind = primitive.kind;
  if (kind != Kind::kConstant && kind != Kind::kMap && kind != Kind::kReduce &&
      kind != Kind::kReshape)
    return {};
  std::string key;
  Append(key, kind);
  Append(key, primitive.dtype);
  Append(key, primitive.reduction);
  Append(key, primitive.shape);
  if (IsLiteral(primitive)) {
    key.append(static_cast<const char*>(primitive.tensor.data), ElementSize(primitive.dtype));
  } else if (kind == Kind::kConstant) {
    Append(key, reinterpret_cast<uintptr_t>(primitive.tensor.data));
    Append(key, primitive.tensor.strides);
  }
  for (const ops::Term& input : primitive.inputs) {
    const Sight sight = SightOf(input);
    Append(key, sight.root->serial);
    Append(key, input.shape());
    Append(key, sight.origin);
    for (const ops::AxisStep& to : sight.axes) Append(key, Sizes{to.axis, to.step});
  }
  Append(key, code.result);
  for (const Operation& operation : code.operations) {
    const Interval& literal = operation.literal;
    // Such a literal stands for a value that isn't known exactly.
    if (literal.lo < literal.hi) return {};
    Append(key, operation.kind);
    Append(key, operation.op);
    Append(key, operation.dtype);
    Append(key, operation.operands);
    Append(key, literal.Least());
    Append(key, literal.Greatest());
    const Leeway& leeway = operation.leeway;
    Append(key, std::array{leeway.relative, leeway.absolute, leeway.least, leeway.most});
    Append(key, std::array{leeway.keeps_zero, operation.wraps});
    Append(key, operation.reader);
  }
  return key;
}

// Whether all its elements are sure to be values of a float type.
bool TermIndex::Fits(const ops::Term& term, DType dtype, int depth) {
  constexpr int kMostDepth = 4;
  const Primitive& root = *SightOf(term).root;
  if (root.dtype == dtype) return true;
  if (KindOf(root.dtype) != DTypeKind::kFloat || depth == kMostDepth) return false;
  if (IsLiteral(root)) return Holds(dtype, Hull(Abstract(root.tensor, 1)));
  const auto only_chooses = [&](const Operation& operation) {
    if (operation.kind == Operation::Kind::kLiteral) return Holds(dtype, operation.literal);
    return operation.kind == Operation::Kind::kInput || operation.Is(Op::kMax) ||
           operation.Is(Op::kMin) || operation.Is(Op::kNeg) || operation.Is(Op::kAbs);
  };
  const bool chooses =
      root.kind == Kind::kMap
          ? std::ranges::all_of(CodeOf(root).operations, only_chooses)
          : root.kind == Kind::kReduce &&
                (root.reduction == ops::Reduction::kMax || root.reduction == ops::Reduction::kMin);
  return chooses && std::ranges::all_of(root.inputs, [&](const ops::Term& input) {
           return Fits(input, dtype, depth + 1);
         });
}
// NOLINTEND(misc-no-recursion)

}  // namespace einloom::ranges
