#pragma once

#include <cstdlib>
#include <filesystem>

/// The folder of real machines and schedules, which may not exist. They are not part of the
/// project.
inline std::filesystem::path real_data() {
  const char *named = std::getenv("GPUCCL_TEST_DATA");
  return named != nullptr ? named : GPUCCL_SOURCE_DIRECTORY "/test/data";
}
