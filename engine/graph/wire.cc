#include "engine/graph/wire.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <optional>

#include "base/call_scope.h"
#include "base/error.h"
#include "base/refuse.h"
#include "engine/graph/check_limits.h"

namespace einloom::graph {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint64_t kRawDataField = 9;
constexpr uint64_t kMaxFieldNumber = (1 << 29) - 1;

// Generous sizes of what is parsed, protobuf's object and ours together.
constexpr int64_t kBytesForMessage = 768;
constexpr int64_t kBytesForString = 128;
constexpr int64_t kBytesForNumber = 32;
constexpr int64_t kCopiesOfText = 4;

struct Link {
  Message parent;
  uint64_t field;
  Message child;
};

// It must have every way that onnx.proto has to a tensor, or raw data would be taken for a token.
constexpr auto kLinks = [] {
  using enum Message;
  return std::to_array<Link>({
      {kModel, 7, kGraph},
      {kModel, 8, kLeaf},
      {kModel, 14, kLeaf},
      {kModel, 20, kTrainingInfo},
      {kModel, 25, kFunction},
      {kTrainingInfo, 1, kGraph},
      {kTrainingInfo, 2, kGraph},
      {kFunction, 7, kNode},
      {kFunction, 9, kLeaf},
      {kFunction, 11, kAttribute},
      {kFunction, 12, kValueInfo},
      {kGraph, 1, kNode},
      {kGraph, 5, kTensor},
      {kGraph, 11, kValueInfo},
      {kGraph, 12, kValueInfo},
      {kGraph, 13, kValueInfo},
      {kGraph, 15, kSparseTensor},
      {kNode, 5, kAttribute},
      {kAttribute, 5, kTensor},
      {kAttribute, 6, kGraph},
      {kAttribute, 10, kTensor},
      {kAttribute, 11, kGraph},
      {kAttribute, 22, kSparseTensor},
      {kAttribute, 23, kSparseTensor},
      {kSparseTensor, 1, kTensor},
      {kSparseTensor, 2, kTensor},
      {kTensor, 13, kLeaf},
      {kValueInfo, 2, kType},
      {kType, 1, kTensorType},
      {kTensorType, 2, kShape},
      {kShape, 1, kLeaf},
  });
}();

struct Field {
  uint64_t number = 0;
  uint64_t type = kVarint;
  std::string_view whole;
  std::string_view tag;
  std::string_view payload;  // Of a delimited field.
};

std::optional<Message> ChildOf(Message parent, const Field& field) {
  if (field.type != kDelimited) return std::nullopt;
  for (const Link& link : kLinks) {
    if (link.parent == parent && link.field == field.number) return link.child;
  }
  return std::nullopt;
}

[[noreturn]] void RefuseDamage() {
  Refuse("this is not an ONNX model, or it is damaged: its bytes are not a protobuf message");
}

class FieldReader {
 public:
  // Only a whole file can be cut short. Within it, a field that overruns its message is damage.
  explicit FieldReader(std::string_view message, bool is_file = false)
      : left_(message), size_(message.size()), is_file_(is_file) {}

  bool Next(Field& field) {
    if (left_.empty()) return false;
    const char* start = left_.data();
    const uint64_t tag = Varint();
    field = {tag >> 3U, tag & 7U, {}, {start, left_.data()}, {}};
    if (field.number == 0 || field.number > kMaxFieldNumber) RefuseDamage();
    if (field.type == kVarint) {
      Varint();
    } else if (field.type == kDelimited) {
      field.payload = Take(Varint());
    } else if (field.type == kFixed64 || field.type == kFixed32) {
      Take(field.type == kFixed64 ? 8 : 4);
    } else {
      RefuseDamage();
    }
    field.whole = {start, left_.data()};
    return true;
  }

