#include "client/cpp/arrays/npy_header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <sstream>
#include <string_view>

#include "base/refuse.h"

namespace einloom {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
// Real headers take about 100 bytes. The cap keeps a damaged length from costing gigabytes.
constexpr size_t kMaxDictionaryBytes = 1 << 20;
constexpr int64_t kDataAlignment = 64;
constexpr std::string_view kExponentMark = "# einloom: times 2**";
// In the order of kAllDTypes.
constexpr std::array<std::string_view, kAllDTypes.size()> kTypeCodes = {
    "b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "V2", "f4", "f8", "c8", "c16"};
// The other words and letters that numpy.dtype takes on 64-bit Linux, besides our own names.
constexpr std::array<std::string_view, kAllDTypes.size()> kTypeAliases = {
    "? bool_",
    "b byte",
    "B ubyte",
    "h short",
    "H ushort",
    "i intc",
    "I uintc",
    "l q n p int int_ intp long longlong",
    "L Q N P uint uintp ulong ulonglong",
    "e half",
    "E",
    "f single",
    "d float double",
    "F csingle",
    "D complex cdouble"};

std::optional<DType> FindType(std::string_view word) {
  for (const DType dtype : kAllDTypes) {
    const auto index = static_cast<size_t>(dtype);
    std::istringstream spellings(
        fmt::format("{} {} {}", kTypeCodes[index], DTypeName(dtype), kTypeAliases[index]));
    for (std::string spelling; spellings >> spelling;) {
      if (spelling == word) return dtype;
    }
  }
  return std::nullopt;
}

void ParseDescr(std::string_view descr, NpyHeader& header) {
  std::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O') || code.starts_with("object")) {
    Refuse("it holds pickled Python objects, which are never loaded; save an array of numbers");
  }
  if (code.find_first_of("USa") == 0) Refuse("it holds strings, not numbers");
  if (code.find_first_of("Mm") == 0) Refuse("it holds dates or durations, not numbers");
  if (descr == "|V2") {
    Refuse("it holds raw pairs of bytes; if they are bfloat16, save .view(ml_dtypes.bfloat16)");
  }
  const std::optional<DType> dtype = FindType(code);
  if (!dtype) {
    Refuse("its element type '{:.20}' is not supported; convert it with astype", descr);
  }
  header.dtype = *dtype;
  header.big_endian = descr.starts_with('>');
}

class DictionaryParser {
 public:
  explicit DictionaryParser(std::string_view text) : rest_(text) {}

  NpyHeader Parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    Expect("{");
    ParseItems("}", [&] {
      const std::string_view key = ParseString();
      Expect(":");
      if (key == "descr") {
        if (Take("[")) Refuse("it holds records; save the field that you need as its own array");
        descr = ParseString();
      } else if (key == "fortran_order") {
        fortran_order = Take("True");
        if (!*fortran_order) Expect("False");
      } else if (key == "shape") {
        shape.emplace();
        Expect("(");
        ParseItems(")", [&] { shape->push_back(ParseExtent()); });
      } else {
        Damaged("the key descr, fortran_order or shape");
      }
    });
    if (!descr || !fortran_order || !shape) Damaged("descr, fortran_order and shape");
    NpyHeader header{.shape = *shape, .fortran_order = *fortran_order};
    ParseDescr(*descr, header);
    if (Take(kExponentMark)) header.exponent = ParseExponent();
    return header;
  }

 private:
  [[noreturn]] static void Damaged(std::string_view wanted) {
    Refuse("its .npy header is damaged: expected {}", wanted);
  }

  void SkipSpaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool Take(std::string_view token) {
    SkipSpaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Take(token)) Damaged(fmt::format("'{}'", token));
  }

  // Items are separated by commas, and a comma may follow the last.
  template <typename ParseItem>
  void ParseItems(std::string_view closer, const ParseItem& parse_item) {
    while (!Take(closer)) {
      parse_item();
      if (!Take(",")) return Expect(closer);
    }
  }

  std::string_view ParseString() {
    const std::string_view quote = Take("\"") ? "\"" : "'";
    if (quote == "'") Expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    Expect(quote);
    return text;
  }

  int64_t ParseExtent() {
    SkipSpaces();
    int64_t extent = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), extent);
    if (error == std::errc::result_out_of_range) Refuse("a size in its shape overflows 64 bits");
    if (error != std::errc()) Damaged("a size");
    rest_.remove_prefix(end - rest_.begin());
    Take("L");  // Python 2 marked its long integers.
    return extent;
  }

  int64_t ParseExponent() {
    int64_t exponent = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), exponent);
    rest_.remove_prefix(end - rest_.begin());
    SkipSpaces();
    if (error != std::errc() || !rest_.empty()) Damaged("a whole exponent of at most 64 bits");
    return exponent;
  }

  std::string_view rest_;
};

std::string ReadHeaderBytes(ByteSource& source, size_t count) {
  std::string bytes(count, '\0');
  if (source.Read(bytes) != count) Refuse("it is cut off within its header");
  return bytes;
}

void ReadMagic(ByteSource& source) {
  std::string start(kMagic.size(), '\0');
  start.resize(source.Read(start));
  if (start.empty()) Refuse("it is empty");
  if (start.starts_with("PK")) Refuse("an .npz can only be read from a file of its own");
  if (start.starts_with('\x80')) Refuse("it is a pickle, which is never loaded; use numpy.save");
  if (!kMagic.starts_with(start))
    Refuse("it is not an .npy or .npz file; write it with numpy.save");
}

}  // namespace

NpyHeader ReadNpyHeader(ByteSource& source) {
  ReadMagic(source);
  const std::string version = ReadHeaderBytes(source, 2);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    Refuse("it is an .npy of version {}.{}, and only 1.0, 2.0 and 3.0 are known",
           static_cast<uint8_t>(version[0]), static_cast<uint8_t>(version[1]));
  }
  const std::string field = ReadHeaderBytes(source, version[0] == 1 ? 2 : 4);
  size_t length = 0;
  for (size_t i = field.size(); i-- > 0;) length = length << 8 | static_cast<uint8_t>(field[i]);
  if (length > kMaxDictionaryBytes) {
    Refuse("its .npy header is damaged: it claims to take {} bytes", length);
  }
  NpyHeader header = DictionaryParser(ReadHeaderBytes(source, length)).Parse();
  header.data_offset = static_cast<int64_t>(kMagic.size() + version.size() + field.size() + length);
  return header;
}

std::string FormatNpyHeader(const NpyHeader& header) {
  const char byte_order = header.big_endian ? '>' : '<';
  std::string dictionary = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}{}), }}",
      ElementSize(header.dtype) == 1 ? '|' : byte_order,
      kTypeCodes[static_cast<size_t>(header.dtype)], header.fortran_order ? "True" : "False",
      fmt::join(header.shape, ", "), header.shape.size() == 1 ? "," : "");
  if (header.exponent != 0) dictionary += fmt::format(" {}{}", kExponentMark, header.exponent);
  const bool is_short = dictionary.size() + kDataAlignment <= UINT16_MAX;
  const size_t field_size = is_short ? 2 : 4;
  std::string bytes = std::string(kMagic) + (is_short ? '\1' : '\2') + '\0';
  const auto used = static_cast<int64_t>(bytes.size() + field_size + dictionary.size() + 1);
  dictionary.append(RoundUp(used, kDataAlignment) - used, ' ').push_back('\n');
  for (size_t i = 0; i < field_size; ++i) bytes += static_cast<char>(dictionary.size() >> (8 * i));
  return bytes + dictionary;
}

}  // namespace einloom
