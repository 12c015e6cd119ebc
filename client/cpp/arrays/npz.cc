#include "client/cpp/arrays/npz.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace einloom {
namespace {

constexpr std::string_view kSuffix = ".npy";

Error Unreadable(std::string_view reason) {
  return {ErrorCode::kInvalidArgument,
          fmt::format("the archive is damaged, cut off or can't be unpacked ({})", reason)};
}

zip_t* OpenArchive(const std::string& path) {
  int code = 0;
  if (zip_t* archive = zip_open(path.c_str(), ZIP_RDONLY, &code)) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw Unreadable(reason);
}

// The name of the array in a member, if it holds one.
std::optional<std::string_view> ArrayAt(zip_t* archive, zip_int64_t index) {
  const char* entry = zip_get_name(archive, index, ZIP_FL_ENC_GUESS);
  if (entry == nullptr) throw Unreadable(zip_strerror(archive));
  const std::string_view name = entry;
  if (!name.ends_with(kSuffix)) return std::nullopt;
  return name.substr(0, name.size() - kSuffix.size());
}

class NpzMember : public ByteSource {
 public:
  NpzMember(zip_t* archive, zip_uint64_t index) {
    zip_stat_t status;
    if (zip_stat_index(archive, index, 0, &status) == 0) {
      member_.reset(zip_fopen_index(archive, index, 0));
    }
    if (!member_) throw Unreadable(zip_strerror(archive));
    size_ = static_cast<int64_t>(std::min<zip_uint64_t>(status.size, INT64_MAX));
  }

  size_t Read(std::span<char> buffer) override {
    size_t done = 0;
    while (done < buffer.size()) {
      const zip_int64_t count = zip_fread(member_.get(), &buffer[done], buffer.size() - done);
      if (count < 0) throw Unreadable(zip_file_strerror(member_.get()));
      if (count == 0) break;
      done += count;
    }
    return done;
  }

  std::optional<int64_t> size() const override { return size_; }

  // libzip compares the checksum only when a read meets the end.
  void Finish() override {
    char extra = 0;
    if (Read({&extra, 1}) != 0) throw Unreadable("more bytes follow the array");
  }

 private:
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member_{nullptr, zip_fclose};
  int64_t size_ = 0;
};

}  // namespace

NpzArchive::NpzArchive(const std::string& path) : archive_(OpenArchive(path), zip_discard) {
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    // Of two members with one name the later counts, as in NumPy.
    if (const auto name = ArrayAt(archive_.get(), index))
      indices_[names_.emplace_back(*name)] = index;
  }
}

std::unique_ptr<ByteSource> NpzArchive::Open(const std::optional<std::string>& name) {
  return std::make_unique<NpzMember>(archive_.get(), Find(name));
}

uint64_t NpzArchive::Find(const std::optional<std::string>& name) const {
  if (!name && names_.size() > 1) RefuseChoice(name, ".npz");
  auto found = name ? indices_.find(*name) : indices_.begin();
  if (found == indices_.end() && name && name->ends_with(kSuffix)) {
    found = indices_.find(name->substr(0, name->size() - kSuffix.size()));
  }
  if (found != indices_.end()) return found->second;
  RefuseChoice(name, ".npz");
}

}  // namespace einloom
