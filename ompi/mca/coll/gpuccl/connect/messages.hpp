// Point-to-point messages of gpuccl's own, over Open MPI's. Never waits.
#pragma once

#include "core/bridge.h"

#include <vector>

namespace gpuccl {

/// Throws unless Open MPI's result is success.
void check_message(int result);

/// Keeps it until MPI_Finalize, so that no later communicator has its number, and with it the
/// messages that were not received.
void quarantine(const gpuccl_host &host, gpuccl_communicator &communicator);

class Messages {
public:
  Messages(const gpuccl_host &host, gpuccl_communicator &communicator, int tag)
      : host_(host), communicator_(communicator), tag_(tag) {}

  /// With no type, the count is of bytes.
  void send(int peer, const void *data, size_t count, void *type = nullptr);
  /// `received` gets the message's length once it is done.
  void receive(int peer, void *data, size_t count, void *type = nullptr,
               size_t *received = nullptr);
  /// Whether all so far are done.
  bool finished();
  /// The peers of those that are not, in order.
  [[nodiscard]] std::vector<int> awaited() const;
  /// Withdraws those that it can. The others' memory must last as long as the communicator, which
  /// is quarantined.
  void abandon();

private:
  struct Pending {
    int peer;
    void *request;
    size_t *received;
  };

  const gpuccl_host &host_;
  gpuccl_communicator &communicator_;
  int tag_;
  std::vector<Pending> requests_;
};

} // namespace gpuccl
