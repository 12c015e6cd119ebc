// Opens the arrays of a .safetensors file: 8 bytes that give the length of a JSON header, the
// header, and then each array's row-major, little-endian elements at the offsets that it lists.
#ifndef CLIENT_CPP_ARRAYS_SAFETENSORS_H_
#define CLIENT_CPP_ARRAYS_SAFETENSORS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/arrays/array_archive.h"
#include "client/cpp/arrays/input_file.h"
#include "engine/core/shape.h"

namespace einloom {

class SafetensorsFile : public ArrayArchive {
 public:
  // Throws Error (kInvalidArgument) if the header is damaged, or lists bytes that aren't there.
  explicit SafetensorsFile(const std::string& path);

  const std::vector<std::string>& names() const override { return names_; }

  // Only now is an array refused whose type einloom lacks, so the others can still be read.
  std::unique_ptr<ByteSource> Open(const std::optional<std::string>& name) override;

  struct Entry {
    std::string type;
    Shape shape;
    int64_t begin = 0;  // From the end of the header.
    int64_t end = 0;
  };

 private:
  InputFile file_;
  int64_t data_offset_ = 0;
  std::map<std::string, Entry> entries_;
  std::vector<std::string> names_;
};

}  // namespace einloom

#endif  // CLIENT_CPP_ARRAYS_SAFETENSORS_H_
