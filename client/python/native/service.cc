#include "client/python/native/service.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/refuse.h"
#include "engine/contract/constant_parts.h"
#include "wire/compile.h"
#include "wire/domains.h"
#include "wire/ranges.h"
#include "wire/tensors.h"

namespace einloom::python {
namespace {

template <typename Message>
Message Parse(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    Refuse("the message is malformed, or nested too deeply");
  return message;
}

class Answerer {
 public:
  Answerer(Engine& engine, const Question& question, const CallContext& context)
      : engine_(engine), question_(question), context_(context) {}

  Answer Run() {
    const std::string_view method = question_.method;
    if (method == "Plan") {
      Say(wire::Encode(engine_.Plan(wire::Decode(Read<v1::PlanRequest>()), context_)));
    } else if (method == "RegisterDomain") {
      Say(wire::Encode(engine_.RegisterDomain(Read<v1::RegisterDomainRequest>().spec(), context_)));
    } else if (method == "GetDomain") {
      Say(wire::Encode(engine_.GetDomain(wire::Decode(Read<v1::GetDomainRequest>().domain()))));
    } else if (method == "Call") {
      Say(wire::Encode(engine_.Call(Decode<v1::CallRequest>(), context_), Sender()));
    } else if (method == "Abstract") {
      Say(wire::Encode(engine_.Abstract(Decode<v1::AbstractRequest>(), context_)));
    } else if (method == "Run" && question_.model != nullptr) {
      Say(wire::Encode(question_.model->Run(Decode<v1::RunRequest>(), context_), Sender()));
    } else if (method == "Load" && question_.source != nullptr) {
      answer_.loaded = engine_.LoadAndKeepModel(*question_.source, context_);
      Say(wire::Encode(answer_.loaded->loaded->signature()));
    } else if (method == "Optimize" && question_.source != nullptr) {
      Optimize(*question_.source);
    } else if (method == "Analyse" && question_.source != nullptr) {
      Analyse(*question_.source);
    } else if (method == "Compile") {
      Compile();
    } else {
      throw Error(ErrorCode::kInternal, "there is no such call in the process");
    }
    return std::move(answer_);
  }

 private:
  template <typename Message>
  Message Read() const {
    return Parse<Message>(question_.message);
  }

  template <typename Message>
  auto Decode() const -> decltype(StructFor(wire::Codec(), Message())) {
    return wire::Decode(Read<Message>(), Finder(), engine_.budget());
  }

  void Say(const auto& message) { answer_.messages.push_back(message.SerializeAsString()); }

  wire::FindTensor Finder() const {
    return [this](const std::string& handle) { return question_.tensors.at(std::stoul(handle)); };
  }

  // An output may be a view of an input or of a weight, which Python must not be able to change.
  v1::Tensor Send(const Tensor& tensor) {
    const bool is_shared = tensor.owner.use_count() != 2;  // The result's, and the encoder's.
    answer_.tensors.push_back(is_shared ? CopyTensor(tensor, &engine_.budget()) : tensor);
    return wire::EncodeAsHandle(tensor, std::to_string(answer_.tensors.size() - 1));
  }

  wire::SendTensors Sender() {
    return [this](std::span<const Tensor> tensors) {
      std::vector<v1::Tensor> messages;
      for (const Tensor& tensor : tensors) messages.push_back(Send(tensor));
      return messages;
    };
  }

  void Optimize(const ModelSource& source) {
    const RewriteOptions options = wire::Decode(Read<v1::OptimizeRequest>().options());
    answer_.written = engine_.OptimizeModel(source, options, context_);
    v1::OptimizeResponse response;
    for (const EinsumReport& report : answer_.written->nodes) {
      *response.mutable_node() = wire::Encode(report);
      Say(response);
    }
  }

  void Analyse(const ModelSource& source) {
    const RangesRequest request =
        wire::Decode(Read<v1::AnalyseRequest>().options(), Finder(), engine_.budget());
    AnalysedModel analysed = engine_.AnalyseRanges(source, request, context_);
    v1::AnalyseResponse response;
    *response.mutable_result() = wire::Encode(analysed.result, Sender());
    Say(response);
    answer_.written = std::move(analysed.converted);
  }

  void Compile() {
    CompileRequest request =
        wire::Decode(Read<v1::CompileRequest>().options(), Finder(), engine_.budget());
    if (question_.source != nullptr) request.model = *question_.source;
    wire::WriteCode(engine_.Compile(request, context_), [this](const v1::CompileResponse& part) {
      Say(part);
      return true;
    });
  }

  Engine& engine_;
  const Question& question_;
  const CallContext& context_;
  Answer answer_;
};

}  // namespace

Answer Ask(Engine& engine, const Question& question, const CallContext& context) {
  return Answerer(engine, question, context).Run();
}

ContractRequest ReadRecipe(std::string_view message) {
  MemoryBudget unused;
  return wire::Decode(Parse<v1::ContractRequest>(message), {}, unused);
}

std::vector<std::pair<std::vector<int>, std::string>> Split(std::string_view message) {
  std::vector<std::pair<std::vector<int>, std::string>> parts;
  const PlanRequest request = wire::Decode(Parse<v1::PlanRequest>(message));
  for (const PlanPart& part : SplitAtConstants(request)) {
    const PlanRequest own{.subscripts = part.subscripts, .options = part.options};
    parts.emplace_back(part.inputs, wire::Encode(own).SerializeAsString());
  }
  return parts;
}

std::vector<std::pair<std::string, graph::Bytes>> FilesToSend(const ModelSource& source) {
  std::vector<std::pair<std::string, graph::Bytes>> files;
  // The files of a source are each in one piece.
  for (const wire::ModelFile& file : wire::FilesOf(source))
    files.emplace_back(file.name, file.pieces.front());
  return files;
}

OptimizedModel Assemble(std::span<const std::string_view> pieces, MemoryBudget& budget) {
  wire::ModelAssembler assembler(budget);
  for (const std::string_view piece : pieces) assembler.Add(Parse<v1::LoadRequest>(piece));
  return assembler.FinishWritten();
}

}  // namespace einloom::python
