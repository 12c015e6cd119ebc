#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "einloom/value.h"
#include "engine/graph/graph.h"
#include "tests/engine/core/error_matcher.h"

namespace einloom::value {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pair;
using Values = std::vector<Value>;

class LambdaNode : public CompilableCodeNode {
 public:
  explicit LambdaNode(Definition body, Attributes attributes = {})
      : CompilableCodeNode("Lambda", std::move(attributes), "test"), body_(std::move(body)) {}

  Values Define(Values inputs) override { return body_(inputs); }

 private:
  Definition body_;
};

Value Accumulate(const Value& x) {
  Value total = GlobalAllocate("total", x.Type(), x.GetLayout());
  total += x;
  return total;
}

Value Counting(const Shape& shape) {
  std::vector<double> elements(ElementCount(shape));
  std::iota(elements.begin(), elements.end(), 1);
  return {elements, MemoryLayout(shape)};
}

std::vector<double> Elements(const Value& value) { return value.ToVector<double>(); }

auto Refused(const std::string& words) { return Fails(ErrorCode::kInvalidArgument, words); }

// The parameter says whether to compile.
class ModelRunTest : public ::testing::TestWithParam<bool> {
 protected:
  // Later calls run the same kernel, and so see its globals.
  Values Run(const Values& inputs, const RunOptions& limits = {}) {
    if (!GetParam()) return model_.Compute(inputs, limits);
    if (!kernel_) kernel_ = model_.Compile();
    return kernel_->Run(inputs, limits);
  }

  Port Input(const std::string& name, const MemoryLayout& layout) {
    return model_.Input(name, DType::kFloat64, layout);
  }

  Model model_;
  std::optional<Kernel> kernel_;
};

INSTANTIATE_TEST_SUITE_P(BothContexts, ModelRunTest, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Compiled" : "Computed"; });

TEST_P(ModelRunTest, ComposesByPlainCalls) {
  const Port in1 = Input("in1", {2, 2});
  const Port in2 = Input("in2", 2);
  model_.Output(Sqrt(Plus(in1, in2)));
  const Values outputs = Run({Value({0.0, 2.0, 8.0, 14.0}, MemoryLayout{2, 2}), Vector{1.0, 2.0}});
  EXPECT_THAT(outputs[0].GetLayout().shape(), ElementsAre(2, 2));
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(1, 2, 3, 4));
}

TEST_P(ModelRunTest, EachBuiltInIsItsOnnxOperator) {
  struct Case {
    std::string op_type;
    Port port;
    double expected = 0;
  };
  const Port a = Input("a", {});
  const Port b = Input("b", {});
  const std::vector<Case> cases = {{"Add", Plus(a, b), 0.5},
                                   {"Sub", Minus(a, b), 4.5},
                                   {"Mul", Times(a, b), -5},
                                   {"Div", Divide(a, b), -1.25},
                                   {"Pow", Pow(a, b), 0.16},
                                   {"Min", Min(a, b), -2},
                                   {"Max", Max(a, b), 2.5},
                                   {"Abs", Abs(b), 2},
                                   {"Floor", Floor(a), 2},
                                   {"Sqrt", Sqrt(a), std::sqrt(2.5)},
                                   {"Exp", Exp(a), std::exp(2.5)},
                                   {"Log", Log(a), std::log(2.5)},
                                   {"Tanh", Tanh(a), std::tanh(2.5)},
                                   {"Erf", Erf(a), std::erf(2.5)},
                                   {"Sin", Sin(a), std::sin(2.5)},
                                   {"Cos", Cos(a), std::cos(2.5)},
                                   {"Cast", Cast(a, DType::kInt8), 2}};
  for (const Case& each : cases) model_.Output(each.port);
  const Values outputs = Run({2.5, -2.0});
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(internal::GraphOf(model_).nodes[i].op_type, cases[i].op_type);
    EXPECT_THAT(Elements(outputs[i]), ElementsAre(DoubleNear(cases[i].expected, 1e-14))) << i;
  }
}

TEST_P(ModelRunTest, MatMulTakesVectorsAndStacks) {
  const std::vector<std::pair<Shape, Shape>> shapes = {{{2, 2}, {2, 2}},
                                                       {{2, 2}, {2}},
                                                       {{2}, {2, 3}},
                                                       {{3}, {3}},
                                                       {{2, 1, 2}, {2}},
                                                       {{2}, {2, 2, 1}},
                                                       {{2, 1, 1, 2}, {3, 2, 1}}};
  Values inputs;
  for (const auto& [left, right] : shapes) {
    inputs.push_back(Counting(left));
    model_.Output(MatMul(Input("", left), model_.Constant(Counting(right))));
  }
  std::vector<std::pair<Shape, std::vector<double>>> products;
  for (const Value& output : Run(inputs))
    products.emplace_back(output.GetLayout().shape(), Elements(output));
  EXPECT_EQ(products, (decltype(products){{{2, 2}, {7, 10, 15, 22}},
                                          {{2}, {5, 11}},
                                          {{3}, {9, 12, 15}},
                                          {{}, {14}},
                                          {{2, 1}, {5, 11}},
                                          {{2, 1}, {5, 11}},
                                          {{2, 3, 1, 1}, {5, 11, 17, 11, 25, 39}}}));
}

