// The limits at Engine's entrances, and the polls of work that is handed no context.
#include <gmock/gmock.h>

#include <algorithm>
#include <latch>
#include <map>
#include <random>
#include <thread>

#include "base/call_scope.h"
#include "engine/api/engine.h"
#include "engine/exec/place_buffers.h"
#include "engine/graph/inline_functions.h"
#include "engine/graph/onnx_file.h"
#include "engine/graph/order.h"
#include "engine/ranges/moves.h"
#include "engine/ranges/products.h"
#include "engine/value/control_flow.h"
#include "engine/value/kernel.h"
#include "tests/engine/core/error_matcher.h"

namespace einloom {
namespace {

using graph::Graph;
using graph::Node;

const Limits kLow = {.operands = 3, .rank = 4, .nodes = 5, .nesting = 2};

auto Past(const std::string& flag) { return Fails(ErrorCode::kResourceExhausted, flag); }

Tensor Filled(const Shape& shape) {
  const Tensor tensor = AllocateTensor(DType::kFloat32, shape);
  auto* data = static_cast<float*>(tensor.data);
  for (int64_t i = 0; i < ElementCount(shape); ++i) data[i] = static_cast<float>(i * 7919 % 1009);
  return tensor;
}

// From x to y.
Graph Chain(int length, const std::string& op = "Neg", const std::string& domain = "") {
  Graph graph{.inputs = {{"x"}}, .outputs = {{"y"}}, .opsets = {{"", 18}, {"f", 1}}};
  for (int i = 0; i < length; ++i) {
    graph.nodes.push_back({.domain = domain,
                           .op_type = op,
                           .inputs = {i == 0 ? "x" : std::to_string(i)},
                           .outputs = {i + 1 == length ? "y" : std::to_string(i + 1)}});
  }
  return graph;
}

Graph Of(Node node) {
  Graph graph = Chain(0);
  graph.nodes = {std::move(node)};
  return graph;
}

// Each of `depth` functions calls the next so many times.
graph::Model Calls(int depth, int times) {
  graph::Model model{Chain(1, "0", "f")};
  for (int i = 0; i < depth; ++i) {
    const Graph body = i + 1 == depth ? Chain(1) : Chain(times, std::to_string(i + 1), "f");
    model.functions.push_back({.domain = "f", .name = std::to_string(i), .body = body});
  }
  return model;
}

ModelSource SourceOf(const graph::Model& model) {
  const auto bytes = std::make_shared<std::string>(WriteOnnx(model, "").file);
  return {{*bytes, bytes}};
}

Tensor RunOn(const LoadedModel& model, const Tensor& x, const CallContext& context = {}) {
  return model.Run({.inputs = {{"x", x}}, .options = {.compile = true}}, context)
      .best.outputs[0]
      .tensor;
}

CallContext CancelledAfter(int polls) {
  return {
      .is_cancelled = [left = std::make_shared<std::atomic<int>>(polls)] { return --*left < 0; }};
}

TEST(LimitsTest, AnEngineRefusesLimitsThatItCannotKeep) {
  EXPECT_THAT([] { Engine({.limits = {.rank = 0}}); }, Fails(ErrorCode::kInvalidArgument));
  EXPECT_THAT([] { Engine({.limits = {.nesting = 65}}); },
              Fails(ErrorCode::kInvalidArgument, "--max-nesting"));
}

TEST(LimitsTest, HoldForExpressionsAndTheirResults) {
  Engine engine({.limits = kLow});
  EXPECT_EQ(engine.Plan({"abcd,a,b->abcd", {{1, 1, 1, 1}, {1}, {1}}}).shape.size(), 4);
  const auto expect_past = [&](const std::string& text, const std::vector<Shape>& shapes,
                               const std::string& words) {
    EXPECT_THAT([&] { engine.Plan({text, shapes}); }, Past(words));
    EXPECT_THAT([&] { engine.Benchmark({text, shapes}); }, Past(words));
    EXPECT_THAT([&] { engine.Contract({text, RandomOperands(text, shapes, DType::kFloat32, 1)}); },
                Past(words));
  };
  expect_past(",,,", {{}, {}, {}, {}},
              "4 operands, but the limit is 3 (a daemon sets it with --max-operands)");
  expect_past("abcde->", {Shape(5, 1)}, "operand 0 has rank 5, but the limit is 4");
  expect_past("abc,de", {{1, 1, 1}, {1, 1}}, "the result has rank 5");
}

TEST(LimitsTest, HoldForOperatorsAndQueries) {
  Engine engine({.limits = kLow});
  const OperatorUse gather{.domain = {"ai.onnx"}, .name = "Gather"};
  const auto type = [](DType dtype, size_t rank) {
    return registry::TensorType{dtype, std::vector<graph::Dim>(rank, int64_t{1})};
  };
  EXPECT_THAT([&] { engine.Infer({gather, {type(DType::kFloat32, 3), type(DType::kInt64, 3)}}); },
              Past("result 0 has rank 5"));
  EXPECT_THAT([&] { engine.Infer({gather, {4, std::nullopt}}); }, Past("--max-operands"));
  EXPECT_THAT([&] { engine.Call({gather, {Filled(Shape(5, 1))}}); }, Past("--max-rank"));
  EXPECT_THAT([&] { engine.Abstract({.nodes = Chain(6).nodes}); }, Past("--max-nodes"));
  EXPECT_THAT([&] { engine.Abstract({.inputs = {{.shape = Shape(5, 1)}}}); }, Past("--max-rank"));
}

TEST(LimitsTest, HoldForModelsAtEachEntrance) {
  Engine engine({.limits = kLow});
  Graph nested = Chain(1);
  for (int depth = 0; depth < 3; ++depth)
    nested = Of({"", "If", "", {"x"}, {"y"}, {{"then_branch", std::make_shared<Graph>(nested)}}});
  Graph weighty = Chain(1);
  weighty.initializers = {{"w", Filled(Shape(5, 1))}};
  const std::vector<std::pair<graph::Model, std::string>> cases = {
      {{Chain(6)}, "--max-nodes"},
      {Calls(2, 3), "--max-nodes"},
      {Calls(3, 1), "--max-nesting"},
      {{nested}, "--max-nesting"},
      {{Of({"", "Sum", "", {"x", "x", "x", "x"}, {"y"}})}, "--max-operands"},
      {{weighty}, "--max-rank"}};
  for (const auto& [model, flag] : cases) {
    const ModelSource source = SourceOf(model);
    EXPECT_THAT([&] { engine.LoadModel(source); }, Past(flag));
    EXPECT_THAT([&] { engine.OptimizeModel(source, {}); }, Past(flag));
    EXPECT_THAT([&] { engine.AnalyseRanges(source, {}); }, Past(flag));
  }
  const auto longest = engine.LoadModel(SourceOf({Chain(5)}));
  EXPECT_EQ(RunOn(*longest, Filled(Shape(4, 1))).shape.size(), 4);
  EXPECT_THAT([&] { RunOn(*longest, Filled(Shape(5, 1))); }, Past("--max-rank"));
  const auto growing = engine.LoadModel(SourceOf(
      {Of({"", "Einsum", "", {"x", "x"}, {"y"}, {{"equation", std::string("abc,def")}}})}));
  EXPECT_THAT([&] { RunOn(*growing, Filled({1, 1, 1})); }, Past("its result has rank 6"));
}

TEST(LimitsTest, AFusedKernelThatIsTooLargeIsSplit) {
  const auto run = [](int64_t limit) {
    Engine engine({.limits = {.kernel_instructions = limit}});
    const RunResult result =
        engine.LoadModel(SourceOf({Chain(60, "Softsign")}))
            ->Run({{{"x", Filled({64})}}, {.compile = true, .profile = true}}, {});
    const auto* y = static_cast<const float*>(result.best.outputs[0].tensor.data);
    return std::pair(result.best.profile.size(), std::vector(y, y + 64));
  };
  const auto [few, fused] = run(Limits().kernel_instructions);
  const auto [many, split] = run(200);
  EXPECT_GT(many, few);
  EXPECT_EQ(split, fused);
  EXPECT_THAT([&] { run(1); }, Past("--max-kernel-size); loop over a range"));
}

value::Program Sum(int unroll) {
  const auto definition = [=](const value::Value& x) {
    value::For(value::Range(64).Unroll(unroll), [&](const value::Scalar& i) {
      value::For(value::Range(64).Unroll(unroll), [&](const value::Scalar& j) { x(i) += x(j); });
    });
  };
  return value::Emit(definition, {{"x", DType::kFloat32, Shape{64}}});
}

TEST(LimitsTest, AKernelsSizeCountsWhatUnrollingMultiplies) {
  value::KernelCache cache;
  const CallContext context;
  const CallScope scope(context, {.kernel_instructions = 200});
  Compile(Sum(1), {&cache});
  EXPECT_THAT([&] { Compile(Sum(8), {&cache}); }, Past("compute mode"));
  EXPECT_EQ(cache.stats().compiled, 1);
}

TEST(PollTest, AThreadThatWaitsForAnothersKernelStopsByItsOwnContext) {
  struct Stalling : value::CodeStore {
    std::optional<std::string> Get(std::string_view /*key*/) override {
      entered.count_down();
      released.wait();
      return std::nullopt;
    }
    void Put(std::string_view /*key*/, std::string_view /*name*/,
             std::string_view /*code*/) override {}

    std::latch entered{1};
    std::latch released{1};
  } store;
  value::KernelCache cache({.store = &store});
  const value::Program program = Sum(1);
  const std::jthread first([&] { Compile(program, {&cache}); });
  store.entered.wait();
  const CallContext context = CancelledAfter(1);
  const CallScope scope(context);
  EXPECT_THAT([&] { Compile(program, {&cache}); }, Fails(ErrorCode::kCancelled));
  store.released.count_down();
}

TEST(PollTest, ReadersAndPassesStopPartWay) {
  const graph::Model chain{Chain(2000)};
  const ModelSource source = SourceOf(chain);
  const ranges::AbstractTensor blocks = ranges::Abstract(Filled({512, 512}), 1 << 18);
  const std::map<std::string, std::function<void()>> works = {
      {"read", [&] { graph::ReadOnnx(source.file); }},
      {"inline", [&] { InlineFunctions(Calls(12, 2)); }},
      {"order", [&] { TopologicalOrder(chain.graph); }},
      {"compact", [&] { Compact(blocks, 16); }},
      {"reshape", [&] { Reshape(blocks, {1 << 18}, 1 << 18); }},
      {"reduce", [&] { Reduce(ops::Reduction::kSum, blocks, {512, 1}); }}};
  for (const auto& [name, work] : works) {
    const CallContext context = CancelledAfter(1);
    const CallScope scope(context);
    EXPECT_THAT(work, Fails(ErrorCode::kCancelled)) << name;
  }
}

TEST(PollTest, SelectionsAreChargedToTheBudget) {
  Engine engine({.memory_budget_bytes = 2 << 20});
  const auto unique = engine.LoadModel(SourceOf({Of({"", "Unique", "", {"x"}, {"y"}})}));
  EXPECT_THAT(RunOn(*unique, Filled({50'000})).shape, testing::ElementsAre(1009));
  // Its keys alone would fit.
  EXPECT_THAT([&] { RunOn(*unique, Filled({100'000})); }, Past("budget"));
}

TEST(FirstFitTest, NeverOverlapsAndReusesWhatIsFreedAmongManyGaps) {
  std::mt19937 random(9);
  FirstFit memory;
  std::map<int64_t, int64_t> alive;
  for (int step = 0; step < 6000; ++step) {
    if (step > 2000 && step % 2 == 0) {
      auto victim = alive.lower_bound(static_cast<int64_t>(random()) % memory.bytes());
      if (victim == alive.end()) victim = alive.begin();
      memory.Free(victim->first);
      alive.erase(victim);
      continue;
    }
    const int64_t bytes = int64_t{64} << random() % 5;
    const int64_t floor = step % 7 == 0 ? 6400 : 0;
    const int64_t offset = memory.Take(bytes, floor);
    ASSERT_GE(offset, floor);
    auto next = alive.lower_bound(offset);
    ASSERT_TRUE(next == alive.end() || next->first >= offset + bytes);
    ASSERT_TRUE(next == alive.begin() || (--next)->second <= offset);
    alive[offset] = offset + bytes;
  }
  EXPECT_LT(memory.bytes(), 2000 * 512);
  for (const auto& [start, end] : alive) memory.Free(start);
  EXPECT_EQ(memory.Take(memory.bytes()), 0);
}

}  // namespace
}  // namespace einloom
