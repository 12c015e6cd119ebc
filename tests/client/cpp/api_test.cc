// The installed C++ interface. Each test of a Client runs in this process and through a server.
#include <unistd.h>

#include <array>
#include <chrono>
#include <complex>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <optional>
#include <vector>

#include "einloom/einloom.h"
#include "engine/core/element.h"
#include "server/server.h"
#include "tests/engine/core/error_matcher.h"

namespace einloom {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;

using Floats = std::vector<float>;

auto Refused(const std::string& words) { return Fails(ErrorCode::kInvalidArgument, words); }

template <typename T = float>
std::vector<T> ValuesOf(const OwnedTensor& tensor) {
  return {tensor.elements<T>().begin(), tensor.elements<T>().end()};
}

template <typename Memory>
constexpr bool kIsWritable = std::is_constructible_v<MutableTensorView, Memory, Shape>;
static_assert(kIsWritable<Floats&> && kIsWritable<float*> && kIsWritable<std::span<float>>);
static_assert(!kIsWritable<const Floats&> && !kIsWritable<const float*> && !kIsWritable<Floats> &&
              !kIsWritable<std::span<const float>>);
static_assert(kElementType<long long> == DType::kInt64 && kElementType<uint8_t> == DType::kUint8);
static_assert(!TensorElement<char> && !TensorElement<long double>);

TEST(TensorViewTest, BorrowsMemoryAndIsRowMajorByDefault) {
  const std::array<int16_t, 6> memory{};
  const TensorView view(memory, {2, 3});
  EXPECT_EQ(view.data(), memory.data());
  EXPECT_EQ(view.dtype(), DType::kInt16);
  EXPECT_THAT(view.strides(), ElementsAre(3, 1));
}

TEST(TensorViewTest, RefusesToReachPastAContainer) {
  float memory[6] = {};
  EXPECT_THAT([&] { TensorView(memory, {7}); },
              Refused("needs 7 elements, but its container has 6"));
  EXPECT_THAT([&] { MutableTensorView(memory, {2, 3}, {4, 1}); }, Refused("needs 7 elements"));
  EXPECT_THAT([&] { TensorView(memory, {2}, {-1}); }, Refused("before the start"));
  EXPECT_NO_THROW(TensorView(memory, {100, 6}, {0, 1}));
  EXPECT_NO_THROW(TensorView(Floats(), {0, 3}));
}

TEST(TensorViewTest, RefusesImpossibleLayouts) {
  const float one = 1;
  EXPECT_THAT([&] { TensorView(&one, {-1}); }, Refused("negative"));
  EXPECT_THAT([&] { TensorView(&one, {1, 1}, {1}); }, Refused("one for each axis"));
  EXPECT_THAT([&] { TensorView(&one, {2}, {INT64_MIN}); }, Refused("past any memory"));
  EXPECT_THAT([&] { TensorView(&one, {INT64_MAX, 2}); }, Fails(ErrorCode::kResourceExhausted));
  EXPECT_THAT([&] { TensorView(DType::kInt8, nullptr, {1}); }, Refused("null pointer"));
  EXPECT_THAT([&] { TensorView(static_cast<DType>(99), &one, {}); }, Refused("99 is not"));
}

// y = -x, and `same` is x itself.
std::string NegatingModel() {
  const std::vector<graph::Dim> dims = {std::string("rows"), int64_t{2}};
  const graph::Model model{
      .graph = {.name = "negate",
                .inputs = {{"x", DType::kFloat32, dims}},
                .outputs = {{"y"}, {"same"}},
                .nodes = {{.op_type = "Neg", .inputs = {"x"}, .outputs = {"y"}},
                          {.op_type = "Identity", .inputs = {"x"}, .outputs = {"same"}}},
                .opsets = {{"", 18}}}};
  return SerializeModel({model}, "").file;
}

std::span<const std::byte> BytesOf(const std::string& text) {
  return std::as_bytes(std::span(text));
}

class ClientTest : public testing::TestWithParam<bool> {
 protected:
  Client Open() {
    if (!GetParam()) return Client::Local({.store = ""});
    if (!server) server.emplace(ServerOptions{.listen = "127.0.0.1:0", .tokens = {"secret"}});
    return Client::Connect(server->address(), {.token = "secret"});
  }

