#include "engine/core/background.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>

namespace einloom {
namespace {

TEST(BackgroundTest, PostingWaitsForNothingAndClosingWaitsForTheJobAtHand) {
  Background background;
  std::promise<void> begun;
  std::promise<void> dropped;
  std::atomic<int> done = 0;
  background.Post([&] {
    begun.set_value();
    dropped.get_future().wait();
    ++done;
  });
  // This one tells the first when it is destroyed.
  background.Post([&done, token = std::shared_ptr<void>(
                              nullptr, [&](void*) { dropped.set_value(); })] { done += 10; });
  begun.get_future().wait();
  background.Close();
  EXPECT_EQ(done, 1);
}

TEST(BackgroundTest, ItStartsAgainAfterRunningOutOfWork) {
  Background background;
  for (int round = 0; round < 50; ++round) {
    std::packaged_task<std::thread::id()> job([] { return std::this_thread::get_id(); });
    auto ran_on = job.get_future();
    background.Post([job = std::make_shared<decltype(job)>(std::move(job))] { (*job)(); });
    EXPECT_NE(ran_on.get(), std::this_thread::get_id());
  }
}

}  // namespace
}  // namespace einloom