 private:
  std::string_view Take(uint64_t count) {
    if (count > left_.size()) {
      if (!is_file_) RefuseDamage();
      Refuse("the ONNX model is truncated: it ends after {} bytes, at least {} short", size_,
             count - left_.size());
    }
    const std::string_view taken = left_.substr(0, count);
    left_.remove_prefix(count);
    return taken;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(Take(1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    RefuseDamage();
  }

  std::string_view left_;
  size_t size_;
  bool is_file_;
};

void AppendDelimited(std::string& out, std::string_view tag, std::string_view payload) {
  out += tag;
  uint64_t size = payload.size();
  for (; size >= 0x80; size >>= 7U) out += static_cast<char>(size | 0x80U);
  out += static_cast<char>(size);
  out += payload;
}

bool IsRawData(const Field& field) {
  return field.number == kRawDataField && field.type == kDelimited;
}

// Dimensions and integers, of which one byte may become eight.
bool IsPackedIntegers(Message kind, uint64_t number) {
  if (kind == Message::kAttribute) return number == 8;
  return kind == Message::kTensor && (number == 1 || number == 5 || number == 7 || number == 11);
}

int64_t Survey(FieldReader reader, Message kind, int depth, int64_t& nodes) {
  if (depth > kMaxMessageDepth) CheckNesting(kMaxNesting + 1);
  if (kind == Message::kNode) ++nodes;
  Poll();
  int64_t bytes = kBytesForMessage;
  for (Field field; reader.Next(field);) {
    if (const std::optional<Message> child = ChildOf(kind, field)) {
      bytes += Survey(FieldReader(field.payload), *child, depth + 1, nodes);
    } else if (field.type != kDelimited) {
      bytes += kBytesForNumber;
    } else if (IsPackedIntegers(kind, field.number)) {
      const auto is_last = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
      bytes += kBytesForNumber * (1 + std::ranges::count_if(field.payload, is_last));
    } else {
      const bool stays = kind == Message::kTensor && IsRawData(field);
      bytes += kBytesForString + (stays ? 0 : kCopiesOfText * std::ssize(field.payload));
    }
  }
  return bytes;
}

// Protobuf has no signature, so most other files would only be reported as damaged.
void RefuseOtherFormats(std::string_view file) {
  using std::string_view_literals::operator""sv;
  if (file.empty()) Refuse("this is not an ONNX model: the file is empty");
  if (file.starts_with("\xEF\xBB\xBF")) file.remove_prefix(3);
  if (file.starts_with("version https://git-lfs")) {
    Refuse("this is a Git LFS pointer, not an ONNX model; fetch the model with `git lfs pull`");
  }
  constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"PK\3\4", "a zip archive, such as a PyTorch checkpoint or an .npz file"},
      {"\x93NUMPY", "a NumPy array"},
      {"\x1F\x8B", "compressed with gzip"},
      {"\x89HDF", "an HDF5 file"},
      {"GGUF", "a GGUF model"},
  });
  for (const auto& [signature, what] : kSignatures) {
    if (file.starts_with(signature)) Refuse("this is not an ONNX model: it is {}", what);
  }
  const auto is_text = [](char c) {
    return static_cast<uint8_t>(c) >= ' ' || "\t\r\n"sv.find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(file.substr(0, 4096), is_text))
    Refuse("this is not an ONNX model: it is text, and only ONNX's binary form is read");
}

using Token = std::array<uint64_t, 2>;  // An offset and a size.

}  // namespace

ModelSize SurveyModel(std::string_view file) {
  // Writers put the IR version first, and no other format that we know starts with its tag.
  const bool starts_well = file.starts_with('\x08');
  if (!starts_well) RefuseOtherFormats(file);
  ModelSize size;
  size.parsed_bytes = Survey(FieldReader(file, starts_well), Message::kModel, 0, size.nodes);
  return size;
}

void VisitTensors(std::string_view message, Message kind, const TensorVisitor& visit) {
  Poll();
  if (kind == Message::kTensor) {
    visit(message);
    return;
  }
  FieldReader reader(message);
  for (Field field; reader.Next(field);) {
    const std::optional<Message> child = ChildOf(kind, field);
    if (child && *child <= Message::kTensor) VisitTensors(field.payload, *child, visit);
  }
}

std::string MapTensors(std::string_view message, Message kind, const TensorMapper& map) {
  Poll();
  if (kind == Message::kTensor) return map(message);
  std::string out;
  FieldReader reader(message);
  for (Field field; reader.Next(field);) {
    const std::optional<Message> child = ChildOf(kind, field);
    if (child && *child <= Message::kTensor) {
      AppendDelimited(out, field.tag, MapTensors(field.payload, *child, map));
    } else {
      out += field.whole;
    }
  }
  return out;
}

std::string LiftRawData(std::string_view tensor, std::string_view file) {
  std::string out;
  FieldReader reader(tensor);
  for (Field field; reader.Next(field);) {
    if (IsRawData(field)) {
      const Token token = {static_cast<uint64_t>(field.payload.data() - file.data()),
                           field.payload.size()};
      AppendDelimited(out, field.tag, {reinterpret_cast<const char*>(&token), sizeof token});
    } else {
      out += field.whole;
    }
  }
  return out;
}

std::string_view RawDataOf(std::string_view token, std::string_view file) {
  Token place{};
  if (token.size() != sizeof place) throw Error(ErrorCode::kInternal, "raw data was not lifted");
  std::memcpy(&place, token.data(), sizeof place);
  return file.substr(place[0], place[1]);
}

void CheckModelSize(size_t bytes, std::string_view prefix) {
  if (bytes > INT_MAX)
    Refuse("{}the model passes protobuf's limit of 2 GiB; save it with external data", prefix);
}

}  // namespace einloom::graph
