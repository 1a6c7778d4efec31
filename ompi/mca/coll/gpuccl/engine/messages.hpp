// Point-to-point messages of gpuccl's own, over Open MPI's. Never waits.
#pragma once

#include "engine/bridge.h"

#include <vector>

namespace gpuccl {

class Messages {
public:
  Messages(const gpuccl_host &host, gpuccl_communicator &communicator, int tag)
      : host_(host), communicator_(communicator), tag_(tag) {}

  /// With no type, the count is of bytes.
  void send(int peer, const void *data, size_t count, void *type = nullptr);
  void receive(int peer, void *data, size_t count, void *type = nullptr);
  /// Whether all so far are done.
  bool finished();

private:
  const gpuccl_host &host_;
  gpuccl_communicator &communicator_;
  int tag_;
  std::vector<void *> requests_;
};

} // namespace gpuccl
