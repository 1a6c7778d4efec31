#include "transport/net/verbs_port.hpp"

#include <algorithm>
#include <arpa/inet.h>
#include <cmath>
#include <fcntl.h>
#include <system_error>
#include <unistd.h>

namespace gpuccl::net {
namespace {

constexpr int most_completions = 32767;
/// Relaxed ordering lets writes pass each other on PCIe, without which some CPUs halve a NIC's
/// rate. Neither a completion nor the read of a flush can pass them.
constexpr unsigned access_rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                   IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING;
/// With 7, Soft-RoCE never gives up.
constexpr int retries = 6;

/// A try lasts 4.096 µs times 2 to this power.
uint8_t timeout_for(int seconds) {
  return static_cast<uint8_t>(std::lround(std::log2(seconds / 4.096e-6 / (retries + 1))));
}

template <class Handle> Handle *made(Handle *handle, const std::string &call) {
  if (handle == nullptr) {
    verbs_failed(call, errno);
  }
  return handle;
}

void change(ibv_qp &queue, ibv_qp_attr &attributes, int mask) {
  if (const int error = ibv_modify_qp(&queue, &attributes, mask | IBV_QP_STATE)) {
    verbs_failed("ibv_modify_qp", error);
  }
}

bool names(const std::vector<std::string> &wanted, const std::string &device, int port) {
  return std::ranges::any_of(wanted, [&](const std::string &name) {
    return name == device || name == device + ":" + std::to_string(port);
  });
}

int ports_of(ibv_device &device) {
  const Owned<ibv_context, ibv_close_device> context(ibv_open_device(&device));
  ibv_device_attr attributes{};
  return context != nullptr && ibv_query_device(context.get(), &attributes) == 0
             ? attributes.phys_port_cnt
             : 1; // Opening that one then gives the reason.
}

/// RoCE v2 is routable, and an IPv4 address is the one most likely to be set up for it.
int merit_of(const ibv_gid_entry &entry) {
  const uint8_t *bytes = entry.gid.raw;
  const bool ipv4 = entry.gid.global.subnet_prefix == 0 && bytes[10] == 0xff && bytes[11] == 0xff;
  const bool link_local = bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
  return 1 + (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 4 : 0) + (ipv4 ? 2 : link_local ? 0 : 1);
}

} // namespace

void verbs_failed(const std::string &call, int error) {
  throw std::runtime_error(call + " failed: " + std::generic_category().message(error));
}

std::vector<std::shared_ptr<Port>> Port::open_all(const Options &options, size_t most) {
  // Before Linux 5.12, a child would otherwise take registered pages from under the NIC. It fails
  // if another library has registered memory already, and has then made that choice.
  ibv_fork_init();
  int count = 0;
  const std::unique_ptr<ibv_device *, void (*)(ibv_device **)> list(ibv_get_device_list(&count),
                                                                    ibv_free_device_list);
  std::vector<std::shared_ptr<Port>> working;
  std::vector<std::shared_ptr<Port>> chosen;
  std::vector<std::string> missing = options.devices;
  std::string why = "this node has no RDMA device";
  for (ibv_device *device : std::span(list.get(), list != nullptr ? count : 0)) {
    for (int number = 1, ports = ports_of(*device); number <= ports; ++number) {
      if (!options.devices.empty() && !names(options.devices, device->name, number)) {
        continue;
      }
      try {
        working.push_back(std::make_shared<Port>(*device, number, options));
        std::erase_if(missing, [&](auto &name) { return names({name}, device->name, number); });
        if (!options.devices.empty() || names(options.near_devices, device->name, number)) {
          chosen.push_back(working.back());
        }
      } catch (const std::exception &error) {
        why = error.what();
      }
    }
  }
  if (!missing.empty()) {
    throw std::runtime_error("no RDMA port " + missing.front() + " works" +
                             (why.starts_with("this node") && count > 0 ? "" : ": " + why));
  }
  if (working.empty()) {
    throw std::runtime_error(why);
  }
  if (chosen.empty()) {
    chosen = {working[options.rank % working.size()]};
  }
  chosen.resize(std::min(chosen.size(), most));
  return chosen;
}

Port::Port(ibv_device &device, uint8_t number, const Options &options)
    : name_(std::string(device.name) + ":" + std::to_string(number)), number_(number),
      options_(options), context_(made(ibv_open_device(&device), "opening " + name_)) {
  ibv_device_attr limits{};
  if (ibv_query_port(context_.get(), number, &attributes_) != 0 ||
      ibv_query_device(context_.get(), &limits) != 0 || attributes_.state != IBV_PORT_ACTIVE) {
    throw std::runtime_error(name_ + " is not active");
  }
  choose_gid(options.gid_index);
  choose_mtu(options.mtu);
  choose_partition(options.partition_key);
  domain_.reset(made(ibv_alloc_pd(context_.get()), "ibv_alloc_pd on " + name_));
  completion_depth_ = std::min(limits.max_cqe, most_completions);
  add_completion_queue();
  fcntl(context_->async_fd, F_SETFL, fcntl(context_->async_fd, F_GETFL) | O_NONBLOCK);
}

void Port::add_completion_queue() {
  completions_.emplace_back(
      made(ibv_create_cq(context_.get(), completion_depth_, nullptr, nullptr, 0),
           "ibv_create_cq on " + name_));
  unclaimed_completions_ = completion_depth_;
}

std::span<ibv_wc> Port::poll(size_t queue, std::span<ibv_wc> room) {
  const int count =
      ibv_poll_cq(completions_[queue].get(), static_cast<int>(room.size()), room.data());
  if (count < 0) {
    verbs_failed("ibv_poll_cq on " + name_, EIO);
  }
  return room.first(count);
}

// A queue pair's own faults show in its completions too.
const char *Port::take_events() {
  const char *fault = nullptr;
  for (ibv_async_event event{}; ibv_get_async_event(context_.get(), &event) == 0;
       ibv_ack_async_event(&event)) {
    if (event.event_type == IBV_EVENT_DEVICE_FATAL || event.event_type == IBV_EVENT_CQ_ERR) {
      fault = ibv_event_type_str(event.event_type);
    }
  }
  return fault;
}

void Port::choose_partition(int key) {
  constexpr int without_membership = 0x7fff;
  for (; key != 0; ++partition_index_) {
    __be16 entry = 0;
    if (partition_index_ == attributes_.pkey_tbl_len ||
        ibv_query_pkey(context_.get(), number_, partition_index_, &entry) != 0) {
      throw std::runtime_error(name_ + " is not in the partition of coll_gpuccl_verbs_pkey");
    }
    if ((ntohs(entry) & without_membership) == (key & without_membership)) {
      return;
    }
  }
}

void Port::choose_gid(int wanted) {
  const bool on_ethernet = attributes_.link_layer == IBV_LINK_LAYER_ETHERNET;
  int best = 0;
  for (int index = 0; index < (on_ethernet || wanted >= 0 ? attributes_.gid_tbl_len : 1); ++index) {
    ibv_gid_entry entry{};
    if ((wanted < 0 || index == wanted) &&
        ibv_query_gid_ex(context_.get(), number_, index, &entry, 0) == 0 &&
        merit_of(entry) > best) {
      best = merit_of(entry);
      gid_ = entry.gid;
      gid_index_ = index;
    }
  }
  if (best == 0) {
    throw std::runtime_error(name_ + " has no GID" +
                             (wanted >= 0 ? " of index " + std::to_string(wanted) : ""));
  }
}

void Port::choose_mtu(int wanted) {
  const auto bytes = [](int mtu) { return 128 << mtu; };
  if (wanted > bytes(attributes_.active_mtu)) {
    throw std::runtime_error("the MTU of " + name_ + " is only " +
                             std::to_string(bytes(attributes_.active_mtu)));
  }
  for (mtu_ = attributes_.active_mtu; wanted > 0 && bytes(mtu_) > wanted;) {
    mtu_ = static_cast<ibv_mtu>(mtu_ - 1);
  }
}

bool Port::is_active() const {
  ibv_port_attr now{};
  return ibv_query_port(context_.get(), number_, &now) == 0 && now.state == IBV_PORT_ACTIVE;
}

std::shared_ptr<ibv_mr> Port::register_memory(const PoolBlock &block) {
  const auto address = reinterpret_cast<uint64_t>(block.data());
  const NicView view = block.device() != nullptr
                           ? block.device()->show_to_nic(block.data(), block.bytes())
                           : NicView{block.data()};
  ibv_mr *region = nullptr;
  if (view.dmabuf >= 0) {
    region = ibv_reg_dmabuf_mr(domain_.get(), view.dmabuf_offset, block.bytes(), address,
                               view.dmabuf, access_rights);
    close(view.dmabuf);
  }
  if (region == nullptr) {
    region = ibv_reg_mr_iova2(domain_.get(), view.address, block.bytes(), address, access_rights);
  }
  if (region == nullptr) {
    return nullptr;
  }
  return {region, [port = shared_from_this()](ibv_mr *old) { ibv_dereg_mr(old); }};
}

QueuePair Port::make_queue() {
  constexpr int depth = send_depth + receive_depth;
  if (unclaimed_completions_ < depth) {
    add_completion_queue();
  }
  unclaimed_completions_ -= depth;
  ibv_qp_init_attr shape{};
  shape.send_cq = shape.recv_cq = completions_.back().get();
  shape.cap = {send_depth, receive_depth, 1, 1, 0};
  shape.qp_type = IBV_QPT_RC;
  shape.sq_sig_all = 1;
  QueuePair queue(made(ibv_create_qp(domain_.get(), &shape), "ibv_create_qp on " + name_));
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.pkey_index = partition_index_;
  attributes.port_num = number_;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  change(*queue, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  return queue;
}

QueueAddress Port::address_of(const ibv_qp &queue, uint8_t place) const {
  return {gid_, queue.qp_num, mtu_, attributes_.lid, place};
}

void Port::connect(ibv_qp &queue, const QueueAddress &peer) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.path_mtu = std::min(mtu_, peer.mtu);
  attributes.dest_qp_num = peer.number;
  attributes.max_dest_rd_atomic = 1;
  attributes.min_rnr_timer = 12;
  attributes.ah_attr.port_num = number_;
  attributes.ah_attr.dlid = peer.lid;
  attributes.ah_attr.sl = options_.service_level;
  if (attributes_.link_layer == IBV_LINK_LAYER_ETHERNET ||
      (attributes_.flags & IBV_QPF_GRH_REQUIRED) != 0 ||
      peer.gid.global.subnet_prefix != gid_.global.subnet_prefix) {
    attributes.ah_attr.is_global = 1;
    attributes.ah_attr.grh = {peer.gid, 0, static_cast<uint8_t>(gid_index_), 255,
                              static_cast<uint8_t>(options_.traffic_class)};
  }
  change(queue, attributes,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);
  attributes.qp_state = IBV_QPS_RTS;
  attributes.timeout = timeout_for(options_.retry_seconds);
  attributes.retry_cnt = retries;
  // Without end, since the peer may be outside MPI.
  attributes.rnr_retry = 7;
  attributes.max_rd_atomic = 1;
  change(queue, attributes,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC);
}

} // namespace gpuccl::net
