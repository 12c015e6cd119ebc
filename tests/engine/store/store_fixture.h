// A private folder for each test of a store, and ways to look at the file behind the store's back.
#ifndef TESTS_ENGINE_STORE_STORE_FIXTURE_H_
#define TESTS_ENGINE_STORE_STORE_FIXTURE_H_

#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "engine/store/database.h"

namespace einloom {

class StoreFixture : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "einloom-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
    path = folder / "store.db";
  }

  void TearDown() override { std::filesystem::remove_all(folder); }

  void WriteFile(const std::string& bytes) const {
    std::ofstream(path) << bytes;
    std::filesystem::permissions(path, std::filesystem::perms{0600});
  }

  std::string ReadFile() const {
    return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  }

  Database Connect() const { return {path, std::chrono::seconds(10)}; }

  std::filesystem::path folder;
  std::string path;
};

}  // namespace einloom

#endif  // TESTS_ENGINE_STORE_STORE_FIXTURE_H_
