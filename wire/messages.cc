#include "wire/messages.h"

#include <fmt/format.h>
#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "base/refuse.h"
#include "wire/enums.h"
#include "wire/tensors.h"

namespace einloom::wire {
namespace {

constexpr std::array kObjectives = {std::pair(Objective::kTime, v1::OBJECTIVE_TIME),
                                    std::pair(Objective::kTime, v1::OBJECTIVE_UNSPECIFIED),
                                    std::pair(Objective::kFlops, v1::OBJECTIVE_FLOPS),
                                    std::pair(Objective::kSize, v1::OBJECTIVE_SIZE)};
constexpr std::array kFormats = {std::pair(PlanFormat::kNone, v1::PLAN_FORMAT_UNSPECIFIED),
                                 std::pair(PlanFormat::kText, v1::PLAN_FORMAT_TEXT),
                                 std::pair(PlanFormat::kDot, v1::PLAN_FORMAT_DOT),
                                 std::pair(PlanFormat::kStableHlo, v1::PLAN_FORMAT_STABLEHLO)};

template <typename Number>
Number NotNegative(Number number, std::string_view field) {
  if (number >= 0 && std::isfinite(number)) return number;
  Refuse("{} is {}, but must be finite and 0 or more", field, number);
}

template <typename T>
std::vector<T> ToVector(const google::protobuf::RepeatedField<T>& field) {
  return {field.begin(), field.end()};
}

template <typename T>
void Fill(google::protobuf::RepeatedField<T>* field, const std::vector<T>& values) {
  field->Add(values.begin(), values.end());
}

void EncodePath(const Path& path, v1::Path* message) {
  for (const std::vector<int>& step : path) Fill(message->add_steps()->mutable_positions(), step);
}

Path DecodePath(const v1::Path& message) {
  Path path;
  for (const v1::Path::Step& step : message.steps()) path.push_back(ToVector(step.positions()));
  return path;
}

using SlicedLabels = google::protobuf::RepeatedPtrField<v1::SlicedLabel>;

void EncodeSliced(const std::vector<NamedSlice>& sliced, SlicedLabels* messages) {
  for (const auto& [label, block] : sliced) {
    v1::SlicedLabel& added = *messages->Add();
    added.set_label(CheckUtf8(label, "the sliced label"));
    // A block of 0 is a fault, which must not arrive as the default.
    added.set_block(block == 0 ? -1 : block);
  }
}

std::vector<NamedSlice> DecodeSliced(const SlicedLabels& messages) {
  std::vector<NamedSlice> sliced;
  for (const v1::SlicedLabel& message : messages)
    sliced.push_back({message.label(), message.block() == 0 ? 1 : message.block()});
  return sliced;
}

void EncodeOptions(const PlanOptions& options, v1::PlanOptions* message) {
  if (options.path) EncodePath(*options.path, message->mutable_path());
  message->set_minimize(EncodeEnum(kObjectives, options.minimize));
  message->set_search_seconds(options.search_seconds);
  message->set_memory_limit_bytes(options.memory_limit_bytes);
  message->set_optimize_layout(options.optimize_layout);
  EncodeSliced(options.sliced, message->mutable_sliced());
  message->set_seed(options.seed);
  message->set_search_trials(options.search_trials);
  Fill(message->mutable_constants(), options.constants);
}

PlanOptions DecodeOptions(const v1::PlanOptions& message) {
  PlanOptions options;
  if (message.has_path()) options.path = DecodePath(message.path());
  options.minimize = DecodeEnum(kObjectives, message.minimize(), "minimize");
  options.search_seconds = NotNegative(message.search_seconds(), "search_seconds");
  options.memory_limit_bytes = NotNegative(message.memory_limit_bytes(), "memory_limit_bytes");
  if (message.has_optimize_layout()) options.optimize_layout = message.optimize_layout();
  options.sliced = DecodeSliced(message.sliced());
  options.seed = message.seed();
  options.search_trials = NotNegative(message.search_trials(), "search_trials");
  options.constants = ToVector(message.constants());
  return options;
}

// The fields that all three requests have: the subscripts and the options.
template <typename Message, typename Request>
Message EncodeEinsum(const Request& request) {
  Message message;
  EncodeOptions(request.options, message.mutable_options());
  if (const auto* text = std::get_if<std::string>(&request.subscripts)) {
    message.set_expr(CheckUtf8(*text, "the expression"));
    return message;
  }
  const auto& integers = std::get<IntegerSubscripts>(request.subscripts);
  v1::IntegerSubscripts& labels = *message.mutable_labels();
  for (const auto& input : integers.inputs) Fill(labels.add_inputs()->mutable_labels(), input);
  if (integers.output) Fill(labels.mutable_output()->mutable_labels(), *integers.output);
  return message;
}

template <typename Request, typename Message>
Request DecodeEinsum(const Message& message) {
  Request request;
  request.options = DecodeOptions(message.options());
  if (message.has_expr()) {
    request.subscripts = message.expr();
    return request;
  }
  if (!message.has_labels()) Refuse("the request needs either expr or labels");
  IntegerSubscripts integers;
  for (const v1::Labels& input : message.labels().inputs()) {
    integers.inputs.push_back(ToVector(input.labels()));
  }
  if (message.labels().has_output()) integers.output = ToVector(message.labels().output().labels());
  request.subscripts = std::move(integers);
  return request;
}

// The same, and the fields of the two requests that have shapes in place of operands.
template <typename Message, typename Request>
Message EncodeWithShapes(const Request& request) {
  auto message = EncodeEinsum<Message>(request);
  for (const Shape& shape : request.shapes) Fill(message.add_shapes()->mutable_sizes(), shape);
  message.set_dtype(EncodeDType(request.dtype));
  return message;
}

template <typename Request, typename Message>
Request DecodeWithShapes(const Message& message) {
  auto request = DecodeEinsum<Request>(message);
  for (const v1::Shape& shape : message.shapes()) request.shapes.push_back(ToVector(shape.sizes()));
  request.dtype = DecodeDType(message.dtype()).value_or(request.dtype);
  return request;
}

void EncodeComplex(std::complex<double> value, v1::Complex* message) {
  message->set_real(value.real());
  message->set_imag(value.imag());
}

Tensor DecodeTensor(const v1::Tensor& message, const FindTensor& find, MemoryBudget& budget) {
  if (message.handle().empty()) return DecodeInline(message, budget);
  Tensor stored = find(message.handle());
  CheckAgainstStored(message, stored);
  return stored;
}

Tensor DecodeOut(const v1::Tensor& message, bool is_read, const FindTensor& find,
                 MemoryBudget& budget) {
  const std::optional<DType> dtype = DecodeDType(message.dtype());
  if (!is_read && dtype && CountForms(message) == 0) {
    return AllocateTensor(*dtype, ToVector(message.shape()), &budget);
  }
  Tensor given = DecodeTensor(message, find, budget);
  if (message.handle().empty()) return given;
  Tensor copy = AllocateTensor(given.dtype, given.shape, &budget);
  if (is_read) std::ranges::copy(BytesOf(given), static_cast<char*>(copy.data));
  return copy;
}

template <typename Work>
Tensor InField(std::string_view field, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", field, error.what()));
  }
}

}  // namespace

