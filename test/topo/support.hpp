#pragma once

#include "test/public_data.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"

#include <filesystem>
#include <gmock/gmock.h>

using namespace gpuccl;
using namespace gpuccl::topo;
using testing::ElementsAre;
using testing::HasSubstr;

/// One of test/topo/machines.
std::string fixture_path(const std::string &name);
Machine fixture(const std::string &name);

#define NEEDS_REAL_DATA()                                                                          \
  if (!std::filesystem::exists(real_data().string() + "/rccl/topo")) {                             \
    GTEST_SKIP() << "needs real machines' files in test/data or $GPUCCL_TEST_DATA";                \
  }

/// `text` with every `old` replaced. There must be one.
std::string replaced(std::string text, const std::string &old, const std::string &with);

double total(const std::vector<Channel> &channels);
/// Every channel has each GPU once, and neither the rings nor the chains overfill any link.
void expect_sound(const Plan &plan, bool several_nodes);

/// A directory that is removed with this.
class Scratch {
public:
  Scratch();
  ~Scratch() { std::filesystem::remove_all(path); }
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;

  /// Returns the file's path.
  [[nodiscard]] std::string write(const std::string &name, const std::string &text) const;

  std::string path;
};
