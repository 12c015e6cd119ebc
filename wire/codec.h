// Structs to and from their messages. Each pair has one function, Carry, that lists its fields, and
// a Codec takes that list in either direction. Decoding throws Error for a message that no struct
// stands for, and leaves it to the engine to judge whether the struct makes sense.
#ifndef WIRE_CODEC_H_
#define WIRE_CODEC_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/refuse.h"
#include "einloom/v1/tensor.pb.h"
#include "engine/core/memory_budget.h"
#include "engine/core/tensor.h"

namespace einloom::wire {

// Decides how a tensor travels.
using SendTensor = std::function<v1::Tensor(const Tensor&)>;
// The same for the results of a call, which share one limit on what comes inline. Encode calls
// it last, so that no refusal leaves handles that nobody was told of.
using SendTensors = std::function<std::vector<v1::Tensor>(std::span<const Tensor>)>;
using ReceiveTensor = std::function<Tensor(const v1::Tensor&)>;
// Gives the tensor behind a handle.
using FindTensor = std::function<Tensor(const std::string&)>;

// Returns `text`, or throws if it is not valid UTF-8. Protobuf would send it, and the daemon's
// parser would then drop the call without a reason.
const std::string& CheckUtf8(const std::string& text, std::string_view what);

struct Codec {
  bool encodes = false;
  // One of these serves the tensors. With none, an encoder lists them in `results`.
  const SendTensor* send = nullptr;
  const ReceiveTensor* receive = nullptr;
  const FindTensor* find = nullptr;
  MemoryBudget* budget = nullptr;
  std::vector<Tensor> results;
  std::vector<v1::Tensor*> places;  // Of `results`.

