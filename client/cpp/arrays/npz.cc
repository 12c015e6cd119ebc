#include "client/cpp/arrays/npz.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "engine/core/error.h"

namespace einloom {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr size_t kMaxNamesListed = 12;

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

std::string ListNames(const std::vector<std::string_view>& names) {
  if (names.empty()) return "no arrays";
  const std::span shown(names.data(), std::min(names.size(), kMaxNamesListed));
  return fmt::format("{}{}", fmt::join(shown, ", "), shown.size() < names.size() ? ", ..." : "");
}

// The name of the array in a member, if it holds one.
std::optional<std::string_view> ArrayAt(zip_t* archive, zip_int64_t index) {
  const char* entry = zip_get_name(archive, index, ZIP_FL_ENC_GUESS);
  if (entry == nullptr) throw Unreadable(zip_strerror(archive));
  const std::string_view name = entry;
  if (!name.ends_with(kSuffix)) return std::nullopt;
  return name.substr(0, name.size() - kSuffix.size());
}

zip_uint64_t FindMember(zip_t* archive, const std::optional<std::string>& wanted) {
  std::vector<std::string_view> names;
  std::optional<zip_uint64_t> found;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    const std::optional<std::string_view> name = ArrayAt(archive, index);
    if (!name) continue;
    names.push_back(*name);
    if (!wanted || name == *wanted || (!found && *wanted == std::string(*name).append(kSuffix))) {
      found = index;
    }
  }
  if (!found) {
    const std::string lack = wanted ? fmt::format("there is no array '{}'; ", *wanted) : "";
    throw Error(ErrorCode::kNotFound, fmt::format("{}it holds {}", lack, ListNames(names)));
  }
  if (!wanted && names.size() > 1) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("it holds {}; choose one as FILE.npz:NAME", ListNames(names)));
  }
  return *found;
}

class NpzMember : public ByteSource {
 public:
  NpzMember(const std::string& path, const std::optional<std::string>& name)
      : archive_(OpenArchive(path), zip_discard) {
    const zip_uint64_t index = FindMember(archive_.get(), name);
    zip_stat_t status;
    if (zip_stat_index(archive_.get(), index, 0, &status) == 0) {
      member_.reset(zip_fopen_index(archive_.get(), index, 0));
    }
    if (!member_) throw Unreadable(zip_strerror(archive_.get()));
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
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member_{nullptr, zip_fclose};
  int64_t size_ = 0;
};

}  // namespace

std::vector<std::string> ListNpzMembers(const std::string& path) {
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(OpenArchive(path), zip_discard);
  std::vector<std::string> names;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    if (const auto name = ArrayAt(archive.get(), index)) names.emplace_back(*name);
  }
  return names;
}

std::unique_ptr<ByteSource> OpenNpzMember(const std::string& path,
                                          const std::optional<std::string>& name) {
  return std::make_unique<NpzMember>(path, name);
}

}  // namespace einloom
