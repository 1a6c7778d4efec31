#include "transport/control_segment.hpp"

namespace gpuccl {

ControlSegment::ControlSegment(int ranks)
    : segment_("gpuccl-board", attachments_offset(ranks) + 2 * attachment_capacity * ranks),
      ranks_(ranks), rank_(0) {}

ControlSegment::ControlSegment(int ranks, int rank, const SegmentAddress &address)
    : segment_(address), ranks_(ranks), rank_(rank) {}

void ControlSegment::fail(int code, std::string_view reason) {
  auto expected = Header::sound;
  if (header().state.compare_exchange_strong(expected, Header::failing)) {
    header().code = code;
    reason.copy(header().reason.data(), header().reason.size() - 1);
    header().state = Header::failed;
  }
}

} // namespace gpuccl
