#include "transport/copy_proxy.hpp"

#include "kernels/signal.hpp"

#include <algorithm>

namespace gpuccl {

bool CopyProxy::advance() {
  bool done = true;
  for (Served &lane : lanes_) {
    const Route &route = lane.route;
    const Signals &stand_in = room_.stand_ins[route.lane];
    copy_new_messages(lane);
    pass_on(stand_in.moved, lane.published, route.to, &Signals::arrived);
    pass_on(stand_in.credit, lane.credited, route.from, &Signals::credit);
    done &= lane.published == route.message_chunks.size() * execution_.slices &&
            lane.credited == route.credits;
  }
  return done;
}

uint32_t CopyProxy::count_in(const uint64_t &generation) const {
  return static_cast<uint32_t>(std::max(acquire(&generation), execution_.epoch) - execution_.epoch);
}

// The lane has waited for the credit, so the peer's slot is as free as the outbox's was.
void CopyProxy::copy_new_messages(Served &lane) {
  const Route &route = lane.route;
  const uint32_t posted = count_in(room_.stand_ins[route.lane].arrived);
  if (posted == lane.copied) {
    return;
  }
  const char *outbox = slots_of(execution_, execution_.outboxes, route.lane);
  const size_t messages = route.message_chunks.size();
  for (; lane.copied < posted; ++lane.copied) {
    const unsigned slot = slot_offset(execution_, lane.copied);
    engine_.copy({outbox + slot, route.inbox + slot,
                  size_t{route.message_chunks[lane.copied % messages]} *
                      slice_length(execution_, lane.copied / messages)});
  }
  engine_.write_after(&execution_.proxy_room->stand_ins[route.lane].moved,
                      execution_.epoch + posted);
}

void CopyProxy::pass_on(const uint64_t &generation, uint32_t &passed, const End &end,
                        uint64_t Signals::*signal) const {
  if (const uint32_t count = count_in(generation); count > passed) {
    release(&(end.signals->*signal), end.epoch + count);
    passed = count;
  }
}

} // namespace gpuccl
