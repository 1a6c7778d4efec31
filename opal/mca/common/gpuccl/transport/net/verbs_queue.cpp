#include "transport/net/verbs_queue.hpp"

#include <arpa/inet.h>

namespace gpuccl::net {

void VerbsQueue::connect(const QueueAddress &address) {
  peer_place = address.port;
  for (unsigned i = 0; peer >= 0 && i < Port::receive_depth; ++i) {
    add_receive();
  }
  port.connect(*pair_, address);
}

void VerbsQueue::add_receive() {
  ibv_recv_wr request{};
  ibv_recv_wr *refused = nullptr;
  request.wr_id = reinterpret_cast<uint64_t>(this);
  if (const int error = ibv_post_recv(pair_.get(), &request, &refused)) {
    verbs_failed("ibv_post_recv on " + port.name(), error);
  }
}

void VerbsQueue::add(Request request) {
  requests_.push_back(std::move(request));
  post_waiting();
}

std::shared_ptr<void> VerbsQueue::complete() {
  std::shared_ptr<void> token = std::move(requests_.front().token);
  requests_.pop_front();
  --posted_;
  post_waiting();
  return token;
}

void VerbsQueue::post_waiting() {
  for (; posted_ < std::min<size_t>(requests_.size(), Port::send_depth); ++posted_) {
    Request &request = requests_[posted_];
    ibv_send_wr work{};
    ibv_send_wr *refused = nullptr;
    work.wr_id = reinterpret_cast<uint64_t>(this);
    work.sg_list = &request.local;
    work.num_sge = 1;
    work.opcode = request.opcode;
    work.imm_data = htonl(request.immediate);
    work.wr.rdma = {request.remote_address, request.remote_key};
    if (const int error = ibv_post_send(pair_.get(), &work, &refused)) {
      verbs_failed("ibv_post_send on " + port.name(), error);
    }
  }
}

} // namespace gpuccl::net
