// The forms of attention, and the rotation that gives queries and keys their positions. Heads are
// laid out as [batch, head, position, element], and scores as [batch, head, query, key].
#include <cmath>
#include <limits>

#include "engine/ops/microsoft/microsoft.h"
#include "engine/ops/onnx/layers/layers.h"

namespace einloom::ops::microsoft {
namespace {

using layers::InsertAxes;

struct Heads {
  Term queries;
  Term keys;
  Term values;
};

Term SplitHeads(const Term& x, Size heads) {
  return Permute(Reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), {0, 2, 1, 3});
}

// With the heads that share keys on an axis of their own.
Term Grouped(const Term& x, Size groups) {
  return Reshape(x, {x.size(0), groups, x.size(1) / groups, x.size(2), x.size(3)});
}

Term Scores(const TypedNode& node, const Heads& heads) {
  const auto& [queries, keys, values] = heads;
  double scale = node.Float("scale");
  if (scale == 0) scale = 1 / std::sqrt(static_cast<double>(queries.size(3)));
  const Term products = Contract({Grouped(queries, keys.size(1)), keys},
                                 {{0, 1, 2, 3, 5}, {0, 1, 4, 5}}, {0, 1, 2, 3, 4});
  return Reshape(products, {queries.size(0), queries.size(1), queries.size(2), keys.size(2)}) *
         Full(queries.dtype(), {}, scale);
}

// The node's first result.
Term Attend(const TypedNode& node, const Term& scores, const Term& values) {
  const Term shares = ApplyOnnx("Softmax", scores, {{"axis", int64_t{-1}}});
  const Term y = Contract({Grouped(shares, values.size(1)), values},
                          {{0, 1, 2, 3, 4}, {0, 1, 4, 5}}, {0, 1, 2, 3, 5});
  return Reshape(Permute(y, {0, 3, 1, 2, 4}), node.shape());
}

Term Less(const Term& a, const Term& b) {
  return Map([](const Scalar& x, const Scalar& y) { return x < y; }, a, b);
}

// A finite score, so that a query that sees no key gives no NaN.
Term Hide(const Term& hidden, const Term& scores) {
  return Where(hidden, Full(scores.dtype(), {}, std::numeric_limits<float>::lowest()), scores);
}

// Whether each key counts, lined up with the scores.
Term Unmasked(const Term& mask, const Term& scores) {
  if (mask.rank() > 1)
    return InsertAxes(Map([](const Scalar& v) { return v > 0; }, mask), 1, 4 - mask.rank());
  const Size batch = scores.size(0);
  const auto bound = [&](Size first) { return InsertAxes(Slice(mask, 0, first, batch), 1, 3); };
  const Term key = Positions(4, 3, scores.size(3));
  if (mask.size(0) == batch) return Less(key, bound(0));
  return Map(
      [](const Scalar& k, const Scalar& start, const Scalar& end) { return k >= start && k < end; },
      key, bound(batch), bound(0));
}

// The keys and values include those of the past. The mask and the bias may hold nothing.
Term MaskedAttention(const TypedNode& node, const Heads& heads, const Term& mask,
                     const Term& bias) {
  Term scores = Plus(Scores(node, heads), bias);
  if (mask) {
    scores = scores + Where(Unmasked(mask, scores), Full(scores.dtype(), {}, 0),
                            Full(scores.dtype(), {}, node.Float("mask_filter_value")));
  }
  if (node.Int("unidirectional") != 0) {
    const Term query = Positions(2, 0, scores.size(2)) + SizeTerm(scores.size(3) - scores.size(2));
    scores = Hide(Less(query, Positions(2, 1, scores.size(3))), scores);
  }
  return Attend(node, scores, heads.values);
}

// `projected` has the queries, the keys and the values side by side.
Terms SelfAttention(const TypedNode& node, const Term& projected, const Term& mask,
                    const Term& past, const Term& bias) {
  const Size value_width = node.shape()[2];
  const Size width = (projected.size(2) - value_width) / 2;
  const auto part = [&](Size first, Size count) {
    return SplitHeads(Slice(projected, 2, first, count), node.Int("num_heads"));
  };
  Heads heads = {part(0, width), part(width, width), part(2 * width, value_width)};
  if (past) {
    heads.keys = Concat({Pick(past, 0, 0), heads.keys}, 2);
    heads.values = Concat({Pick(past, 0, 1), heads.values}, 2);
  }
  Terms results = {MaskedAttention(node, heads, mask, bias)};
  if (node.results.size() > 1)
    results.push_back(Concat({InsertAxes(heads.keys, 0), InsertAxes(heads.values, 0)}, 0));
  return results;
}

Terms Attention(const TypedNode& node) {
  return SelfAttention(node, Plus(layers::MatMul(node[0], node[1]), InputOf(node, 2)),
                       InputOf(node, 3), InputOf(node, 4), InputOf(node, 5));
}

Terms QAttention(const TypedNode& node) {
  const Term sums = IntegerProduct(node[0], InputOf(node, 6), node[1], InputOf(node, 7),
                                   {node[0].size(0), node[0].size(1), node[1].size(1)});
  const Term scale = Reshape(node[3], {}) * Reshape(node[4], {node[4].count()});
  return SelfAttention(node, Cast(sums, DType::kFloat32) * scale + node[2], InputOf(node, 5),
                       InputOf(node, 8), {});
}

Terms MultiHeadAttention(const TypedNode& node) {
  constexpr size_t kPastKeys = 6;
  const auto part = [&](int input) {
    Term x = node[input];
    if (x.rank() == 3) {
      if (node.Has(3)) x = x + Slice(node[3], 0, input * node[0].size(2), x.size(2));
      x = SplitHeads(x, node.Int("num_heads"));
    }
    return input > 0 && node.Has(kPastKeys) ? Concat({node[kPastKeys + input - 1], x}, 2) : x;
  };
  const Heads heads = {part(0), part(1), part(2)};
  return {MaskedAttention(node, heads, InputOf(node, 4), InputOf(node, 5)), heads.keys,
          heads.values};
}

// `positions` broadcasts to [batch, position], and the node has the sines after the cosines.
Term Rotated(const TypedNode& node, const Term& x, const Term& positions, size_t cosines,
             int64_t interleaved) {
  const int64_t rotated = 2 * node[cosines].size(1);
  return ApplyOnnx(
      "RotaryEmbedding",
      {x, node[cosines], node[cosines + 1], Broadcast(positions, {x.size(0), x.size(2)})},
      {{"interleaved", interleaved}, {"rotary_embedding_dim", rotated}},
      {{x.dtype(), x.shape()}})[0];
}

Terms RotaryEmbedding(const TypedNode& node) {
  const Term& x = node[0];
  const Term positions =
      node[1].rank() == 2 ? node[1] : Positions(2, 1, x.size(-2)) + Reshape(node[1], {});
  const int64_t interleaved = node.Int("interleaved");
  if (x.rank() == 4) return {Rotated(node, x, positions, 2, interleaved)};
  Size heads = node.Int("num_heads");
  if (heads == 0) heads = x.size(2) / (2 * node[2].size(1));
  const Term y = Rotated(node, SplitHeads(x, heads), positions, 2, interleaved);
  return {Reshape(Permute(y, {0, 2, 1, 3}), x.shape())};
}

// A cache of `room` positions: each sequence's first `starts` of the past, the new ones, and zeros.
Term Cached(const Term& past, const Term& fresh, const Term& starts, Size room) {
  const Size before = past ? past.size(2) : Size(0);
  Terms parts = {fresh, Full(fresh.dtype(), {fresh.size(0), fresh.size(1), 1, fresh.size(3)}, 0)};
  if (past) parts.insert(parts.begin(), past);
  const auto source = [](const Scalar& place, const Scalar& start, const Scalar& old,
                         const Scalar& count) {
    // The look-up refuses a length that the past doesn't have.
    const Scalar row = Select(place < start, place, old + Min(place - start, count));
    return Select(start < 0 || start > old, INT64_MAX, row);
  };
  const Term rows =
      Map(source, Positions(4, 2, room), starts, SizeTerm(before), SizeTerm(fresh.size(2)));
  return Gather(InsertAxes(Permute(Concat(parts, 2), {2, 0, 1, 3}), 3), {rows});
}

Heads GroupedHeads(const TypedNode& node) {
  const int64_t heads = node.Int("num_heads");
  const int64_t shared = node.Int("kv_num_heads");
  if (node.Has(1))
    return {SplitHeads(node[0], heads), SplitHeads(node[1], shared), SplitHeads(node[2], shared)};
  const Term all = SplitHeads(node[0], heads + 2 * shared);
  return {Slice(all, 1, 0, heads), Slice(all, 1, heads, shared),
          Slice(all, 1, heads + shared, shared)};
}

constexpr size_t kTotalLength = 6;

Terms GroupQueryAttention(const TypedNode& node) {
  constexpr size_t kCosines = 7;
  Heads heads = GroupedHeads(node);
  const Size batch = node[0].size(0);
  const Size length = node[0].size(1);
  const Size total = node[kTotalLength].Elements().at(0);
  const Size room = node.Has(3) && node[3].size(2) > total ? node[3].size(2) : total;
  const Term lasts = Reshape(Cast(node[5], DType::kInt64), {batch, 1, 1, 1});
  // A first prompt starts at 0 in every sequence, and the short ones are padded at their ends.
  const auto start = [](const Scalar& last, const Scalar& count, const Scalar& all) {
    return Select(count == all, 0, last + 1 - count);
  };
  const Term starts = Map(start, lasts, SizeTerm(length), SizeTerm(total));
  const Term query = starts + Positions(4, 2, length);
  if (node.Int("do_rotary") != 0) {
    for (Term* x : {&heads.queries, &heads.keys})
      *x = Rotated(node, *x, Reshape(query, {batch, length}), kCosines,
                   node.Int("rotary_interleaved"));
  }
  heads.keys = Cached(InputOf(node, 3), heads.keys, starts, room);
  heads.values = Cached(InputOf(node, 4), heads.values, starts, room);

  Term scores = Scores(node, heads);
  if (const double cap = node.Float("softcap"); cap > 0)
    scores = Map([cap](const Scalar& v) { return Tanh(v / cap) * cap; }, scores);
  const auto is_hidden = [window = node.Int("local_window_size")](
                             const Scalar& key, const Scalar& own, const Scalar& last) -> Scalar {
    const Scalar later = key > Min(own, last);
    return window > 0 ? later || own - key >= window : later;
  };
  scores = Hide(Map(is_hidden, Positions(4, 3, room), query, lasts), scores);
  return {Attend(node, scores, heads.values), heads.keys, heads.values};
}

}  // namespace

void AddAttention(Definitions& all) {
  layers::Add(all, "Attention", Kind::kComposition, Attention);
  layers::Add(all, "QAttention", Kind::kComposition, QAttention);
  layers::Add(all, "MultiHeadAttention", Kind::kComposition, MultiHeadAttention);
  layers::Add(all, "GroupQueryAttention", Kind::kComposition, GroupQueryAttention).known = {
      kTotalLength};
  layers::Add(all, "RotaryEmbedding", Kind::kComposition, RotaryEmbedding);
}

}  // namespace einloom::ops::microsoft