  // Where it is, for errors.
  std::string_view field;
  size_t index = 0;    // In the innermost list.
  std::string tensor;  // What the next tensor is called.
};

// Declares the Carry of a pair, and has Encode and Decode find the one from the other.
#define EINLOOM_MESSAGE(Struct, Message)                       \
  Message MessageFor(const Codec& codec, const Struct& ours);  \
  Struct StructFor(const Codec& codec, const Message& theirs); \
  void Carry(Codec& codec, std::type_identity_t<Struct>& ours, \
             std::type_identity_t<Message>& theirs)

// Within a Carry, pairs a member with a field of `theirs`, which errors call `what`. The lambdas
// are the field's accessors, each callable only if the field has it.
#define EINLOOM_FIELD_AS(member, name, what)                                           \
  CarryField(                                                                          \
      codec, member, theirs, what, [](auto& m) -> decltype(auto) { return m.name(); }, \
      [](auto& m, auto v) -> decltype(m.set_##name(v)) { m.set_##name(v); },           \
      [](auto& m) -> decltype(m.mutable_##name()) { return m.mutable_##name(); },      \
      [](auto& m) -> decltype(m.has_##name()) { return m.has_##name(); })
#define EINLOOM_FIELD(member, name) EINLOOM_FIELD_AS(member, name, #name)
#define EINLOOM_SAME(name) EINLOOM_FIELD(ours.name, name)

template <typename Ours, typename Theirs>
  requires std::is_arithmetic_v<Ours>
void Carry(Codec& codec, Ours& ours, Theirs& theirs) {
  if (codec.encodes) theirs = static_cast<Theirs>(ours);
  if (!codec.encodes) ours = static_cast<Ours>(theirs);
}

void Carry(Codec& codec, std::string& ours, std::string& theirs);
void Carry(Codec& codec, DType& ours, v1::DType& theirs);  // Unspecified leaves the default.
void Carry(Codec& codec, std::optional<DType>& ours, v1::DType& theirs);
void Carry(Codec& codec, Tensor& ours, v1::Tensor& theirs);

void NamingTheTensor(const Codec& codec, const auto& work) try {
  work();
} catch (const Error& error) {
  throw Error(error.code(), fmt::format("{}: {}", codec.tensor, error.what()));
}

// A value of ours that has two rows is sent as the first.
template <typename Ours, typename Theirs, size_t kRows>
void CarryEnum(Codec& codec, const std::array<std::pair<Ours, Theirs>, kRows>& table, Ours& ours,
               Theirs& theirs) {
  for (auto [our_value, their_value] : table) {
    if (codec.encodes ? our_value != ours : their_value != theirs) continue;
    if (codec.encodes) theirs = their_value;
    if (!codec.encodes) ours = our_value;
    return;
  }
  Refuse("unknown value {} of {}", codec.encodes ? static_cast<int>(ours) : theirs, codec.field);
}

template <typename Ours, typename Theirs>
void Carry(Codec& codec, std::vector<Ours>& ours, google::protobuf::RepeatedField<Theirs>& theirs) {
  if (codec.encodes) theirs.Add(ours.begin(), ours.end());
  if (!codec.encodes) ours.assign(theirs.begin(), theirs.end());
}

// It grows by one at a time, so that a bad item is refused before the rest take any memory.
template <typename Ours, typename Theirs>
void Carry(Codec& codec, std::vector<Ours>& ours,
           google::protobuf::RepeatedPtrField<Theirs>& theirs) {
  const std::string_view field = codec.field;
  for (int i = 0; i < (codec.encodes ? std::ssize(ours) : theirs.size()); ++i) {
    codec.field = field;
    codec.index = i;
    Carry(codec, codec.encodes ? ours[i] : ours.emplace_back(),
          codec.encodes ? *theirs.Add() : theirs[i]);
  }
}

template <typename Ours, typename Order, typename Theirs>
void Carry(Codec& codec, std::map<std::string, Ours, Order>& ours,
           google::protobuf::Map<std::string, Theirs>& theirs) {
  if (codec.encodes) {
    for (auto& [key, value] : ours) Carry(codec, value, theirs[CheckUtf8(key, "the name")]);
    return;
  }
  const std::string_view field = codec.field;
  for (auto& [key, value] : theirs) {
    codec.tensor = fmt::format("the {} {:?}", field, key);
    Carry(codec, ours[key], value);
  }
}

// What is absent on one side stays absent, or at its default, on the other. But a message that we
// can't do without is read as an empty one.
template <typename Ours, typename Message, typename Get, typename Set, typename Mutable,
          typename Has>
void CarryField(Codec& codec, Ours& ours, Message& message, std::string_view what, Get get, Set set,
                Mutable get_mutable, Has has) {
  using Theirs = std::remove_cvref_t<decltype(get(message))>;
  constexpr bool kMayLack = std::is_invocable_v<Has, Message&>;
  codec.field = what;
  if constexpr (kMayLack && requires { ours.has_value(); }) {
    if (!codec.encodes && has(message)) ours.emplace();
    if (ours) CarryField(codec, *ours, message, what, get, set, get_mutable, has);
  } else if constexpr (std::is_class_v<Theirs>) {
    Carry(codec, ours, codec.encodes ? *get_mutable(message) : const_cast<Theirs&>(get(message)));
  } else {
    if constexpr (kMayLack) {
      if (!codec.encodes && !has(message)) return;
    }
    Theirs theirs = get(message);
    Carry(codec, ours, theirs);
    if (codec.encodes) set(message, theirs);
  }
}

// Carry takes both sides by reference, but never changes the one that it reads.
template <typename Struct>
auto EncodeWith(Codec codec, const Struct& ours, const SendTensors* results = nullptr) {
  decltype(MessageFor(codec, ours)) theirs;
  codec.encodes = true;
  Carry(codec, const_cast<Struct&>(ours), theirs);
  if (results == nullptr) return theirs;
  std::vector<v1::Tensor> sent = (*results)(codec.results);
  for (size_t i = 0; i < sent.size(); ++i) *codec.places[i] = std::move(sent[i]);
  return theirs;
}

template <typename Message>
auto DecodeWith(Codec codec, const Message& theirs) {
  decltype(StructFor(codec, theirs)) ours;
  Carry(codec, ours, const_cast<Message&>(theirs));
  return ours;
}

auto Encode(const auto& ours, const SendTensor& send = {}) {
  return EncodeWith({.send = &send}, ours);
}

auto Encode(const auto& ours, const SendTensors& send) { return EncodeWith({}, ours, &send); }

auto Decode(const auto& theirs, const ReceiveTensor& receive = {}) {
  return DecodeWith({.receive = &receive}, theirs);
}

// For a request, whose tensors are inline or have handles.
auto Decode(const auto& theirs, const FindTensor& find, MemoryBudget& budget) {
  return DecodeWith({.find = &find, .budget = &budget}, theirs);
}

}  // namespace einloom::wire

#endif  // WIRE_CODEC_H_
