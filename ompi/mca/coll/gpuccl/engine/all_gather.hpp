// Gives every rank every rank's record, over point-to-point. Never waits.
#pragma once

#include "engine/messages.hpp"

#include <cstring>
#include <vector>

namespace gpuccl {

class AllGather {
public:
  template <class Record>
  AllGather(const gpuccl_host &host, gpuccl_communicator &communicator, int tag, const Record &mine)
      : messages_(host, communicator, tag), communicator_(communicator), record_bytes_(sizeof mine),
        records_(sizeof mine * communicator.size) {
    std::memcpy(records_.data(), &mine, sizeof mine);
  }

  /// True once all records are here.
  bool advance();

  Messages &messages() { return messages_; }

  template <class Record> [[nodiscard]] Record record(int rank) const {
    const size_t ahead = (rank - communicator_.rank + communicator_.size) % communicator_.size;
    Record record;
    std::memcpy(&record, &records_[ahead * record_bytes_], sizeof record);
    return record;
  }

private:
  Messages messages_;
  gpuccl_communicator &communicator_;
  size_t record_bytes_;
  /// From this rank's own onwards.
  std::vector<char> records_;
  int gathered_ = 1;
};

} // namespace gpuccl
