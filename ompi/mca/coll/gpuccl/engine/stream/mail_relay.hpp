// Carries the slots of the send and receive kernel to one rank that it cannot reach, and back, over
// Open MPI's point-to-point. It keeps a receive posted on every free slot, so it needs to know
// nothing of the calls.
#pragma once

#include "engine/stream/proxy_mailbox.hpp"
#include "engine/stream/proxy_task.hpp"

#include <deque>

namespace gpuccl::stream {

class MailRelay final : public ProxyTask {
public:
  MailRelay(Sentry &sentry, Gpu &gpu, int peer, int tag)
      : ProxyTask(sentry), mailbox_(gpu), peer_(peer), tag_(tag) {}
  MailRelay(const MailRelay &) = delete;
  MailRelay &operator=(const MailRelay &) = delete;
  ~MailRelay() override { withdraw(); }

  [[nodiscard]] Chute chute(bool sends) const { return mailbox_.chute(peer_, sends); }
  /// Whether all that kernels have sent has left. Any thread may ask.
  [[nodiscard]] bool at_rest() const { return mailbox_.filled() == nullptr; }

  bool advance() override;
  void abandon(const Error &failure) override;

private:
  void *post(Mailbox::Slot &slot, bool sends);
  bool take_finished(std::deque<void *> &requests) const;
  void withdraw();

  const gpuccl_host &host_ = sentry.communicator.process.host;
  ProxyMailbox mailbox_;
  int peer_;
  int tag_;
  /// In the order of their slots.
  std::deque<void *> sends_;
  std::deque<void *> receives_;
  uint64_t receives_posted_ = 0;
};

} // namespace gpuccl::stream
