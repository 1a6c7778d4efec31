#include "transport/copy_proxy.hpp"

#include "kernels/protocols/signal.hpp"

namespace gpuccl {

bool CopyProxy::advance() {
  bool done = true;
  for (Served &served : lanes_) {
    copy_new_messages(served);
    done &= served.copied == served.message_chunks.size() * execution_.slices;
  }
  return done && engine_.idle();
}

// The lane has waited for the credit, so the peer's slot is as free as the outbox's was.
void CopyProxy::copy_new_messages(Served &served) {
  const uint64_t filled = acquire(&execution_.proxy_signals->to_proxy[served.lane].arrived);
  if (filled <= epoch_ + served.copied) {
    return;
  }

  const size_t messages = served.message_chunks.size();
  for (; epoch_ + served.copied < filled; ++served.copied) {

    engine_.copy(
        {proxy_slot(execution_, execution_.outboxes, served.lane, served.copied),
         inbox_slot(execution_, execution_.rank, served.to.link, served.to.lane, served.copied),
         size_t{served.message_chunks[served.copied % messages]} *
             slice_length(execution_, served.copied / messages)});
  }
  engine_.write_after(&execution_.signals(execution_.rank, served.to.link, served.to.lane).arrived,
                      filled);
}

} // namespace gpuccl
