// The ELF file of a shared library, around code and data that the caller places and relocates.
#ifndef ENGINE_AOT_SHARED_LIBRARY_H_
#define ENGINE_AOT_SHARED_LIBRARY_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace einloom::aot {

class SharedLibrary {
 public:
  // In the order of their addresses. The constants are last, so that weights of any size leave the
  // rest within the reach of the code.
  enum Part : uint8_t { kCode, kPointers, kVariables, kConstants, kParts };

  struct Extent {
    uint64_t bytes = 0;
    uint64_t alignment = 16;
  };

  struct Place {
    Part part = kCode;
    uint64_t offset = 0;
  };

  struct Export {
    std::string name;
    Place place;
    uint64_t bytes = 0;
  };

  // A word that the loader fills in with the address of `import`, or else of `target`.
  struct Pointer {
    Place place;
    std::string import;
    Place target;
    int64_t addend = 0;
  };

  struct Contents {
    bool is_aarch64 = false;
    std::string soname;
    std::array<Extent, kParts> parts;  // kPointers is read-only once it is loaded.
    std::vector<Export> exports;
    std::vector<Pointer> pointers;
  };

  // Writes all but the parts, which are zeros.
  explicit SharedLibrary(const Contents& contents);

  uint64_t AddressOf(Place place) const { return addresses_[place.part] + place.offset; }
  std::span<char> BytesAt(Place place, uint64_t bytes) {
    return std::span(file_).subspan(offsets_[place.part] + place.offset, bytes);
  }

  std::string Finish() && { return std::move(file_); }

 private:
  std::array<uint64_t, kParts> addresses_ = {};
  std::array<uint64_t, kParts> offsets_ = {};
  std::string file_;
};

}  // namespace einloom::aot

#endif  // ENGINE_AOT_SHARED_LIBRARY_H_
