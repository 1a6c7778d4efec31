// Carries the slots of the send and receive kernel to one rank that it cannot reach, and back, over
// Open MPI's point-to-point. It keeps a receive posted on every free slot, so it needs to know
// nothing of the calls.
#pragma once

#include "stream/proxy_fifo.hpp"
#include "stream/proxy_task.hpp"

#include <deque>

namespace gpuccl::stream {

class P2pRelay final : public ProxyTask {
public:
  P2pRelay(StatusPage &status_page, Gpu &gpu, int peer)
      : ProxyTask(status_page), fifo_(gpu), peer_(peer) {}
  P2pRelay(const P2pRelay &) = delete;
  P2pRelay &operator=(const P2pRelay &) = delete;
  ~P2pRelay() override { withdraw(); }

  [[nodiscard]] P2pConnection connection(bool sends) const {
    return fifo_.connection(peer_, sends);
  }
  /// Whether all that kernels have sent has left. Any thread may ask.
  [[nodiscard]] bool at_rest() const { return fifo_.filled() == nullptr; }

  bool advance() override;
  void abandon(const Error &failure) override;

private:
  void *post(P2pFifo::Slot &slot, bool sends);
  bool take_finished(std::deque<void *> &requests) const;
  void withdraw();

  const gpuccl_host &host_ = status_page.communicator.process.host;
  ProxyFifo fifo_;
  int peer_;

  /// In the order of their slots.
  std::deque<void *> sends_;
  std::deque<void *> receives_;
  uint64_t receives_posted_ = 0;
};

} // namespace gpuccl::stream
