// The remote client against a server in this process, with the embedded client as the reference.
#include <grpc/grpc.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <optional>
#include <vector>

#include "client/cpp/client.h"
#include "server/server.h"
#include "tests/engine/core/error_matcher.h"

namespace einloom {
namespace {

// A matrix of doubles with sides this long is past the size that travels inline.
constexpr int64_t kLarge = 400;
constexpr int64_t kLargeBytes = kLarge * kLarge * sizeof(double);

std::vector<double> Counting(int64_t count) {
  std::vector<double> elements(count);
  std::iota(elements.begin(), elements.end(), 0.0);
  return elements;
}

Tensor Square(int64_t side, std::vector<double>& elements) {
  return BorrowTensor(DType::kFloat64, {side, side}, elements.data());
}

// With characters that mean something in a URI.
std::string SocketPath() { return testing::TempDir() + "einloom %41?#" + std::to_string(getpid()); }

class RemoteClientTest : public testing::Test {
 protected:
  void Start(const std::string& listen = "127.0.0.1:0", int64_t budget_bytes = 0) {
    server.emplace(
        ServerOptions{.listen = listen, .engine = {.memory_budget_bytes = budget_bytes}});
    remote = ConnectClient(server->address());
  }

  const BenchmarkRequest endless{.subscripts = "i,i", .shapes = {{8}, {8}}, .min_seconds = 3600};
  std::optional<Server> server;
  std::unique_ptr<Service> remote;
};

TEST_F(RemoteClientTest, AddsIntoAStridedOutAsTheEngineDoes) {
  Start();
  const std::unique_ptr<Service> embedded = MakeEmbeddedClient({});
  for (const int64_t side : {int64_t{0}, int64_t{1}, int64_t{3}, kLarge}) {
    std::vector<double> input = Counting(side * side);
    Tensor transposed = Square(side, input);
    transposed.strides = {1, side};
    // Rows in reverse with gaps between them; then columns with gaps inside them.
    for (const Strides& strides : {Strides{-2 * side, 1}, Strides{2, 2 * side}}) {
      const auto run = [&](Service& client) {
        std::vector<double> memory = Counting(4 * side * side + 1);
        const Tensor out{DType::kFloat64, {side, side}, strides, &memory[2 * side * side]};
        const ContractRequest request{.subscripts = "ij,jk",
                                      .operands = {{transposed}, {Square(side, input)}},
                                      .alpha = 2,
                                      .beta = -1,
                                      .out = out};
        EXPECT_EQ(client.Contract(request, {}).tensor.data, out.data);
        return memory;
      };
      EXPECT_TRUE(run(*remote) == run(*embedded)) << side;
    }
  }
}

TEST_F(RemoteClientTest, RefusesAnOutWhoseElementsOverlap) {
  Start();
  std::vector<double> memory = Counting(4);
  ContractRequest request{
      .subscripts = "ij", .operands = {{Square(2, memory)}}, .out = Square(2, memory)};
  request.out->strides = {1, 1};
  EXPECT_THAT([&] { remote->Contract(request, {}); }, Fails(ErrorCode::kInvalidArgument));
}

TEST_F(RemoteClientTest, RefusesATensorWithoutDataOrStrides) {
  Start();
  double element = 0;
  for (const Tensor& broken :
       {Tensor{DType::kFloat64, {1}, {1}, nullptr}, Tensor{DType::kFloat64, {1}, {}, &element}}) {
    const ContractRequest request{.subscripts = "i", .operands = {{broken}}};
    EXPECT_THAT([&] { remote->Contract(request, {}); }, Fails(ErrorCode::kInvalidArgument));
  }
}

TEST_F(RemoteClientTest, SendsMoreSmallOperandsThanOneRequestHolds) {
  Start();
  constexpr int64_t kLength = 100'000;
  std::vector<std::vector<double>> ones(30, std::vector<double>(kLength, 1));
  ContractRequest request{.subscripts = IntegerSubscripts{{ones.size(), {0}}}};
  for (std::vector<double>& elements : ones) {
    request.operands.push_back({BorrowTensor(DType::kFloat64, {kLength}, elements.data())});
  }
  EXPECT_EQ(*static_cast<double*>(remote->Contract(request, {}).tensor.data), kLength);
}

TEST_F(RemoteClientTest, ReleasesItsHandlesHoweverACallEnds) {
  constexpr int kFit = 10;
  Start("127.0.0.1:0", kFit * kLargeBytes);
  std::vector<double> input = Counting(kLarge * kLarge);
  const ContractRequest good{.subscripts = "ij->ji", .operands = {{Square(kLarge, input)}}};
  const ContractRequest bad{.subscripts = "ij->q", .operands = good.operands};
  for (int round = 0; round < 2 * kFit; ++round) {
    EXPECT_EQ(static_cast<double*>(remote->Contract(good, {}).tensor.data)[1], kLarge);
    EXPECT_THAT([&] { remote->Contract(bad, {}); }, Fails(ErrorCode::kInvalidArgument, "'q'"));
  }
}

TEST_F(RemoteClientTest, ReportsWhyAnUploadWasRefused) {
  Start("127.0.0.1:0", kLargeBytes);
  std::vector<double> input(16 * kLarge * kLarge);
  const ContractRequest request{.subscripts = "ii", .operands = {{Square(4 * kLarge, input)}}};
  EXPECT_THAT([&] { remote->Contract(request, {}); },
              Fails(ErrorCode::kResourceExhausted, "memory budget"));
}

TEST_F(RemoteClientTest, PlansBenchmarksAndManagesTheCacheOverASocketOfAnyName) {
  Start("unix:" + SocketPath());
  EXPECT_TRUE(std::filesystem::is_socket(SocketPath()));

  const PlanRequest request{
      .subscripts = "ij,jk,k", .shapes = {{4, 5}, {5, 6}, {6}}, .format = PlanFormat::kText};
  const PlanResult plan = remote->Plan(request, {});
  const PlanResult expected = MakeEmbeddedClient({})->Plan(request, {});
  EXPECT_EQ(plan.path, expected.path);
  EXPECT_EQ(plan.shape, expected.shape);
  EXPECT_EQ(plan.peak_bytes, expected.peak_bytes);
  EXPECT_EQ(plan.drawing, expected.drawing);
  const BenchmarkRequest timed{request.subscripts, request.shapes, request.dtype, {}, 0};
  EXPECT_EQ(remote->Benchmark(timed, {}).multiply_adds, expected.multiply_adds);
  EXPECT_EQ(remote->ListCache().size(), 1);
  EXPECT_EQ(remote->ClearCache(), 1);
}

TEST_F(RemoteClientTest, NamesAnExpressionThatIsNotUtf8) {
  Start();
  EXPECT_THAT([&] { remote->Plan({.subscripts = "\xff", .shapes = {{2}}}, {}); },
              Fails(ErrorCode::kInvalidArgument, "UTF-8"));
}

TEST_F(RemoteClientTest, PassesOnADeadlineAndACancel) {
  Start();
  const CallContext hurried{std::chrono::steady_clock::now() + std::chrono::milliseconds(100)};
  EXPECT_THAT([&] { remote->Benchmark(endless, hurried); }, Fails(ErrorCode::kDeadlineExceeded));
  std::atomic<int> polls = 0;
  const CallContext fickle{.is_cancelled = [&] { return ++polls > 5; }};
  EXPECT_THAT([&] { remote->Benchmark(endless, fickle); }, Fails(ErrorCode::kCancelled));
}

TEST_F(RemoteClientTest, ADaemonThatHasGoneIsUnavailable) {
  Start("unix:" + SocketPath());
  const std::string address = server->address();
  server.reset();
  EXPECT_THAT([&] { remote->ListCache(); }, Fails(ErrorCode::kUnavailable, address));
  EXPECT_THAT([&] { remote->Benchmark(endless, {}); }, Fails(ErrorCode::kUnavailable, address));
}

// Shutting it down can take 10 s, which every run of the CLI and each restart would pay.
TEST_F(RemoteClientTest, LeavesGrpcRunningAfterTheLastClientAndServer) {
  Start();
  remote.reset();
  server.reset();
  EXPECT_TRUE(grpc_is_initialized());
}

TEST_F(RemoteClientTest, UsesNoProxyForLoopback) {
  // It is no proxy, so a call that went through it would fail.
  const Server decoy({.listen = "127.0.0.1:0"});
  setenv("grpc_proxy", ("http://" + decoy.address()).c_str(), 1);
  setenv("no_grpc_proxy", "unused.invalid", 1);
  Start();
  unsetenv("grpc_proxy");
  unsetenv("no_grpc_proxy");
  EXPECT_EQ(remote->ClearCache(), 0);
}

}  // namespace
}  // namespace einloom
