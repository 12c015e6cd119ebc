#include "wire/codec.h"

#include "base/text.h"
#include "wire/tensors.h"

namespace einloom::wire {

const std::string& CheckUtf8(const std::string& text, std::string_view what) {
  for (std::string_view rest = text; !rest.empty();) {
    if (!TakeCharacter(rest)) Refuse("{} {:?} is not valid UTF-8", what, text);
  }
  return text;
}

void Carry(Codec& codec, std::string& ours, std::string& theirs) {
  if (codec.encodes) theirs = CheckUtf8(ours, fmt::format("the {}", codec.field));
  if (!codec.encodes) ours = theirs;
}

void Carry(Codec& codec, DType& ours, v1::DType& theirs) {
  if (codec.encodes) theirs = EncodeDType(ours);
  if (!codec.encodes) ours = DecodeDType(theirs).value_or(ours);
}

void Carry(Codec& codec, std::optional<DType>& ours, v1::DType& theirs) {
  if (codec.encodes && ours) theirs = EncodeDType(*ours);
  if (!codec.encodes) ours = DecodeDType(theirs);
}

void Carry(Codec& codec, Tensor& ours, v1::Tensor& theirs) {
  if (codec.send != nullptr) {
    theirs = (*codec.send)(ours);
  } else if (codec.encodes) {
    codec.results.push_back(ours);
    codec.places.push_back(&theirs);
  } else if (codec.receive != nullptr) {
    ours = (*codec.receive)(theirs);
  } else {
    NamingTheTensor(codec, [&] {
      const bool is_inline = theirs.handle().empty();
      ours = is_inline ? DecodeInline(theirs, *codec.budget) : (*codec.find)(theirs.handle());
      if (!is_inline) CheckAgainstStored(theirs, ours);
    });
  }
}

}  // namespace einloom::wire
