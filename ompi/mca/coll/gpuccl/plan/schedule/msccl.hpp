// Reads MSCCL's XML, as RCCL and msccl-tools write it, into verified schedules.
#pragma once

#include "plan/schedule/verify.hpp"

#include <string_view>

namespace gpuccl::msccl {

/// Together these bound the time and the memory that one file can take.
namespace limits {
constexpr size_t file_bytes = size_t{8} << 20;
constexpr size_t elements = 100000;
constexpr int ranks = 256;
constexpr int lanes = 1024;
constexpr int channels = 1024;
constexpr int count = 1024;
/// For all ranks together: the chunks of their buffers, and the sum of all steps' counts.
constexpr int chunks = 1 << 20;
} // namespace limits

struct Program {
  std::string file;
  std::string name;
  Protocol protocol = Protocol::simple;
  /// The sizes that it is meant for, of the larger buffer. Both count.
  size_t least_bytes = 0;
  size_t most_bytes = SIZE_MAX;
  /// Every rank's. A lane is the <tb> of that id.
  std::vector<Schedule> parts;
  planner::Proof proof;

  [[nodiscard]] const ScheduleShape &shape() const { return parts.front().shape; }
};

/// One program for each placement that the file claims: out of place, then in place. Throws a
/// FileError, "FILE:LINE: cause", whose cause begins with the rank, lane and step if one is at
/// fault.
std::vector<Program> read(const std::string &path);
/// `file` is the name for messages.
std::vector<Program> parse(std::string_view text, const std::string &file);

} // namespace gpuccl::msccl
