// Attention, and the rotation that gives its queries and keys their positions.
#include <cmath>

#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::layers {
namespace {

// As [batch, head, position, element]. `attribute` counts the heads of an input that joins them.
Term SplitHeads(const TypedNode& node, const Term& x, std::string_view attribute) {
  if (x.rank() == 4) return x;
  const int64_t heads = node.Int(attribute);
  return Permute(Reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), {0, 2, 1, 3});
}

Term JoinHeads(const TypedNode& node, const Term& y) {
  return node[0].rank() == 4 ? y : Reshape(Permute(y, {0, 2, 1, 3}), node.shape());
}

// The keys or the values, after those of the past.
Term Present(const TypedNode& node, size_t input, size_t past) {
  const Term x = SplitHeads(node, node[input], "kv_num_heads");
  return node.Has(past) ? Concat({node[past], x}, 2) : x;
}

// [batch, head, ...] as [batch, head of the keys, head among those that share it, ...].
Term ByKeyHead(const Term& x, int64_t heads) {
  return Reshape(x, {x.size(0), heads, x.size(1) / heads, x.size(2), x.size(3)});
}

// From opset 24 on, the keys past the end of a short mask are hidden.
Term WithGivenMask(const TypedNode& node, const Term& scores, const Term& never) {
  const bool chooses = node[3].dtype() == DType::kBool;
  Term mask = chooses ? node[3] : Cast(node[3], scores.dtype());
  if (node.version >= 24 && mask.rank() > 0 && mask.size(-1) != scores.size(3)) {
    Sizes after(mask.rank(), 0);
    after.back() = scores.size(3) - mask.size(-1);
    mask = Pad(mask, Sizes(mask.rank(), 0), after, chooses ? Full(DType::kBool, {}, 0) : never);
  }
  return chooses ? Where(mask, scores, never) : scores + mask;
}

Term Masked(const TypedNode& node, Term scores) {
  const Term never = Full(scores.dtype(), {}, -HUGE_VAL);
  if (node.Has(3)) scores = WithGivenMask(node, scores, never);
  const Term keys = Positions(2, 1, scores.size(3));
  // The queries come after the past, or are the last of the keys that an item really has.
  Term first = SizeTerm(node.Has(4) ? node[4].size(2) : Size(0));
  if (node.Has(6)) {
    const Term real = Along(node[6], 0, 4);
    scores = Where(Map([](const Scalar& key, const Scalar& end) { return key < end; }, keys, real),
                   scores, never);
    first = real - SizeTerm(scores.size(2));
  }
  const auto limit = [&](std::string_view name) {
    return node.HasAttribute(name) ? node.Int(name) : -1;
  };
  const int64_t back = limit("left_window_size");
  const int64_t ahead = node.Int("is_causal") != 0 ? 0 : limit("right_window_size");
  if (back < 0 && ahead < 0) return scores;
  const auto is_seen = [=](const Scalar& query, const Scalar& key) {
    if (back < 0) return key - query <= ahead;
    if (ahead < 0) return query - key <= back;
    return key - query <= ahead && query - key <= back;
  };
  return Where(Map(is_seen, Positions(2, 0, scores.size(2)) + first, keys), scores, never);
}

// Softmax, except that a query that may see no key gets zeros.
Term Shares(const Term& scores) {
  const Term top = Map([](const Scalar& v) { return Select(v == -HUGE_VAL, 0, v); },
                       Reduce(Reduction::kMax, scores, {3}));
  const Term weights =
      Map([](const Scalar& v, const Scalar& t) { return Exp(v - t); }, scores, top);
  // Any other sum has a term of 1.
  return weights /
         Map([](const Scalar& sum) { return Max(sum, 1); }, Reduce(Reduction::kSum, weights, {3}));
}

Terms Attention(const TypedNode& node) {
  constexpr int64_t kDouble = 11;  // ONNX's number for the only precision above float32.
  const Term queries = SplitHeads(node, node[0], "q_num_heads");
  const Term keys = Present(node, 1, 4);
  const Term values = Present(node, 2, 5);
  const DType dtype = queries.dtype();
  const double scale = node.HasAttribute("scale")
                           ? node.Float("scale")
                           : 1 / std::sqrt(static_cast<double>(queries.size(3)));
  Sizes shape = {queries.size(0), queries.size(1), queries.size(2), keys.size(2)};

  const Term products = Contract({ByKeyHead(queries, keys.size(1)), keys},
                                 {{0, 1, 2, 3, 5}, {0, 1, 4, 5}}, {0, 1, 2, 3, 4});
  const Term scores = Reshape(products, shape) * Full(dtype, {}, scale);
  const double cap = node.Float("softcap");
  const Term capped =
      cap > 0 ? Map([cap](const Scalar& v) { return Tanh(v / cap) * cap; }, scores) : scores;
  const Term masked = Masked(node, capped);
  const bool wide =
      node.HasAttribute("softmax_precision") && node.Int("softmax_precision") == kDouble;
  const Term shares = wide ? Cast(Shares(Cast(masked, DType::kFloat64)), dtype) : Shares(masked);
  const Term y = Contract({ByKeyHead(shares, keys.size(1)), Cast(values, dtype)},
                          {{0, 1, 2, 3, 4}, {0, 1, 4, 5}}, {0, 1, 2, 3, 5});
  shape[3] = values.size(3);
  const Terms stages = {scores, capped, masked, shares};
  return {JoinHeads(node, Reshape(y, shape)), keys, values,
          stages.at(node.Int("qk_matmul_output_mode"))};
}

Terms RotaryEmbedding(const TypedNode& node) {
  const Term x = SplitHeads(node, node[0], "num_heads");
  const int64_t half = node[1].size(-1);
  const auto table = [&](size_t input) {
    return InsertAxes(node.Has(3) ? Take(node[input], 0, node[3]) : node[input], 1);
  };
  const Term cosines = table(1);
  const Term sines = table(2);
  const bool interleaved = node.Int("interleaved") != 0;
  const int64_t step = interleaved ? 2 : 1;
  const Term real = Slice(x, 3, 0, half, step);
  const Term imaginary = Slice(x, 3, interleaved ? 1 : half, half, step);
  Terms parts = {cosines * real - sines * imaginary, sines * real + cosines * imaginary};
  if (interleaved) {
    const Term pairs = Concat({InsertAxes(parts[0], 4), InsertAxes(parts[1], 4)}, 4);
    parts = {Reshape(pairs, {x.size(0), x.size(1), x.size(2), 2 * half})};
  }
  if (2 * half < x.size(3)) parts.push_back(Slice(x, 3, 2 * half, x.size(3) - 2 * half));
  return {JoinHeads(node, Concat(parts, 3))};
}

}  // namespace

void AddAttention(Definitions& all) {
  Add(all, "Attention", Kind::kComposition, Attention);
  Add(all, "RotaryEmbedding", Kind::kComposition, RotaryEmbedding);
}

}  // namespace einloom::ops::layers