TEST_P(ModelRunTest, ConstantsAreCopiedAndKnownToNodes) {
  std::vector<int64_t> shape = {3, 1};
  const Port constant = model_.Constant(Value(shape.data(), 2));
  shape[0] = 7;
  const LambdaNode reshape(
      [](const Value& x, const Value& to) { return x.Reshape(to.ToVector<int64_t>()); });
  model_.Output(model_.Add(reshape, {Input("x", 3), constant})[0]);
  model_.Output(constant);
  const Values outputs = Run({Counting({3})});
  EXPECT_THAT(outputs[0].GetLayout().shape(), ElementsAre(3, 1));
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(3, 1));
}

TEST_P(ModelRunTest, NodesMayHaveSeveralResultsOrNoInputs) {
  const LambdaNode split([](const Matrix& x) { return Values{x.Column(0), x.Column(1)}; });
  const std::vector<Port> columns = model_.Add(split, {Input("x", {2, 2})});
  const Port ten = model_.Add(LambdaNode([] { return Value(10.0); }), {})[0];
  model_.Output(Plus(Times(columns[0], ten), columns[1]));
  EXPECT_THAT(Elements(Run({Counting({2, 2})})[0]), ElementsAre(12, 34));
}

TEST_P(ModelRunTest, OutputsAreNewRowMajorArrays) {
  const Value input = Counting({2, 2}).Permute({1, 0});
  const Port x = Input("x", input.GetLayout());
  const Port twice = Plus(x, x);
  for (const Port& port : {x, twice, twice}) model_.Output(port);
  const Values outputs = Run({input});
  input(0, 0) = 0;
  outputs[1](0, 0) = 0;
  EXPECT_TRUE(outputs[0].GetLayout().IsRowMajor());
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(Elements(outputs[2]), ElementsAre(2, 6, 4, 8));
}

TEST_P(ModelRunTest, EachNodeKeepsGlobalsOfItsOwn) {
  const Port once = model_.Add(LambdaNode(Accumulate), {Input("x", 1)})[0];
  model_.Output(once);
  model_.Output(model_.Add(LambdaNode(Accumulate), {once})[0]);
  const Values first = Run({Vector{1.0}});
  const Values second = Run({Vector{1.0}});
  EXPECT_THAT(Elements(first[1]), ElementsAre(1));
  EXPECT_THAT(Elements(second[0]), ElementsAre(2));
  EXPECT_THAT(Elements(second[1]), ElementsAre(3));
}

TEST_P(ModelRunTest, AFailedCheckNamesThePort) {
  const LambdaNode pick([](const Vector& x, const Scalar& i) -> Scalar { return x(i); });
  model_.Output(model_.Add(pick, {Input("table", 2), model_.Input("i", DType::kInt32)})[0]);
  EXPECT_THAT([&] { Run({Counting({2}), 2}); },
              Refused("index 2 is out of bounds for axis 0 of 'table'"));
  EXPECT_THAT(Elements(Run({Counting({2}), 1})[0]), ElementsAre(2));
}

TEST_P(ModelRunTest, RefusesWrongArguments) {
  model_.Output(Input("x", 2));
  EXPECT_THAT([&] { Run({}); }, Refused("takes 1 arguments, not 0"));
  EXPECT_THAT([&] { Run({Counting({3})}); }, Refused("('x') of 'model' must be float64 2"));
  EXPECT_THAT([&] { Run({Vector{1, 2}}); }, Refused("but is int32 2"));
}

TEST_P(ModelRunTest, KeepsToTheBudget) {
  model_.Output(Exp(Input("x", 1000)));
  MemoryBudget budget(1000);
  EXPECT_THAT([&] { Run({Counting({1000})}, {.budget = &budget}); },
              Fails(ErrorCode::kResourceExhausted));
}

TEST_P(ModelRunTest, ANodeRunsWithoutAModel) {
  LambdaNode node(Accumulate);
  const Values inputs = {Counting({2})};
  if (GetParam()) kernel_ = node.Compile(ParametersLike(inputs));
  const auto run = [&] { return (kernel_ ? kernel_->Run(inputs) : node.Compute(inputs))[0]; };
  const Value first = run();
  EXPECT_THAT(Elements(run()), ElementsAre(2, 4));
  EXPECT_THAT(Elements(first), ElementsAre(1, 2));
}

