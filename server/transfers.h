// A call's stream, as the functions of wire/ take it. A message that announces a tensor or a file
// is held back until there is memory for that.
#ifndef SERVER_TRANSFERS_H_
#define SERVER_TRANSFERS_H_

#include <optional>
#include <span>
#include <string_view>

#include "base/refuse.h"
#include "engine/core/memory_budget.h"
#include "server/call.h"
#include "wire/models.h"
#include "wire/tensors.h"

namespace einloom {

template <typename Stream>
class Transfers {
 public:
  Transfers(RunningCall& call, Stream& stream, MemoryBudget& budget)
      : call_(call), stream_(stream), budget_(budget) {}

  template <typename Message>
  bool Read(Message* message) {
    admission_.reset();
    if (!call_.Read(stream_, *message)) return false;
    AdmitAnnounced(*message);
    return true;
  }

  [[nodiscard]] bool Write(const auto& message) { return call_.Write(stream_, message); }

  // Reads a stream of a model's pieces to its end. `take_options` gets those of the first message,
  // or their defaults, before any piece is taken in.
  template <typename Message>
  wire::ModelAssembler ReadFiles(const auto& take_options) {
    wire::ModelAssembler files(budget_);
    Message message;
    for (bool is_first = true; Read(&message); is_first = false) {
      if (is_first) take_options(message.options());
      if (!is_first && message.has_options())
        Refuse("only the first message of a stream may have options");
      if (message.has_piece()) files.Add(message.piece());
    }
    return files;
  }

  template <typename Message>
  ModelSource ReadModel(const auto& take_options) {
    return ReadFiles<Message>(take_options).Finish();
  }

  template <typename Message>
  void WriteModel(std::span<const wire::ModelFile> files) {
    if (!wire::WritePieces<Message>(files, [&](const Message& piece) { return Write(piece); }))
      ThrowCallerLeft();
  }

 private:
  void AdmitAnnounced(const v1::UploadRequest& message) {
    const v1::TensorHeader& header = message.header();
    if (const std::optional<DType> dtype = wire::DecodeDType(header.dtype())) {
      Admit(ByteSize(*dtype, Shape(header.shape().begin(), header.shape().end())), "the upload");
    }
  }

  void AdmitAnnounced(const v1::LoadRequest& message) {
    if (message.has_file()) Admit(message.file().bytes(), wire::NameOfFile(message.file().name()));
  }

  void AdmitAnnounced(const auto& message) { AdmitAnnounced(message.piece()); }

  void Admit(int64_t bytes, std::string_view what) {
    if (bytes > 0) admission_.emplace(budget_, bytes, what, call_.context());
  }

  RunningCall& call_;
  Stream& stream_;
  MemoryBudget& budget_;
  std::optional<Admission> admission_;
};

}  // namespace einloom

#endif  // SERVER_TRANSFERS_H_
