// The layouts in memory that xla_handler.cc needs of XLA's foreign function interface, a C ABI
// whose structs only ever grow at their ends. Each stops after the last field that we touch.
// Declaring them here keeps jaxlib out of the build; tests/integration/peers/test_jax.py checks
// them against it.
#ifndef CLIENT_PYTHON_NATIVE_XLA_ABI_H_
#define CLIENT_PYTHON_NATIVE_XLA_ABI_H_

#include <cstddef>
#include <cstdint>

namespace einloom::python::xla {

// The oldest version that has all of this. XLA refuses a handler that is newer than itself.
inline constexpr int32_t kMajorVersion = 0;
inline constexpr int32_t kMinorVersion = 1;

inline constexpr int32_t kDescribeYourself = 1;  // A kind of Extension.
inline constexpr int32_t kTextAttribute = 4;
inline constexpr int32_t kArrayAttribute = 1;

// Errors have gRPC's numbers.
inline constexpr int32_t kInvalidArgument = 3;
inline constexpr int32_t kResourceExhausted = 8;
inline constexpr int32_t kInternal = 13;

struct Extension;

// Most structs start with this.
struct Head {
  size_t bytes;
  Extension* extensions;
};

struct Version {
  Head head;
  int32_t major;
  int32_t minor;
};

struct Description {
  size_t bytes;
  Version version;
  uint32_t traits;
};

struct Extension {
  size_t bytes;
  int32_t kind;
  Extension* next;
  Description* description;  // Only with kDescribeYourself.
};

struct Failure {
  Head head;
  const char* message;
  int32_t code;
};

struct Runtime {
  Head head;
  Version version;
  const void* internals;
  void* (*make_error)(Failure*);
};

// Dense, and row-major unless the call asks otherwise.
struct Buffer {
  Head head;
  int32_t type;
  void* data;
  int64_t rank;
  const int64_t* sizes;
};

struct Buffers {
  Head head;
  int64_t count;
  const int32_t* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  size_t size;
};

struct Array {
  int32_t type;
  size_t size;
  const void* data;
};

// Sorted by name.
struct Attributes {
  Head head;
  int64_t count;
  const int32_t* kinds;
  const Text* const* names;
  const void* const* values;
};

struct Call {
  Head head;
  const Runtime* runtime;
  void* context;
  int32_t stage;
  Buffers inputs;
  Buffers outputs;
  Attributes attributes;
};

}  // namespace einloom::python::xla

#endif  // CLIENT_PYTHON_NATIVE_XLA_ABI_H_
