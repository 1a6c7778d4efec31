// What sysfs says of this node's RDMA hardware. `root` is for tests.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace gpuccl::net {

/// As DEVICE:PORT and in order: the active ports whose hardware has reliable connections. On EFA,
/// Omni-Path, iWARP and Soft-RoCE, the site's own MPI knows a better way than verbs.
std::vector<std::string> rdma_ports(const std::filesystem::path &root = "/");

/// Whether a driver lets NICs register device memory by its address.
bool has_peer_memory(const std::filesystem::path &root = "/");

} // namespace gpuccl::net
