// Carries the messages of a communicator's schedules on streams, slice by slice. A kernel that
// starts names its operation, and does not end before that is over.
#pragma once

#include "connect/message_context.hpp"
#include "plan/peer_blocks.hpp"
#include "stream/proxy_task.hpp"

namespace gpuccl::stream {

class ScheduleCarrier final : public ProxyTask {
public:
  struct Operation {
    std::shared_ptr<const ScheduleProgram> program;
    Execution execution;
    std::shared_ptr<const net::Span> boxes;
    Signature signature;
    int root;
    /// No rank has its boxes on the device.
    bool allows_eager;
    /// By side: the blocks whose length the other end may be wrong about.
    std::array<std::vector<PeerBlock>, 2> announced{};
  };

  using ProxyTask::ProxyTask;

  Registry<const Operation> operations;

  bool advance() override;
  void abandon(const Error &failure) override;
  std::vector<int> awaited() override;

private:
  void begin(ProxyRequest request);
  bool lengths_agree();
  void end();

  Cluster &cluster_ = *status_page.communicator.cluster();
  uint64_t last_request_ = 0;
  /// All the bits of the last request's.
  uint64_t slices_ = 0;
  std::shared_ptr<const Operation> operation_;
  std::optional<MessageContext> context_;
  std::optional<net::LaneProxy> lanes_;
  /// The announcements that have not been checked.
  std::vector<net::RequestHandle> openings_;
};

} // namespace gpuccl::stream
