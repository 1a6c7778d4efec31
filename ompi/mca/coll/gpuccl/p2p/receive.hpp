// A receive into device memory, or one into host memory that a token may match.
#pragma once

#include "p2p/message.hpp"
#include "p2p/unexpected.hpp"

namespace gpuccl::p2p {

class Receive final : public Message {
public:
  using Message::Message;

  void cancel() override;
  void launched(uint64_t ticket) override;

private:
  enum class Stage : uint8_t { post, match, claim, pull, redirected, unpack, copying };

  void begin() override { stage_ = Stage::post; }
  std::optional<Step> step() override;
  void arrived(size_t bytes) override;

  std::optional<Step> post_first();
  void take_read_message(const UnexpectedMessage &message);
  gpuccl_posting make_room(size_t bytes, bool wants_pinned);
  void note_match();
  std::optional<Step> claim();
  std::optional<Step> pull();
  std::optional<Step> redirect();
  std::optional<Step> unpack();
  Step conclude();

  Stage stage_ = Stage::post;
  /// The PML writes to the program's own buffer.
  bool in_place_ = false;
  /// The first bytes of a message that is as long as a token.
  Token head_{};
  /// What a token would overwrite in the program's buffer. The message itself may be shorter.
  Token saved_{};
  /// Null if the source is on another node, or unknown.
  Link *link_ = nullptr;
  /// The sender's first byte, or its passage.
  char *source_ = nullptr;
  uint64_t drained_ = 0;
};

} // namespace gpuccl::p2p