  std::optional<Server> server;
  const Client client = Open();
  const Floats six = {1, 2, 3, 4, 5, 6};
  const TensorView matrix{six, {2, 3}};
};

INSTANTIATE_TEST_SUITE_P(Both, ClientTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Remote" : "Local"; });

TEST_P(ClientTest, ContractsEveryElementType) {
  for (const DType dtype : kAllDTypes) {
    VisitDType(dtype, [&]<typename Stored>(Stored) {
      using T = std::conditional_t<std::is_same_v<Stored, BoolByte>, bool, Stored>;
      const std::array<T, 2> x = {T(2), T(3)};
      const OwnedTensor dot = client.Contract("i,i", {{x, {2}}, {x, {2}}});
      EXPECT_EQ(dot.dtype(), dtype);
      EXPECT_EQ(ConvertElement<double>(dot.elements<T>()[0]), dtype == DType::kBool ? 1 : 13);
    });
  }
}

TEST_P(ClientTest, ReadsTransposedReversedAndBroadcastViews) {
  const auto copy = [&](const TensorView& view) {
    return ValuesOf(client.Contract("...", {view}));
  };
  EXPECT_THAT(copy({six, {3, 2}, {1, 3}}), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(copy({&six[5], {3}, {-2}}), ElementsAre(6, 4, 2));
  EXPECT_THAT(copy({six, {2, 2}, {0, 1}}), ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(copy({Floats(), {0, 2}}), ElementsAre());
}

TEST_P(ClientTest, AddsIntoAStridedOutAndLeavesItsGapsAlone) {
  Floats memory = {10, -1, 20, -1};
  client.ContractInto({memory, {2}, {2}}, "ij->i", {matrix}, {.alpha = 2, .beta = 1});
  EXPECT_THAT(memory, ElementsAre(22, -1, 50, -1));
}

TEST_P(ClientTest, TransposesALargeMatrixOntoItself) {
  constexpr int64_t kSide = 600;  // Past what travels inside a request.
  Floats memory(kSide * kSide);
  std::iota(memory.begin(), memory.end(), 0);
  const MutableTensorView view(memory, {kSide, kSide});
  client.ContractInto(view, "ij->ji", {view});
  EXPECT_EQ(memory[1], kSide);
  EXPECT_EQ(memory[kSide * (kSide - 1)], kSide - 1);
}

TEST_P(ClientTest, TakesIntegerLabelsConjugatesAndAResultType) {
  const std::vector<std::complex<float>> z = {{1, 2}, {0, 3}};
  const OwnedTensor norm = client.Contract(IntegerSubscripts{{{700}, {700}}}, {{z, {2}}, {z, {2}}},
                                           {.conjugate = {0}, .dtype = DType::kComplex128});
  EXPECT_THAT(ValuesOf<std::complex<double>>(norm), ElementsAre(14.0));
  EXPECT_THAT([&] { norm.elements<float>(); },
              Refused("are complex128, and can't be read as float32"));
}

TEST_P(ClientTest, NamesWhatIsWrongWithAContraction) {
  Floats out(2);
  EXPECT_THAT([&] { client.Contract("ij,jk", {matrix, matrix}); }, Refused("'j'"));
  EXPECT_THAT([&] { client.Contract("ij", {matrix}, {.beta = 1}); }, Refused("ContractInto"));
  EXPECT_THAT([&] { client.Contract("ij", {matrix}, {.conjugate = {1}}); }, Refused("operand 1"));
  EXPECT_THAT([&] { client.Contract("ij", {matrix}, {.memory_limit_bytes = -1}); },
              Refused("limit"));
  EXPECT_THAT([&] { client.ContractInto({out, {2}}, "ij->j", {matrix}); },
              Refused("`out` has shape 2"));
  EXPECT_THAT([&] { client.ContractInto({out, {2}, {0}}, "ij->i", {matrix}); }, Refused("overlap"));
  EXPECT_THAT([&] { client.Plan("i", {{-1}}); }, Refused("-1"));
}

TEST_P(ClientTest, PlansFromShapesAlone) {
  const EinsumPlan plan = client.Plan("ij,jk,k->i", {{50, 60}, {60, 70}, {70}}, {.describe = true});
  EXPECT_THAT(plan.order.path[0], testing::UnorderedElementsAre(1, 2));
  EXPECT_THAT(plan.shape, ElementsAre(50));
  EXPECT_EQ(plan.multiply_adds, 60 * 70 + 50 * 60);
  EXPECT_THAT(plan.description, HasSubstr("kernels"));
}

TEST_P(ClientTest, FollowsASlicedOrder) {
  constexpr int64_t kSide = 40;
  constexpr const char* kTetrahedron = "ab,ac,ad,bc,bd,cd";
  const std::vector<double> ones(kSide * kSide, 1);
  const std::vector<Shape> shapes(6, {kSide, kSide});
  const double whole = client.Plan(kTetrahedron, shapes, {.dtype = DType::kFloat64}).peak_bytes;
  const auto limit = static_cast<int64_t>(whole / 2);
  EinsumPlan plan =
      client.Plan(kTetrahedron, shapes, {.dtype = DType::kFloat64, .memory_limit_bytes = limit});
  EXPECT_GT(plan.slices, 1);
  EXPECT_LE(plan.peak_bytes, limit);
  const auto run = [&] {
    return client.Contract(kTetrahedron, std::vector(6, TensorView(ones, shapes[0])),
                           {.order = plan.order});
  };
  EXPECT_THAT(ValuesOf<double>(run()), ElementsAre(kSide * kSide * kSide * kSide));
  plan.order.sliced.at(0).label = "z";
  EXPECT_THAT(run, Refused("z"));
  plan.order = {.path = {{0, 9}}};
  EXPECT_THAT(run, Refused("path"));
}

TEST_P(ClientTest, StopsWhenItsContextSays) {
  const auto search = [&](const CallContext& context) {
    const std::vector<Shape> shapes(20, {2, 2});
    IntegerSubscripts ring;
    for (int64_t i = 0; i < 20; ++i) ring.inputs.push_back({i, (i + 1) % 20});
    client.Plan(ring, shapes, {.search_seconds = 60}, context);
  };
  EXPECT_THAT([&] { search({.deadline = std::chrono::steady_clock::now()}); },
              Fails(ErrorCode::kDeadlineExceeded));
  EXPECT_THAT([&] { search({.is_cancelled = [] { return true; }}); }, Fails(ErrorCode::kCancelled));
}

TEST_P(ClientTest, DescribesAndRunsAModelThatOutlivesItsClientAndItsFile) {
  const std::string path = testing::TempDir() + "negate" + std::to_string(getpid()) + ".onnx";
  std::ofstream(path, std::ios::binary) << NegatingModel();
  const OnnxModel model = Open().LoadModel(path);
  unlink(path.c_str());

  const TensorSpec input = model.inputs().at(0);
  EXPECT_EQ(input.name, "x");
  EXPECT_EQ(input.dtype, DType::kFloat32);
  EXPECT_EQ(input.axes.value().at(0).name, "rows");
  EXPECT_EQ(input.axes.value().at(0).size, std::nullopt);
  EXPECT_EQ(model.outputs().at(0).axes.value().at(1).size, 2);

  const OwnedTensor y = model.Run({{"x", {six, {3, 2}, {1, 3}}}}).at("y");
  EXPECT_THAT(y.shape(), ElementsAre(3, 2));
  EXPECT_THAT(ValuesOf(y), ElementsAre(-1, -4, -2, -5, -3, -6));
}

TEST_P(ClientTest, GivesResultsThatShareNothingWithTheCaller) {
  Floats memory = six;
  const OwnedTensor same =
      Open().LoadModel(BytesOf(NegatingModel())).Run({{"x", {memory, {3, 2}}}}).at("same");
  const TensorView converted = Open().Contract("i", {{memory, {6}}});
  memory.assign(6, 0);
  EXPECT_THAT(ValuesOf(same), ElementsAreArray(six));
  EXPECT_THAT(ValuesOf(client.Contract("i", {converted})), ElementsAreArray(six));
}

TEST_P(ClientTest, NamesWhatIsWrongWithAModelOrItsInputs) {
  EXPECT_THAT([&] { client.LoadModel("absent.onnx"); }, Fails(ErrorCode::kNotFound, "absent.onnx"));
  EXPECT_THAT([&] { client.LoadModel(BytesOf("no model")); }, Refused("ONNX"));
  const OnnxModel model = client.LoadModel(BytesOf(NegatingModel()));
  EXPECT_THAT([&] { model.Run({}); }, Refused("x"));
  EXPECT_THAT([&] { model.Run({{"x", matrix}}); }, Refused("but is float32 [2, 3]"));
}

TEST(LocalClientTest, KeepsToItsBudgetWhichTheCallersMemoryIsNotChargedTo) {
  constexpr int64_t kLength = 1 << 20;
  const Client client = Client::Local({.memory_budget_bytes = 10 << 20, .store = ""});
  const Floats ones(kLength, 1);
  EXPECT_THAT([&] { client.Contract("i,j", {{ones, {kLength}}, {ones, {4}}}); },
              Fails(ErrorCode::kResourceExhausted));
  EXPECT_THAT(ValuesOf(client.Contract("i->", {{ones, {kLength}}})), ElementsAre(kLength));
}

TEST(LocalClientTest, RefusesWrongOptions) {
  EXPECT_THAT([] { Client::Local({.threads = -1, .store = ""}); }, Refused("threads"));
  EXPECT_THAT([] { Client::Local({.memory_budget_bytes = -1, .store = ""}); }, Refused("budget"));
}

TEST(ConnectTest, ErrorsNameTheOptionsOfTheLibrary) {
  unsetenv("EINLOOM_TOKEN");
  const Server server({.listen = "127.0.0.1:0", .tokens = {"secret"}});
  const auto plan = [&](const DaemonOptions& options) {
    return [&server, options] { Client::Connect(server.address(), options).Plan("i", {{1}}); };
  };
  EXPECT_THAT(plan({}), Fails(ErrorCode::kUnauthenticated, "give one with DaemonOptions::token"));
  EXPECT_THAT(plan({.token = "wrong"}), Fails(ErrorCode::kUnauthenticated, "refused the token"));
  EXPECT_THAT(plan({.token = ""}), Refused("DaemonOptions::token is empty"));
  EXPECT_THAT(plan({.tls_ca = ""}), Refused("DaemonOptions::tls_ca names no file"));
  EXPECT_THAT(plan({.tls_ca = "absent.pem"}), Refused("DaemonOptions::tls_ca: can't read"));
  EXPECT_THAT(plan({.tls = true}), Fails(ErrorCode::kUnavailable, "leave out DaemonOptions::tls"));

  setenv("EINLOOM_TOKEN", "secret", 1);
  EXPECT_NO_THROW(plan({})());
  unsetenv("EINLOOM_TOKEN");
}

TEST(ConnectTest, WontSendATokenInTheClearToAnAddressThatIsNotLoopback) {
  const Server server({.listen = "127.0.0.1:0"});
  // It is not a loopback address, yet it names this test's own server.
  const std::string address = "0.0.0.0" + server.address().substr(server.address().rfind(':'));
  EXPECT_THAT([&] { Client::Connect(address, {.token = "secret"}); },
              Refused("DaemonOptions::insecure"));
  EXPECT_NO_THROW(Client::Connect(address, {.token = "secret", .insecure = true}));
}

}  // namespace
}  // namespace einloom
