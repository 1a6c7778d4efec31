// A send from device memory, or one from host memory that must not overtake such a send.
#pragma once

#include "p2p/message.hpp"

namespace gpuccl::p2p {

class Send final : public Message {
public:
  /// Those to one rank of one communicator that the PML has yet to get, in order.
  using Queue = std::list<const Send *>;

  using Message::Message;

  [[nodiscard]] bool holds_caller() const override;
  void launched(uint64_t ticket) override;

private:
  enum class Stage : uint8_t { announce, offered, pack, post, sent };

  void begin() override;
  std::optional<Step> step() override;
  void let_go() override;

  void make_offer();
  bool pulling_pays();
  bool export_buffer();
  void offer_buffer();
  [[nodiscard]] bool may_export() const;
  std::optional<Step> post_in_turn(const gpuccl_posting &posting, Stage next);
  void join_queue();
  void leave_queue();
  std::optional<Step> attend_offer();
  bool is_overdue();
  bool take_passage(bool claimed);
  void fill_passage();
  std::optional<Step> post_bytes();

  Stage stage_ = Stage::sent;
  Queue *queue_ = nullptr;
  Queue::iterator place_in_queue_;
  std::atomic<bool> queued_ = false;

  Link *link_ = nullptr;
  bool is_mapped_ = false;
  std::optional<ExportSlot> export_;
  Slab::Handle passage_;
  /// The sum that the passage counts in.
  size_t *account_ = nullptr;
  uint64_t filled_ = 0;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
};

} // namespace gpuccl::p2p
