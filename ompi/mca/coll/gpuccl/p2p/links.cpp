#include "p2p/links.hpp"

#include "exec/launcher.hpp"
#include "transport/inbox.hpp"

#include <cstring>
#include <random>

namespace gpuccl::p2p {
namespace {

/// Any that memory is unlikely to hold by chance.
uint64_t proof_value_of(int rank) { return 0x67707563636c0000 + rank; }

} // namespace

std::unique_ptr<SharedSegment> Links::make_mailbox() {
  try {
    return std::make_unique<SharedSegment>("gpuccl-mailbox", sizeof(Mailbox));
  } catch (const std::exception &) {
    return nullptr; // Messages then pass through the host, and collectives say what is wrong.
  }
}

Links::Links(Process &process, const gpuccl_pml &pml, std::unique_ptr<SharedSegment> mailbox,
             const Layout &layout)
    : process_(process), pml_(pml), layout_(layout), segment_(std::move(mailbox)),
      own_(segment_ != nullptr ? reinterpret_cast<Mailbox *>(segment_->data()) : nullptr) {
  if (own_ != nullptr) {
    std::random_device random;
    std::ranges::generate(own_->cookie, [&] { return static_cast<char>(random()); });
  }
}

void Links::accept_offers(const Gpu &gpu) {
  if (own_ != nullptr && !own_->accepts.load(std::memory_order_relaxed)) {
    own_->gpu = gpu.device().facts().identity;
    own_->page = gpu.self().address();
    own_->accepts = true;
  }
}

bool Links::shares_node(int rank) const {
  const gpuccl_host &host = process_.host;
  return layout_.nodes == 0 || layout_.gpu_of(rank, host.world_size) / layout_.gpus ==
                                   layout_.gpu_of(host.world_rank, host.world_size) / layout_.gpus;
}

void Links::open(int rank, Link &link) {
  link.is_self = rank == process_.host.world_rank;
  if (SegmentAddress address{}; link.is_self) {
    link.mailbox = own_;
  } else if (shares_node(rank) && pml_.address_of(rank, &address, sizeof address) &&
             address.bytes == sizeof(Mailbox)) {
    fault_point(Fault::segment);
    link.mailbox = reinterpret_cast<Mailbox *>(link.segment.emplace(address).data());
  }
}

Link *Links::to(int rank) {
  Link &link = with(rank);
  try {
    if (!std::exchange(link.opened, true)) {
      open(rank, link);
    }
    if (link.mailbox == nullptr || !link.mailbox->accepts) {
      return nullptr;
    }
    if (link.peer == nullptr) {
      link.peer = link.is_self ? process_.local.self() : process_.local.connect(link.mailbox->page);
    }
    return &link;
  } catch (const std::exception &error) {
    process_.warn(offer_loss, error.what());
    link.mailbox = nullptr;
    return nullptr;
  }
}

bool Links::introduce(Link &link, Gpu &gpu) {
  if (link.is_self) {
    return true;
  }
  const uint64_t value = proof_value_of(process_.host.world_rank);
  if (std::exchange(proof_generation_, gpu.generation()) != gpu.generation()) {
    proof_.reset();
    proof_device_ = gpu.shared_device();
    try {
      proof_ = upload(gpu, &value, sizeof value);
      proof_slot_ = gpu.export_segment(*proof_);
    } catch (const DeviceError &error) {
      process_.warn(offer_loss, error.what());
      proof_.reset();
    }
  }
  if (std::exchange(link.introduced, gpu.generation()) != gpu.generation()) {
    gpu.note_importer(*link.peer);
    if (link.mailbox->gpu == gpu.device().facts().identity) {
      gpu.note_sharer(*link.peer);
    }
  }
  return proof_ != nullptr;
}

void Links::sign(Offer &offer, const Gpu &gpu) const {
  offer.backend = gpu.device().runtime().backend();
  offer.generation = gpu.generation();
  offer.page = gpu.self().address();
  offer.proof = {proof_slot_, proof_ != nullptr ? static_cast<ptrdiff_t>(proof_->offset) : 0};
}

bool Links::can_read(const Offer &offer, Gpu &gpu) {
  Link &link = with(offer.sender);
  if (const std::array generations{gpu.generation(), offer.generation};
      std::exchange(link.tried, generations) != generations) {
    try {
      link.readable = false;
      try_reading(offer, gpu);
      link.readable = true;
    } catch (const std::exception &error) {
      process_.warn(offer_loss, error.what());
    }
  }
  return link.readable;
}

void Links::try_reading(const Offer &offer, Gpu &gpu) {
  const std::string sender = "rank " + std::to_string(offer.sender);
  if (offer.sender == process_.host.world_rank) {
    return;
  }
  if (offer.backend != gpu.device().runtime().backend()) {
    throw DeviceError(sender + " has another vendor's GPU");
  }
  with(offer.sender).peer = process_.local.connect(offer.page);
  const std::shared_ptr<PoolBlock> copy = gpu.slot_pool(false).take(sizeof(uint64_t));
  std::memset(copy->data(), 0, sizeof(uint64_t));
  Launcher launcher(&gpu, {}, Queue::aside);
  launcher.copy(reach(offer, offer.proof, gpu), copy->data(), sizeof(uint64_t));
  TicketWatch watch;
  for (const uint64_t ticket = launcher.finish(); !watch.finished(&gpu, ticket);) {
  }
  if (net::read_as<uint64_t>({copy->data(), sizeof(uint64_t)}) != proof_value_of(offer.sender) ||
      fault_strikes(Fault::peer_write)) {
    throw DeviceError("reads of the GPU memory of " + sender +
                      " are wrong (an IOMMU or ACS can cause this)");
  }
}

// The sender holds the export until the last round is drained, which keeps the mapping too.
char *Links::reach(const Offer &offer, const Exported &memory, Gpu &gpu) {
  return offer.sender == process_.host.world_rank
             ? same_bits<char *>(memory.offset)
             : gpu.acquire_import(*with(offer.sender).peer, memory.slot).get() + memory.offset;
}

} // namespace gpuccl::p2p
