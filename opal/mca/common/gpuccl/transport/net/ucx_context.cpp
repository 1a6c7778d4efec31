#include "transport/net/ucx_context.hpp"

#include "transport/net/rdma_devices.hpp"

#include <climits>
#include <functional>
#include <sstream>
#include <unistd.h>

namespace gpuccl::net {
namespace {

std::string printed_by(const std::function<void(FILE *)> &print) {
  char *text = nullptr;
  size_t length = 0;
  FILE *stream = open_memstream(&text, &length);
  print(stream);
  std::fclose(stream);
  const std::unique_ptr<char, decltype(&std::free)> owner(text, std::free);
  return {text, length};
}

/// Such as UCX_TLS, from the environment or from a file.
std::string setting_in(const ucp_config_t *config, const std::string &name) {
  const std::string text = printed_by(
      [&](FILE *stream) { ucp_config_print(config, stream, "", UCS_CONFIG_PRINT_CONFIG); });
  const size_t value = text.find(name + "=") + name.size() + 1;
  return text.substr(value, text.find('\n', value) - value);
}

unsigned minor_version() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  ucp_get_version(&major, &minor, &release);
  return major > 1 ? UINT_MAX : minor;
}

/// UCX itself would take the NICs nearest the CPU, which all of a socket's GPUs then share.
std::vector<std::string> devices_for(const Options &options, const ucp_config_t *config) {
  std::vector<std::string> devices = options.devices;
  if (devices.empty() && setting_in(config, "UCX_NET_DEVICES") == "all") {
    std::ranges::copy_if(
        options.rdma_ports, std::back_inserter(devices), [&](const std::string &port) {
          return std::ranges::count(options.near_devices, port.substr(0, port.rfind(':'))) > 0;
        });
  }
  return devices;
}

/// Leaves out the transports whose names begin with any of those.
void leave_out(ucp_config_t *config, const std::vector<std::string> &unwanted) {
  const std::string given = setting_in(config, "UCX_TLS");
  std::string kept;
  if (given == "all" || given.starts_with('^')) {
    kept = given == "all" ? "^" : given;
    for (const std::string &name : unwanted) {
      kept += (kept == "^" ? "" : ",") + name;
    }
    // A UCX that lacks them would warn of the names.
    check(ucp_config_modify(config, "WARN_INVALID_CONFIG", "n"), "ucp_config_modify");
  } else {
    std::istringstream names(given);
    for (std::string name; std::getline(names, name, ',');) {
      if (std::ranges::none_of(unwanted,
                               [&](const auto &start) { return name.starts_with(start); })) {
        kept += (kept.empty() ? "" : ",") + name;
      }
    }
  }
  check(ucp_config_modify(config, "TLS", kept.c_str()), "ucp_config_modify");
}

// A copy on the GPU may queue behind the very kernel that waits for it. UCX would make one for an
// eager message, for a pipeline and for IPC, so it must leave device memory to the NICs.
void avoid_gpu_copies(ucp_config_t *config, bool has_nics) {
  const auto set_unless_given = [&](const std::string &name, const char *value) {
    if (setting_in(config, "UCX_" + name).find("auto") != std::string::npos) {
      check(ucp_config_modify(config, name.c_str(), value), "ucp_config_modify");
    }
  };
  set_unless_given("RNDV_THRESH", "1");
  if (has_nics) {
    set_unless_given("RNDV_SCHEME", "get_zcopy");
    leave_out(config, {"cuda_ipc", "rocm_ipc"});
  }
}

// Over TCP, UCX sends 8 KiB at a time and receives up to 64. Longer segments more than double
// its rate. It warns of the setting unless it uses TCP.
void lengthen_tcp_segments(ucp_config_t *config) {
  const std::string transports = setting_in(config, "UCX_TLS");
  if (transports.starts_with('^') ||
      (transports != "all" && transports.find("tcp") == std::string::npos) ||
      std::getenv("UCX_TCP_TX_SEG_SIZE") != nullptr ||
      std::getenv("UCX_TCP_RX_SEG_SIZE") != nullptr) {
    return;
  }
  const std::string prefix = minor_version() < 17 ? "" : "TCP_";
  for (const char *name : {"TX_SEG_SIZE", "RX_SEG_SIZE"}) {
    check(ucp_config_modify(config, (prefix + name).c_str(), "256k"), "ucp_config_modify");
  }
}

} // namespace

// UCP has no query for its resources, but prints each as TRANSPORT/DEVICE:PORT.
bool has_rdma_resource(ucp_context *context, const std::vector<std::string> &ports) {
  const std::string text =
      printed_by([&](FILE *stream) { ucp_context_print_info(context, stream); });
  return std::ranges::any_of(ports, [&](const std::string &port) {
    return std::ranges::any_of(
        std::array{" rc_verbs/", " rc_mlx5/", " dc_mlx5/"},
        [&](const char *transport) { return text.find(transport + port) != std::string::npos; });
  });
}

// ucp_mem_map succeeds even if no NIC takes the memory, and UCX then copies 8 KiB at a time.
bool nics_reach(const PoolBlock &block) {
  constexpr unsigned first_with_dmabuf = 14;
  if (has_peer_memory()) {
    return true;
  }
  const int dmabuf = block.device()->show_to_nic(block.data(), block.bytes()).dmabuf;
  return dmabuf >= 0 && close(dmabuf) == 0 && minor_version() >= first_with_dmabuf;
}

std::shared_ptr<ucp_context> open_context(const Options &options) {
  ucp_config_t *read = nullptr;
  check(ucp_config_read(nullptr, nullptr, &read), "ucp_config_read");
  const std::unique_ptr<ucp_config_t, Deleter<ucp_config_t, ucp_config_release>> config(read);
  std::string devices;
  for (const std::string &device : devices_for(options, read)) {
    devices += (devices.empty() ? "" : ",") + device;
  }
  if (!devices.empty()) {
    check(ucp_config_modify(read, "NET_DEVICES", devices.c_str()), "ucp_config_modify");
  }
  if (options.rdma_ports.empty()) {
    lengthen_tcp_segments(read);
  }
  if (options.host_only) {
    // With a GPU transport, the first endpoint allocates device memory and calls cuCtxSetFlags.
    // That waits for every kernel, even one that waits for this endpoint.
    leave_out(read, {"cuda", "rocm", "gdr_copy"});
  } else {
    avoid_gpu_copies(read, !options.rdma_ports.empty());
  }
  ucp_params_t parameters{};
  parameters.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                          UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
  parameters.features = UCP_FEATURE_TAG | UCP_FEATURE_AM;
  // A registration is undone by whichever thread frees its block.
  parameters.mt_workers_shared = 1;
  // With many, UCX takes DC, whose memory does not grow with the peers.
  parameters.estimated_num_eps = options.ranks;
  ucp_context_h context = nullptr;
  check(ucp_init(&parameters, read, &context), "ucp_init");
  return {context, ucp_cleanup};
}

} // namespace gpuccl::net
