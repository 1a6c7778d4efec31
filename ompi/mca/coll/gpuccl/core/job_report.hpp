// Brings all ranks' reports to rank 0 in MPI_Finalize, and prints them as one.
//
// No rank waits long for another, which may have died. Rank 0 takes what has come when it gets to
// MPI_Finalize, and the rest from progress while Open MPI waits for the other ranks there.
#pragma once

#include "core/report.hpp"

namespace gpuccl {

class JobReport {
public:
  JobReport(const gpuccl_host &host, Report &own) : host_(host), own_(own) {}

  /// For the start of MPI_Finalize.
  void exchange();
  /// For progress.
  void advance();
  /// While Open MPI's point-to-point still works.
  void hang_up();
  /// On rank 0. If there was no exchange, the report is its own.
  void print();

private:
  /// Several ranks' lines with one key.
  struct Summary {
    int ranks = 0;
    uint64_t most_calls = 0;
    uint64_t most_bytes = 0;
    Report::Clock::duration longest{};
    Report::Clock::duration shortest = Report::Clock::duration::max();
    int quickest_rank = 0;
  };

  void receive_next();
  void merge(int rank, std::span<const Report::Line> lines);

  const gpuccl_host &host_;
  Report &own_;
  std::mutex mutex_;
  std::atomic<void *> request_ = nullptr;
  std::vector<Report::Line> message_;
  std::atomic<int> other_ranks_heard_ = 0;
  std::map<std::string, Summary> summaries_;
};

} // namespace gpuccl
