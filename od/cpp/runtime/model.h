// The types through which a program meets a domain: its tables, and the arguments and results of
// its rules. Like the rest of this folder it uses only the standard library and never spells out
// its own namespace, because the generator copies what is inside that into the user's. This file
// goes into each generated header, so it is public.
#ifndef OD_CPP_RUNTIME_MODEL_H_
#define OD_CPP_RUNTIME_MODEL_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace einloom::od::rules {

enum class PrimeType : std::uint8_t {
  kUnknown,
  kBool,
  kIntS8,
  kIntU8,
  kIntS16,
  kIntU16,
  kIntS32,
  kIntU32,
  kIntS64,
  kIntU64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex32,  // Two float32.
  kComplex64,  // Two float64.
  kVoid = 64,
};

// Unknown, a size, or a name that stands for the same size wherever it occurs.
using Dim = std::variant<std::monostate, std::int64_t, std::string>;

// Unknown, or an element of a constant.
using Element = std::variant<std::monostate, bool, std::int64_t, double>;

// What is known of an argument or a result.
struct TensorType {
  PrimeType prime_type = PrimeType::kUnknown;
  std::optional<std::vector<Dim>> dims = {};  // Absent if even the rank is unknown.
  // For a constant argument, whose `dims` are all sizes: the element at a row-major position.
  std::function<Element(std::int64_t)> element = {};
  std::string type_name = {};  // Of a record, a pointer or a signature. Empty for a tensor.
};

// Stands for a subgraph, of which rules see only that it is there.
struct Subgraph {};

using Attribute =
    std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                 std::vector<double>, std::vector<std::string>, PrimeType, TensorType, Subgraph>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// An empty item leaves out an optional argument.
using Arguments = std::vector<std::optional<TensorType>>;

// An assertion, a branch or a check of an argument that waits for something unknown.
struct PendingCheck {
  std::string file;
  std::uint32_t line = 0;
  std::string text;
};

struct Inference {
  std::vector<TensorType> results;
  std::vector<PendingCheck> pending;  // Each once, in the order in which they were met.
};

struct InferOptions {
  std::uint32_t version = 0;  // Of the domain. 0 is the newest.
  int num_results = 0;        // 0 is the declared number.
};

// A call doesn't suit its operator's declaration, or the rule failed.
class RuleError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Trait : std::uint8_t { kPrimitive = 1, kPointer, kArray, kRecord, kSignature };

// A field of a record, or a parameter of a signature.
struct MemberInfo {
  std::string_view name;
  std::string_view type;
};

struct TypeInfo {
  std::string_view name;
  Trait trait = Trait::kArray;
  std::string_view description = {};
  std::vector<PrimeType> prime_types = {};             // Empty for any.
  std::optional<std::vector<std::int64_t>> dims = {};  // -1 is any size.
  std::vector<MemberInfo> members = {};
  std::string_view target = {};  // What a pointer points to, or a signature returns.
};

struct ArgumentInfo {
  std::string_view name;
  std::string_view type;
  std::string_view description = {};
  bool optional = false;
  bool variadic = false;
};

// In the order of Attribute's alternatives, from 1.
enum class AttributeType : std::uint8_t {
  kBool = 1,
  kInt,
  kFloat,
  kString,
  kInts,
  kFloats,
  kStrings,
  kPrimeType,
  kTensor,
  kGraph,
};

struct AttributeInfo {
  std::string_view name;
  AttributeType type = AttributeType::kInt;
  std::string_view description = {};
  bool required = false;
  std::optional<Attribute> default_value = {};
};

enum class Category : std::uint8_t { kEntry, kPragma, kCflow, kLdst, kStmt, kExpr, kCall };

// The bits of OperatorInfo::properties.
struct Property {
  enum : std::uint32_t {
    kExChild = 1U << 0,
    kEntry = 1U << 1,
    kRetVar = 1U << 2,
    kScf = 1U << 3,
    kNonScf = 1U << 4,
    kEndBb = 1U << 5,
    kLeaf = 1U << 6,
    kStmt = 1U << 7,
    kExpr = 1U << 8,
    kStore = 1U << 9,
    kLoad = 1U << 10,
    kCall = 1U << 11,
    kCompare = 1U << 12,
    kBoolean = 1U << 13,
    kNotExec = 1U << 14,
    kSym = 1U << 15,
    kType = 1U << 16,
    kLabel = 1U << 17,
    kOffset = 1U << 18,
    kValue = 1U << 19,
    kFlags = 1U << 20,
    kFieldId = 1U << 21,
    kConstId = 1U << 22,
    kBarrier = 1U << 23,
    kPrefetch = 1U << 24,
    kAttr = 1U << 25,
    kAccType = 1U << 26,
    kPreg = 1U << 27,
    kLibCall = 1U << 28,
  };
};

// One version of an operator.
struct OperatorInfo {
  std::uint16_t opcode = 0;  // The domain's id in the upper 6 bits.
  std::string_view name;
  std::string_view display_name;
  std::string_view description;
  std::uint32_t since_version = 1;
  Category category = Category::kExpr;
  std::uint32_t properties = 0;
  std::uint32_t arg_num = 0;  // A variadic argument counts once.
  std::uint32_t fld_num = 0;
  std::uint32_t res_num = 1;
  bool variadic_results = false;
  std::vector<ArgumentInfo> arguments = {};  // If empty, they are `arg_num` arrays.
  std::vector<AttributeInfo> attributes = {};
  std::string_view einsum = {};
  std::string_view file = {};
  std::uint32_t line = 0;
};

struct DomainInfo {
  std::string_view name;
  std::uint32_t id = 0;
  std::string_view description;
  std::vector<TypeInfo> types;          // Sorted by name.
  std::vector<OperatorInfo> operators;  // Sorted by opcode, and then by version.
};

}  // namespace einloom::od::rules

#endif  // OD_CPP_RUNTIME_MODEL_H_