const std::string& CheckUtf8(const std::string& text, std::string_view what) {
  if (google::protobuf::internal::IsStructurallyValidUTF8(text)) return text;
  Refuse("{} {:?} is not valid UTF-8", what, text);
}

Tensor DecodeField(std::string_view field, const v1::Tensor& message, const FindTensor& find,
                   MemoryBudget& budget) {
  return InField(field, [&] { return DecodeTensor(message, find, budget); });
}

v1::PlanRequest Encode(const PlanRequest& request) {
  auto message = EncodeWithShapes<v1::PlanRequest>(request);
  message.set_format(EncodeEnum(kFormats, request.format));
  return message;
}

PlanRequest Decode(const v1::PlanRequest& message) {
  auto request = DecodeWithShapes<PlanRequest>(message);
  request.format = DecodeEnum(kFormats, message.format(), "format");
  return request;
}

v1::PlanResponse Encode(const PlanResult& result) {
  v1::PlanResponse message;
  EncodePath(result.path, message.mutable_path());
  Fill(message.mutable_shape(), result.shape);
  message.set_multiply_adds(result.multiply_adds);
  message.set_peak_bytes(result.peak_bytes);
  message.set_slices(result.slices);
  message.set_cached(result.cached);
  message.set_drawing(result.drawing);
  EncodeSliced(result.sliced, message.mutable_sliced());
  message.set_extra_multiply_adds(result.extra_multiply_adds);
  return message;
}

PlanResult Decode(const v1::PlanResponse& message) {
  return {.path = DecodePath(message.path()),
          .shape = ToVector(message.shape()),
          .multiply_adds = message.multiply_adds(),
          .peak_bytes = message.peak_bytes(),
          .slices = message.slices(),
          .cached = message.cached(),
          .drawing = message.drawing(),
          .sliced = DecodeSliced(message.sliced()),
          .extra_multiply_adds = message.extra_multiply_adds()};
}

