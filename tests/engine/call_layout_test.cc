#include "engine/contract/call_layout.h"

#include <gtest/gtest.h>

#include <set>
#include <string>
#include <vector>

namespace einloom {
namespace {

std::string KeyOf(const ContractRequest& request) {
  std::string key;
  AppendCallKey(request, key);
  return key;
}

TEST(CallKeyTest, EachOptionOfAContractionChangesIt) {
  ContractRequest request;
  std::set<std::string> keys = {KeyOf(request)};
  ForEachOption(request, [&]<typename T>(const char* name, T& value) {
    EXPECT_EQ(value, T{}) << name;
    value = static_cast<T>(1);
    EXPECT_TRUE(keys.insert(KeyOf(request)).second) << name;
  });
}

TEST(CallKeyTest, EachRequestForGradientsChangesIt) {
  const std::vector<GradientRequest> ways = {{},
                                             {.wrt = {0}},
                                             {.wrt = {0, 1}},
                                             {.wrt = {1, 0}},
                                             {.wrt = {0}, .cotangent = Tensor()},
                                             {.wrt = {0}, .needs_value = false}};
  std::set<std::string> keys = {KeyOf({})};
  for (const GradientRequest& way : ways) keys.insert(KeyOf({.gradients = way}));
  EXPECT_EQ(keys.size(), ways.size() + 1);
}

TEST(CallKeyTest, EachWayToPlanChangesIt) {
  const std::vector<PlanOptions> ways = {{},
                                         {.path = Path{{0, 1}}},
                                         {.minimize = Objective::kSize},
                                         {.memory_limit_bytes = 1},
                                         {.optimize_layout = false},
                                         {.sliced = {{"a"}}},
                                         {.sliced = {{"é"}}},
                                         {.seed = 1},
                                         {.search_trials = 1},
                                         {.constants = {0}},
                                         {.may_slice = false}};
  std::set<std::string> keys;
  for (const PlanOptions& options : ways) keys.insert(KeyOf({.options = options}));
  EXPECT_EQ(keys.size(), ways.size());
}

TEST(CallKeyTest, HoldsAllOfALongRequest) {
  const Path path(100, {-1, 1 << 30});
  std::set<std::string> keys;
  for (size_t step = 0; step < path.size(); ++step) {
    Path changed = path;
    changed[step][0] = -2;
    keys.insert(KeyOf({.options = {.path = changed}}));
  }
  EXPECT_EQ(keys.size(), path.size());
}

TEST(CallKeyTest, LeavesOutTheDumpAndTheSecondsOfSearch) {
  EXPECT_EQ(KeyOf({.options = {.search_seconds = 1}, .dump = DumpStage::kIr}), KeyOf({}));
}

}  // namespace
}  // namespace einloom
