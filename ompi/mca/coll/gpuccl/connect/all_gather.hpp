// Gives every rank every rank's record, over point-to-point. Never waits.
#pragma once

#include "connect/messages.hpp"

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

namespace gpuccl {

class AllGather {
public:
  /// With `ranks`, which are in order, only those take part, and a rank means a place among them.
  template <class Record>
  AllGather(const gpuccl_host &host, gpuccl_communicator &communicator, int tag, const Record &mine,
            std::span<const int> ranks = {})
      : messages_(host, communicator, tag), ranks_(ranks),
        size_(ranks.empty() ? communicator.size : static_cast<int>(ranks.size())),
        own_(ranks.empty()
                 ? communicator.rank
                 : static_cast<int>(std::ranges::find(ranks, communicator.rank) - ranks.begin())),
        record_bytes_(sizeof mine), records_(sizeof mine * size_) {
    std::memcpy(records_.data(), &mine, sizeof mine);
  }

  /// True once all records are here.
  bool advance();

  Messages &messages() { return messages_; }

  template <class Record> [[nodiscard]] Record record(int rank) const {
    const size_t ahead = (rank - own_ + size_) % size_;
    Record record;
    std::memcpy(&record, &records_[ahead * record_bytes_], sizeof record);
    return record;
  }

  template <class Record> [[nodiscard]] std::vector<Record> records() const {
    std::vector<Record> all(size_);
    for (int rank = 0; rank < size_; ++rank) {
      all[rank] = record<Record>(rank);
    }
    return all;
  }

private:
  [[nodiscard]] int peer_at(int distance) const {
    const int place = (own_ + size_ + distance) % size_;
    return ranks_.empty() ? place : ranks_[place];
  }

  Messages messages_;
  std::span<const int> ranks_;
  int size_;
  int own_;
  size_t record_bytes_;
  /// From this rank's own onwards.
  std::vector<char> records_;
  int gathered_ = 1;
};

} // namespace gpuccl
