#include "od/cpp/runtime/value.h"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

namespace einloom::od::rules {
namespace {

std::pair<std::string_view, std::string_view> NamesOf(PrimeType type) {
  static constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"?", "?"},
      {"BOOL", "bool"},
      {"INT_S8", "int8"},
      {"INT_U8", "uint8"},
      {"INT_S16", "int16"},
      {"INT_U16", "uint16"},
      {"INT_S32", "int32"},
      {"INT_U32", "uint32"},
      {"INT_S64", "int64"},
      {"INT_U64", "uint64"},
      {"FLOAT_16", "float16"},
      {"BFLOAT_16", "bfloat16"},
      {"FLOAT_32", "float32"},
      {"FLOAT_64", "float64"},
      {"COMPLEX_32", "complex64"},
      {"COMPLEX_64", "complex128"}};
  if (type > PrimeType::kComplex64) return {"VOID", "void"};
  return kNames[static_cast<size_t>(type)];
}

// The fewest digits that read back, in the form that Python chooses.
std::string FloatText(double number) {
  if (std::isnan(number)) return "nan";
  const double size = std::fabs(number);
  const bool is_fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 40> digits{};
  const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number, format).ptr;
  std::string text(digits.data(), end);
  if (is_fixed && text.find('.') == std::string::npos) text += ".0";
  return text;
}

class Printer {
 public:
  explicit Printer(size_t limit) : limit_(limit) {}

  std::string Take() { return std::move(text_); }

  void Print(Value value, int depth) {
    switch (value.kind) {
      case Kind::kUnbound:
      case Kind::kUnknown:
        return Put("?");
      case Kind::kNone:
        return Put("None");
      case Kind::kBool:
        return Put(value.integer != 0 ? "True" : "False");
      case Kind::kInt:
        return Put(value.integer);
      case Kind::kFloat:
        return Put(FloatText(value.real));
      case Kind::kString:
      case Kind::kName:
        return Put("'", OneLine(value.text(), limit_), "'");
      case Kind::kPrimeType:
        return Put("PrimeType.", AirName(static_cast<PrimeType>(value.integer)));
      case Kind::kList:
      case Kind::kRange:
        // A list that holds itself ends here.
        if (depth >= 8) return Put("[...]");
        return PrintEach(SizeOf(value), [&](int64_t i) { Print(ItemAt(value, i), depth + 1); });
      case Kind::kTensor:
        return PrintTensor(*value.tensor);
      case Kind::kContext:
        return Put("ctx");
      case Kind::kAttributes:
        return Put("attrs");
    }
  }

 private:
  template <typename... Pieces>
  void Put(const Pieces&... pieces) {
    (AppendPiece(text_, pieces), ...);
  }

  template <typename PrintItem>
  void PrintEach(int64_t count, const PrintItem& print_item) {
    Put("[");
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) Put(", ");
      if (text_.size() > limit_) return Put("...]");
      print_item(i);
    }
    Put("]");
  }

  void PrintTensor(const TensorType& type) {
    if (!type.type_name.empty()) return Put(OneLine(type.type_name, limit_));
    Put(NumpyName(type.prime_type));
    if (!type.dims) return Put("[...]");
    PrintEach(std::ssize(*type.dims), [&](int64_t axis) {
      const Dim& dim = (*type.dims)[static_cast<size_t>(axis)];
      if (const auto* size = std::get_if<int64_t>(&dim)) return Put(*size);
      const auto* name = std::get_if<std::string>(&dim);
      Put(name != nullptr ? OneLine(*name, limit_) : "?");
    });
  }

  size_t limit_;
  std::string text_;
};

}  // namespace

std::string Repr(Value value, size_t limit) {
  Printer printer(limit);
  printer.Print(value, 0);
  return printer.Take();
}

std::string_view AirName(PrimeType type) { return NamesOf(type).first; }
std::string_view NumpyName(PrimeType type) { return NamesOf(type).second; }

std::string_view TakeCharacter(std::string_view& text) {
  const auto byte = [&](size_t i) { return i < text.size() ? text[i] & 0xff : 0; };
  const int first = byte(0);
  size_t length = first < 0xc2 || first > 0xf4 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) length = 1;
  }
  const std::string_view character = text.substr(0, length);
  text.remove_prefix(character.size());
  return character;
}

std::string OneLine(std::string_view text, size_t limit) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string line;
  bool is_indentation = false;
  for (size_t read = 0; !text.empty();) {
    if (read >= limit || line.size() >= limit) return line + "...";
    const std::string_view character = TakeCharacter(text);
    read += character.size();
    const size_t code = static_cast<unsigned char>(character[0]);
    if (code == '\n' || code == '\r' || (is_indentation && code == ' ')) {
      if (!std::exchange(is_indentation, true)) line += ' ';
      continue;
    }
    is_indentation = false;
    if (character.size() > 1 || (code >= ' ' && code < 0x7f)) {
      line += character;
    } else {
      line += {'\\', 'x', kDigits[code / 16], kDigits[code % 16]};
    }
  }
  return line;
}

}  // namespace einloom::od::rules
