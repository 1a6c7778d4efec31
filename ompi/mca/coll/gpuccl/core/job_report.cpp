#include "core/job_report.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <thread>

namespace gpuccl {
namespace {

using namespace std::chrono_literals;

/// A rank that has more sends those that took longest.
constexpr size_t most_lines = 4096;

double seconds(Report::Clock::duration time) { return std::chrono::duration<double>(time).count(); }

} // namespace

void JobReport::exchange() {
  if (host_.world_rank == 0) {
    message_.resize(most_lines);
    receive_next();
  } else {
    message_ = own_.lines();
    std::ranges::sort(message_, std::greater(), &Report::Line::time);
    const gpuccl_message message{.data = message_.data(),
                                 .count =
                                     std::min(message_.size(), most_lines) * sizeof(Report::Line),
                                 .type = nullptr,
                                 .peer = 0,
                                 .tag = gpuccl_report_tag,
                                 .synchronous = true};
    void *request = nullptr;
    request_ = host_.send(nullptr, &message, &request) == 0 ? request : nullptr;
  }
  int heard = 0;
  for (auto since = Report::Clock::now(); request_ != nullptr && Report::Clock::now() < since + 3s;
       std::this_thread::yield()) {
    host_.progress();
    if (heard != other_ranks_heard_) {
      heard = other_ranks_heard_;
      since = Report::Clock::now();
    }
  }
}

void JobReport::receive_next() {
  const gpuccl_message message{.data = message_.data(),
                               .count = most_lines * sizeof(Report::Line),
                               .type = nullptr,
                               .peer = gpuccl_any_peer,
                               .tag = gpuccl_report_tag,
                               .synchronous = false};
  void *request = nullptr;
  if (other_ranks_heard_ + 1 < host_.world_size &&
      host_.receive(nullptr, &message, &request) == 0) {
    request_ = request;
  }
}

void JobReport::advance() {
  if (request_ == nullptr) {
    return;
  }
  const std::unique_lock lock(mutex_, std::try_to_lock);
  for (gpuccl_status status{};
       lock && request_ != nullptr && host_.request_finished(request_, &status);) {
    void *const finished = request_;
    const bool has_lines = host_.world_rank == 0 && status.result == 0;
    if (has_lines) {
      merge(status.source, std::span(message_).first(status.bytes / sizeof(Report::Line)));
      ++other_ranks_heard_;
      receive_next();
    }
    if (request_ == finished) {
      request_ = nullptr;
    }
    host_.free_request(finished);
  }
}

void JobReport::hang_up() {
  advance();
  const std::lock_guard lock(mutex_);
  if (void *const request = request_.exchange(nullptr)) {
    host_.cancel_request(request);
  }
}

void JobReport::merge(int rank, std::span<const Report::Line> lines) {
  for (const Report::Line &line : lines) {
    Summary &summary = summaries_[line.key.text()];
    ++summary.ranks;
    summary.most_calls = std::max(summary.most_calls, line.calls);
    summary.most_bytes = std::max(summary.most_bytes, line.bytes);
    summary.longest = std::max(summary.longest, line.time);
    if (line.time < summary.shortest) {
      summary.shortest = line.time;
      summary.quickest_rank = rank;
    }
  }
}

void JobReport::print() {
  if (host_.world_rank != 0 || !own_.counting()) {
    return;
  }
  merge(0, own_.lines());
  std::vector<std::pair<std::string, Summary>> sorted(summaries_.begin(), summaries_.end());
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto &entry) { return entry.second.longest; });
  for (const auto &[text, summary] : sorted) {
    std::fprintf(
        stderr, "%s calls=%" PRIu64 " bytes=%" PRIu64 " ranks=%d time=%.6f skew=%.6f quickest=%d\n",
        text.c_str(), summary.most_calls, summary.most_bytes, summary.ranks,
        seconds(summary.longest), seconds(summary.longest - summary.shortest),
        summary.quickest_rank);
  }
  if (other_ranks_heard_ + 1 < host_.world_size) {
    const std::string text = "The report covers only " + std::to_string(other_ranks_heard_ + 1) +
                             " of the " + std::to_string(host_.world_size) + " ranks";
    host_.say("warning", text.c_str());
  }
}

} // namespace gpuccl
