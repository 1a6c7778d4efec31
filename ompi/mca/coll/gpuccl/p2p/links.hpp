// This process's mailbox, and what it knows of the node's other ranks. Under the Messenger's lock.
#pragma once

#include "core/process.hpp"
#include "p2p/bridge.h"
#include "p2p/mailbox.hpp"

namespace gpuccl::p2p {

struct Link {
  /// Null if offers cannot go there.
  Mailbox *mailbox = nullptr;
  std::shared_ptr<const Peer> peer;
  bool is_self = false;
  /// It has said that it cannot read this GPU.
  bool unreachable = false;
  /// Of the passages of messages that it has claimed.
  size_t passage_bytes = 0;
  /// Its last long message was an offer, so the next will hardly need pinned memory.
  bool offers = false;
  /// The generations of the two GPUs when this one last tried to read the other, and the result.
  std::array<uint16_t, 2> tried{};
  bool readable = false;
  /// That of this process's GPU when it was last told of the peer.
  uint16_t introduced = 0;
  bool opened = false;
  std::optional<SharedSegment> segment;
};

class Links {
public:
  /// Null where it could not be made. It is announced before there is an engine.
  static std::unique_ptr<SharedSegment> make_mailbox();

  Links(Process &process, const gpuccl_pml &pml, std::unique_ptr<SharedSegment> mailbox,
        const Layout &layout);

  /// Tells the node's ranks to send offers.
  void accept_offers(const Gpu &gpu);
  /// Null if it is the program's own message. Needs no lock.
  [[nodiscard]] Offer *offer_of(const Token &token) const {
    return own_ != nullptr ? own_->offer_of(token) : nullptr;
  }

  /// By its rank in MPI_COMM_WORLD.
  Link &with(int rank) { return links_[rank]; }
  /// For a rank of this node: whether coll_gpuccl_layout leaves it there.
  [[nodiscard]] bool shares_node(int rank) const;
  /// Null unless that rank takes offers.
  Link *to(int rank);
  /// Readies this GPU for that peer's reads. False if peers cannot map its memory.
  bool introduce(Link &link, Gpu &gpu);
  /// After that: fills in who sends.
  void sign(Offer &offer, const Gpu &gpu) const;
  /// Whether this GPU really reads the sender's. Runtimes claim so where it does not.
  bool can_read(const Offer &offer, Gpu &gpu);
  /// Where this GPU's kernels find that memory of the sender's.
  char *reach(const Offer &offer, const Exported &memory, Gpu &gpu);

private:
  void open(int rank, Link &link);
  void try_reading(const Offer &offer, Gpu &gpu);

  Process &process_;
  const gpuccl_pml &pml_;
  Layout layout_;
  std::unique_ptr<SharedSegment> segment_;
  Mailbox *own_;
  std::unordered_map<int, Link> links_;
  /// After a reset, it must outlive that memory.
  std::shared_ptr<Device> proof_device_;
  /// For that generation of the GPU. It stays null if it cannot be exported.
  Slab::Handle proof_;
  ExportSlot proof_slot_ = 0;
  uint16_t proof_generation_ = 0;
};

constexpr const char *offer_loss = "Some sends between GPUs are staged through the host";

} // namespace gpuccl::p2p
