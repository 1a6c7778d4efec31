// A slow device, such as an emulated one, may ask for shorter tests and for more time.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <random>
#include <string>

/// TEST_SCALE, a fraction up to 1.
inline double test_scale() {
  const char *const text = std::getenv("TEST_SCALE");
  return text != nullptr ? std::stod(text) : 1;
}

/// For a number of rounds.
template <class Count> Count scaled_down(Count rounds) {
  return std::max<Count>(1, static_cast<Count>(static_cast<double>(rounds) * test_scale()));
}

/// Whether to run one case of many. At full scale it draws nothing.
template <class Random> bool sampled(Random &random) {
  return test_scale() >= 1 || std::bernoulli_distribution(test_scale())(random);
}

/// TEST_TIME_LIMIT, in seconds.
inline std::chrono::seconds time_limit(int usual) {
  const char *const text = std::getenv("TEST_TIME_LIMIT");
  return std::chrono::seconds(text != nullptr ? std::stoi(text) : usual);
}