v1::ContractRequest Encode(const ContractRequest& request, const SendTensor& send) {
  auto message = EncodeEinsum<v1::ContractRequest>(request);
  for (const Operand& operand : request.operands) {
    v1::Operand& added = *message.add_operands();
    *added.mutable_tensor() = send(operand.tensor);
    added.set_conjugate(operand.conjugate);
  }
  if (request.result_dtype) message.set_dtype(EncodeDType(*request.result_dtype));
  EncodeComplex(request.alpha, message.mutable_alpha());
  EncodeComplex(request.beta, message.mutable_beta());
  if (request.slices) {
    message.mutable_slices()->set_begin(request.slices->begin);
    message.mutable_slices()->set_end(request.slices->end);
  }
  message.set_separate_exponent(request.separate_exponent);
  message.set_dump(EncodeEnum(kDumpStages, request.dump));
  if (request.out) {
    *message.mutable_out() =
        request.beta == 0.0 ? Describe<v1::Tensor>(*request.out) : send(*request.out);
  }
  return message;
}

ContractRequest Decode(const v1::ContractRequest& message, const FindTensor& find,
                       MemoryBudget& budget) {
  auto request = DecodeEinsum<ContractRequest>(message);
  request.result_dtype = DecodeDType(message.dtype());
  if (message.has_alpha()) request.alpha = {message.alpha().real(), message.alpha().imag()};
  request.beta = {message.beta().real(), message.beta().imag()};
  if (message.has_slices()) request.slices = {message.slices().begin(), message.slices().end()};
  request.separate_exponent = message.separate_exponent();
  request.dump = DecodeEnum(kDumpStages, message.dump(), "dump");
  for (const v1::Operand& operand : message.operands()) {
    const std::string field = fmt::format("operand {}", request.operands.size());
    request.operands.push_back(
        {DecodeField(field, operand.tensor(), find, budget), operand.conjugate()});
  }
  if (message.has_out()) {
    request.out =
        InField("out", [&] { return DecodeOut(message.out(), request.beta != 0.0, find, budget); });
  }
  return request;
}

v1::ContractResponse Encode(const ContractResult& result, const SendTensors& send) {
  v1::ContractResponse message;
  message.set_cached(result.cached);
  message.set_exponent(result.exponent);
  message.set_dump(CheckUtf8(result.dump, "the dump"));
  *message.mutable_result() = std::move(send({&result.tensor, 1}).front());
  return message;
}

ContractResult Decode(const v1::ContractResponse& message, const ReceiveTensor& receive) {
  return {receive(message.result()), message.cached(), message.exponent(), message.dump()};
}

v1::BenchmarkRequest Encode(const BenchmarkRequest& request) {
  auto message = EncodeWithShapes<v1::BenchmarkRequest>(request);
  message.set_min_seconds(request.min_seconds);
  for (const Strides& steps : request.strides) Fill(message.add_strides()->mutable_steps(), steps);
  return message;
}

BenchmarkRequest Decode(const v1::BenchmarkRequest& message) {
  auto request = DecodeWithShapes<BenchmarkRequest>(message);
  for (const v1::Strides& strides : message.strides()) {
    request.strides.push_back(ToVector(strides.steps()));
  }
  if (message.has_min_seconds()) {
    request.min_seconds = NotNegative(message.min_seconds(), "min_seconds");
  }
  return request;
}

v1::BenchmarkResponse Encode(const BenchmarkResult& result) {
  v1::BenchmarkResponse message;
  message.set_seconds(result.seconds);
  message.set_plan_seconds(result.plan_seconds);
  message.set_cold_seconds(result.cold_seconds);
  message.set_multiply_adds(result.multiply_adds);
  message.set_runs(result.runs);
  return message;
}

BenchmarkResult Decode(const v1::BenchmarkResponse& message) {
  return {.seconds = message.seconds(),
          .plan_seconds = message.plan_seconds(),
          .cold_seconds = message.cold_seconds(),
          .multiply_adds = message.multiply_adds(),
          .runs = message.runs()};
}

v1::CacheEntry Encode(const CacheEntry& entry) {
  v1::CacheEntry message;
  message.set_kind(entry.kind);
  message.set_key(entry.key);
  message.set_description(entry.description);
  message.set_bytes(entry.bytes);
  return message;
}

CacheEntry Decode(const v1::CacheEntry& message) {
  return {.kind = message.kind(),
          .key = message.key(),
          .description = message.description(),
          .bytes = message.bytes()};
}

}  // namespace einloom::wire
