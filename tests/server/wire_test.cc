#include <array>
#include <string>

#include "tests/engine/core/error_matcher.h"
#include "wire/address.h"
#include "wire/domains.h"
#include "wire/messages.h"
#include "wire/models.h"
#include "wire/status.h"
#include "wire/tensors.h"

namespace einloom::wire {
namespace {

TEST(WireTest, EachTypeTravelsUnderItsOwnName) {
  for (const DType dtype : kAllDTypes) {
    EXPECT_THAT(v1::DType_Name(EncodeDType(dtype)),
                testing::StrCaseEq("DTYPE_" + std::string(DTypeName(dtype))));
    EXPECT_EQ(DecodeDType(EncodeDType(dtype)), dtype);
  }
}

TEST(WireTest, EachTypeSurvivesAsBytesAndAsValues) {
  MemoryBudget budget;
  for (const DType dtype : kAllDTypes) {
    v1::Tensor typed;
    typed.set_dtype(EncodeDType(dtype));
    typed.add_shape(3);
    for (const int value : {1, 0, 1}) typed.add_values(value);
    const Tensor tensor = DecodeInline(typed, budget);
    EXPECT_EQ(BytesOf(DecodeInline(EncodeAsBytes(tensor), budget)), BytesOf(tensor));
    EXPECT_EQ(BytesOf(DecodeInline(EncodeAsValues(tensor), budget)), BytesOf(tensor));
  }
}

TEST(WireTest, APlanRequestKeepsEveryField) {
  const PlanRequest request{.subscripts = IntegerSubscripts{{{7, -1}, {}}, std::vector<int64_t>{}},
                            .shapes = {{2, 3}, {}},
                            .dtype = DType::kComplex64,
                            .options = {Path{{1, 0}}, Objective::kSize, 1.5, kNoMemoryLimit, false},
                            .format = PlanFormat::kDot};
  const PlanRequest copy = Decode(Encode(request));
  EXPECT_TRUE(copy.subscripts == request.subscripts);
  EXPECT_EQ(copy.shapes, request.shapes);
  EXPECT_EQ(copy.dtype, request.dtype);
  EXPECT_TRUE(copy.options == request.options);
  EXPECT_EQ(copy.format, request.format);
}

TEST(WireTest, AContractionKeepsEachOption) {
  MemoryBudget budget;
  ContractRequest request;
  ForEachOption(request,
                []<typename T>(const char* /*name*/, T& value) { value = static_cast<T>(1); });
  const ContractRequest copy = Decode(Encode(request, EncodeAsBytes), {}, budget);
  ForEachOption(copy, []<typename T>(const char* name, T value) {
    EXPECT_EQ(value, static_cast<T>(1)) << name;
  });
}

TEST(WireTest, AContractionKeepsItsRequestForGradients) {
  MemoryBudget budget;
  double number = 3;
  const Tensor scalar = BorrowTensor(DType::kFloat64, {}, &number);
  ContractRequest request{.subscripts = ",", .operands = {{scalar}, {scalar}}};
  const auto sent = [&] { return Decode(Encode(request, EncodeAsBytes), {}, budget).gradients; };
  EXPECT_FALSE(sent());
  request.gradients.emplace();
  EXPECT_FALSE(sent()) << "no positions must not arrive as all of them";
  request.gradients = {.wrt = {1, 0}, .cotangent = scalar, .needs_value = false};
  const GradientRequest copy = sent().value_or(GradientRequest());
  EXPECT_EQ(copy.wrt, (std::vector{1, 0}));
  EXPECT_EQ(BytesOf(copy.cotangent.value_or(Tensor())), BytesOf(scalar));
  EXPECT_FALSE(copy.needs_value);
}

TEST(WireTest, EachRequestKeepsItsDumpStage) {
  MemoryBudget budget;
  const auto sent = [&](const auto& request) {
    return Decode(Encode(request, EncodeAsBytes), {}, budget);
  };
  using enum DumpStage;
  for (const DumpStage stage : {kNone, kPrimitives, kGroups, kProgram, kIr, kAssembly}) {
    EXPECT_EQ(sent(ContractRequest{.dump = stage}).dump, stage);
    EXPECT_EQ(sent(CallRequest{.dump = stage}).dump, stage);
    EXPECT_EQ(sent(RunRequest{.options = {.dump = stage}}).options.dump, stage);
  }
}

TEST(WireTest, ACallWithAnUnknownDumpStageIsRefused) {
  MemoryBudget budget;
  v1::CallRequest message;
  message.set_dump(static_cast<v1::DumpStage>(9));
  EXPECT_THAT([&] { Decode(message, {}, budget); }, Fails(ErrorCode::kInvalidArgument));
}

TEST(WireTest, EachResultKeepsItsDump) {
  const auto send = [](std::span<const Tensor> all) { return std::vector<v1::Tensor>(all.size()); };
  const auto receive = [](const v1::Tensor& /*message*/) { return Tensor(); };
  const auto sent = [&](const auto& result) { return Decode(Encode(result, send), receive); };
  EXPECT_EQ(sent(ContractResult{.dump = "a"}).dump, "a");
  EXPECT_EQ(sent(CallResult{.dump = "b"}).dump, "b");
  EXPECT_EQ(sent(RunResult{.best = {.dump = "c"}}).best.dump, "c");
}

TEST(WireTest, AbsentFieldsMeanTheEnginesDefaults) {
  v1::BenchmarkRequest message;
  message.set_expr("");
  const BenchmarkRequest request = Decode(message);
  EXPECT_TRUE(request.options == PlanOptions{});
  EXPECT_EQ(request.dtype, DType::kFloat32);
  EXPECT_EQ(request.min_seconds, 1);
  message.set_min_seconds(0);
  EXPECT_EQ(Decode(message).min_seconds, 0);
}

TEST(WireTest, OutIsNotSentUnlessItIsRead) {
  std::array<float, 2> elements = {1, 2};
  ContractRequest request{.out = BorrowTensor(DType::kFloat32, {2}, elements.data())};
  EXPECT_EQ(Encode(request, EncodeAsBytes).out().data().size(), 0);
  request.beta = {0, 1};
  EXPECT_EQ(Encode(request, EncodeAsBytes).out().data().size(), sizeof(elements));
}

TEST(WireTest, AnErrorKeepsItsCodeAndMessage) {
  for (const ErrorCode code :
       {ErrorCode::kInvalidArgument, ErrorCode::kNotFound, ErrorCode::kResourceExhausted,
        ErrorCode::kCancelled, ErrorCode::kDeadlineExceeded, ErrorCode::kUnavailable,
        ErrorCode::kInternal}) {
    const Error copy = ToError(ToStatus(Error(code, "why")));
    EXPECT_EQ(copy.code(), code);
    EXPECT_STREQ(copy.what(), "why");
  }
  EXPECT_EQ(ToError({grpc::UNIMPLEMENTED, ""}).code(), ErrorCode::kUnavailable);
}

TEST(WireTest, ALongMessageLosesWholeCharactersFromItsMiddle) {
  std::string text = "start";
  for (int i = 0; i < 5000; ++i) text += "×";
  const std::string sent = ToStatus(Error(ErrorCode::kInternal, text + "end")).error_message();
  EXPECT_LT(sent.size(), 2100);
  EXPECT_THAT(sent, testing::MatchesRegex("start(×)+ \\.\\.\\. (×)+end"));
}

TEST(WireTest, AMessageBecomesValidUtf8) {
  const grpc::Status status = ToStatus(Error(ErrorCode::kNotFound, "é\xff and \xc3"));
  EXPECT_EQ(status.error_message(), "é\uFFFD and \uFFFD");
}

TEST(AddressTest, KnowsWhatIsLocal) {
  for (const char* text : {"localhost:1", "127.0.0.1:0", "127.9.9.9:65535", "[::1]:1", "unix:a"}) {
    EXPECT_TRUE(IsLocal(ParseAddress(text))) << text;
    EXPECT_EQ(FormatAddress(ParseAddress(text)), text);
  }
  for (const char* text : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.invalid:1"}) {
    EXPECT_FALSE(IsLocal(ParseAddress(text))) << text;
  }
}

TEST(AddressTest, RefusesWhatIsNoAddress) {
  for (const std::string& text : std::vector<std::string>{
           "", "host", "host:", ":1", "host:65536", "host:-1", "host:1x", "::1:1", "http://host:1",
           "unix:", "unix-abstract:name", "unix:" + std::string(108, 'x')}) {
    EXPECT_THAT([&] { ParseAddress(text); }, Fails(ErrorCode::kInvalidArgument)) << text;
  }
}

}  // namespace
}  // namespace einloom::wire
