// Opens the arrays of an .npz, which is a zip archive of .npy files. Its directory is read once.
// An array is unpacked as it is read, so its header can be refused before the rest costs anything.
#ifndef CLIENT_CPP_ARRAYS_NPZ_H_
#define CLIENT_CPP_ARRAYS_NPZ_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/cpp/arrays/array_archive.h"

struct zip;

namespace einloom {

class NpzArchive : public ArrayArchive {
 public:
  explicit NpzArchive(const std::string& path);

  // The arrays' names, without ".npy".
  const std::vector<std::string>& names() const override { return names_; }

  // `name` is the array's, with or without ".npy".
  std::unique_ptr<ByteSource> Open(const std::optional<std::string>& name) override;

 private:
  uint64_t Find(const std::optional<std::string>& name) const;

  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, uint64_t> indices_;  // In the archive, by name.
};

}  // namespace einloom

#endif  // CLIENT_CPP_ARRAYS_NPZ_H_