TEST_P(ModelRunTest, RefusesANodeThatChangesItsResults) {
  int64_t size = 0;
  const LambdaNode growing([&] { return Allocate(DType::kInt8, ++size); });
  model_.Output(model_.Add(growing, {})[0]);
  EXPECT_THAT([&] { Run({}); }, Refused("was int8 1 when it was added, and is now int8 2"));
}

TEST(ModelTest, APortHasATypeAtOnceAndElementsOnceComputed) {
  Model model;
  const Port x = model.Input("x", DType::kFloat64, 2);
  const Port square = Cast(Times(x, x), DType::kInt16);
  EXPECT_EQ(square.value().Type(), DType::kInt16);
  EXPECT_EQ(square.value().GetLayout(), MemoryLayout(2));
  EXPECT_THAT([&] { Elements(square.value()); }, Refused("'Cast_1' are not known"));
  model.Compute({Counting({2})});
  EXPECT_THAT(Elements(square.value()), ElementsAre(1, 4));
  EXPECT_FALSE(Abs(square).value().IsConstant());
}

TEST(ModelTest, IsStoredAsAGraph) {
  Model model({.name = "net"});
  const Port x = model.Input("x", DType::kFloat32, {2, 3});
  const LambdaNode both([](const Value& in) { return Values{in, in}; },
                        {{"axis", 1}, {"mode", "up"}});
  const std::vector<Port> parts = model.Add(both, {Plus(x, model.Constant(1.0F, "one"))}, "fork");
  model.Output(Cast(parts[1], DType::kInt64));

  const graph::Graph& graph = internal::GraphOf(model);
  EXPECT_EQ(graph.name, "net");
  EXPECT_THAT(graph.opsets, ElementsAre(Pair("", 21), Pair("test", 1)));
  EXPECT_EQ(graph.initializers.at(0).name, "one");
  EXPECT_THAT(graph.nodes.at(0).inputs, ElementsAre("x", "one"));
  const graph::Node& fork = graph.nodes.at(1);
  EXPECT_EQ(graph::Describe(fork), "node 'fork' (test.Lambda)");
  EXPECT_THAT(fork.outputs, ElementsAre("fork:0", "fork:1"));
  EXPECT_EQ(std::get<int64_t>(fork.attributes.at("axis")), 1);
  EXPECT_EQ(std::get<std::string>(fork.attributes.at("mode")), "up");
  EXPECT_EQ(std::get<int64_t>(graph.nodes.at(2).attributes.at("to")), 7);
  EXPECT_EQ(graph.outputs.at(0).dtype, DType::kInt64);
  EXPECT_EQ(graph.outputs.at(0).dims, (std::vector<graph::Dim>{2, 3}));
}

TEST(ModelTest, AMistakeIsRefusedAtItsCallAndLeavesNoNode) {
  Model model;
  const Port two = model.Input("two", DType::kFloat32, 2);
  const Port three = model.Input("three", DType::kFloat32, 3);
  const Port whole = model.Input("whole", DType::kInt32, 2);
  EXPECT_THAT([&] { Plus(two, three); }, Refused("node 'Add_0' (Add): 'three' has shape 3"));
  EXPECT_THAT([&] { Times(two, whole); }, Refused("(Mul): 'two' is float32 but 'whole' is int32"));
  EXPECT_THAT([&] { Sqrt(whole); }, Refused("(Sqrt): 'whole' is int32"));
  EXPECT_THAT([&] { MatMul(two, three); }, Refused("can't be multiplied by 'three' of shape 3"));
  EXPECT_THAT([&] { model.Add(LambdaNode([](const Vector& x) { x(0) = 1; }), {two}); },
              Refused("(test.Lambda): 'two' is read-only"));
  EXPECT_THAT([&] { model.Add(LambdaNode([] { return Value(); }), {}); }, Refused("holds nothing"));
  EXPECT_THAT([&] { model.Compile(); }, Refused("has no outputs"));
  EXPECT_TRUE(internal::GraphOf(model).nodes.empty());
}

TEST(ModelTest, RefusesPortsOfAnotherModel) {
  Model model;
  const Port own = model.Input("x", DType::kFloat32);
  const Port foreign = Model().Input("x", DType::kFloat32);
  EXPECT_THAT([&] { Plus(own, foreign); }, Refused("(Add): the port 'x' belongs to another model"));
  EXPECT_THAT([&] { model.Output(foreign); }, Refused("belongs to another model"));
}

TEST(ModelTest, NamesAreUnique) {
  Model model;
  const Port x = model.Input("Abs_0", DType::kFloat32);
  EXPECT_EQ(Abs(x).value().Name(), "Abs_1");
  EXPECT_THAT([&] { model.Constant(1, "Abs_1"); }, Refused("something named 'Abs_1' already"));
}

}  // namespace
}  // namespace einloom::value
