// Mutates an input as a tree of protobuf fields. Changing bytes blindly breaks the lengths of the
// enclosing messages, so nearly every such input would stop at protobuf's parser. It needs no
// schema: whatever parses as a message is taken for one.
#include <google/protobuf/unknown_field_set.h>

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

namespace einloom::fuzz {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;
using Random = std::minstd_rand;

constexpr int kMostDepth = 40;
constexpr std::array<int64_t, 12> kEdges = {
    -1,        -2,        255,           65'536,           INT32_MAX, INT32_MIN,
    INT64_MAX, INT64_MIN, INT64_MAX / 2, int64_t{1} << 32, -100,      int64_t{1} << 31};

struct Field {
  int number = 0;
  UnknownField::Type type = UnknownField::TYPE_VARINT;
  uint64_t integer = 0;
  std::string bytes;
  std::vector<Field> children;  // In place of `bytes`, if those are a message.
};

// Empty unless `bytes` are a message that would be written back the same.
std::vector<Field> Parse(const std::string& bytes, int depth = 0) {
  UnknownFieldSet set;
  std::string again;
  if (depth > kMostDepth || !set.ParseFromString(bytes) || !set.SerializeToString(&again) ||
      again != bytes) {
    return {};
  }
  std::vector<Field> fields;
  for (int i = 0; i < set.field_count(); ++i) {
    const UnknownField& from = set.field(i);
    Field& field = fields.emplace_back(Field{from.number(), from.type()});
    if (field.type == UnknownField::TYPE_GROUP) return {};
    if (field.type == UnknownField::TYPE_VARINT) field.integer = from.varint();
    if (field.type == UnknownField::TYPE_FIXED32) field.integer = from.fixed32();
    if (field.type == UnknownField::TYPE_FIXED64) field.integer = from.fixed64();
    if (field.type != UnknownField::TYPE_LENGTH_DELIMITED) continue;
    field.children = Parse(from.length_delimited(), depth + 1);
    if (field.children.empty()) field.bytes = from.length_delimited();
  }
  return fields;
}

std::string Serialize(const std::vector<Field>& fields) {
  UnknownFieldSet set;
  for (const Field& field : fields) {
    if (field.type == UnknownField::TYPE_VARINT) set.AddVarint(field.number, field.integer);
    if (field.type == UnknownField::TYPE_FIXED32) set.AddFixed32(field.number, field.integer);
    if (field.type == UnknownField::TYPE_FIXED64) set.AddFixed64(field.number, field.integer);
    if (field.type != UnknownField::TYPE_LENGTH_DELIMITED) continue;
    set.AddLengthDelimited(field.number, field.bytes + Serialize(field.children));
  }
  std::string bytes;
  set.SerializeToString(&bytes);
  return bytes;
}

struct Place {
  std::vector<Field>* siblings;
  size_t index;
  int parent_number;

  Field& field() const { return (*siblings)[index]; }
};

void ListPlaces(std::vector<Field>& fields, int parent_number, std::vector<Place>& places) {
  for (size_t i = 0; i < fields.size(); ++i) {
    places.push_back({&fields, i, parent_number});
    ListPlaces(fields[i].children, fields[i].number, places);
  }
}

// Only among those that are likely to mean the same as `like`, if that is given and there are any.
Place Pick(std::vector<Field>& fields, Random& random, const Place* like = nullptr) {
  std::vector<Place> places;
  ListPlaces(fields, 0, places);
  const Place any = places[random() % places.size()];
  if (like == nullptr) return any;
  std::erase_if(places, [&](const Place& place) {
    return place.parent_number != like->parent_number ||
           place.field().number != like->field().number;
  });
  return places.empty() ? any : places[random() % places.size()];
}

void ChangeValue(Field& field, Random& random) {
  const uint64_t integer = random() % 2 == 0 ? random() % 18 : kEdges[random() % kEdges.size()];
  if (field.type != UnknownField::TYPE_LENGTH_DELIMITED) {
    field.integer = random() % 4 == 0 ? field.integer + random() % 3 - 1 : integer;
  } else if (!field.children.empty()) {
    field.children.push_back({.number = static_cast<int>(1 + random() % 20), .integer = integer});
  } else if (const size_t size = field.bytes.size(); size > 0 && size % 8 == 0 && random() % 2) {
    // It may be the elements of a shape, or of axes or indices.
    field.bytes.replace(random() % (size / 8) * 8, 8, reinterpret_cast<const char*>(&integer), 8);
  } else {
    field.bytes.resize(size + 32);
    field.bytes.resize(LLVMFuzzerMutate(field.bytes.data(), size, field.bytes.size()));
  }
}

// Puts a field of `donor` in the place of one of `fields`, or beside it.
void Graft(std::vector<Field>& fields, std::vector<Field>& donor, Random& random) {
  const Place place = Pick(fields, random);
  Field copy = Pick(donor, random, &place).field();
  if (random() % 3 == 0) {
    place.siblings->push_back(std::move(copy));
  } else {
    place.field() = std::move(copy);
  }
}

void Mutate(std::vector<Field>& fields, Random& random) {
  const Place place = Pick(fields, random);
  const auto choice = random() % 8;
  if (choice == 0) {
    place.siblings->erase(place.siblings->begin() + static_cast<ptrdiff_t>(place.index));
  } else if (choice <= 2) {
    Graft(fields, fields, random);
  } else {
    ChangeValue(place.field(), random);
  }
}

// Returns 0, which libFuzzer takes for a failure, if they don't fit.
size_t Emit(const std::vector<Field>& fields, char* out, size_t max_size) {
  const std::string bytes = Serialize(fields);
  return bytes.size() <= max_size ? bytes.copy(out, max_size) : 0;
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  Random random(seed);
  std::vector<Field> fields = Parse({data, size});
  if (fields.empty() || random() % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  Mutate(fields, random);
  const size_t written = Emit(fields, data, max_size);
  return written > 0 ? written : LLVMFuzzerMutate(data, size, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const char* first, size_t first_size,
                                            const char* second, size_t second_size, char* out,
                                            size_t max_size, unsigned seed) {
  Random random(seed);
  std::vector<Field> fields = Parse({first, first_size});
  std::vector<Field> donor = Parse({second, second_size});
  if (fields.empty() || donor.empty()) return 0;
  Graft(fields, donor, random);
  return Emit(fields, out, max_size);
}

#pragma GCC visibility pop

}  // namespace einloom::fuzz
