// How gpuccl configures UCX, and what it asks about the result.
#pragma once

#include "transport/net/transport.hpp"

#include <ucp/api/ucp.h>

namespace gpuccl::net {

inline void check(ucs_status_t status, const char *call) {
  if (status != UCS_OK) {
    throw std::runtime_error(std::string(call) + " failed: " + ucs_status_string(status));
  }
}

template <class Handle, void (*Destroy)(Handle *)> struct Deleter {
  void operator()(Handle *handle) const { Destroy(handle); }
};

std::shared_ptr<ucp_context> open_context(const Options &options);
bool has_rdma_resource(ucp_context *context, const std::vector<std::string> &ports);
/// Whether they reach that device memory themselves.
bool nics_reach(const PoolBlock &block);

} // namespace gpuccl::net
