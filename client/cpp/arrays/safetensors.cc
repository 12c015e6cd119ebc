#include "client/cpp/arrays/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "base/refuse.h"
#include "client/cpp/arrays/npy_header.h"

namespace einloom {
namespace {

using Json = nlohmann::json;
using Entry = SafetensorsFile::Entry;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr int kDepthOfSizes = 3;                   // In a list, in an entry, in the header.

constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"BOOL", DType::kBool},
    {"I8", DType::kInt8},
    {"U8", DType::kUint8},
    {"I16", DType::kInt16},
    {"U16", DType::kUint16},
    {"I32", DType::kInt32},
    {"U32", DType::kUint32},
    {"I64", DType::kInt64},
    {"U64", DType::kUint64},
    {"F16", DType::kFloat16},
    {"BF16", DType::kBFloat16},
    {"F32", DType::kFloat32},
    {"F64", DType::kFloat64},
    {"C64", DType::kComplex64},
});

[[noreturn]] void RefuseDamaged(const std::string& fault) {
  Refuse("the safetensors file is damaged or cut off: {}", fault);
}

std::string ReadHeader(const InputFile& file) {
  std::array<char, sizeof(uint64_t)> start{};
  if (file.ReadAt(0, start) < start.size()) RefuseDamaged("it has no header");
  const auto length = std::bit_cast<uint64_t>(start);
  if (length > kMaxHeaderBytes)
    RefuseDamaged(fmt::format("its header claims {} bytes, over {}", length, kMaxHeaderBytes));
  const int64_t left = file.size().value_or(0) - std::ssize(start);
  if (std::cmp_greater(length, left))
    RefuseDamaged(fmt::format("its header takes {} bytes, but only {} are there", length, left));
  std::string header(length, '\0');
  header.resize(file.ReadAt(std::ssize(start), header));
  return header;
}

Shape CountsIn(const Json& entry, const char* key, const std::string& name) {
  const auto is_count = [](const Json& it) { return it.is_number_unsigned() && it <= INT64_MAX; };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, is_count))
    RefuseDamaged(fmt::format("the {} of {:?} must be a list of counts", key, name));
  Shape counts;
  for (const Json& count : *list) counts.push_back(count.get<int64_t>());
  return counts;
}

Entry ReadEntry(const std::string& name, const Json& entry, int64_t data_bytes) {
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string())
    RefuseDamaged(fmt::format("{:?} has no dtype", name));
  const Shape offsets = CountsIn(entry, "data_offsets", name);
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] > offsets[1])
    RefuseDamaged(fmt::format("the data_offsets of {:?} must be a start and an end", name));
  if (offsets[1] > data_bytes) {
    RefuseDamaged(fmt::format("{:?} ends at byte {} of the data, but only {} are there", name,
                              offsets[1], data_bytes));
  }
  return {type->get<std::string>(), CountsIn(entry, "shape", name), offsets[0], offsets[1]};
}

// The arrays must follow each other with no gap or overlap, up to the file's end.
void CheckTiling(const std::map<std::string, Entry>& entries, int64_t data_bytes) {
  std::vector<std::pair<int64_t, int64_t>> spans = {{data_bytes, data_bytes}};
  for (const auto& [name, entry] : entries) spans.emplace_back(entry.begin, entry.end);
  std::ranges::sort(spans);
  int64_t reached = 0;
  for (const auto& [begin, end] : spans) {
    if (begin != reached) {
      RefuseDamaged(fmt::format("byte {} of the data is in {}", std::min(begin, reached),
                                begin < reached ? "two arrays" : "no array"));
    }
    reached = end;
  }
}

// The header of an .npy, and then a stretch of the file.
class Member : public ByteSource {
 public:
  Member(const InputFile& file, std::string header, int64_t offset, int64_t bytes)
      : file_(file), header_(std::move(header)), offset_(offset), size_(header_.size() + bytes) {}

  size_t Read(std::span<char> buffer) override {
    buffer = buffer.first(std::min(buffer.size(), size_ - done_));
    size_t count = done_ < header_.size() ? header_.copy(buffer.data(), buffer.size(), done_) : 0;
    if (count < buffer.size()) {
      count += file_.ReadAt(offset_ + static_cast<int64_t>(done_ + count - header_.size()),
                            buffer.subspan(count));
    }
    done_ += count;
    return count;
  }

  std::optional<int64_t> size() const override { return static_cast<int64_t>(size_); }

 private:
  const InputFile& file_;
  std::string header_;
  int64_t offset_;
  size_t size_;
  size_t done_ = 0;
};

}  // namespace

SafetensorsFile::SafetensorsFile(const std::string& path) : file_(path, {}) {
  const std::string text = ReadHeader(file_);
  const auto check_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    if (depth > kDepthOfSizes) RefuseDamaged("its header is nested too deeply");
    return true;
  };
  const Json header = Json::parse(text, check_depth, /*allow_exceptions=*/false);
  if (!header.is_object()) RefuseDamaged("its header is not a JSON object");
  data_offset_ = static_cast<int64_t>(sizeof(uint64_t) + text.size());
  const int64_t data_bytes = file_.size().value_or(0) - data_offset_;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__")
      entries_[names_.emplace_back(name)] = ReadEntry(name, entry, data_bytes);
  }
  CheckTiling(entries_, data_bytes);
}

std::unique_ptr<ByteSource> SafetensorsFile::Open(const std::optional<std::string>& name) {
  const auto found = name ? entries_.find(*name) : entries_.begin();
  if (found == entries_.end() || (!name && entries_.size() > 1)) RefuseChoice(name, ".safetensors");
  const Entry& entry = found->second;
  const auto* type = std::ranges::find(kTypes, entry.type, &decltype(kTypes)::value_type::first);
  if (type == kTypes.end())
    Refuse("einloom has no type {:?}; save the array in a type of 16 bits or more", entry.type);
  const int64_t bytes = ByteSize(type->second, entry.shape);
  if (bytes != entry.end - entry.begin) {
    RefuseDamaged(fmt::format("{} {} takes {} bytes, but {:?} has {}", FormatShape(entry.shape),
                              DTypeName(type->second), bytes, found->first,
                              entry.end - entry.begin));
  }
  return std::make_unique<Member>(file_, FormatNpyHeader({type->second, entry.shape}),
                                  data_offset_ + entry.begin, bytes);
}

}  // namespace einloom
