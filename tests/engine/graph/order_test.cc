#include "engine/graph/order.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "tests/engine/core/error_matcher.h"

namespace einloom::graph {
namespace {

using ::testing::ElementsAre;

Node Op(std::vector<std::string> inputs, std::vector<std::string> outputs, std::string name = "") {
  return {"", "Op", std::move(name), std::move(inputs), std::move(outputs)};
}

Node With(Node node, Graph body) {
  node.attributes["body"] = std::make_shared<const Graph>(std::move(body));
  return node;
}

void ExpectRefused(const Graph& graph, const std::string& words) {
  EXPECT_THAT([&] { TopologicalOrder(graph); }, Fails(ErrorCode::kInvalidArgument, words));
}

TEST(OrderTest, KeepsAnOrderThatIsRight) {
  const Graph graph{.inputs = {{"x"}},
                    .nodes = {Op({"x"}, {"b"}), Op({"x"}, {"a"}), Op({"a", "b"}, {"y"})}};
  EXPECT_THAT(TopologicalOrder(graph), ElementsAre(0, 1, 2));
}

TEST(OrderTest, SortsAChainOfAnyLength) {
  constexpr size_t kLength = 100'000;
  Graph graph{.inputs = {{std::to_string(kLength)}}};
  for (size_t i = 0; i < kLength; ++i)
    graph.nodes.push_back(Op({std::to_string(i + 1)}, {std::to_string(i)}));
  const std::vector<size_t> order = TopologicalOrder(graph);
  ASSERT_EQ(order.size(), kLength);
  EXPECT_TRUE(std::is_sorted(order.rbegin(), order.rend()));
}

TEST(OrderTest, AllowsOmittedNamesAndDefaultsForInputs) {
  const Graph graph{.inputs = {{"x"}},
                    .outputs = {{"x"}, {"y"}},
                    .initializers = {{"x"}, {"w"}},
                    .nodes = {Op({"x", "", "w"}, {"", "y", ""})}};
  EXPECT_THAT(TopologicalOrder(graph), ElementsAre(0));
}

TEST(OrderTest, NamesWhatIsUndefined) {
  ExpectRefused({.name = "g", .nodes = {Op({"x"}, {"y"}, "first")}},
                "graph 'g': node 'first' (Op) reads 'x', which nothing defines");
  ExpectRefused({.outputs = {{"y"}}}, "nothing defines the output 'y'");
  ExpectRefused({.inputs = {{""}}}, "an input has no name");
}

TEST(OrderTest, NamesBothDefinitions) {
  ExpectRefused({.inputs = {{"x"}}, .nodes = {Op({}, {"x"})}},
                "'x' is defined twice, by an input and by the Op node that writes 'x'");
  ExpectRefused({.nodes = {Op({}, {"y"}, "a"), Op({}, {"y"}, "b")}},
                "by node 'a' (Op) and by node 'b' (Op)");
  ExpectRefused({.initializers = {{"w"}, {"w"}}}, "by an initializer and by an initializer");
  ExpectRefused({.inputs = {{"x"}, {"x"}}, .initializers = {{"x"}}}, "by an input and by an input");
}

TEST(OrderTest, ShowsOnlyTheNodesOfACycle) {
  ExpectRefused({.nodes = {Op({"p"}, {"y"}, "c"), Op({"q"}, {"p"}, "a"), Op({"p"}, {"q"}, "b")}},
                "cycle: node 'a' (Op) needs node 'b' (Op) needs node 'a' (Op)");
  ExpectRefused({.nodes = {Op({"p"}, {"p"}, "a")}}, "cycle: node 'a' (Op) needs node 'a' (Op)");
  Graph ring;
  for (int i = 0; i < 100; ++i)
    ring.nodes.push_back(Op({std::to_string((i + 1) % 100)}, {std::to_string(i)}));
  ExpectRefused(ring, "needs 92 more in turn");
}

TEST(OrderTest, ANodeWaitsForWhatItsSubgraphsRead) {
  const Graph inner{.outputs = {{"late"}}};
  const Graph body{.outputs = {{"z"}}, .nodes = {With(Op({"x"}, {"z"}), inner)}};
  const Graph graph{.inputs = {{"x"}}, .nodes = {With(Op({}, {"y"}), body), Op({"x"}, {"late"})}};
  EXPECT_THAT(TopologicalOrder(graph), ElementsAre(1, 0));
}

TEST(OrderTest, ASubgraphsNamesAreItsOwn) {
  const Graph body{.inputs = {{"y"}}, .nodes = {Op({"y"}, {"z"})}};
  EXPECT_THAT(TopologicalOrder({.nodes = {With(Op({}, {"y"}), body)}}), ElementsAre(0));
  ExpectRefused({.nodes = {With(Op({}, {"y"}), body), Op({"z"}, {"w"})}}, "reads 'z'");
}

TEST(OrderTest, ChecksSubgraphs) {
  const Graph body{.name = "then", .nodes = {Op({"y"}, {"z"})}};
  ExpectRefused({.nodes = {With(Op({}, {"y"}), body)}}, "cycle");
  Node node = Op({}, {"w"});
  node.attributes["cases"] = std::vector{std::make_shared<const Graph>(body)};
  ExpectRefused({.nodes = {node}}, "subgraph 'then': the Op node that writes 'z' reads 'y'");
  node.attributes["cases"] = Subgraph();
  ExpectRefused({.nodes = {node}}, "holds no graph");
}

TEST(OrderTest, LimitsNesting) {
  Graph graph;
  for (int depth = 0; depth < 100; ++depth) graph = {.nodes = {With(Op({}, {"y"}), graph)}};
  EXPECT_THAT([&] { TopologicalOrder(graph); }, Fails(ErrorCode::kResourceExhausted, "is 64"));
}

}  // namespace
}  // namespace einloom::graph
