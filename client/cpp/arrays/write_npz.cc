#include "client/cpp/arrays/write_npz.h"

#include <zip.h>

#include <array>
#include <list>
#include <memory>
#include <string_view>

#include "base/error.h"
#include "base/refuse.h"
#include "client/cpp/arrays/npy_header.h"

namespace einloom {
namespace {

constexpr size_t kChunkBytes = 1 << 20;
// libzip writes nothing at all for an archive with no members.
constexpr std::array<char, 22> kEmptyArchive = {'P', 'K', 5, 6};

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

// What a member's source points to until the archive is closed.
struct Member {
  std::string header;
  Tensor dense;
  Reservation copy;
};

void Require(bool done, zip_t* archive = nullptr) {
  if (done) return;
  throw Error(ErrorCode::kResourceExhausted,
              std::string("can't make the archive: ") +
                  (archive != nullptr ? zip_strerror(archive) : "out of memory"));
}

void AddMember(zip_t* archive, const std::string& name, Member& member) {
  if (name.find('\0') != std::string::npos) {
    Refuse("the name of an array in an .npz can't hold a NUL");
  }
  const auto bytes = static_cast<zip_uint64_t>(ByteSize(member.dense.dtype, member.dense.shape));
  const std::array<zip_buffer_fragment_t, 2> parts = {
      {{reinterpret_cast<zip_uint8_t*>(member.header.data()), member.header.size()},
       {static_cast<zip_uint8_t*>(member.dense.data), bytes}}};
  zip_source_t* const source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  Require(source != nullptr, archive);
  const zip_int64_t index =
      zip_file_add(archive, (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  Require(index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0, archive);
}

void Fill(zip_source_t* target, std::span<const NamedArray> arrays, std::list<Member>& members,
          MemoryBudget& budget) {
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(target, ZIP_TRUNCATE, nullptr), zip_discard);
  Require(archive != nullptr);
  zip_source_keep(target);  // The archive took the caller's reference.
  for (const auto& [name, tensor] : arrays) {
    members.push_back({FormatNpyHeader({tensor.dtype, tensor.shape}), ToRowMajor(tensor, &budget),
                       budget.Reserve(ByteSize(tensor.dtype, tensor.shape), "the archive")});
    AddMember(archive.get(), name, members.back());
  }
  zip_t* const closing = archive.release();
  if (zip_close(closing) == 0) return;
  archive.reset(closing);
  Require(false, closing);
}

}  // namespace

void WriteNpz(std::span<const NamedArray> arrays, OutputFile& file, MemoryBudget& budget) {
  if (arrays.empty()) {
    file.Write({kEmptyArchive.data(), kEmptyArchive.size()});
    return;
  }
  std::list<Member> members;
  const Source bytes(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Require(bytes != nullptr);
  Fill(bytes.get(), arrays, members, budget);
  Require(zip_source_open(bytes.get()) == 0);
  std::string chunk(kChunkBytes, '\0');
  while (const zip_int64_t count = zip_source_read(bytes.get(), chunk.data(), chunk.size())) {
    Require(count > 0);
    file.Write(std::string_view(chunk).substr(0, count));
  }
}

}  // namespace einloom
