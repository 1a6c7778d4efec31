// Runs whole jobs as a user would. test/run sets the environment that this reads.
#pragma once

#include <gmock/gmock.h>
#include <string>

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

struct Outcome {
  int status;
  /// Standard output and standard error.
  std::string output;
};

/// Empty if unset.
std::string environment(const char *name);
bool is_built(const std::string &transport);
Outcome shell(const std::string &command);

std::string mpirun(int ranks, const std::string &arguments);
/// For a job that uses UCX on this host.
std::string mpirun_on_loopback(int ranks, const std::string &arguments);
/// Parameters are NAME=VALUE words, without the "coll_gpuccl_".
std::string with_gpuccl(const std::string &parameters = "");
std::string bench(const std::string &arguments);
std::string scenario(const std::string &name);

size_t occurrences(const std::string &text, const std::string &part);

#define EXPECT_SUCCEEDS(outcome) EXPECT_EQ((outcome).status, 0) << (outcome).output
/// With an error of its own, and not by the time limit.
#define EXPECT_FAILS(outcome)                                                                      \
  EXPECT_THAT((outcome).status, Not(testing::AnyOf(0, 124, 137))) << (outcome).output
